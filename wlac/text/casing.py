"""Detection and truecasing of uppercase and lowercase text, which models read and write poorly."""

from dataclasses import dataclass

import regex

from wlac.text.letter_case import capitalize_word, lowercase_text, uppercase_text
from wlac.text.plain_text import PLACEHOLDER_TOKENS
from wlac.text.sentences import find_sentence_starts
from wlac.text.tokenizer import Tokenizer

MAX_FUNCTION_WORD_LENGTH = 3
FUNCTION_WORD_BONUS = 3.0
"""In nats, for the lowercase form of a short word. Tuned on dev: it keeps `es` and `he`."""

_UPPERCASE_WORD = regex.compile(r"\b\p{Lu}+\b")
_LONG_UPPERCASE_WORD = regex.compile(r"\b\p{Lu}{4,}\b")
_UPPERCASE_RUN = regex.compile(r"\b\p{Lu}{2,}+(?:[ '’-]\p{Lu}++\b){2,}")
# Includes the scripts without case, where the only capitals are those of acronyms.
_NON_UPPERCASE_LETTER = regex.compile(r"(?![ßªº])[\p{Ll}\p{Lo}]")
# Not a clitic such as `'s`, the stem of `don't`, or a part of `--force` or `config.yaml`.
_LOWERCASE_WORD = regex.compile(
    r"""(?<=^|[\s"„“«(]|\w-|(?<!\w)['‘])\p{Ll}++(?![\w/\\=(]|[.:]\w|['’]t)"""
)
_FIRST_LETTER = regex.compile(r"""(?:["'„“‘«(¿¡]|\s|[-–] ){0,9}(\p{Ll})""")
_LETTER_AFTER_STOP = regex.compile(r"(?<=(?:[!?]|\w\w\.)\W{1,4})\p{Ll}")
_QUOTATION_START = regex.compile(r""": (?=["„“])""")


def is_uppercase(text: str) -> bool:
    """Return whether `text` is all uppercase, and longer than an acronym or two."""
    return not _NON_UPPERCASE_LETTER.search(text) and (
        bool(_LONG_UPPERCASE_WORD.search(text)) or sum(map(str.isupper, text)) > 6
    )


@dataclass(frozen=True)
class Truecaser:
    """Gives each word the casing that `tokenizer` scores highest."""

    tokenizer: Tokenizer | None = None
    """None for a word-level model, whose most probable casing is taken to be lowercase."""
    language: str = ""

    def truecase_lowercase_text(self, text: str) -> str:
        """Capitalize the sentence starts of `text`, and its names and nouns."""
        if not (self.tokenizer and any(map(str.isupper, self.tokenizer.alphabet))):
            return text

        def truecase_word(match: regex.Match[str]) -> str:
            word = match[0]
            return word if word.upper() in PLACEHOLDER_TOKENS else self._select_casing(word)

        characters = list(truecased := _LOWERCASE_WORD.sub(truecase_word, text))
        quotation_starts = (match.end() for match in _QUOTATION_START.finditer(truecased))
        # A boundary is found only before a capital, so capitalize every candidate for one.
        candidates = _LETTER_AFTER_STOP.sub(lambda match: match[0].title()[0], truecased)
        for start in (*find_sentence_starts(candidates, self.language), *quotation_starts):
            if match := _FIRST_LETTER.match(truecased, start):
                characters[match.start(1)] = capitalize_word(match[1], self.language)
        return "".join(characters)

    def truecase_uppercase_text(self, text: str, *, all_uppercase: bool) -> str:
        """Convert the uppercase words of `text`.

        Unless `all_uppercase`, convert only runs of uppercase words, and common words. The others
        are assumed to be acronyms.
        """
        if not (all_uppercase or _LONG_UPPERCASE_WORD.search(text) or _UPPERCASE_RUN.search(text)):
            return text
        sentence_starts = set(find_sentence_starts(text + " ", self.language))
        runs = _UPPERCASE_RUN.finditer(text)
        run_offsets = {offset for run in runs for offset in range(*run.span())}

        def truecase_word(match: regex.Match[str]) -> str:
            word, start = match[0], match.start()
            if word == "I" or (len(word) == 1 and word in PLACEHOLDER_TOKENS):
                return word
            best = self._select_casing(word)
            if not (all_uppercase or start in run_offsets or self._is_common_word(word, best)):
                return word
            is_first_word = start in sentence_starts and best != word
            return capitalize_word(best, self.language) if is_first_word else best

        return _UPPERCASE_WORD.sub(truecase_word, text)

    def _is_common_word(self, uppercase: str, truecased: str) -> bool:
        if not self.tokenizer or len(uppercase) <= MAX_FUNCTION_WORD_LENGTH:
            return False
        tokenize = self.tokenizer.tokenize
        return len(tokenize(truecased)) == 1 < len(tokenize(uppercase))

    def _select_casing(self, word: str) -> str:
        language = self.language
        lowercase = lowercase_text(word, language)
        if not self.tokenizer:
            return lowercase
        casings = lowercase, capitalize_word(word, language), uppercase_text(word, language)
        scores = {casing: self.tokenizer.score_text(casing) for casing in casings}
        if 1 < len(word) <= MAX_FUNCTION_WORD_LENGTH:
            scores[lowercase] += FUNCTION_WORD_BONUS
        return max(scores, key=scores.__getitem__)
