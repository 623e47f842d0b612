"""Restoration of the characters that the tokenizer cannot represent.

The model copies an unknown token as it does a word. Each one in its output is replaced with the
source's characters that have the most similar neighbors. The lexicon supplies a letter only for a
word that the source lacks, such as `Öffnen`.
"""

import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable
from typing import NamedTuple

import regex
from rapidfuzz import fuzz, process

from wlac.continuation.greedy_search import ScoredText
from wlac.continuation.text_edits import Edit, apply_edits, build_deletion
from wlac.decoding.lexicon import Lexicon
from wlac.text.signs import SIGN
from wlac.text.tokenizer import UNKNOWN_CHARACTER, PairTokenizer
from wlac.text.words import UNSPACED_CHARACTER

MIN_NAME_SIMILARITY = 75
"""The percentage above which a decoded word is a misspelled copy of a name in the source."""
MIN_LEXICON_PREFIX_CHARACTERS = 4
MIN_ONE_LETTER_WORD_ZIPF_FREQUENCY = 6.0
"""A lone unknown token may be French `À`, but not the same loanword in German."""

_UNKNOWN = regex.compile(UNKNOWN_CHARACTER)
_WORD = regex.compile(
    rf"{UNSPACED_CHARACTER.pattern}+|(?:(?!{UNSPACED_CHARACTER.pattern})[\p{{L}}\p{{M}}])+"
)
_TEXT_BEFORE = regex.compile(r"(?r)\w{0,30}\s?")
_TEXT_AFTER = regex.compile(r"\s?\w{0,30}")
_LETTERS_BEFORE = regex.compile(r"(?r)\p{L}{0,30}")
_LETTERS_AFTER = regex.compile(r"\p{L}{0,30}")
_COMPATIBILITY_TEXT = regex.compile(r"(?:\p{L}{1,9}|\d{1,9}|\S)?[\p{No}ªº]+|[\p{S}″‴]")
"""Text that SentencePiece may rewrite by NFKC: it reads `m²` as `m2`."""
_SECTION_NUMBER = regex.compile(
    r"(?i)\b(?:art(?:icles?|\.)|clauses?|para(?:graphs?|\.)|rules?|sec(?:tions?|\.))\s(\d+)"
)
_NUMBER_AFTER = regex.compile(r"\s?(\d+)")
_WORD_CONTINUATION = regex.compile(r"[\d\p{Ll}]")
_TYPOGRAPHY = regex.compile(r"[\p{Pi}\p{Pf}\p{Ps}\p{Pe}\p{Pd}\p{C}¿¡]+")
"""Characters that a translation may replace with those of its own language."""


class _Neighbors(NamedTuple):
    """The case-folded text around an unknown token: its word's letters, and the nearest words."""

    letters_before: str
    letters_after: str
    text_before: str
    text_after: str


class _UnknownRun(NamedTuple):
    """Consecutive source characters that are one unknown token."""

    text: str
    neighbors: _Neighbors
    word: str
    """The word that it is a part of, or "" if it has no letter."""

    @property
    def is_word_part(self) -> bool:
        return bool(self.word and (self.neighbors.letters_before or self.neighbors.letters_after))


_KeyFunction = Callable[[_Neighbors], Hashable]


class UnknownTokenRestorer:
    def __init__(
        self, source: str, context: str, tokenizer: PairTokenizer, lexicon: Lexicon
    ) -> None:
        """`context` is the part of the translation that the translator wrote."""
        self._source, self._tokenizer, self._lexicon = source, tokenizer, lexicon
        self._unknown_characters = "".join(sorted(filter(self._is_unknown, set(source))))
        context_counts = Counter((run.text, run.word) for run in self._find_runs(context))
        self._runs = []
        for run in self._find_runs(source):
            context_counts[run.text, run.word] -= 1
            if context_counts[run.text, run.word] < 0 or run.is_word_part:
                self._runs.append(run)
        self._context = context
        self._texts_by_decoded_text: dict[str, list[str]] = defaultdict(list)
        for text in _COMPATIBILITY_TEXT.findall(source):
            if not unicodedata.is_normalized("NFKC", text):
                decoded_text = self._decode_as_model(text)
                if decoded_text.strip(UNKNOWN_CHARACTER) and decoded_text != text:
                    self._texts_by_decoded_text[decoded_text].append(text)

    def restore(self, output: ScoredText) -> tuple[ScoredText, list[str]]:
        """Return `output` without unknown tokens, and the foreign words and marks that it lacks."""
        output = apply_edits(output, self._restore_compatibility_texts(output.text))
        if not (self._runs or UNKNOWN_CHARACTER in output.text):
            return output, []
        output = apply_edits(output, self._restore_misspelled_names(output.text))
        # A constraint inserts its characters themselves, not an unknown token.
        inserted_counts = Counter(
            (run.text, run.word)
            for run in self._find_runs(output.text)
            if run.text != UNKNOWN_CHARACTER
        )
        runs = []
        for run in self._runs:
            inserted_counts[run.text, run.word] -= 1
            if inserted_counts[run.text, run.word] < 0:
                runs.append(run)
        edits, unused_runs = self._resolve_unknown_tokens(output.text, runs)
        output = apply_edits(output, edits)
        missing_words = dict.fromkeys(
            run.word
            for run in unused_runs
            if self._is_foreign(run) and run.word not in output.text + self._context
        )
        missing_marks = [
            run.text
            for run in unused_runs
            if not (run.word or SIGN.search(run.text) or _TYPOGRAPHY.fullmatch(run.text))
            and not run.text.isnumeric()
        ]
        return output, [*missing_words, *missing_marks]

    def _is_unknown(self, character: str) -> bool:
        # A letter that only the target tokenizer lacks is translated, not copied.
        tokenizer = self._tokenizer.source if character.isalpha() else self._tokenizer.target
        if character in tokenizer.alphabet:
            return False
        return tokenizer.decode(tokenizer.encode(character)).strip() == UNKNOWN_CHARACTER

    def _is_foreign(self, run: _UnknownRun) -> bool:
        """Return whether `run` has letters of a script that the model cannot translate."""
        resolve_character = self._tokenizer.source.resolve_unknown_character
        return any(letter.isalpha() and not resolve_character(letter) for letter in run.text)

    def _decode_as_model(self, text: str) -> str:
        tokenizer = self._tokenizer.target
        return tokenizer.decode(tokenizer.encode(text)).strip()

    def _find_runs(self, text: str) -> list[_UnknownRun]:
        if not self._unknown_characters:
            return []
        pattern = regex.compile(f"[{regex.escape(self._unknown_characters)}]+")
        masked_text = pattern.sub(UNKNOWN_CHARACTER, text)
        words = [""] * len(text)
        for word in _WORD.finditer(text):
            words[word.start() : word.end()] = [word[0]] * len(word[0])
        runs, removed_count = [], 0
        for match in pattern.finditer(text):
            neighbors = _get_neighbors(masked_text, match.start() - removed_count)
            word_text = max(words[match.start() : match.end()], key=len)
            runs.append(_UnknownRun(match[0], neighbors, word_text))
            removed_count += len(match[0]) - 1
        return runs

    def _restore_compatibility_texts(self, output: str) -> list[Edit]:
        edits: dict[int, Edit] = {}  # by end offset, so that `km2` is not also restored as `m2`
        for decoded_text in sorted(self._texts_by_decoded_text, key=len, reverse=True):
            texts = deque(self._texts_by_decoded_text[decoded_text])
            start = output.find(decoded_text)
            while texts and start >= 0:
                end = start + len(decoded_text)
                is_in_numeral = decoded_text[0].isdigit() and output[:start][-1:].isdigit()
                if not (end in edits or is_in_numeral or _WORD_CONTINUATION.match(output, end)):
                    edits[end] = Edit(start, end, texts.popleft())
                start = output.find(decoded_text, end)
        return list(edits.values())

    def _restore_misspelled_names(self, output: str) -> list[Edit]:
        """Return edits for the names in which the model dropped or guessed an unknown letter."""
        words = {
            match[0]: match.span()
            for match in _WORD.finditer(output)
            if match[0] not in self._source
        }
        names = {
            run.word: self._decode_as_model(run.word)
            for run in self._runs
            if run.is_word_part and (run.word[0].isupper() or self._is_foreign(run))
        }
        for decoded_name in names.values():
            words.pop(decoded_name, None)
        edits = []
        for name, decoded_name in names.items():
            if decoded_name in output or name in output + self._context:
                continue
            unaccented_name = regex.sub(r"\p{M}", "", unicodedata.normalize("NFD", name))
            for spelling in (unaccented_name, decoded_name):
                match = process.extractOne(
                    spelling, list(words), scorer=fuzz.ratio, score_cutoff=MIN_NAME_SIMILARITY
                )
                if match and abs(len(match[0]) - len(spelling)) < 2:
                    edits.append(Edit(*words.pop(match[0]), name))
                    break
        return edits

    def _resolve_unknown_tokens(
        self, output: str, runs: list[_UnknownRun]
    ) -> tuple[list[Edit], list[_UnknownRun]]:
        """Return an edit for each unknown token of `output`, and the `runs` that none used."""
        tokens = {
            match.start(): _get_neighbors(output, match.start())
            for match in _UNKNOWN.finditer(output)
        }
        unused_runs = dict(enumerate(runs))
        edits = []

        def assign_runs(get_key: _KeyFunction, *, is_word_part: bool) -> None:
            indices_by_key: dict[Hashable, deque[int]] = defaultdict(deque)
            for index, run in unused_runs.items():
                if run.is_word_part == is_word_part and (key := get_key(run.neighbors)):
                    indices_by_key[key].append(index)
            for offset, neighbors in list(tokens.items()):
                if indices := indices_by_key.get(get_key(neighbors)):
                    # A word may recur, so its last run stays available.
                    index = indices[0] if is_word_part and len(indices) == 1 else indices.popleft()
                    unused_runs.pop(index, None)
                    edits.append(Edit(offset, offset + 1, runs[index].text))
                    del tokens[offset]

        def assign_letters(*, allow_prefix: bool) -> None:
            for offset in list(tokens):
                if letter := self._guess_letter(output, offset, allow_prefix=allow_prefix):
                    edits.append(Edit(offset, offset + 1, letter))
                    del tokens[offset]

        assign_runs(lambda neighbors: neighbors[:2], is_word_part=True)
        assign_runs(lambda neighbors: neighbors[2:], is_word_part=False)
        for offset in [offset for offset in tokens if self._is_section_sign(output, offset)]:
            edits.append(Edit(offset, offset + 1, "§"))
            del tokens[offset]
        assign_letters(allow_prefix=False)
        assign_runs(_get_nearest_letters, is_word_part=True)
        assign_runs(lambda neighbors: neighbors.text_after.strip(), is_word_part=False)
        assign_runs(lambda neighbors: neighbors.text_before.strip(), is_word_part=False)
        assign_runs(lambda _: True, is_word_part=False)
        assign_letters(allow_prefix=True)
        edits += (build_deletion(output, offset, offset + 1) for offset in tokens)
        return edits, list(unused_runs.values())

    def _is_section_sign(self, output: str, offset: int) -> bool:
        """Return whether the unknown token at `offset` translates the word of `Section 5`."""
        number = _NUMBER_AFTER.match(output, offset + 1)
        return bool(
            number
            and not output[:offset][-1:].isalnum()
            and number[1] in _SECTION_NUMBER.findall(self._source)
        )

    def _guess_letter(self, output: str, offset: int, *, allow_prefix: bool) -> str | None:
        """Return the letter that makes a lexicon word of the unknown token at `offset`.

        With `allow_prefix`, the word may be the start of a compound, or the letter alone (`À`).
        """
        before = _match_before(_LETTERS_BEFORE, output, offset)
        word = before + _match_after(_LETTERS_AFTER, output, offset - 1)
        if word == UNKNOWN_CHARACTER:
            is_first_word = output[offset + 1 : offset + 2] == " " and not output[:offset].strip()
            ends = range(1, 2) if allow_prefix and is_first_word else range(0)
        else:
            min_length = max(len(before) + 1, MIN_LEXICON_PREFIX_CHARACTERS)
            ends = range(len(word), min(min_length, len(word)) - 1, -1)
        for end in ends if allow_prefix else ends[:1]:
            if restored := self._lexicon.restore_unknown_character(word[:end]):
                (frequency,) = self._lexicon.get_zipf_frequencies([restored])
                if len(word) > 1 or frequency >= MIN_ONE_LETTER_WORD_ZIPF_FREQUENCY:
                    return restored[len(before)]
        return None


def _match_before(pattern: regex.Pattern[str], text: str, offset: int) -> str:
    match = pattern.match(text, 0, offset)
    return match[0] if match else ""


def _match_after(pattern: regex.Pattern[str], text: str, offset: int) -> str:
    match = pattern.match(text, offset + 1)
    return match[0] if match else ""


def _get_neighbors(text: str, offset: int) -> _Neighbors:
    return _Neighbors(
        _match_before(_LETTERS_BEFORE, text, offset).casefold(),
        _match_after(_LETTERS_AFTER, text, offset).casefold(),
        _match_before(_TEXT_BEFORE, text, offset).casefold(),
        _match_after(_TEXT_AFTER, text, offset).casefold(),
    )


def _get_nearest_letters(neighbors: _Neighbors) -> Hashable:
    """Return a key that a name shares with its inflections and compounds."""
    return neighbors.letters_before[-2:], neighbors.letters_after[:2]
