"""API keys, and the projects that each key may access."""

import hashlib
import shlex
from typing import NamedTuple

from wlac.errors import WlacError
from wlac.formats.files import read_lines
from wlac.server.errors import Forbidden, Unauthorized
from wlac.server.settings import Settings
from wlac.text.words import normalize_nfc

MIN_KEY_LENGTH = 16


class Caller(NamedTuple):
    key_id: str = ""
    """A prefix of the key's SHA-256 digest, which identifies the key without revealing it."""
    projects: frozenset[str] | None = None
    """None for an operator key, which may access every project."""

    def check_project(self, project: str) -> None:
        if self.projects is not None and normalize_nfc(project) not in self.projects:
            raise Forbidden("project: this API key has no access to that project")

    def check_operator(self, action: str = "this route") -> None:
        if self.projects is not None:
            raise Forbidden(f"{action} requires an API key that is not restricted to projects")


ANONYMOUS_CALLER = Caller()


class ApiKeyStore:
    def __init__(self, settings: Settings) -> None:
        # Keyed by digest, so that lookup time reveals nothing about a key.
        self._callers_by_digest: dict[bytes, Caller] = {}
        if settings.api_key is not None:
            self._add_key("--api-key", settings.api_key.strip())
        if path := settings.keys_file:
            for line_number, line in enumerate(read_lines(path), 1):
                location = f"{path}, line {line_number}"
                try:
                    fields = [] if line.startswith("#") else shlex.split(line)
                except ValueError as error:
                    raise WlacError(f"{location}: {error}") from error
                if fields:
                    self._add_key(location, *fields)
            if not self:
                raise WlacError(f"{path} contains no API key")

    def __bool__(self) -> bool:
        return bool(self._callers_by_digest)

    def authenticate_caller(self, authorization: bytes) -> Caller:
        """Return the caller for an Authorization header: anonymous if the server has no keys."""
        if not self._callers_by_digest:
            return ANONYMOUS_CALLER
        scheme, _, key = authorization.partition(b" ")
        caller = self._callers_by_digest.get(hashlib.sha256(key.strip()).digest())
        if caller is None or scheme.lower() != b"bearer":
            raise Unauthorized("Authorization: expected `Bearer` followed by a valid API key")
        return caller

    def _add_key(self, location: str, key: str, *projects: str) -> None:
        """Register `key`. Errors name its `location` (an option or a line), never the key."""
        digest = hashlib.sha256(key.encode()).digest()
        if len(key) < MIN_KEY_LENGTH or not key.isascii():
            raise WlacError(f"{location}: a key needs {MIN_KEY_LENGTH} or more ASCII characters")
        if digest in self._callers_by_digest:
            raise WlacError(f"{location}: this key is listed twice")
        self._callers_by_digest[digest] = Caller(
            digest.hex()[:16], frozenset(map(normalize_nfc, projects)) or None
        )
