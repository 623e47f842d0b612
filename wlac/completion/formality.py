"""Selects the register of a request: du or Sie, tu or vous."""

from functools import lru_cache

import regex

from wlac.completion.normalization import parse_source
from wlac.completion.request import InvalidRequest
from wlac.completion.translation_memory import TranslationMemory
from wlac.corpus.parallel import Segment
from wlac.decoding.capabilities import SupportsAlignment
from wlac.decoding.query import Completer, Query
from wlac.localization.english import analyze_address
from wlac.text.formality import Formality, Register, detect_formality, detect_majority_formality
from wlac.text.languages import LanguagePair
from wlac.text.window import MAX_WINDOW_CHARACTERS

FORMALITY_PAIRS = (LanguagePair("en", "de"), LanguagePair("en", "fr"))
MAX_EVIDENCE_CHARACTERS = 2000
"""This much of each context is searched for the translator's register."""

_LAST_SENTENCE = regex.compile(r"(?r)[^.!?\n]*+\Z")


def validate_formality(name: str, model: Completer, pair: LanguagePair) -> None:
    """Raise `InvalidRequest` if the model cannot follow a `formality` that its target has."""
    if pair.target == "en":
        return
    if pair not in FORMALITY_PAIRS:
        supported_pairs = " and ".join(map(str, FORMALITY_PAIRS))
        raise InvalidRequest(f"formality: supported for {supported_pairs}, not for {pair}")
    if not isinstance(model, SupportsAlignment):
        raise InvalidRequest(f"formality: not supported by {name}, which is a masked model")


def select_register(
    query: Query, pair: LanguagePair, requested: Formality | None, memory: TranslationMemory | None
) -> Register | None:
    """Return the register to steer the raw `query` to: `requested`, its contexts', or `memory`'s.

    Return None if no steering is needed. An inferred formal register needs no primer.
    """
    converter = parse_source(query.source)
    if not analyze_address(converter.plain_source).addresses_reader:
        return None
    if requested:
        return Register(requested, is_primed=True)
    left = converter.convert(query.caret.left[-MAX_EVIDENCE_CHARACTERS:])
    right = converter.convert(query.caret.right[:MAX_EVIDENCE_CHARACTERS])
    formality = detect_formality(f"{left}\n{right}", pair.target)
    if formality == "informal":
        return Register(formality, is_primed=True)
    if formality and detect_formality(
        f"{_LAST_SENTENCE.sub('', left, count=1)}\n{right}", pair.target
    ):
        return Register(formality, is_primed=False)
    # A model follows a formal pronoun of its own sentence, and steering would start a new tree.
    if not memory:
        return None
    matches = memory.find_fuzzy_matches(converter.plain_source[:MAX_WINDOW_CHARACTERS], pair)
    if not (majority := _detect_memory_formality(matches, pair.target)):
        return None
    formality = formality or majority
    return Register(formality, is_primed=formality == "informal")


@lru_cache(64)
def _detect_memory_formality(matches: tuple[Segment, ...], language: str) -> Formality | None:
    """Only a source that addresses its reader counts: `Lösche Datei` may be `Deleting file`."""
    targets = (
        target
        for source, target in matches
        if detect_formality(target, language) and analyze_address(source).addresses_reader
    )
    return detect_majority_formality(targets, language)
