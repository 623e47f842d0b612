"""Edits of single glossary terms, as a request or a command gives them."""

from collections.abc import Iterable
from itertools import product
from typing import NamedTuple, Self

from wlac.errors import WlacError
from wlac.formats.entries import Entry
from wlac.formats.extraction import MAX_TERM_CHARACTERS, has_word, normalize_term


class InvalidTermError(WlacError):
    pass


class TermSelector(NamedTuple):
    """Selects the terms with exactly these values. None matches any value."""

    source: str | None = None
    target: str | None = None
    forbidden: bool | None = None


class TermChanges(NamedTuple):
    added: int
    removed: int


class TermEdit(NamedTuple):
    added: tuple[Entry, ...]
    removed: frozenset[TermSelector]

    @classmethod
    def create(cls, added: Iterable[Entry] = (), removed: Iterable[TermSelector] = ()) -> Self:
        """Normalize the texts as an import does. Raises InvalidTermError where one would skip."""
        selectors = map(_normalize_selector, removed)
        return cls(tuple(map(_normalize_entry, added)), frozenset(selectors))

    def selects_term(self, term: Entry) -> bool:
        sources, targets = ((normalize_term(text), None) for text in term[:2])
        return not self.removed.isdisjoint(product(sources, targets, (term.forbidden, None)))


def _normalize_selector(selector: TermSelector) -> TermSelector:
    source, target = (text and normalize_term(text) for text in selector[:2])
    if source == "" and target is None:  # an unset variable must not select unrelated terms
        raise InvalidTermError("a term to remove needs a target if its source is empty")
    return TermSelector(source, target, selector.forbidden)


def _normalize_entry(term: Entry) -> Entry:
    term = Entry(normalize_term(term.source), normalize_term(term.target), term.forbidden)
    if max(len(term.source), len(term.target)) > MAX_TERM_CHARACTERS:
        raise InvalidTermError(f"a term has over {MAX_TERM_CHARACTERS} characters")
    if not has_word(term.target):
        raise InvalidTermError("a term's target has no letter or digit")
    if not (has_word(term.source) or (term.forbidden and not term.source)):
        raise InvalidTermError(
            "a term's source has no letter or digit; only that of a forbidden term may be empty"
        )
    return term
