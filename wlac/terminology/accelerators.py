"""Tells an underscore accelerator, as in `f_older`, from an identifier such as `file_name`.

Plain text has a placeholder for an identifier, which hides any term. The underscore of an
accelerator is replaced with `&`, so offsets do not change.
"""

from collections.abc import Callable, Iterable
from itertools import islice

from wlac.terminology.source_terms import SourceTerms
from wlac.text.accelerators import UNDERSCORED_WORD

MAX_ACCELERATED_WORDS = 4
"""Only this many words of a text are checked: a menu item has few."""


def resolve_source_accelerators(
    source: str,
    element_texts: Iterable[str],
    find_terms: Callable[[str], SourceTerms],
    is_common_word: Callable[[str], bool] = str.isalpha,
) -> str:
    """Resolve each of the `element_texts` of `source` that is a term.

    One in lowercase whose parts are both common words remains an identifier.
    """
    for text in islice(filter(UNDERSCORED_WORD.fullmatch, element_texts), MAX_ACCELERATED_WORDS):
        has_word_parts = all(len(part) > 2 and is_common_word(part) for part in text.split("_"))
        is_identifier = has_word_parts and text.islower()
        if not is_identifier and any(term.occurrences for term in find_terms(text).terms):
            source = source.replace(text, text.replace("_", "&"))
    return source
