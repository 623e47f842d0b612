"""The types that the inflection rules of all languages share."""

from collections.abc import Callable
from enum import Enum, auto

MAX_FORM_RARITY_ZIPF = 2.2
"""A form that is this much rarer than its noun is a misspelling, or another word."""

type FrequencyFunction = Callable[[str], float]
"""Returns a word's Zipf frequency, or 0 if it is not a known word."""


class Inflection(Enum):
    """The grammatical features that carry over from a source term to its translation."""

    NONE = auto()
    PLURAL = auto()
    """For a verb, the third person singular: English spells both with -s."""
    PARTICIPLE = auto()
    GERUND = auto()
    OTHER = auto()


type WordForms = dict[str, Inflection]
"""Forms by spelling. Of those with the same inflection, the most usual comes first."""


def merge_forms(*groups: WordForms) -> WordForms:
    """Return the union of `groups`. The first group that has a form decides its inflection."""
    forms: WordForms = {}
    for group in groups:
        for text, inflection in group.items():
            forms.setdefault(text, inflection)
    return forms
