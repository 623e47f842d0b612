"""The server's settings. Each field is also the only declaration of a `wlac serve` option."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

DataDirOption = Annotated[
    Path | None,
    Option(
        "--data-dir",
        envvar="WLAC_DATA_DIR",
        help="Directory for projects and their search indexes.",
        show_default="the user's data directory",
    ),
]
DatabaseUrlOption = Annotated[
    str | None,
    Option(
        "--database-url",
        envvar="WLAC_DATABASE_URL",
        help="Keep projects in PostgreSQL: postgresql://user:password@host/database.",
        show_default="SQLite files in --data-dir",
    ),
]

_ACCESS_PANEL = "Access"
_OPERATING_PANEL = "Operating"


def _create_option(flags: str, panel: str | None, help: str, **kwargs: Any) -> Any:
    """Return an option whose variable is named after its first flag: `--a-b` reads `WLAC_A_B`."""
    name = flags.partition("/")[0].removeprefix("--")
    envvar = f"WLAC_{name.upper().replace('-', '_')}"
    return Option(flags, envvar=envvar, help=help, rich_help_panel=panel, **kwargs)


@dataclass(frozen=True, kw_only=True, repr=False)  # a repr would show the password and the API key
class Settings:
    idle_work: Annotated[
        bool,
        _create_option(
            "--idle-work/--no-idle-work", None, "Precompute responses between keystrokes."
        ),
    ] = True
    data_dir: DataDirOption = None
    database_url: DatabaseUrlOption = None
    api_key: Annotated[
        str | None,
        _create_option("--api-key", _ACCESS_PANEL, "An API key for all routes and projects."),
    ] = None
    keys_file: Annotated[
        Path | None,
        _create_option(
            "--keys-file", _ACCESS_PANEL, "One API key per line, then its projects if it has any."
        ),
    ] = None
    no_auth: Annotated[
        bool,
        _create_option("--no-auth", _ACCESS_PANEL, "Allow a non-loopback --host with no API key."),
    ] = False
    allowed_hosts: Annotated[
        list[str] | None,
        _create_option(
            "--allow-host", _ACCESS_PANEL, "A Host header to accept when no API key is set."
        ),
    ] = None
    allowed_origins: Annotated[
        list[str] | None,
        _create_option(
            "--allow-origin", _ACCESS_PANEL, "An origin whose web pages may call the server."
        ),
    ] = None
    max_upload_mb: Annotated[
        int,
        _create_option(
            "--max-upload-mb", _OPERATING_PANEL, "Maximum size of a file to import.", min=1
        ),
    ] = 512
    deadline_ms: Annotated[
        int,
        _create_option(
            "--deadline-ms", _OPERATING_PANEL, "Maximum queue time of a request.", min=1
        ),
    ] = 2000
    drain_seconds: Annotated[
        float,
        _create_option(
            "--drain-seconds", _OPERATING_PANEL, "How long to keep serving after SIGTERM.", min=0
        ),
    ] = 2.0
    log_format: Annotated[
        Literal["json", "text"] | None,
        _create_option(
            "--log-format",
            _OPERATING_PANEL,
            "Format of the log on stderr.",
            show_default="text on a terminal, otherwise json",
        ),
    ] = None
    log_requests: Annotated[
        bool,
        _create_option(
            "--log-requests/--no-log-requests",
            _OPERATING_PANEL,
            "Log every request, not only failed and slow ones.",
        ),
    ] = False

    @property
    def has_json_log(self) -> bool:
        return self.log_format == "json" if self.log_format else not sys.stderr.isatty()
