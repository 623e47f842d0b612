"""Rewrites the French verbs that agree with vous, and their pronouns, to agree with tu."""

from collections.abc import Iterator

import regex

from wlac.formats.text_edits import TextEdit
from wlac.localization.english import Address
from wlac.morphology.french import find_infinitives, is_feminine, list_changed_stems
from wlac.text.caret import FrequencyLookup
from wlac.text.words import copy_capital

_IRREGULAR_FORMS = {
    "êtes": "es", "avez": "as", "allez": "vas", "pouvez": "peux", "voulez": "veux",
    "devez": "dois", "savez": "sais", "faites": "fais", "dites": "dis", "soyez": "sois",
    "ayez": "aies", "sachez": "saches", "puissiez": "puisses", "fassiez": "fasses",
    "sachiez": "saches", "asseyez": "assieds", "veuillez": "veuilles", "serez": "seras",
}  # fmt: skip
"""The tu forms that no verb's stems predict."""
_TENSE_ENDINGS = {"iez": "ais", "rez": "ras"}
"""Of the imperfect or conditional, and of the future."""
_NON_VERBS = frozenset({"assez", "chez", "nez", "rez", "suez"})
_VERB = regex.compile(
    r"(?<![\w-])(?!(?i:rendez-vous)\b(?! (?:sur|dans|à|au)\b))"
    r"(?P<verb>\p{L}\p{Ll}*ez|(?i:êtes|faites|dites))\b(?:-(?P<pronoun>vous|tu)\b)?"
)
_SUBJECT = regex.compile(
    r"(?ir)\b(?P<subject>tu|vous|qui) (?:n(?:e |['’]))?"
    r"(?:(?:(?P<reflexive>vous)|[lmt]e|les?|la|lui|leur|nous|y|en) |[lmt]['’]){0,3}"
)
_PRECEDING_AUXILIARY = regex.compile(r"(?ir)\b(?:sont|été|être|a|ont|choses|\p{L}{3,}s) ")
_VOWEL = regex.compile(r"(?i)[aàâeéèêiîoôœuyh]")
_OBJECT_PRONOUN = regex.compile(r"(?<![\w-])[Vv]ous\b")
_VERB_AFTER_SUBJECT = regex.compile(
    r" (?:(?:ne|vous|[lm]e|les?|la|lui|leur|nous|y|en) |[lmn]['’]){0,4}"
    r"(?:\w+ez|êtes|faites|dites)\b"
)
_PREPOSITION = regex.compile(
    r"(?ir)\b(?:à|avec|chez|comme|contre|de|devant|en|entre|est|et|par|pour|sans|selon|sur|vers) "
)
_STRESSED_AFTER = regex.compile(r"\s*(?:[^\w\s]|$)| (?:aussi|et|ou|qui|seul)\b")
_INFINITIVE = regex.compile(
    r" (?:(?:en|y|l[ae]|les) )?(?!(?:pour|sur|votre|hier)\b)\w+(?:[ei]r|re)\b"
)
_POSSESSIVE = regex.compile(
    r"\b[Vv]o(?:tre|(?P<plural>s))\b"
    r"(?=(?:\W{1,80}(?:(?P<adjective>autre|jeune|propre|\w+ième|même) )?(?P<word>\w+))?)"
)


def rewrite_as_informal(
    text: str, address: Address, get_frequencies: FrequencyLookup
) -> Iterator[list[TextEdit]]:
    yield from _rewrite_verbs(text, address, get_frequencies)
    for match in _OBJECT_PRONOUN.finditer(text):
        if not _VERB_AFTER_SUBJECT.match(text, match.end()):
            yield [_rewrite_object_pronoun(match)]
    for match in _POSSESSIVE.finditer(text):
        if match["word"] or match["plural"]:
            form = "tes" if match["plural"] else "ta" if _needs_ta(match) else "ton"
            yield [TextEdit(*match.span(), copy_capital(match[0], form))]


def find_formal_prefixes(typed_prefix: str) -> list[str]:
    """Return the start of the formal pronouns, if `typed_prefix` may start an informal one."""
    is_pronoun = typed_prefix.lower() in ("t", "ta", "te", "tes", "to", "toi", "ton", "tu")
    return [copy_capital(typed_prefix, "vo")] * is_pronoun if typed_prefix else []


def _rewrite_object_pronoun(match: regex.Match[str]) -> TextEdit:
    text, (start, end) = match.string, match.span()
    is_stressed = _STRESSED_AFTER.match(text, end) or (
        _PREPOSITION.match(text, 0, start) and not _INFINITIVE.match(text, end)
    )
    if is_stressed:
        return TextEdit(start, end, copy_capital(match[0], "toi"))
    return _build_clitic_edit(text, start, end)


def _build_clitic_edit(text: str, start: int, end: int) -> TextEdit:
    if _VOWEL.match(text, end + 1):
        return TextEdit(start, end + 1, copy_capital(text[start], "t'"))
    return TextEdit(start, end, copy_capital(text[start], "te"))


def _needs_ta(match: regex.Match[str]) -> bool:
    """Guess the noun's gender from its ending. Before a vowel, both genders take `ton`."""
    word = match["word"].lower()
    if _VOWEL.match(match["adjective"] or word):
        return False
    needs_ta = is_feminine(word)
    return word.endswith("e") if needs_ta is None else needs_ta


def _rewrite_verbs(
    text: str, address: Address, get_frequencies: FrequencyLookup
) -> Iterator[list[TextEdit]]:
    for match in _VERB.finditer(text):
        verb, start = match["verb"].lower().replace("geez", "gez"), match.start()
        subject = _SUBJECT.match(text, 0, start)
        is_participle = verb in ("faites", "dites") and _PRECEDING_AUXILIARY.match(text, 0, start)
        if (is_participle and not subject) or not (form := _conjugate_verb(verb, get_frequencies)):
            continue
        is_question = bool(match["pronoun"]) and address.has_you and not address.has_imperative
        is_question |= bool(match["pronoun"]) and verb in _IRREGULAR_FORMS and verb != "asseyez"
        if not (subject or is_question):
            form = _build_imperative(form)
        end = match.end("verb")
        if form == "veuille":
            form, end = ("merci d'", end + 1) if _VOWEL.match(text, end + 1) else ("merci de", end)
        edits = [TextEdit(start, end, copy_capital(match["verb"], form))]
        if match["pronoun"]:
            edits.append(TextEdit(*match.span("pronoun"), "tu" if is_question else "toi"))
        if subject and subject["subject"].lower() == "vous":
            edits.append(TextEdit(*subject.span("subject"), copy_capital(subject["subject"], "tu")))
        if subject and subject["reflexive"]:
            edits.append(_build_clitic_edit(text, *subject.span("reflexive")))
        yield edits


def _conjugate_verb(verb: str, get_frequencies: FrequencyLookup) -> str | None:
    """Return the indicative tu form of the lowercase vous form `verb`, if it is one."""
    if verb in _IRREGULAR_FORMS or verb in _NON_VERBS:
        return _IRREGULAR_FORMS.get(verb)
    stem = verb.removesuffix("ez")
    other_verbs = find_infinitives(stem)
    er_frequency, participle_frequency, *frequencies = get_frequencies(
        [f"{stem}er", f"{stem}é", *other_verbs]
    )
    # `premier` and `dernier` are no verbs, but their stems have no participle either.
    er_frequency *= bool(participle_frequency)
    if max(frequencies, default=0) > er_frequency:
        verb_stems = list(other_verbs.values())[frequencies.index(max(frequencies))]
        return verb_stems.singular.replace("î", "i") + "s"
    if er_frequency:
        stems = [stem, *list_changed_stems(stem)]
        stem_frequencies = get_frequencies(f"{each}e" for each in stems)
        return f"{stems[stem_frequencies.index(max(stem_frequencies))]}es"
    return verb[:-3] + ending if (ending := _TENSE_ENDINGS.get(verb[-3:])) else None


def _build_imperative(indicative: str) -> str:
    if indicative == "vas" or (indicative.endswith("es") and indicative != "es"):
        return indicative[:-1]
    return indicative
