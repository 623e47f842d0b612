"""French inflection. The rules overgenerate, and word frequencies select the real forms."""

from functools import lru_cache

import regex

from wlac.morphology.french import find_verb_stems, list_changed_stems
from wlac.terminology.word_forms import (
    MAX_FORM_RARITY_ZIPF,
    FrequencyFunction,
    Inflection,
    WordForms,
    merge_forms,
)
from wlac.text.inflection import fold_case_and_accents

_FEMININE_RULES = (
    (r"(?<=[éiu]|al|[^m]ent|ant|is|ct|ert)$", "e"),
    (r"if$", "ive"),
    (r"(?<=e)l$|(?<=ie)n$", r"\g<0>\g<0>e"),
    (r"eux$", "euse"),
    (r"(?<=nouv|^b)eau$", "elle"),
)
_FUNCTION_WORD = regex.compile(
    r"(?i)à|aux?|avec|[dls]|dans|des?|du|en|et|la|les?|ou|par|pour|sans|se|sur|une?"
)
_INVARIABLE_PREFIX = regex.compile(
    r"(?i).{1,2}|anti|arrière|auto|avant|contre|micro|mini|multi|non|pare|porte|pré|semi|vice"
)
_REFLEXIVE_PRONOUN = regex.compile(r"^s(?:e |['’])(?=\S)")
_WORD = regex.compile(r"\p{L}+")


def is_infinitive(word: str) -> bool:
    """Return whether `word` ends like an infinitive, as some nouns do too."""
    return len(word) > 3 and (word.endswith("er") or bool(find_verb_stems(word)))


def remove_reflexive_pronoun(term: str) -> str:
    return _REFLEXIVE_PRONOUN.sub("", term)


def generate_forms(word: str) -> WordForms:
    """Return every form that the rules allow for `word`, including some that do not exist."""
    if _FUNCTION_WORD.fullmatch(word):
        return {word: Inflection.NONE}
    return merge_forms({word: Inflection.NONE}, _decline_word(word), _conjugate_verb(word))


@lru_cache(256)  # a text may repeat a term thousands of times
def has_accents_of(word: str, text: str) -> bool:
    """Return whether `text` is a form of `word` with its accents: `tache` is none of `tâche`."""
    if text.isupper() or text.lower() == (word := word.lower()):
        return True
    return _fold_optional_accents(text) in map(_fold_optional_accents, generate_forms(word))


def _fold_optional_accents(word: str) -> str:
    """Many omit the accent of an initial capital, and the 1990 spelling has no `î` or `û`."""
    return fold_case_and_accents(word[0]) + word[1:].lower().replace("î", "i").replace("û", "u")


def inflect_term(term: str, get_frequency: FrequencyFunction) -> WordForms:
    """Return the real forms of `term`: a verb phrase, an adjective, or a noun phrase."""
    term = remove_reflexive_pronoun(term)
    first_word, space, complement = term.partition(" ")
    verb_forms = {
        form: kind for form, kind in _conjugate_verb(first_word).items() if get_frequency(form)
    }
    participles = [form for form, kind in verb_forms.items() if kind is Inflection.PARTICIPLE]
    if participles and get_frequency(participles[0]) > get_frequency(first_word + "s"):
        forms = merge_forms({first_word: Inflection.NONE}, verb_forms)
        return {form + space + complement: inflection for form, inflection in forms.items()}
    if _WORD.fullmatch(term):
        misspelled_plurals = sorted(_list_plurals(term), key=get_frequency)[:-1]
        min_feminine_frequency = max(get_frequency(term) - MAX_FORM_RARITY_ZIPF, 0)
        return {
            form: inflection
            for form, inflection in _decline_word(term).items()
            if get_frequency(form) > min_feminine_frequency * (inflection is Inflection.OTHER)
            and form not in misspelled_plurals
        }
    plural = term
    for match in reversed(_find_agreeing_words(term)):
        form = max(_list_plurals(match[0]), key=get_frequency)
        if get_frequency(form):
            plural = plural[: match.start()] + form + plural[match.end() :]
    return merge_forms({term: Inflection.NONE}, {plural: Inflection.PLURAL})


def _find_agreeing_words(term: str) -> list[regex.Match[str]]:
    """Return the noun and its adjectives, which end before any complement: `mot de passe`."""
    matches: list[regex.Match[str]] = []
    for match in _WORD.finditer(term):
        if _FUNCTION_WORD.fullmatch(match[0]):
            break
        is_prefix = term.startswith("-", match.end()) and _INVARIABLE_PREFIX.fullmatch(match[0])
        if not (is_prefix or (matches and match[0][0].isupper())):
            matches.append(match)
    return matches


def _list_plurals(word: str) -> list[str]:
    if word.endswith(tuple("sxz")) or not word[-1].islower():
        return [word]
    if word.endswith(("au", "eu", "ou")):
        return [word + "x", word + "s"]
    if word.endswith(("al", "ail")):
        return [regex.sub(r"ai?l$", "aux", word), word + "s"]
    return [word + "s"]


def _decline_word(word: str) -> WordForms:
    feminine_forms = {regex.sub(*rule, word) for rule in _FEMININE_RULES}
    others = [form + ending for form in sorted(feminine_forms - {word}) for ending in ("", "s")]
    return merge_forms(
        {word: Inflection.NONE},
        dict.fromkeys(_list_plurals(word), Inflection.PLURAL),
        dict.fromkeys(others, Inflection.OTHER),
    )


def _conjugate_verb(verb: str) -> WordForms:
    """Return the present, imperfect, future and conditional of `verb`, and its participles."""
    if not is_infinitive(verb):
        return {}
    if stems := find_verb_stems(verb):
        participle, singular, plural_stem, silent_stem, future_stem = stems
        singulars = [singular + "t" * (singular[-1] not in "det"), singular + "s"]
        silent_stems, future_stems = [silent_stem], [future_stem]
    else:
        stem = verb[:-2]
        participle, plural_stem = stem + "é", stem
        silent_stems = list_changed_stems(stem) or [stem]
        singulars = [each + ending for ending in ("e", "es") for each in silent_stems]
        future_stems = [each + "er" for each in (stem, *silent_stems)]
    soft_stem = regex.sub("c$", "ç", regex.sub("g$", "ge", plural_stem))  # before a and o
    others = [participle + "e", *_list_plurals(participle), participle + "es"]
    others += [stem + ending for stem in silent_stems for ending in ("ent", "e")]
    others += [plural_stem + ending for ending in ("ez", "iez", "ions")]
    others += [soft_stem + ending for ending in ("ons", "ant", "ait", "aient")]
    others += [
        stem + ending
        for stem in future_stems
        for ending in ("a", "ai", "as", "ons", "ez", "ont", "ait", "aient")
    ]
    return merge_forms(
        {participle: Inflection.PARTICIPLE},
        dict.fromkeys(singulars, Inflection.PLURAL),
        dict.fromkeys(others, Inflection.OTHER),
    )
