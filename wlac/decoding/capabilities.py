"""Optional capabilities of a model family, beyond word completion."""

from typing import Protocol, runtime_checkable

from wlac.decoding.lexicon import Lexicon
from wlac.decoding.query import Completer
from wlac.decoding.tree_cache import TreeCache


@runtime_checkable
class SupportsAlignment(Completer, Protocol):
    """A model whose cross-attention links target tokens to source tokens."""

    tree_cache: TreeCache


@runtime_checkable
class SupportsContinuation(Completer, Protocol):
    """A model that can decode the rest of a translation."""

    tree_cache: TreeCache
    lexicon: Lexicon
