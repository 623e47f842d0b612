"""The server's listening socket."""

import ipaddress
import os
import socket

from wlac.errors import WlacError


def bind_socket(host: str, port: int, *, allow_non_loopback: bool) -> socket.socket:
    """Return a listening socket, or raise a `WlacError` that names the option to change."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        address = socket.getaddrinfo(host or None, port, family, flags=socket.AI_PASSIVE)[0][4]
        if not (allow_non_loopback or ipaddress.ip_address(address[0]).is_loopback):
            raise WlacError(
                f"--host {host} is not a loopback address, so anyone could read and modify "
                "projects: set --api-key or --keys-file, or else --no-auth"
            )
        return socket.create_server(address, family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise WlacError(
            f"cannot listen on {host}:{port}: {cause}; see --host and --port"
        ) from error


def format_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
