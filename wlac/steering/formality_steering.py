"""Steers German to du or Sie: a primer, and a penalty on the other register's pronouns.

The primer is a clause that ends with a colon. After a whole sentence, t5-small mistranslates the
segment's first words: their log-probability on dev is -5.9, against -2.1 after the clause.
French is not steered: t5-small knows too few tu forms, and repeats words when it is denied vous.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import regex

from wlac.arrays import FloatArray
from wlac.decoding.prefix_tree import Node
from wlac.decoding.primer import Primer
from wlac.localization.english import Address, analyze_address
from wlac.text.formality import Formality, Register
from wlac.text.tokenizer import SPACE_MARKER, PairTokenizer, Tokenizer

PENALTY = 1e-3
"""Scales the other register's pronouns. A translator who types one still gets its completion."""
CONTEXT_TOKEN_COUNT = 10
PRIMER_SOURCE = "If you want:"

_SENTENCE_START = regex.compile(r"(?r)(?:^|[.!?:\"„“«»])\W*")
_FIRST_LETTER = regex.compile(r"\W*\p{Lu}")


class _Rules(NamedTuple):
    primer: str
    pronouns: dict[str, str]
    """The other register's pronouns, each with the words that gain its probability."""
    agreeing_verb: regex.Pattern[str]
    """Text after which the subject pronoun, the first of `pronouns`, is not penalized."""


_RULES: dict[Formality, _Rules] = {
    "informal": _Rules(
        "Wenn du willst:",
        {"Sie": "du dich Du", "Ihnen": "dir Dir", "Ihre": "deine", "Ihr": "dein Dein"},
        regex.compile(r"(?r)(?<!\b[Ww]ir )\b(?:[Ss]ind|(?![DdWw](?:en|enen)\b)\w+(?:en|[lr]n))"),
    ),
    "formal": _Rules(
        "Wenn Sie wollen:",
        {"du": "Sie", "Du": "Sie", "dich": "Sie sich", "Dich": "Sie sich", "dir": "Ihnen sich"}
        | {"Dir": "Ihnen sich", "deine": "Ihre", "Deine": "Ihre", "dein": "Ihr", "Dein": "Ihr"}
        | {"deiner": "Ihrer", "euch": "Ihnen Sie sich", "eure": "Ihre", "euer": "Ihr"},
        regex.compile(r"(?r)\b(?![Ii]st)\w+[sß]t"),
    ),
}


class _Penalty(NamedTuple):
    prefix_ids: list[int]
    """The pronoun's tokens before `token_id`."""
    token_id: int
    replacement_ids: list[int]


@lru_cache(16)
def _build_penalties(tokenizer: Tokenizer, formality: Formality) -> list[_Penalty]:
    penalties = []
    for pronoun, replacements in _RULES[formality].pronouns.items():
        *prefix_ids, token_id = tokenizer.encode(pronoun)
        first_ids = [] if prefix_ids else [tokenizer.encode(w)[0] for w in replacements.split()]
        penalties.append(_Penalty(prefix_ids, token_id, first_ids))
    return penalties


@dataclass(frozen=True)
class FormalitySteering(Primer):
    formality: Formality
    address: Address
    is_capitalized: bool
    """Whether the translation must start with a capital, which the primer's colon discourages."""
    penalties: list[_Penalty] = field(compare=False)

    def get_token_ids(self) -> Iterable[int]:
        return (token_id for each in self.penalties for token_id in each.replacement_ids)

    def get_words(self) -> Iterable[str]:
        return ()

    def get_origin(self, word: str) -> None:
        return None

    def adjust_probabilities(self, nodes: Sequence[Node], probabilities: FloatArray) -> None:
        for node, row in zip(nodes, probabilities, strict=True):
            token_ids = _get_last_token_ids(node)
            text = node.tokenizer.decode(token_ids)
            if self.is_capitalized and node.depth < 2 and not text.strip():
                row[_find_lowercase_columns(node, row)] *= PENALTY
            if node.token_id in self.penalties[0].replacement_ids:  # `Melde dich dich`
                _move_probability(node, row, node.token_id, [])
            if self._may_be_third_person(node, text):
                continue
            is_after_verb = _RULES[self.formality].agreeing_verb.match(text)
            for prefix_ids, token_id, replacement_ids in self.penalties[bool(is_after_verb) :]:
                if not prefix_ids or token_ids[-len(prefix_ids) :] == prefix_ids:
                    _move_probability(node, row, token_id, replacement_ids)
        probabilities /= probabilities.sum(axis=1, keepdims=True)

    def _may_be_third_person(self, node: Node, text: str) -> bool:
        """Return whether `Sie` or `Ihr` after `text` may mean she, they, her or their."""
        return (
            self.formality == "informal"
            and self.address.has_third_person
            and not (self.address.starts_with_you and not node.depth)
            and bool(_SENTENCE_START.match(text))
        )


def build_formality_steering(
    register: Register, source: str, tokenizer: PairTokenizer
) -> FormalitySteering | None:
    """Return None unless the target is German, and the plain `source` addresses its reader."""
    if tokenizer.pair.target != "de" or not (address := analyze_address(source)).addresses_reader:
        return None
    formality = register.formality
    source_ids = tokenizer.source.encode(PRIMER_SOURCE) if register.is_primed else ()
    target_ids = tokenizer.target.encode(_RULES[formality].primer) if register.is_primed else ()
    is_capitalized = register.is_primed and (
        address.starts_with_you or bool(_FIRST_LETTER.match(source))
    )
    penalties = _build_penalties(tokenizer.target, formality)
    return FormalitySteering(
        tuple(source_ids), tuple(target_ids), formality, address, is_capitalized, penalties
    )


def _get_last_token_ids(node: Node) -> list[int]:
    token_ids: list[int] = []
    while node.parent and len(token_ids) < CONTEXT_TOKEN_COUNT:
        token_ids.append(node.token_id)
        node = node.parent
    return token_ids[::-1]


def _find_lowercase_columns(node: Node, row: FloatArray) -> list[int]:
    """Return the probable ones, which are few."""
    vocabulary, texts = node.output_vocabulary, node.tokenizer.token_texts
    return [
        column
        for column in np.flatnonzero(row > PENALTY).tolist()
        if texts[vocabulary.get_token_id(column)].lstrip(SPACE_MARKER)[:1].islower()
    ]


def _move_probability(
    node: Node, row: FloatArray, token_id: int, replacement_ids: list[int]
) -> None:
    """Penalize `token_id`, and divide what it loses among `replacement_ids` in proportion."""
    get_column = node.output_vocabulary.get_column
    if (column := get_column(token_id)) is None:
        return
    probability = row.item(column)
    row[column] = probability * PENALTY
    if probability > PENALTY and replacement_ids:
        columns = [each for each in map(get_column, replacement_ids) if each is not None]
        weights = row[columns] + 1e-12
        row[columns] += probability * weights / weights.sum()
