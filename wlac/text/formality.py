"""The register in which a text addresses its reader: German du or Sie, French tu or vous."""

from collections.abc import Iterable
from itertools import islice
from typing import Literal, NamedTuple

import regex

Formality = Literal["formal", "informal"]

MAX_VOTING_TEXTS = 5
_GERMAN_IMPERATIVES = (
    "Aktiviere|Drücke|Erstelle|Füge|Geh|Gehe|Gib|Klicke|Komm|Lass|Lies|Lösche|Mach|Melde|Nimm|Öffne"
    "|Prüfe|Sag|Schau|Schließe|Schreib|Sende|Sieh|Speichere|Starte|Tippe|Versuche|Verwende|Wähle"
)

_MARKERS = {
    # At the start of a sentence, `Sie` and `Ihr` also mean she, they, her and their.
    "de": regex.compile(
        r"\b(?:(?P<informal>[Dd](?:u|ich|ir|ein(?:e[mnrs]?)?)(?!-)"
        rf"|(?:{_GERMAN_IMPERATIVES})(?! ich))"
        r"|(?<=[\w,] )(?P<formal>Sie|Ihnen|Ihr(?:e[mnrs]?)?))\b"
    ),
    # `ton` is also a noun, and `rendez-vous` is no pronoun.
    "fr": regex.compile(
        r"(?i)\b(?:(?P<informal>t(?:u|e|oi|a|es)\b|t['’](?=\w)"
        r"|(?<!\b(?:[cl]e|un|du|au|[bms]on) )ton\b)"
        r"|(?<!rendez-)(?P<formal>vous|votre|vos|veuillez)\b)"
    ),
}


class Register(NamedTuple):
    """The formality that a query is steered to."""

    formality: Formality
    is_primed: bool
    """Whether the model reads a primer. If not, only the other register's pronouns are avoided."""


def detect_formality(text: str, language: str) -> Formality | None:
    """Return the register of most pronouns of the plain `text`, or of the last one on a tie."""
    if language not in _MARKERS:
        return None
    votes: list[Formality] = [
        "formal" if match["formal"] else "informal" for match in _MARKERS[language].finditer(text)
    ]
    return _select_majority(votes[::-1])


def detect_majority_formality(texts: Iterable[str], language: str) -> Formality | None:
    """Return the register of most of the first `texts` that have one, or the first on a tie."""
    votes = filter(None, (detect_formality(text, language) for text in texts))
    return _select_majority(list(islice(votes, MAX_VOTING_TEXTS)))


def _select_majority(votes: list[Formality]) -> Formality | None:
    return max(dict.fromkeys(votes), key=votes.count, default=None)
