"""The typing error model: which prefix was intended, and the probability of typing it wrongly."""

from collections.abc import Iterable

from wlac.text.inflection import fold_case_and_accents
from wlac.text.words import EXTENDABLE_WORD, UNSPACED_CHARACTER, is_prefix_compatible

# The probability of one specific error. A wrong or extra letter is one of many possible letters.
ACCENT_PROBABILITY = 3e-2
MISSING_LETTER_PROBABILITY = 2e-3
TRANSPOSITION_PROBABILITY = 2e-3
DOUBLED_LETTER_PROBABILITY = 1e-3
WRONG_LETTER_PROBABILITY = 2e-4
EXTRA_LETTER_PROBABILITY = 1e-4
MIN_EDIT_PREFIX_CHARACTERS = 3
"""In a shorter prefix only accents are corrected: one edit turns it into too many others."""

PrefixCorrections = dict[str, float]
"""Maps a corrected prefix to P(it is intended) · P(the typed prefix is typed for it)."""


def is_correctable(prefix: str) -> bool:
    """Return whether `prefix` starts a word of a spaced script, and has no digit."""
    return bool(
        EXTENDABLE_WORD.fullmatch(prefix)
        and not any(map(str.isnumeric, prefix))
        and not UNSPACED_CHARACTER.search(prefix)
    )


class TypoModel:
    """Allows one edit in a typed prefix, and any number of omitted or wrong accents."""

    def __init__(self, typed_prefix: str) -> None:
        self.typed_prefix = typed_prefix
        self.key = fold_case_and_accents(typed_prefix)
        self.allows_edit = len(self.key) >= MIN_EDIT_PREFIX_CHARACTERS

    def get_required_letters(self, offset: int) -> str | None:
        """Return the letters of which a key with variants has one at `offset` or `offset + 1`.

        A key that ends before `offset + 2` is exempt. None means that any letter may follow.
        """
        return self.key[max(offset - 1, 0) : offset + 2] if offset + 1 < len(self.key) else None

    def find_variants(self, key: str) -> list[tuple[int, float]]:
        """Return (length, error probability) of each intended prefix that `key` is compatible with.

        `key` is the start of a word, without case and accents. It may be shorter than the prefix.
        """
        typed, index = self.key, 0
        for typed_character, character in zip(typed, key, strict=False):
            if typed_character != character:
                break
            index += 1
        variants = []
        if index == len(typed) or index == len(key):
            variants.append((len(typed), ACCENT_PROBABILITY))
        elif key[index + 1 : index + 2] not in (pair := typed[index : index + 2]) and (
            len(pair) == 2 and key[index] != pair[1]
        ):
            return variants  # the usual case: no single edit explains the next two characters
        if not self.allows_edit:
            return variants
        if index == len(key) < len(typed) - 1:
            return variants
        index = min(index, len(typed) - 1)
        typed_end, key_end = typed[index:], key[index:]
        is_doubled = typed[index - 1 : index] == typed_end[0]
        edits = []
        if is_doubled:
            edits.append((typed_end[1:], DOUBLED_LETTER_PROBABILITY))
        elif len(typed_end) > 1:  # an extra last letter more likely starts a compound's next part
            edits.append((typed_end[1:], EXTRA_LETTER_PROBABILITY))
        if not variants:
            edits += [
                (key_end[0] + typed_end[1:], WRONG_LETTER_PROBABILITY),
                (key_end[0] + typed_end, MISSING_LETTER_PROBABILITY),
            ]
            if len(typed_end) > 1:
                edits.append((typed_end[1::-1] + typed_end[2:], TRANSPOSITION_PROBABILITY))
        return variants + [
            (index + len(end), probability)
            for end, probability in edits
            if key_end.startswith(end) or end.startswith(key_end)
        ]

    def find_corrections(self, text: str, min_length: int = 0) -> PrefixCorrections:
        """Return the prefixes of `text`, from `min_length`, that may have been mistyped."""
        corrections: PrefixCorrections = {}
        is_capitalized = self.typed_prefix[0].isupper()
        for length, probability in self.find_variants(fold_case_and_accents(text)):
            prefix = text[:length]
            if not (min_length <= length <= len(text) and is_correctable(prefix)):
                continue
            if length == len(self.key) and is_prefix_compatible(self.typed_prefix.lower(), prefix):
                continue
            if not self.typed_prefix.isascii() and prefix.isascii():
                continue  # a typed accent is deliberate, as in `González` for `Gonzalez`
            prefix = prefix.capitalize() if is_capitalized else prefix.lower()
            corrections[prefix] = corrections.get(prefix, 0.0) + probability
        return corrections

    def find_word_corrections(self, words: Iterable[tuple[str, float]]) -> PrefixCorrections:
        """Return the corrections that lead to `words`, given as (word, probability) pairs."""
        corrections: PrefixCorrections = {}
        for word, probability in words:
            add_corrections(corrections, self.find_corrections(word), probability)
        return corrections


def add_corrections(total: PrefixCorrections, added: PrefixCorrections, weight: float) -> None:
    for prefix, probability in added.items():
        total[prefix] = total.get(prefix, 0.0) + weight * probability
