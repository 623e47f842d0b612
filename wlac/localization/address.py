"""The rewriting rules of each language and formality."""

from collections.abc import Callable, Iterator

from wlac.formats.text_edits import TextEdit
from wlac.localization import french, german
from wlac.localization.english import Address
from wlac.text.caret import FrequencyLookup
from wlac.text.formality import Formality

type AddressRewriter = Callable[[str, Address, FrequencyLookup], Iterator[list[TextEdit]]]
"""Yields groups of edits of a text. Each group must be applied whole, or not at all."""

ADDRESS_REWRITERS: dict[tuple[str, Formality], AddressRewriter] = {
    ("de", "formal"): german.rewrite_as_formal,
    ("de", "informal"): german.rewrite_as_informal,
    ("fr", "informal"): french.rewrite_as_informal,
}
"""French needs no formal rules: t5-small writes vous by default."""
