"""Each locale's quotation marks, and its spaces before punctuation. Babel has neither."""

from typing import NamedTuple

import regex

NO_BREAK_SPACE = "\xa0"
NARROW_NO_BREAK_SPACE = "\u202f"
SPACED_PUNCTUATION = r"[:;!?]+(?![\w/\\=]|-?[()])"
"""Marks that French sets off with a space. Not those of `10:30`, `a::b` or `:-)`."""

_SPACED_PUNCTUATION = regex.compile(SPACED_PUNCTUATION)


class QuotationMarks(NamedTuple):
    opening: str
    closing: str
    space: str = ""
    """Between each mark and the quoted text."""


class Typography(NamedTuple):
    quotes: QuotationMarks
    nested_quotes: QuotationMarks
    colon_space: str | None = None
    """Before `:`. None for a language that has no space before any mark."""
    punctuation_space: str = ""
    """Before `;`, `!` and `?`."""
    full_width_comma: str = ""
    """Empty unless the language has full-width punctuation."""

    def get_space_before(self, text: str) -> str:
        """Return the space between a word and `text`, if `text` starts with a spaced mark."""
        if self.colon_space is None or not _SPACED_PUNCTUATION.match(text):
            return ""
        return self.colon_space if text[0] == ":" else self.punctuation_space

    def adjust_spaces(self, leading: str, trailing: str, right: str) -> tuple[str, str]:
        """Return the `leading` and `trailing` space of a word, as this region writes them."""
        if self.colon_space is None:
            return leading, trailing
        if leading == NO_BREAK_SPACE:  # after `«`
            leading = self.quotes.space
            trailing = leading if trailing == NO_BREAK_SPACE else trailing
        return leading, trailing or self.get_space_before(right)


def _build_typography(quotes: str, nested_quotes: str) -> Typography:
    return Typography(QuotationMarks(*quotes), QuotationMarks(*nested_quotes))


_ENGLISH = _build_typography("“”", "‘’")
_SWISS = _build_typography("«»", "‹›")
_GUILLEMETS = _build_typography("«»", "“”")
_FRENCH = Typography(
    QuotationMarks("«", "»", NO_BREAK_SPACE), _ENGLISH.quotes, NO_BREAK_SPACE, NARROW_NO_BREAK_SPACE
)
_GERMAN = _build_typography("„“", "‚‘")
_TYPOGRAPHIES = {
    **dict.fromkeys(("bg", "cs", "de", "et", "hr", "is", "lt", "sk", "sl"), _GERMAN),
    **dict.fromkeys(("da", "ga", "hi", "id", "lv", "mt", "nl", "tl", "tr", "vi"), _ENGLISH),
    **dict.fromkeys(("ca", "el"), _GUILLEMETS),
    **dict.fromkeys(("fi", "sv"), _build_typography("””", "’’")),
    **dict.fromkeys(("nb", "no"), _build_typography("«»", "‘’")),
    **dict.fromkeys(("ru", "uk"), _build_typography("«»", "„“")),
    "de-CH": _SWISS,
    "de-LI": _SWISS,
    "en": _ENGLISH,
    "es": _ENGLISH,
    "es-ES": _GUILLEMETS,
    "fr": _FRENCH,
    "fr-CA": _FRENCH._replace(punctuation_space=""),
    "fr-CH": Typography(
        QuotationMarks("«", "»", NARROW_NO_BREAK_SPACE),
        QuotationMarks("‹", "›", NARROW_NO_BREAK_SPACE),
        NARROW_NO_BREAK_SPACE,
        NARROW_NO_BREAK_SPACE,
    ),
    "hu": _build_typography("„”", "»«"),
    "it": _GUILLEMETS,
    "it-CH": _SWISS,
    "ja": _build_typography("「」", "『』")._replace(full_width_comma="、"),
    "pl": _build_typography("„”", "«»"),
    "pt": _ENGLISH,
    "pt-PT": _GUILLEMETS,
    "ro": _build_typography("„”", "«»"),
    "zh": _ENGLISH._replace(full_width_comma="，"),
}


def get_typography(tag: str) -> Typography | None:
    """Return the typography of the normalized language `tag`: its region's, or its language's."""
    language, *subtags = tag.split("-")
    keys = (*(f"{language}-{subtag}" for subtag in subtags), language)
    return next(filter(None, map(_TYPOGRAPHIES.get, keys)), None)
