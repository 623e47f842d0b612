"""Case mappings with the rules of Turkish and Greek, which the methods of `str` lack."""

import unicodedata

import regex

_DOTLESS_I_LANGUAGES = frozenset({"az", "tr"})
_CASE_KEYS = str.maketrans("İıΣς", "iiσσ")
_GREEK_ACCENT = regex.compile(
    r"(?<=\p{Greek}\p{M}?)(?<!\b[Ηη](?=\u0301\b))\u0301(?P<vowel>(?<=[ΑΕΟ]\u0301)[ΙΥ])?"
)
"""In NFD. The word `ή` keeps its accent."""
_NON_INITIAL_LETTERS = regex.compile(r"(?<=\w)\w+")


def lowercase_text(text: str, language: str) -> str:
    if language in _DOTLESS_I_LANGUAGES:
        text = text.replace("I", "ı")
    return text.replace("İ", "i").lower()


def lowercase_prefix(prefix: str, language: str) -> str:
    """Like `lowercase_text`, for the start of a word: its last `Σ` is not a final `ς`."""
    return lowercase_text(prefix.replace("Σ", "σ"), language)


def uppercase_text(text: str, language: str) -> str:
    """Keep the accents, so that `lowercase_text` can reverse it."""
    return (text.replace("i", "İ") if language in _DOTLESS_I_LANGUAGES else text).upper()


def convert_to_all_caps(text: str, language: str) -> str:
    """Return `text` as it is spelled in capitals: `Μάιος` is `ΜΑΪΟΣ`."""
    text = uppercase_text(text, language)
    if language != "el":
        return text
    text = _GREEK_ACCENT.sub(
        lambda match: match["vowel"] + "\u0308" if match["vowel"] else "",
        unicodedata.normalize("NFD", text),
    )
    return unicodedata.normalize("NFC", text)


def capitalize_word(word: str, language: str) -> str:
    """Like `str.capitalize`."""
    word = lowercase_text(word, language)
    return uppercase_text("i", language) + word[1:] if word[:1] == "i" else word.capitalize()


def restore_typed_casing(typed_prefix: str, word: str, language: str) -> str:
    """Return `Exzentriker` for the `word` `EXZENTRiker` and the `typed_prefix` `exzentrik`.

    The first letter of each hyphenated part keeps its case.
    """

    def restore_part(match: regex.Match[str]) -> str:
        typed = typed_prefix[match.start() : match.end()]
        if match[0].startswith(typed):
            return str(match[0])
        # With the last typed letter as context, `lowercase_text` can recognize a final sigma.
        ending = lowercase_text(typed[-1] + match[0][len(typed) :], language)[1:]
        return typed + ending

    return str(_NON_INITIAL_LETTERS.sub(restore_part, word))


def compute_case_key(text: str) -> str:
    """Return a key of the same length that all casings of `text` share, in any language."""
    return text.lower() if text.isascii() else text.translate(_CASE_KEYS).lower()


def restore_final_sigma(casefolded_word: str) -> str:
    """Reverse what `str.casefold` does to the last letter of a Greek word."""
    has_final_sigma = len(casefolded_word) > 1 and casefolded_word.endswith("σ")
    return casefolded_word[:-1] + "ς" if has_final_sigma else casefolded_word
