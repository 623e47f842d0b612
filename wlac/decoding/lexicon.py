"""Word frequencies of the target language."""

import io
import math
import zlib
from bisect import bisect_left
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from wlac.text.tokenizer import UNKNOWN_CHARACTER


def _hash_word(word: str) -> int:
    return zlib.crc32(word.replace("İ", "i").casefold().encode())


def compute_zipf_frequency(frequency: float) -> float:
    """Return log10 of the occurrences per billion words, or 0 if there is less than one."""
    return max(math.log10(frequency) + 9, 0)


class Lexicon:
    """Stores words as sorted 32-bit hashes: an entry takes 5 bytes and needs no parsing to load."""

    def __init__(
        self,
        word_hashes: NDArray[np.uint32],
        zipf_tenths: NDArray[np.uint8],
        unknown_characters: str,
    ) -> None:
        self._word_hashes = word_hashes
        self._zipf_tenths = zipf_tenths
        self.unknown_characters = unknown_characters

    @classmethod
    def from_zipf_frequencies(
        cls, frequencies: Mapping[str, float], unknown_characters: str
    ) -> Lexicon:
        """`unknown_characters` are the language's letters that the tokenizer cannot encode."""
        entries = {_hash_word(word): round(10 * zipf) for word, zipf in frequencies.items()}
        for word in (word for word in frequencies if word.startswith("ı")):
            # The capital of Turkish `ı` is `I`, which `casefold` maps to `i`.
            entries.setdefault(_hash_word(word.capitalize()), entries[_hash_word(word)])
        entries.setdefault(2**32 - 1, 0)  # a sentinel, which keeps every search result in bounds
        hashes = sorted(entries)
        tenths = [entries[word_hash] for word_hash in hashes]
        return cls(np.array(hashes, np.uint32), np.array(tenths, np.uint8), unknown_characters)

    @classmethod
    def from_bytes(cls, content: bytes) -> Lexicon:
        arrays = np.load(io.BytesIO(content), allow_pickle=False)
        return cls(arrays["keys"], arrays["tenths"], str(arrays["letters"]))

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez(
            buffer,
            keys=self._word_hashes,
            tenths=self._zipf_tenths,
            letters=self.unknown_characters,
        )
        return buffer.getvalue()

    def get_zipf_frequency(self, word: str) -> float:
        """Return the Zipf frequency of `word`, ignoring case; 0 if it is not listed."""
        hashes, word_hash = self._word_hashes.data, _hash_word(word)
        index = bisect_left(hashes, word_hash)  # faster than NumPy for one word
        return self._zipf_tenths.data[index] / 10 if hashes[index] == word_hash else 0.0

    def get_zipf_frequencies(self, words: Iterable[str]) -> list[float]:
        return list(map(self.get_zipf_frequency, words))

    def restore_unknown_character(self, text: str) -> str | None:
        """Return the most frequent word that is `text` with a letter for `UNKNOWN_CHARACTER`."""
        words = [
            text.replace(UNKNOWN_CHARACTER, character)
            for character in self.unknown_characters
            if character.islower()
            or text.startswith(UNKNOWN_CHARACTER)
            or f"-{UNKNOWN_CHARACTER}" in text
        ]
        frequencies = self.get_zipf_frequencies(words)
        return words[frequencies.index(max(frequencies))] if any(frequencies) else None
