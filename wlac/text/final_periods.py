"""Sentence-final periods that sentencex reads as those of an abbreviation or an ordinal.

In doubt a period is final: a model may omit a sentence that it reads together with another,
whereas a wrong boundary only makes the translation less fluent.
"""

import regex

UNKNOWN_WORD = "Xyz"
"""Substituted for the word that follows a text, which may or may not have a capital."""

_GAP = r"""[\s\p{Ps}\p{Pe}\p{Pi}\p{Pf}"'`]++"""
"""White space, quotation marks, brackets and masked tags between two sentences."""

# sentencex ignores case: it reads `me.` as `Me.` for Maine, and `OK.` as Oklahoma.
_WORD = r"\b(?:art|etc|fed|fig|ill|mag|may|me|mich|miss|no|rep|usw)"
_UNIT = r"\d\s?[kmµ]?(?:\p{Ll}\p{Lu}|Pa)"
_UPPERCASE_WORD = r"\b(?![IVX]+\.)\p{Lu}{2,9}"  # not an ordinal such as `III.`
_UNAMBIGUOUS = (
    rf"(?<=(?:{_WORD}|{_UNIT}|\p{{Pe}})\.){_GAP}\p{{Lu}}"
    rf"|(?<={_UPPERCASE_WORD}\.){_GAP}\p{{Lu}}\p{{Ll}}"
)

_COMPANY_SUFFIX = r"Inc|Ltd|Corp|Co|Pty"
_MEASUREMENT = r"(?<!\d{4}\s?)(?<=\d\s?)(?:[AVWghlms]|min|sec|hrs?|ft|oz|lbs?)"
_LABELED_LETTER = (
    r"\b(?i:annexe?|appendix|category|classe?|column|drive|exhibit|figure|grade|groupe?|hepatitis"
    r"|option|part|phase|plan|schedule|section|table|type|vitamine?) \p{Lu}"
)
_BEFORE_CAPITALIZED_WORD = (
    rf"(?<=(?:\b(?:{_COMPANY_SUFFIX})|{_MEASUREMENT}|{_LABELED_LETTER})\.)"
    rf"{_GAP}(?!(?:{_COMPANY_SUFFIX}|{UNKNOWN_WORD})\b)\p{{Lu}}\p{{Ll}}"
)

# A German noun has a capital anywhere, so only a function word or an imperative shows a boundary.
_BEFORE_GERMAN_SENTENCE = (
    rf"(?<=(?:\d|\b(?:{_COMPANY_SUFFIX}|Mio|Mrd|[Mm]in|Std|[ou]\.\s?[aä]|\p{{Lu}}))\.)"
    r"(?<!\bz\.\s?B\.)\s+(?:D(?:er|ie|as|en|em|ies\w*)|Ein(?:e[mnr]?)?|Er|Es|Ich|Ihre?|Sie|Wir|Im"
    r"|In|Am|Auf|Bei|Bitte|Danach|Dann|Für|Mit|Nach|Wenn|\p{Lu}\p{Ll}+n Sie)\s"
)

_FINAL_PERIOD = regex.compile(rf"\.(?={_UNAMBIGUOUS}|{_BEFORE_CAPITALIZED_WORD})")
_GERMAN_FINAL_PERIOD = regex.compile(rf"\.(?={_UNAMBIGUOUS}|{_BEFORE_GERMAN_SENTENCE})")


def mask_final_periods(text: str, language: str) -> str:
    """Return `text` with `?`, which always ends a sentence, in place of each such period."""
    pattern = _GERMAN_FINAL_PERIOD if language == "de" else _FINAL_PERIOD
    return pattern.sub("?", text)
