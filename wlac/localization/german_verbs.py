"""The du forms of German verbs, from the other forms that a model writes in their position."""

from itertools import compress

import regex

from wlac.morphology import german_verbs
from wlac.morphology.german_verbs import build_second_person
from wlac.text.caret import FrequencyLookup
from wlac.text.words import copy_capital

MIN_ZIPF_DIFFERENCE = 1.0
"""A form that is this much rarer than the regular one is malformed, as `sagest` is."""

_AUXILIARY_FORMS = {
    "sind": "bist", "seid": "bist", "haben": "hast", "werden": "wirst", "können": "kannst",
    "müssen": "musst", "dürfen": "darfst", "wollen": "willst", "mögen": "magst", "wissen": "weißt",
    "sollen": "sollst", "möchten": "möchtest", "würden": "würdest", "könnten": "könntest",
    "sollten": "solltest", "hätten": "hättest", "hatten": "hattest", "waren": "warst",
    "wären": "wärst",
}  # fmt: skip
_NON_VERBS = regex.compile(
    r"(?:[dkms]?ein|d|den|der|dess|dies|jed|jen|all|ander|welch|w|wess|weg|geg|neb|zwisch|ob|unt"
    r"|eb|hint|morg|ihr|ihn|inn|auß)en|\w*(?:fern|denn|wenn|wann|dann|schon|nun|gestern|sondern)"
)
_INFINITIVE_STEMS = german_verbs.STEMS_BY_PRESENT_STEM | {
    "weiß": "wiss",
    "kann": "könn",
    "will": "woll",
    "muss": "müss",
    "darf": "dürf",
    "wird": "werd",
    "hat": "hab",
}
_DU_ENDING = regex.compile(r"[sßxz]t$")


def is_auxiliary(verb: str) -> bool:
    return verb.lower() in _AUXILIARY_FORMS


def is_plural_verb(word: str, get_frequencies: FrequencyLookup) -> bool:
    """Return whether `word` may agree with `Sie`. The word list must have a singular form of it."""
    word = word.lower()
    if word in _AUXILIARY_FORMS or word == "seien":
        return True
    if not (stem := _get_stem(word)) or _NON_VERBS.fullmatch(word):
        return False
    return any(get_frequencies([build_second_person(stem), f"{stem}t", f"{stem}et", f"ge{stem}t"]))


def build_imperative(plural_verb: str) -> str:
    """Return `öffne` for `öffnen`, and `Gib` for `Geben`."""
    verb = plural_verb.lower()
    form = "sei" if verb in ("seien", "sind") else german_verbs.build_imperative(verb)
    return copy_capital(plural_verb, form)


def build_indicative(word: str, get_frequencies: FrequencyLookup) -> str | None:
    """Return the du form of `word`: a plural verb, or a malformed one such as `sprechst`.

    Return None if `word` is no verb, or may be a du form already.
    """
    verb = word.lower()
    if verb in _AUXILIARY_FORMS:
        return copy_capital(word, _AUXILIARY_FORMS[verb])
    if verb.endswith("n"):
        is_verb = is_plural_verb(verb, get_frequencies)
        return copy_capital(word, build_second_person(_get_stem(verb) or verb)) if is_verb else None
    endings = ("", "e", "st", "t", "et", "est", "tst", "enst")
    stems = [_INFINITIVE_STEMS.get(stem, stem) for stem in map(verb.removesuffix, endings)]
    infinitives = [f"{stem}en" for stem in stems]
    if form := next(filter(None, map(_AUXILIARY_FORMS.get, infinitives)), None):
        return copy_capital(word, form)
    is_listed = get_frequencies(infinitives)
    forms = [build_second_person(stem) for stem in compress(stems, is_listed)]
    if verb in forms or not forms or not verb.endswith("t") or verb.endswith("test"):
        return None
    frequency, *frequencies = get_frequencies([verb, *forms])
    min_frequency = frequency + MIN_ZIPF_DIFFERENCE if _DU_ENDING.search(verb) else 0
    if max(frequencies) <= min_frequency:
        return None
    return copy_capital(word, forms[frequencies.index(max(frequencies))])


def build_plural(du_form: str, get_frequencies: FrequencyLookup) -> str | None:
    """Return the form that agrees with `Sie`: `Müssen` for `Musst`."""
    verb = du_form.lower()
    stems = (verb.removesuffix(ending) for ending in ("st", "est", "t"))
    candidates = [
        *(plural for plural, form in _AUXILIARY_FORMS.items() if form == verb),
        *(f"{_INFINITIVE_STEMS.get(stem, stem)}en" for stem in stems),
    ]
    for plural in candidates:
        if get_frequencies([plural])[0] and build_indicative(plural, get_frequencies) == verb:
            return copy_capital(du_form, plural)
    return None


def _get_stem(plural_verb: str) -> str | None:
    """Return None if `plural_verb` does not end like one."""
    has_ending = plural_verb.endswith(("eln", "ern", "tun")) or (
        plural_verb.endswith("en") and len(plural_verb) > 4
    )
    return german_verbs.get_stem(plural_verb) if has_ending else None
