"""Classification of the status labels that termbases and tables attach to entries."""

import unicodedata
from enum import StrEnum
from functools import lru_cache

import regex

from wlac.text.inflection import fold_case_and_accents

MAX_STATUS_CHARACTERS = 200
NOT_APPROVED = "not approved"
"""An unknown status: it may mean either rejected or not yet reviewed."""


class Status(StrEnum):
    """Each value is itself a label of its status."""

    ALLOWED = "allowed"
    PROVISIONAL = "provisional"
    FORBIDDEN = "forbidden"
    UNKNOWN = "unknown"


_FORBIDDEN_LABEL = (
    r"forbidden|deprecated|superseded|obsolete|outdated|prohibited|banned|rejected|blocked|avoid"
    r"|(?:black|block) ?list(?:ed)?|disallowed|non ?term|(?:do ?not|don t|never) use(?: this)?"
    r"|not to be used|not ?(?:recommended|allowed|permitted)"
    r"|(?:verboten|abgelehnt|veraltet|gesperrt|unzulassig|(?:zu )?vermeidend?|negativ"
    r"|nicht (?:mehr |zu )?(?:verwendend?|benutzen|empfohlen|erlaubt|zulassig|zugelassen)"
    r")(?:e[rs]?)?|negativbenennung|unwort"
    r"|(?:interdit|deconseille|rejete|proscrit|desuet)e?s?|a (?:eviter|proscrire)"
    r"|ne pas utiliser|(?:prohibid|obsolet|rechazad|desaconsejad|vietat|proibid)[oa]s?"
    r"|no (?:usar|utilizar)|non usare|verboden|niet gebruiken|interzis|禁用|禁止|使用禁止"
)
_ALLOWED_LABEL = (
    r"allowed|preferred|admitted|approved|accepted|recommended|permitted|standardized|standard"
    r"|legal|regulated|valid|validated|verified|confirmed|reviewed|translated|final|finalized"
    r"|active|published|official|signed off|ok|use"
    r"|bevorzugt|erlaubt|zugelassen|zulassig|freigegeben|empfohlen|genehmigt|gepruft|bestatigt"
    r"|gultig|ubersetzt|vorzugs(?:benennung)?|verwenden"
    r"|(?:prefere|privilegie|admis|approuve|valide|recommande|autorise|accepte)e?"
    r"|(?:preferid|admitid|aprobad|aprovad|permitid|approvat|preferit)[oa]|首选"
)
_PROVISIONAL_LABEL = (
    r"provisional|new|draft|proposed|suggested|candidate|pending|unprocessed|fuzzy|unverified"
    r"|provisionally processed|(?:in|under|needs) review|neu|entwurf|vorschlag|vorgeschlagen"
    r"|ungepruft|in (?:bearbeitung|prufung)|brouillon|propose|nouveau|borrador"
)
_SUFFIX = r"(?: ?terms?)?(?: admn sts)?"
_PATTERNS = {
    # `Forbidden (legal)` forbids, but `Approved (not in the UI)` is unknown.
    Status.FORBIDDEN: rf"(?:{_FORBIDDEN_LABEL}){_SUFFIX}(?: ?[(\[:;,/–].*| (?:since|seit) .*)?",
    Status.ALLOWED: rf"(?:{_ALLOWED_LABEL}){_SUFFIX}(?: ?[,;/] ?(?:{_ALLOWED_LABEL}){_SUFFIX})*",
    Status.PROVISIONAL: rf"(?:{_PROVISIONAL_LABEL}){_SUFFIX}",
}
_COMPILED_PATTERNS = {status: regex.compile(pattern) for status, pattern in _PATTERNS.items()}
_NEGATED_APPROVAL = regex.compile(
    r"(?:not(?: yet)?|(?:noch )?nicht|non|un|in) ?(?:approved|accepted|valid|validated|freigegeben"
    r"|genehmigt|gultig|(?:approuve|valide|recommande|autorise)e?)"
)
_FORBIDDEN_PHRASE = regex.compile(rf"\b(?:{_FORBIDDEN_LABEL})\b")
_WORD_SEPARATOR = regex.compile(r"(?:[\s_'’.!*\u2010-]|\p{So})+")

_TRUE_VALUES = "1 x y j yes true ja wahr oui vrai si sí ✓ ✔"
_FALSE_VALUES = "0 n no false nein falsch non faux - – n/a none keine aucun"
_FLAG_VALUES = dict.fromkeys(_TRUE_VALUES.split(), True) | dict.fromkeys(
    _FALSE_VALUES.split(), False
)


@lru_cache(1024)
def normalize_label(label: str) -> str:
    """Return `label` in lowercase without accents, with one space between words."""
    label = unicodedata.normalize("NFKC", label).replace(" - ", " – ")
    return _WORD_SEPARATOR.sub(" ", fold_case_and_accents(label)).strip()


def classify_status(label: str) -> Status:
    return _classify_short_label(label) if len(label) <= MAX_STATUS_CHARACTERS else Status.UNKNOWN


def is_known_status(label: str) -> bool:
    return classify_status(label) is not Status.UNKNOWN


@lru_cache(1024)
def _classify_short_label(label: str) -> Status:
    text = normalize_label(label)
    matches = (status for status, pattern in _COMPILED_PATTERNS.items() if pattern.fullmatch(text))
    return next(matches, Status.UNKNOWN)


def is_negated_approval(text: str) -> bool:
    """Return whether `text` is a label such as `nicht freigegeben`."""
    return _NEGATED_APPROVAL.fullmatch(normalize_label(text[:MAX_STATUS_CHARACTERS])) is not None


def find_forbidden_label(text: str) -> regex.Match[str] | None:
    """Return the first forbidding label in the normalized `text`."""
    return _FORBIDDEN_PHRASE.search(normalize_label(text[:MAX_STATUS_CHARACTERS]))


def parse_flag(text: str) -> bool | None:
    """Return the Boolean value that `text` denotes, or None. `yes (legal)` is true."""
    return _FLAG_VALUES.get(text.partition("(")[0].strip(" !.").lower())


def convert_flag(text: str, *, if_true: str = "", if_false: str = "") -> str:
    """Return the status label for the value of a Boolean field. Any other value is a label."""
    flag = parse_flag(text)
    return text if flag is None else if_true if flag else if_false
