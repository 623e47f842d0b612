"""A primer: a sentence pair that the model reads as if it preceded the segment.

The tree cache hides it. A tree's root is the primer's last target token, with depth 0 and no
parent, and a node's attention weights omit the primer's source tokens.
"""

from dataclasses import dataclass

MAX_PRIMER_TOKENS = 24
"""The limit on `Primer.target_ids`."""


@dataclass(frozen=True)
class Primer:
    """A `Steering` that inherits from this class primes its tree. Only the first one does."""

    source_ids: tuple[int, ...]
    target_ids: tuple[int, ...]


NO_PRIMER = Primer((), ())
