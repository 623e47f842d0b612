"""Rewrites the German verbs that address the reader, so that they agree with du or Sie."""

from collections.abc import Iterator

import regex

from wlac.formats.text_edits import TextEdit
from wlac.localization.english import Address
from wlac.localization.german_verbs import (
    build_imperative,
    build_indicative,
    build_plural,
    is_auxiliary,
    is_plural_verb,
)
from wlac.text.caret import FrequencyLookup
from wlac.text.sentences import is_sentence_start

_SENTENCE_START = r"(?:^|[.!?:;\n„“\"«»(–—])[^\w,]{0,80}"
_CONNECTIVE = r"\b(?i:und|oder|aber|denn|also|bitte|dann|nun|jetzt|einfach|anschließend) "
_REFLEXIVE = (
    r"(?: (?P<reflexive>sich)\b"
    r"(?P<object>(?= (?:k?ein\w*|d(?:en|ie|as|ies\w+|ein\w*)|etwas|nichts|Zeit|Sorgen)\b))?)?"
)
_INVERSION = regex.compile(
    rf"(?:(?<={_SENTENCE_START})(?P<verb>\p{{Lu}}\p{{Ll}}+)|(?<![\w-])(?P<verb>\p{{Ll}}+))"
    rf"(?<!\b[Ww]ir \w+) (?P<pronoun>Sie|[Dd]u)\b{_REFLEXIVE}"
)
_MAIN_CLAUSE = regex.compile(
    rf"(?<={_SENTENCE_START}|, |\b(?:und|oder|aber|denn) )[Dd]u (?P<verb>\p{{Ll}}+)\b{_REFLEXIVE}"
)
_SUBORDINATE_CLAUSE = regex.compile(
    r"(?i:\b(?:als|bevor|bis|da|damit|dass?|de[mn]|die|falls|indem|nachdem|ob|obwohl|so(?:bald|lange)"
    r"|während|wann|warum|was|weil|wenn?|wer|wie|wo)) [Dd]u"
    rf"{_REFLEXIVE}(?: (?!(?:und|oder|\p{{Ll}}+[sßz]t)\b)[^\s,.!?:;]+){{0,30}}"
    r" (?P<verb>\p{Ll}+)(?=[,.!?:;])"
)
"""No word before the last one looks like a du form."""
_ADJECTIVE = regex.compile(r"(?ir)\b(?:wie|so) \w+[^s]t")  # `wie laut du`
_MALFORMED_VERB = regex.compile(r"(?<![\w-])(?P<verb>\p{L}\p{Ll}+(?:en|t)st)\b(?P<reflexive>)")
_CAPITALIZED_PRONOUN = regex.compile(r"(?<=[\w,] )D(?:u|ich|ir|eine)\b")
_CAPITALIZED_POSSESSIVE = regex.compile(r"(?<=[\w,] )Dein(?:e[mnrs])?\b")
"""t5-small has one token for `Dein` and two for `dein`, and so prefers the forms that start so."""
_LOWERCASE_POSSESSIVE = regex.compile(r"(?<=(?:^|[.!?] )\W{0,80})deine[mnrs]?\b")
"""It may start a sentence: `Deine` has no word-initial token, so steering selects `deine`."""
_CLAUSE_START = regex.compile(rf"(?r){_SENTENCE_START}|, |{_CONNECTIVE}")
_QUESTION_END = regex.compile(r"[^.!?]{0,500}\?")


def rewrite_as_formal(
    text: str, address: Address, get_frequencies: FrequencyLookup
) -> Iterator[list[TextEdit]]:
    """Rewrite a du after its verb. Steering prevents any other."""
    for match in _INVERSION.finditer(text):
        if match["pronoun"] != "Sie" and (plural := build_plural(match["verb"], get_frequencies)):
            yield [_replace_verb(match, plural), TextEdit(*match.span("pronoun"), "Sie")]


def rewrite_as_informal(
    text: str, address: Address, get_frequencies: FrequencyLookup
) -> Iterator[list[TextEdit]]:
    for match in _INVERSION.finditer(text):
        verb = match["verb"]
        is_plural = is_plural_verb(verb, get_frequencies)
        if is_plural and _is_imperative(match, address):
            form, end = build_imperative(verb), match.end("pronoun")
            yield [TextEdit(match.start(), end, form), *_rewrite_reflexive(match)]
        elif match["pronoun"] == "Sie":
            if is_plural and (indicative := build_indicative(verb, get_frequencies)):
                pronoun = TextEdit(*match.span("pronoun"), "du")
                yield [_replace_verb(match, indicative), pronoun, *_rewrite_reflexive(match)]
        elif address.has_you and not _ADJECTIVE.match(text, 0, match.end("verb")):
            yield from _conjugate_verb(match, get_frequencies)
    for pattern in (_MAIN_CLAUSE, _SUBORDINATE_CLAUSE):
        for match in pattern.finditer(text):
            yield from _conjugate_verb(match, get_frequencies)
    for match in _MALFORMED_VERB.finditer(text):
        if not get_frequencies([match[0]])[0]:
            yield from _conjugate_verb(match, get_frequencies)
    for match in _LOWERCASE_POSSESSIVE.finditer(text):
        if is_sentence_start(text[: match.start()], "de"):
            yield [TextEdit(*match.span(), match[0].capitalize())]
    if not _CAPITALIZED_PRONOUN.search(text):
        for match in _CAPITALIZED_POSSESSIVE.finditer(text):
            yield [TextEdit(*match.span(), match[0].lower())]


def find_lowercase_prefixes(left: str, typed_prefix: str) -> list[str]:
    """Return the model's spelling of `Deine`, if `typed_prefix` may start a sentence with it."""
    is_possessive = typed_prefix and "Deine".startswith(typed_prefix)
    return ["deine"] if is_possessive and is_sentence_start(left, "de") else []


def _is_imperative(match: regex.Match[str], address: Address) -> bool:
    verb = match["verb"].lower()
    if is_auxiliary(verb) and not (verb in ("haben", "werden") and not address.has_you):
        return False
    if _QUESTION_END.match(match.string, match.end()):
        return False
    is_clause_start = bool(_CLAUSE_START.match(match.string, 0, match.start()))
    if not address.has_you:
        return address.has_imperative or is_clause_start
    return is_clause_start and address.has_imperative


def _conjugate_verb(
    match: regex.Match[str], get_frequencies: FrequencyLookup
) -> Iterator[list[TextEdit]]:
    form = build_indicative(match["verb"], get_frequencies)
    if form and form != match["verb"]:
        yield [_replace_verb(match, form)]
    yield _rewrite_reflexive(match)


def _replace_verb(match: regex.Match[str], form: str) -> TextEdit:
    return TextEdit(*match.span("verb"), form)


def _rewrite_reflexive(match: regex.Match[str]) -> list[TextEdit]:
    """Before an accusative object, the reflexive pronoun is in the dative."""
    if not match["reflexive"]:
        return []
    return [TextEdit(*match.span("reflexive"), "dich" if match["object"] is None else "dir")]
