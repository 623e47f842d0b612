"""Detection and detokenization of text with spaces around its punctuation, as in MT corpora."""

from itertools import count

import regex

from wlac.text.plain_text import PLACEHOLDER_TOKEN_PATTERN

TOKENIZED_HYPHEN = regex.compile(r" ?(?i:##at##-##at##) ?| @-@ ")
"""A hyphen inside a word, as the WMT and Moses tokenizers write it."""

MIN_TOKEN_COUNT = 4

_CLITIC = r"(?:['’](?:s|t|d|m|re|ve|ll)|n['’]t)\b"
_DETACHED_MARK = regex.compile(rf"(?<=\S) (?:[.,()](?!\S)|{_CLITIC})")
_DETACHED_END = regex.compile(r"""(?r)\S [.!?](?: ["'”“’»)])*""")
_ATTACHED_MARK = regex.compile(r"\p{L}(?:[,!?](?!\S)|\.$)")
_EXTRA_SPACE = regex.compile(
    rf"(?<=\S) (?=[.,;:!?%)\]”…]+(?!\S)|{_CLITIC})"
    r"|(?<=(?<!\S)[(\[„¿¡$£]|\b(?:[cdjlmnst]|qu)['’]) (?=\S)"
)
_DETACHED_QUOTE = regex.compile(r'(?<=\S) " (?=\S)|(?<!\S)" (?=\S)|(?<=\S) "|"')


def is_lowercase(text: str) -> bool:
    """Return whether the plain `text` has no capitals but its placeholder tokens."""
    return PLACEHOLDER_TOKEN_PATTERN.sub("", text).islower()


def is_tokenized(text: str) -> bool:
    """Return whether `text` detaches all its punctuation. `git add .` is too short to count."""
    if TOKENIZED_HYPHEN.search(text):
        return True
    if _ATTACHED_MARK.search(text):
        return False
    mark_count, has_detached_end = len(_DETACHED_MARK.findall(text)), _DETACHED_END.match(text)
    if is_lowercase(text):
        return bool(mark_count or has_detached_end) and text.count(" ") + 1 >= MIN_TOKEN_COUNT
    return bool(has_detached_end) and mark_count > 1


def detokenize_text(text: str) -> str:
    """Attach punctuation and clitics to their words. Outer whitespace is preserved."""
    quote_indices = count()

    def attach_quote(match: regex.Match[str]) -> str:
        is_closing = next(quote_indices) % 2
        return match[0].lstrip() if is_closing else match[0].rstrip()

    text = _EXTRA_SPACE.sub("", TOKENIZED_HYPHEN.sub("-", text))
    return _DETACHED_QUOTE.sub(attach_quote, text)
