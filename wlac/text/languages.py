"""Language codes and pairs."""

from typing import NamedTuple

import regex

from wlac.errors import WlacError

UNSPACED_LANGUAGES = frozenset({"ja", "km", "lo", "my", "th", "yue", "zh"})
"""Languages written without spaces between words."""
_WORDFREQ_CODES = {"bs": "sh", "hr": "sh", "no": "nb", "tl": "fil"}
"""Not `sr`: the `sh` list is in the Latin script only."""


class LanguagePair(NamedTuple):
    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.source}-{self.target}"


def get_primary_language(code: str) -> str:
    """Return the primary subtag of `code`: `de` for `de-DE` and `de_de`."""
    return code.replace("_", "-").partition("-")[0].lower()


def get_wordfreq_code(language: str) -> str:
    """Return the name of the list that wordfreq would have for `language`."""
    return _WORDFREQ_CODES.get(language, language)


def parse_language_pair(text: str) -> LanguagePair:
    match = regex.fullmatch(r"([a-z]{2,3})[-_]([a-z]{2,3})", text.lower())
    if not match:
        raise WlacError(f"'{text}' is not a language pair: write two codes, such as en-de")
    return LanguagePair(match[1], match[2])
