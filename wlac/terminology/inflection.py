"""The forms of a term in any language: those to recognize in a text, and those to offer."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import product

from wlac.terminology import english, french, german
from wlac.terminology.word_forms import FrequencyFunction, Inflection, WordForms, merge_forms
from wlac.text.caret import FrequencyLookup
from wlac.text.inflection import fold_case_and_accents, is_inflected_form, strip_inflection
from wlac.text.languages import UNSPACED_LANGUAGES

MAX_INFLECTED_CHARACTERS = 80
"""A longer word or term has one form."""
FORM_CACHE_SIZE = 1024

_FORM_GENERATORS: dict[str, Callable[[str], WordForms]] = {
    "de": german.generate_forms,
    "en": english.generate_forms,
    "fr": french.generate_forms,
}
_LATIN_ENDING_LETTERS = "aeiouy", "klmnrst"
_CYRILLIC_ENDING_LETTERS = "аеиіоуыюяь", "вгймтх"
"""The vowels and consonants of the endings that are tried for a language without rules."""


def fold_word(word: str, language: str) -> str:
    """Return the key by which forms are compared. A German umlaut distinguishes words."""
    return word.casefold() if language == "de" else fold_case_and_accents(word)


def remove_reflexive_pronoun(term: str, language: str) -> str:
    """Return `anmelden` for `sich anmelden`: the pronoun varies, and so does its position."""
    if language == "fr":
        return french.remove_reflexive_pronoun(term)
    return term.removeprefix("sich ") if language == "de" else term


def list_form_keys(word: str, language: str) -> WordForms | None:
    """Return the forms of `word` by `fold_word`, or None if `language` has no rules."""
    if language not in _FORM_GENERATORS:
        return None
    if len(word) > MAX_INFLECTED_CHARACTERS or len(word) < 2 or not word.isalpha():
        return {fold_word(word, language): Inflection.NONE}
    return _generate_form_keys(word, language)


@lru_cache(FORM_CACHE_SIZE)
def _generate_form_keys(word: str, language: str) -> WordForms:
    forms = {word: Inflection.NONE, word + "s": Inflection.PLURAL}  # of an acronym
    if not word.isupper():
        forms = _FORM_GENERATORS[language](word)
    return merge_forms(*({fold_word(form, language): kind} for form, kind in forms.items()))


def inflect_term(term: str, language: str, get_frequencies: FrequencyLookup) -> WordForms:
    """Return `term`, and those of its forms that the word list of `get_frequencies` confirms."""
    if len(term) > MAX_INFLECTED_CHARACTERS or language in UNSPACED_LANGUAGES:
        return {term: Inflection.NONE}
    return _inflect_short_term(term, language, get_frequencies)


@lru_cache(FORM_CACHE_SIZE)
def _inflect_short_term(term: str, language: str, get_frequencies: FrequencyLookup) -> WordForms:
    def get_frequency(word: str) -> float:
        return get_frequencies([word])[0]

    if language == "de":
        forms = german.inflect_term(term, get_frequency)
    elif language == "fr":
        forms = french.inflect_term(term, get_frequency)
    else:
        forms = _inflect_each_word(term, language, get_frequencies, get_frequency)
    return merge_forms({term: Inflection.NONE}, forms)


def _inflect_each_word(
    term: str, language: str, get_frequencies: FrequencyLookup, get_frequency: FrequencyFunction
) -> WordForms:
    """Return the combinations of the most frequent forms of the first and the last word."""
    first_word, *other_words = term.split(" ")
    if language == "en":
        prefix, _, word = term.rpartition(" ")
        return {
            f"{prefix} {word[:1]}{form[1:]}".lstrip(): inflection
            for form, inflection in english.generate_forms(word).items()
            if get_frequency(form) and word[1:].islower()
        }
    options: list[Iterable[str]] = [[word] for word in (first_word, *other_words)]
    for index, word in {0: first_word, len(other_words): term.split(" ")[-1]}.items():
        options[index] = _search_forms(word, language, get_frequencies)[: 4 if other_words else 12]
    return dict.fromkeys(map(" ".join, product(*options)), Inflection.OTHER)


def _search_forms(word: str, language: str, get_frequencies: FrequencyLookup) -> list[str]:
    """Return `word`, then the listed words with its Snowball stem, most frequent first."""
    if len(word) < 4 or not word.isalpha():
        return [word]
    is_cyrillic = "\u0400" <= word[-1] <= "\u04ff"
    vowels, consonants = _CYRILLIC_ENDING_LETTERS if is_cyrillic else _LATIN_ENDING_LETTERS
    letters = ["", *vowels, *consonants]
    endings = {"".join(each) for each in product(["", *vowels], letters, ["", *vowels[:4], "s"])}
    candidates = sorted({stem + end for stem in (word, strip_inflection(word)) for end in endings})
    listed = [
        (frequency, form)
        for form, frequency in zip(candidates, get_frequencies(candidates), strict=True)
        if frequency and form != word and is_inflected_form(word, form, language)
    ]
    return [word, *(form for _, form in sorted(listed, reverse=True))]
