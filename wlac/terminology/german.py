"""German inflection. The rules overgenerate, and word frequencies select the real forms."""

import regex

from wlac.morphology import german_verbs
from wlac.terminology.word_forms import (
    MAX_FORM_RARITY_ZIPF,
    FrequencyFunction,
    Inflection,
    WordForms,
    merge_forms,
)

ADJECTIVE_ENDINGS = ("e", "en", "er", "es", "em")
MIN_HEAD_ZIPF_FREQUENCY = 2.5
"""A word list has few inflections of a rarer noun, so those of its last part are used."""
MAX_PLURAL_ZIPF_DIFFERENCE = 0.3
"""A plural is kept if its score is this close to the best one."""
AMBIGUOUS_PLURAL_ZIPF_PENALTY = 0.8
"""For -en and -s, which also end datives, infinitives and genitives."""

_ADJECTIVE_ENDINGS_BY_INFLECTION = {
    Inflection.NONE: ADJECTIVE_ENDINGS,
    Inflection.PLURAL: ("e", "en", "er"),
    Inflection.OTHER: ("en",),  # a genitive, or a plural dative
}
_IRREGULAR_PLURAL_TABLE = """
amt:ämter bad:bäder band:bänder bild:bilder blatt:blätter brett:bretter buch:bücher dach:dächer
dorf:dörfer fach:fächer fass:fässer feld:felder gehalt:gehälter geld:gelder gesicht:gesichter
glas:gläser glied:glieder gut:güter haus:häuser holz:hölzer kind:kinder kleid:kleider konto:konten
kraut:kräuter land:länder licht:lichter lied:lieder loch:löcher mann:männer rad:räder rand:ränder
risiko:risiken schild:schilder schloss:schlösser tal:täler tuch:tücher tum:tümer volk:völker
wald:wälder wort:wörter index:indizes material:materialien prinzip:prinzipien szenario:szenarien
eigentum:eigentum branch:branches chat:chats job:jobs link:links patch:patches test:tests
"""
_IRREGULAR_PLURALS = dict(row.split(":") for row in _IRREGULAR_PLURAL_TABLE.split())
_VERBS_WITH_BOTH_CONJUGATIONS = ("senden", "wenden")
"""Their weak forms are the more usual ones: `gesendet`, `verwendet`."""

_INFINITIVE = regex.compile(r"\p{Ll}{2,}(?:en|(?<=e[lr])n)")
_PARTICLE = regex.compile(rf"{german_verbs.PARTICLE}(?=\p{{Ll}}{{5}})")
_UNSTRESSED_PREFIX = regex.compile(german_verbs.UNSTRESSED_PREFIX)
_FEMININE_SUFFIX = regex.compile(r"[aeiouäöü].*(?:ung|heit|keit|schaft|ion|tät|ei|ik|ur|[ae]nz)$")
_NEUTER_COLLECTIVE = regex.compile(r"(?i)ge(?:bäude|häuse|triebe|winde|webe|bläse|lände)$")
_ADJECTIVAL_NOUN = regex.compile(
    r"(?i)(.{3,}(?:lich|[^e]ig|isch|end|bar|los|iert)|(?:.*ge|be|ver).{2,}(?<!ei)t|dritt)e[rs]?"
    r"(?<!gläubiger)"
)
_LAST_STRESSED_VOWEL = regex.compile(r"(?i)(?:au|(?<![aeo])[aou])(?=[^aeiouäöü]*(?:e[lnr])?$)")
_UMLAUTS = str.maketrans("aouAOU", "äöüÄÖÜ")
_FUNCTION_WORD = regex.compile(
    r"a[mn]|als|auf|aus|bei|bis|da?s|de[mnrs]|die|durch|ein(?:e[mnrs]?)?|für|gegen|i[mn]|mit|nach"
    r"|nicht|oder|ohne|pro|sich|über|um|und|unter|vo[mnr]|zu[mr]?|zwischen"
)


def is_infinitive(word: str) -> bool:
    return bool(_INFINITIVE.fullmatch(word) and not _FUNCTION_WORD.fullmatch(word))


def is_adjectival_noun(noun: str) -> bool:
    """Return whether `noun` may be declined as an adjective, as `Verantwortlicher` is."""
    return bool(_ADJECTIVAL_NOUN.fullmatch(noun))


def split_particle(verb: str) -> tuple[str, str]:
    """Return (`an`, `melden`) for `anmelden`. The particle is empty if `verb` has none."""
    match = _PARTICLE.match(verb)
    return (match[0], verb[match.end() :]) if match else ("", verb)


def build_imperative(term: str, forms: WordForms, *, is_informal: bool) -> tuple[str, str] | None:
    """Return (`melden Sie sich`, `an`) for `sich anmelden`, whose real forms are `forms`.

    The second part ends the clause. Return None if `term` is no verb.
    """
    *words, infinitive = term.split(" ")
    # A participle may equal the infinitive, as `übertragen` does.
    is_conjugated = {Inflection.PARTICIPLE, Inflection.PLURAL}.intersection(forms.values())
    if not (is_infinitive(infinitive) and is_conjugated):
        return None
    particle, verb = split_particle(infinitive)
    if verb not in forms:
        particle, verb = "", infinitive
    if is_informal:
        text = german_verbs.build_imperative(verb) + " dich" * ("sich" in words)
    else:
        text = f"{verb} Sie" + " sich" * ("sich" in words)
    return text, " ".join(filter(None, [*(word for word in words if word != "sich"), particle]))


def generate_forms(word: str) -> WordForms:
    """Return every form that the rules allow for `word`, including some that do not exist."""
    if _FUNCTION_WORD.fullmatch(word):
        return {word: Inflection.NONE}
    if word[0].isupper():
        plurals = [
            form for plural in _list_plurals(word) for form in (plural, _add_dative_ending(plural))
        ]
        return merge_forms(
            {word: Inflection.NONE},
            dict.fromkeys(plurals, Inflection.PLURAL),
            dict.fromkeys(_list_genitives(word) + _list_adjectival_forms(word), Inflection.OTHER),
        )
    verb_forms = _conjugate_verb(word) if is_infinitive(word) else {}
    adjective_forms = dict.fromkeys(_decline_adjective(word), Inflection.OTHER)
    return merge_forms({word: Inflection.NONE}, verb_forms, adjective_forms)


def find_head_index(words: list[str]) -> int:
    """Return the index of a phrase's noun, before any complement: `Leiter der Abteilung`."""
    indices = (index for index, word in enumerate(words[1:]) if _FUNCTION_WORD.fullmatch(word))
    return next(indices, len(words) - 1)


def inflect_term(term: str, get_frequency: FrequencyFunction) -> WordForms:
    """Return the real forms of `term`: a verb phrase, an adjective, or a noun phrase."""
    *modifiers, last_word = words = term.split(" ")
    if is_infinitive(last_word) or not any(word[:1].isupper() for word in words):
        word_forms = _select_lowercase_forms(last_word, get_frequency)
        prefix = "".join(f"{word} " for word in modifiers if word != "sich")
        return {prefix + form: inflection for form, inflection in word_forms.items()}
    head_index = find_head_index(words)
    adjective_forms = [_select_adjective_forms(word, get_frequency) for word in words[:head_index]]
    noun_forms = _select_noun_forms(words[head_index], get_frequency)
    forms: WordForms = {}
    for index, ending in enumerate(ADJECTIVE_ENDINGS):
        adjectives = [each[index] for each in adjective_forms]
        for noun, inflection in noun_forms.items():
            if ending in _ADJECTIVE_ENDINGS_BY_INFLECTION[inflection]:
                forms.setdefault(
                    " ".join([*adjectives, noun, *words[head_index + 1 :]]), inflection
                )
    return forms


def _select_adjective_forms(word: str, get_frequency: FrequencyFunction) -> list[str]:
    """Return a form for each of `ADJECTIVE_ENDINGS`. They are equal if `word` is no adjective."""
    if match := regex.fullmatch(r"(.{3,})e[mnrs]?", word):
        is_adjective = word[0].islower() or get_frequency(match[1] + "em")
        if is_adjective and not _FUNCTION_WORD.fullmatch(word):
            return [match[1] + ending for ending in ADJECTIVE_ENDINGS]
    return [word] * len(ADJECTIVE_ENDINGS)


def _select_lowercase_forms(word: str, get_frequency: FrequencyFunction) -> WordForms:
    forms = {form: kind for form, kind in generate_forms(word).items() if get_frequency(form)}
    particle, verb = split_particle(word)
    if particle and is_infinitive(verb) and get_frequency(f"{particle}zu{verb}"):
        separated_forms = filter(get_frequency, generate_separated_forms(verb))
        forms = merge_forms(forms, dict.fromkeys(separated_forms, Inflection.OTHER))
    return merge_forms({word: Inflection.NONE}, forms)


def _select_noun_forms(noun: str, get_frequency: FrequencyFunction) -> WordForms:
    if not noun[-1:].islower():
        return {noun: Inflection.NONE}
    offset = _find_head_offset(noun, get_frequency)

    min_frequency = get_frequency(noun[offset:]) - MAX_FORM_RARITY_ZIPF

    def get_head_frequency(form: str) -> float:
        frequency = get_frequency(form[offset:]) or get_frequency(form)
        return frequency if frequency > min_frequency else 0.0

    adjectival_forms = _list_adjectival_forms(noun)
    if adjectival_forms and get_frequency(adjectival_forms[-1][offset:]):
        plurals, others = adjectival_forms[1:2], adjectival_forms
    else:
        plurals = _select_plurals(noun, get_head_frequency)
        others = [] if plurals == [noun + "s"] else _list_genitives(noun)
        if not plurals:  # the plural may equal the singular
            others.append(_add_dative_ending(noun))
        others = [*filter(get_head_frequency, others), *map(_add_dative_ending, plurals)]
    return merge_forms(
        {noun: Inflection.NONE},
        dict.fromkeys(plurals, Inflection.PLURAL),
        dict.fromkeys(others, Inflection.OTHER),
    )


def _find_head_offset(noun: str, get_frequency: FrequencyFunction) -> int:
    """Return the offset of the longest known word that ends the compound `noun`."""
    start = noun.rfind("-") + 1
    frequencies = {
        offset: get_frequency(noun[offset:]) for offset in (start, *range(start + 3, len(noun) - 3))
    }
    common = [offset for offset, zipf in frequencies.items() if zipf >= MIN_HEAD_ZIPF_FREQUENCY]
    return (common or [offset for offset, zipf in frequencies.items() if zipf] or [start])[0]


def _select_plurals(noun: str, get_frequency: FrequencyFunction) -> list[str]:
    """Return the plurals that are real words. `Zugange` is one, but `Zugangen` is not."""
    plurals = _list_plurals(noun)
    if _FEMININE_SUFFIX.search(noun.lower()) or _NEUTER_COLLECTIVE.search(noun):
        return plurals[:1]
    if (irregular := _find_irregular_plural(noun)) and get_frequency(irregular):
        return [irregular]
    if noun.endswith(("er", "el", "en")):  # `Ordnern` is a dative, and `Regeln` a plural
        is_feminine = get_frequency(noun + "n") > get_frequency(noun + "s") + 1.5
        umlaut_plural = _add_umlaut(noun)
        has_umlaut = get_frequency(umlaut_plural) > max(get_frequency(noun) - 1.2, 0)
        return [noun + "n"] if is_feminine else [umlaut_plural] * has_umlaut

    def score_plural(plural: str) -> float:
        frequency = get_frequency(plural)
        if plural.endswith("e"):
            return min(frequency, (get_frequency(plural + "n") or frequency - 2) + 1)
        is_ambiguous = plural in (noun + "n", noun + "en", noun + "s")
        return frequency - AMBIGUOUS_PLURAL_ZIPF_PENALTY * is_ambiguous

    plurals = sorted(filter(get_frequency, plurals), key=score_plural, reverse=True)
    min_score = score_plural(plurals[0]) - MAX_PLURAL_ZIPF_DIFFERENCE if plurals else 0
    return [plural for plural in plurals if score_plural(plural) >= min_score]


def _list_plurals(noun: str) -> list[str]:
    if _FEMININE_SUFFIX.search(noun.lower()):
        return [noun + "en"]
    if noun.endswith(("er", "el", "en")):
        return [noun, _add_umlaut(noun)]
    if noun.endswith("e"):
        return [noun, noun + "n"] if _NEUTER_COLLECTIVE.search(noun) else [noun + "n", noun + "s"]
    plurals = [_find_irregular_plural(noun), noun + "s"]
    if not noun.endswith(tuple("aioy")):
        plurals += [noun + "e", _add_umlaut(noun) + "e", noun + "en"]
    for pattern, ending in (
        ("(?<=in)$", "nen"),
        ("(?<=[iu]s)$", "se"),
        ("(?:(?<!at)us|um|a)$", "en"),
    ):
        plurals.append(regex.sub(pattern, ending, noun))
    plurals.append(regex.sub("y$", "ies", noun))
    return [plural for plural in plurals if plural and plural != noun]


def _find_irregular_plural(noun: str) -> str | None:
    for offset in range(max(len(noun) - 8, 0), len(noun)):
        if plural := _IRREGULAR_PLURALS.get(noun[offset:].lower()):
            return noun[:offset] + (plural.capitalize() if noun[offset].isupper() else plural)
    return None


def _list_genitives(noun: str) -> list[str]:
    if _FEMININE_SUFFIX.search(noun.lower()):
        return []
    if noun.endswith(("er", "el", "en", *"aeioy")):
        return [noun + "s", *[noun + "ns"] * noun.lower().endswith(("name", "buchstabe"))]
    if noun.endswith(tuple("sßxz")):
        return [noun + "es", noun + "ses"]
    return [noun + "s", noun + "es"]


def _list_adjectival_forms(noun: str) -> list[str]:
    match = _ADJECTIVAL_NOUN.fullmatch(noun)
    return [match[1] + ending for ending in ADJECTIVE_ENDINGS] if match else []


def _add_dative_ending(plural: str) -> str:
    return plural + "n" * plural.endswith(("e", "er", "el"))


def _add_umlaut(noun: str) -> str:
    return _LAST_STRESSED_VOWEL.sub(
        lambda match: match[0][0].translate(_UMLAUTS) + match[0][1:], noun
    )


def _decline_adjective(word: str) -> list[str]:
    stems = [word.removesuffix("e"), regex.sub(r"el$", "l", word)]
    if match := regex.fullmatch(r"(.{3,})e[mrs]", word):  # the term is declined already
        stems.append(match[1])
    return [stem + ending for stem in dict.fromkeys(stems) for ending in ADJECTIVE_ENDINGS]


def generate_separated_forms(verb: str) -> list[str]:
    """Return the finite forms of `verb`, which its particle follows in a main clause.

    The third person singular is first.
    """
    stem = german_verbs.get_stem(verb)
    forms = [german_verbs.build_third_person(stem), verb, stem + "e"]
    forms += [german_verbs.build_second_person(stem), german_verbs.build_imperative(verb)]
    weak_stem = german_verbs.add_linking_vowel(stem)
    forms.append(weak_stem + "t")
    if strong_stems := german_verbs.find_strong_stems(stem):
        preterite = strong_stems.preterite
        forms += [preterite, preterite.removesuffix("e") + "en", preterite + "st"]
        forms += [stem] * (strong_stems.present == stem)  # a short imperative
    if not strong_stems or verb.endswith(_VERBS_WITH_BOTH_CONJUGATIONS):
        forms += [weak_stem + ending for ending in ("te", "ten", "test", "tet")]
    return forms


def _conjugate_verb(infinitive: str) -> WordForms:
    """Return the forms of a verb that are one word. Its start may only look like a particle."""
    groups = []
    for particle, verb in dict.fromkeys([split_particle(infinitive), ("", infinitive)]):
        if not is_infinitive(verb):
            continue
        third_person, *finite_forms = generate_separated_forms(verb)
        strong_stems = german_verbs.find_strong_stems(german_verbs.get_stem(verb))
        stems = [third_person] * (not strong_stems or verb.endswith(_VERBS_WITH_BOTH_CONJUGATIONS))
        stems += [strong_stems.participle] if strong_stems else []
        participles = [f"{particle}ge{stem}" for stem in stems]
        if verb.endswith("ieren") or _UNSTRESSED_PREFIX.match(verb) or verb.startswith("wieder"):
            participles += [particle + stem for stem in stems]
        adjectives = [
            participle + ending
            for participle in (*participles, infinitive + "d")
            for ending in ("", *ADJECTIVE_ENDINGS)
        ]
        others = [*(particle + form for form in finite_forms), *adjectives]
        groups += [
            dict.fromkeys(participles, Inflection.PARTICIPLE),
            {particle + third_person: Inflection.PLURAL},
            dict.fromkeys(others + [f"{particle}zu{verb}"] * bool(particle), Inflection.OTHER),
        ]
    return merge_forms(*groups)
