"""Checks the Host, Origin and Authorization headers of each request.

Another site's page must not reach a local server, either cross-origin or by DNS rebinding.
"""

import ipaddress
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import urlsplit

import regex

from wlac.errors import WlacError
from wlac.server.auth.api_keys import ANONYMOUS_CALLER, ApiKeyStore, Caller
from wlac.server.errors import Forbidden
from wlac.server.settings import Settings

PROBE_PATHS = frozenset({"/healthz", "/readyz"})
PUBLIC_PATHS = frozenset(
    {"/", "/latency", "/latency.json", "/metrics", "/docs", "/openapi.json", "/wlac.js"}
)
"""These paths and the static files need no API key, because they contain no user text."""
STATIC_PATH_PREFIX = "/static/"
LIBRETRANSLATE_PATH = regex.compile(r"(?:/projects/[^/]+)?/(?:translate|languages)")
"""/translate reads its API key from its body. Clients send none for /languages."""
_UNAUTHENTICATED_CALLER = Caller(projects=frozenset())


class AccessControl:
    def __init__(self, settings: Settings, api_keys: ApiKeyStore) -> None:
        self.api_keys = api_keys
        self.allowed_origins = list(map(_normalize_origin, settings.allowed_origins or ()))
        self._allowed_hosts = {
            "localhost",
            *(_parse_host_name(host.encode()) for host in settings.allowed_hosts or ()),
        }

    def authorize_request(self, path: str, headers: Mapping[bytes, bytes]) -> Caller:
        """Return the caller, or raise `Forbidden` or `Unauthorized`."""
        if path in PROBE_PATHS:
            return ANONYMOUS_CALLER
        host = headers.get(b"host", b"")
        if not self.api_keys:  # with API keys, DNS rebinding gains nothing: the page has no key
            host_name = _parse_host_name(host)
            if host_name and host_name not in self._allowed_hosts:
                raise Forbidden("Host: this host name is not allowed; see --allow-host")
        if (origin := headers.get(b"origin")) is not None:
            is_same_origin = origin.partition(b"://")[2].lower() == host.lower()
            if not is_same_origin and origin.decode("latin-1").lower() not in self.allowed_origins:
                raise Forbidden("Origin: this origin is not allowed; see --allow-origin")
        if path in PUBLIC_PATHS or path.startswith(STATIC_PATH_PREFIX):
            return ANONYMOUS_CALLER
        if origin is None and headers.get(b"sec-fetch-site", b"").endswith(b"-site"):
            raise Forbidden("Sec-Fetch-Site: cross-site requests to this route are not allowed")
        if path.endswith(("/translate", "/languages")) and LIBRETRANSLATE_PATH.fullmatch(path):
            return _UNAUTHENTICATED_CALLER
        return self.api_keys.authenticate_caller(headers.get(b"authorization", b""))


@lru_cache(64)
def _parse_host_name(host: bytes) -> str:
    """Return the name in a Host header, or "" for an IP address, which cannot be rebound."""
    name = host.decode("latin-1").lower()
    name = name[1:].partition("]")[0] if name.startswith("[") else name.partition(":")[0]
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name.removesuffix(".")
    return ""


def _normalize_origin(origin: str) -> str:
    """Return `origin` as a browser sends it: lowercase, with no default port or path."""
    parts = urlsplit(origin.lower())
    if not (parts.scheme and parts.netloc) or parts.path.strip("/") or "*" in origin:
        raise WlacError(f"--allow-origin {origin}: name one site, such as https://cat.example.com")
    default_port = {"http": ":80", "https": ":443"}.get(parts.scheme, "")
    return f"{parts.scheme}://{parts.netloc.removesuffix(default_port)}"
