"""Applies a request's formality and region to decoded text."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain

import regex

from wlac.completion.engine import CompletionEngine
from wlac.completion.normalization import parse_source
from wlac.continuation.greedy_search import ScoredText
from wlac.continuation.text_edits import Edit, apply_edits
from wlac.decoding.query import Query
from wlac.formats.text_edits import TextEdit
from wlac.localization.address import ADDRESS_REWRITERS
from wlac.localization.english import analyze_address
from wlac.localization.punctuation import (
    PUNCTUATION_TRIGGER,
    TAG_MASK,
    adapt_typography,
    rewrite_punctuation,
)
from wlac.localization.sharp_s import remove_sharp_s
from wlac.text.formality import detect_formality
from wlac.text.inline import find_elements_and_codes
from wlac.text.languages import LanguagePair
from wlac.text.number_locale import RegionalSeparators
from wlac.text.numbers import DIGIT, find_numbers
from wlac.text.typography import Typography
from wlac.text.window import MAX_WINDOW_CHARACTERS

MAX_CONTEXT_CHARACTERS = 600
"""The rules read this much of each context."""
MAX_STYLE_MATCHES = 8
"""This many of the closest matches show the memory's punctuation."""

_SHARP_S_WORD = regex.compile(r"(?<!\w)\w*[ßẞ]\w*")


def localize_output(
    engine: CompletionEngine,
    query: Query,
    output: ScoredText,
    required_phrases: Sequence[str] = (),
) -> ScoredText:
    """Return the raw `output` in the register and the regional conventions of `query`.

    `query` is raw and has its steering. `output` follows its typed prefix, and may be partial.
    Inline elements and `required_phrases` do not change.
    """
    caret = query.caret
    left = (caret.left + caret.typed_prefix)[-MAX_CONTEXT_CHARACTERS:]
    right = caret.right[:MAX_CONTEXT_CHARACTERS]

    def edit_output(output: ScoredText, groups: Iterable[Iterable[TextEdit]]) -> ScoredText:
        return _apply_edit_groups(output, len(left), groups)

    def mask_translation(output: ScoredText, fixed_texts: Sequence[str] = ()) -> str:
        phrases = [*required_phrases, *fixed_texts]
        return _mask_literals(left + output.text + right, query.source, phrases)

    register, lexicon = query.register, engine.lexicon
    if register and (rewrite := ADDRESS_REWRITERS.get((engine.pair.target, register.formality))):
        address = analyze_address(parse_source(query.source).plain_source)
        # A term that has a pronoun keeps it: `À propos de vous`.
        terms = engine.find_terms(query.source).required_terms
        targets = (target for term in terms for target in term.targets)
        fixed_texts = [text for text in targets if detect_formality(text, engine.pair.target)]
        text = mask_translation(output, fixed_texts)
        groups = rewrite(text, address, lexicon.get_zipf_frequencies)
        output = edit_output(output, groups)
    if query.is_swiss and _SHARP_S_WORD.search(output.text):
        edits = _iter_swiss_edits(engine, query.source, mask_translation(output))
        output = edit_output(output, ([edit] for edit in edits))
    if engine.typography and output.text and PUNCTUATION_TRIGGER.search(output.text + right[:2]):
        typography = _select_typography(engine, engine.typography, query.source, left, right)
        editable = range(len(left), len(left) + len(output.text))
        edits = rewrite_punctuation(mask_translation(output), editable, typography)
        output = edit_output(output, ([edit] for edit in edits))
    if engine.separators and DIGIT.search(output.text):
        plain_source = parse_source(query.source).plain_source
        groups = _iter_separator_edits(
            plain_source, mask_translation(output), engine.pair, engine.separators
        )
        output = edit_output(output, groups)
    return output


def _select_typography(
    engine: CompletionEngine, typography: Typography, source: str, left: str, right: str
) -> Typography:
    """Follow the translation so far, then the request's region, the memory, and the language."""
    if engine.memory and not engine.preferences.target_tag:
        plain_source = parse_source(source).plain_source[:MAX_WINDOW_CHARACTERS]
        matches = engine.memory.find_fuzzy_matches(plain_source, engine.pair)
        for match in reversed(matches[:MAX_STYLE_MATCHES]):
            typography = adapt_typography(typography, match.target)
    return adapt_typography(typography, _mask_literals(f"{left}\n{right}", source, ()))


def _iter_swiss_edits(engine: CompletionEngine, source: str, text: str) -> Iterator[TextEdit]:
    for word in _SHARP_S_WORD.finditer(text):
        if not (word[0] in source or engine.is_sharp_s_term(source, word[0])):
            replacement = "SS" if remove_sharp_s(word[0]).isupper() else "ss"
            for offset in (i for i in range(*word.span()) if text[i] in "ßẞ"):
                yield TextEdit(offset, offset + 1, replacement)


def _iter_separator_edits(
    plain_source: str, text: str, pair: LanguagePair, separators: RegionalSeparators
) -> Iterator[list[TextEdit]]:
    """Yield the edits of each quantity of the source. A date, a version or a code has none."""
    values = {number.value for number in find_numbers(plain_source, pair.source)}
    for number in find_numbers(text, pair.target):
        if isinstance(number.value, Decimal) and number.value in values:
            regional_text = separators.convert_number(number.text)
            yield [
                TextEdit(offset, offset + 1, character)
                for offset, character in enumerate(regional_text, number.start)
                if character != text[offset]
            ]


def _mask_literals(text: str, source: str, phrases: Sequence[str]) -> str:
    """Mask the text that must not change: a tag as invisible, and anything else as a word."""
    masks = [
        (element.start, element.end, TAG_MASK if element.kind in ("tag", "break") else "X")
        for element in find_elements_and_codes(text, source)
        if element.kind != "code" or element.text in source
    ]
    matches = chain.from_iterable(regex.finditer(regex.escape(each), text) for each in phrases)
    characters = list(text)
    for start, end, mask in (*masks, *((*match.span(), "X") for match in matches)):
        characters[start:end] = mask * (end - start)
    return "".join(characters)


def _apply_edit_groups(
    output: ScoredText, offset: int, groups: Iterable[Iterable[TextEdit]]
) -> ScoredText:
    """Apply each group that is inside `output`, which starts at `offset`, and overlaps no other."""
    edits: list[Edit] = []
    edited_offsets: set[float] = set()
    for group in groups:
        shifted = [Edit(start - offset, end - offset, text) for start, end, text in group]
        # An insertion occupies the gap before its offset.
        offsets = {i for start, end, _ in shifted for i in range(start, end) or [start - 0.5]}
        is_inside = all(edit.start >= 0 and edit.end <= len(output.text) for edit in shifted)
        if is_inside and edited_offsets.isdisjoint(offsets):
            edited_offsets |= offsets
            edits += (edit for edit in shifted if output.text[edit.start : edit.end] != edit.text)
    return apply_edits(output, edits) if edits else output
