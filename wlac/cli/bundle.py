"""`wlac bundle`: the versions of a bundle. A server applies a change when it reloads."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from wlac.runtime.bundle import BundleVersions, parse_manifest
from wlac.runtime.bundle_versions import promote_candidate, roll_back_version, set_candidate

bundle_app = Typer(no_args_is_help=True, help="Try, promote and roll back a bundle's versions.")

_BundleArgument = Annotated[Path, Argument(help="The bundle that is served.")]


@bundle_app.command("versions")
def print_versions(bundle: _BundleArgument) -> None:
    """List the current, previous and candidate versions."""
    versions = BundleVersions.read(bundle)
    for role, fields, suffix in (
        ("current", versions.current, ""),
        ("previous", versions.previous, ""),
        ("candidate", versions.candidate, f" for {versions.candidate_percent:g}% of clients"),
    ):
        if fields:
            print(f"{role:9} {parse_manifest(bundle, fields).name}{suffix}")


@bundle_app.command("canary")
def start_canary(
    bundle: _BundleArgument,
    candidate: Annotated[
        Path | None,
        Argument(help="A bundle to copy in as the candidate.", show_default="the stored candidate"),
    ] = None,
    percent: Annotated[
        float, Option(min=0, max=100, help="The share of clients that the candidate serves.")
    ] = 10,
) -> None:
    """Serve a candidate to a share of the clients."""
    set_candidate(bundle, candidate, percent)
    _print_change(bundle)


@bundle_app.command("promote")
def promote_bundle(bundle: _BundleArgument) -> None:
    """Make the candidate the current version."""
    promote_candidate(bundle)
    _print_change(bundle)


@bundle_app.command("rollback")
def roll_back_bundle(bundle: _BundleArgument) -> None:
    """Withdraw the candidate if it has clients, or else restore the previous version."""
    roll_back_version(bundle)
    _print_change(bundle)


def _print_change(bundle: Path) -> None:
    print_versions(bundle)
    print("A running server applies this on POST /models/reload or SIGHUP.")
