"""Validation of project names, and the key that identifies a project in paths and tables."""

import regex

from wlac.projects.errors import InvalidProjectNameError
from wlac.projects.index_keys import compute_fingerprint
from wlac.text.words import normalize_nfc

PROJECT_KEY_PATTERN = regex.compile(r"[0-9a-f]{24}")
_NAME_PATTERN = regex.compile(r"[^\x00-\x1f\x7f/\\\p{Cs}]{1,200}")


def compute_project_key(name: str) -> str:
    """Validate `name` and return its digest.

    A name is therefore never interpreted as a path, and is case-sensitive on every file system.
    """
    if not (_NAME_PATTERN.fullmatch(name) and name.strip(". ")):
        raise InvalidProjectNameError(
            "project: the name must have 1 to 200 characters, no slash or control character, "
            "and not only dots and spaces"
        )
    return compute_fingerprint(normalize_nfc(name)).hex()
