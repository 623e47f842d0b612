"""Bundles that are exported on first use and stored in the user's cache directory."""

import subprocess
import sys
from pathlib import Path

import platformdirs
import typer

from wlac.models.defaults import (
    DEFAULT_CHECKPOINT,
    HEADS_FILENAME,
    METADATA_FILENAME,
    get_default_backbone,
)
from wlac.progress import console
from wlac.runtime.bundle import FORMAT_VERSION, MANIFEST_FILE_NAME, Precision, compute_sha256
from wlac.text.languages import LanguagePair


def get_or_export_bundle(
    backbone: str | None,
    pair: LanguagePair,
    cache_dir: Path | None,
    precision: Precision | None = None,
) -> Path:
    """Return the directory of the bundle for `backbone` with the default heads.

    A cache miss exports it; a cache hit needs no network.
    """
    backbone = backbone or get_default_backbone(pair)
    precisions = _select_precisions(precision)
    key_content = (
        f"{FORMAT_VERSION} {','.join(precisions)} {_fingerprint_backbone(backbone)} ".encode()
    )
    for filename in (METADATA_FILENAME, HEADS_FILENAME):
        key_content += (DEFAULT_CHECKPOINT / filename).read_bytes()
    cache_key = compute_sha256(key_content)[:12]
    directory = (cache_dir or platformdirs.user_cache_path("wlac")) / f"{pair}-{cache_key}"
    if not (directory / MANIFEST_FILE_NAME).exists():
        console.print(f"First use of {backbone} for {pair}: fetching and exporting it")
        # A subprocess, so that this process never imports torch. -P removes the working directory
        # from its import path.
        command = [sys.executable, "-P", "-m", "wlac", "export", "--pair", str(pair)]
        command += [f"--precision={precision}" for precision in precisions]
        exit_code = subprocess.run([*command, "--out", str(directory), "--", backbone]).returncode
        if exit_code > 0:
            raise typer.Exit(1)
        if exit_code < 0:
            raise OSError(f"the export process was terminated by signal {-exit_code}")
    return directory


def _select_precisions(precision: Precision | None) -> list[Precision]:
    """Return those that this installation may serve: each one adds about a third to the export."""
    from wlac.runtime.sessions import has_cuda_provider

    defaults = [Precision.INT8, Precision.FP16] if has_cuda_provider() else [Precision.INT8]
    return defaults if precision is None or precision in defaults else [precision]


def _fingerprint_backbone(backbone: str) -> str:
    """Return a hub name as is; for a directory, its path and its files' sizes and mtimes."""
    directory = Path(backbone)
    if not directory.is_dir():
        return backbone
    stats = sorted((file.name, file.stat()) for file in directory.iterdir() if file.is_file())
    entries = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]
    return f"{directory.resolve()} {entries}"
