"""The forms of a German noun phrase that the determiner or preposition before it allows."""

import regex

from wlac.terminology.german import find_head_index
from wlac.terminology.word_forms import Inflection, WordForms

MAX_CONTEXT_CHARACTERS = 80

_DETERMINER_STEM = r"(?:k?ein|ihr|dein|sein|unser|dies|jed|all|welch)"
_GOVERNOR = regex.compile(
    rf"(?i)(?<!\w)(d(?:as|ie|e[mnrs])|{_DETERMINER_STEM}(?:e[mnrs]?)?|[ai]m|beim|vom|zu[mr]"
    r"|aus|bei|mit|nach|von|zu) (?-i:\p{Ll}+en? ){0,2}[„\"]?$"
)
_DATIVE_PREPOSITIONS = ("aus", "bei", "mit", "nach", "von", "zu")


def select_agreeing_forms(forms: WordForms, left: str, *, is_plural: bool) -> set[str]:
    """Return those `forms` of one term that may follow `left`; all of them if it does not tell."""
    if not (match := _GOVERNOR.search(left[-MAX_CONTEXT_CHARACTERS:].rstrip() + " ")):
        return set(forms)
    governor = match[1].lower()
    is_genitive = governor in ("des", "eines", "ihres", "deines", "seines", "unseres")
    is_dative_plural = is_plural and (governor in _DATIVE_PREPOSITIONS or governor.endswith("en"))
    adjective_endings = _get_adjective_endings(governor, is_plural)
    first_words = {form.split(" ")[0] for form in forms}

    def has_agreement(form: str) -> bool:
        words = form.split(" ")
        if not (head := words[find_head_index(words)])[:1].isupper():
            return True
        stem = regex.sub(r"e[mnrs]?$", "", words[0])
        if stem + "em" in first_words and not words[0].endswith(adjective_endings):
            return False
        if is_genitive:
            return head.endswith(("s", "n"))
        if forms[form] is Inflection.OTHER and head.endswith("s") and head[:-1] + "m" not in forms:
            return False  # a genitive
        has_dative = form.replace(head, head + "n") in forms
        return not (is_dative_plural and has_dative)

    return set(filter(has_agreement, forms)) or set(forms)


def _get_adjective_endings(governor: str, is_plural: bool) -> tuple[str, ...]:
    if is_plural:
        return ("en",)
    if governor in _DATIVE_PREPOSITIONS:
        return ("em", "er")
    if regex.fullmatch(_DETERMINER_STEM, governor):
        return ("er", "es")
    if governor in ("der", "dieser", "jeder", "dieses", "jedes"):  # two cases share each of these
        return ("e", "en")
    return ("e",) if governor.endswith(("e", "das")) else ("en",)
