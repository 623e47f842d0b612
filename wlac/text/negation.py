"""Negation words by language, to recognize a match whose source states the opposite."""

import regex

_NEGATION_PATTERNS = {
    language: regex.compile(pattern, regex.IGNORECASE)
    for language, pattern in {
        # A match includes the auxiliary that only the negative clause has.
        "en": r"(?:\bdo(?:es)?|\bdid)?(?: ?\bnot|n['’]t|(?<=\bcan)not)\b"
        r"|\b(?:no|non|none|never|neither|nobody|nothing|nowhere|without)\b",
        "de": r"\b(?:nichts?|kein\w*|nie|niemals|niemand\w*|nirgend\w+|ohne|weder)\b",
        "fr": r"\bn['’]|\b(?:ne|non|sans|pas|jamais|rien|aucune?)\b",
        "ro": r"\bn-|\b(?:nu|nici\w*|fără|nimic|nimeni)\b",
        "zh": r"[不没沒无無未非勿别別]",
    }.items()
}
_NEGATIVE_PREFIXES = {
    "en": ("de", "dis", "il", "im", "in", "ir", "non", "un"),
    "de": ("de", "ent", "in", "un"),
    "fr": ("dé", "dés", "il", "im", "in", "ir"),
    "ro": ("de", "dez", "im", "in", "ne"),
}
MIN_STEM_CHARACTERS = 4
"""A shorter word after a prefix is usually a coincidence, as in `into`."""


def are_prefix_antonyms(word: str, other_word: str, language: str) -> bool:
    """Return whether one of two lowercase words is the other with a negative prefix."""
    stem, longer_word = sorted((word, other_word), key=len)
    prefix = longer_word.removesuffix(stem)
    is_derived = prefix != longer_word and len(stem) >= MIN_STEM_CHARACTERS
    return is_derived and prefix in _NEGATIVE_PREFIXES.get(language, ())


def remove_negations(text: str, language: str) -> tuple[str, int]:
    """Return `text` without its negation words, and their count: 0 for an unlisted `language`."""
    pattern = _NEGATION_PATTERNS.get(language)
    return pattern.subn(" ", text) if pattern else (text, 0)
