"""Changes to a bundle's versions: publishing an export, a canary, promotion and rollback."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from wlac.errors import WlacError
from wlac.runtime.bundle import (
    MANIFEST_FILE_NAME,
    Bundle,
    BundleVersions,
    Manifest,
    ManifestFields,
    parse_manifest,
)
from wlac.serialization import STAGING_DIRECTORY_PREFIX, is_path_in_use

LOCK_FILE_NAME = f"{STAGING_DIRECTORY_PREFIX}lock"
_PART_FILE_NAME_PATTERN = re.compile(r"[0-9a-f]{8}-(?P<part>.+)")


class VersionMismatchError(WlacError):
    """The bundle has no version, or not the expected one, to promote or withdraw."""


@contextmanager
def publish_bundle(output_directory: Path) -> Iterator[Path]:
    """Yield a staging directory. On success, it becomes `output_directory`'s current version."""
    output_directory = output_directory.resolve()
    if (output_directory / MANIFEST_FILE_NAME).exists():
        Bundle(output_directory)  # fail before the export, not after it
    elif is_path_in_use(output_directory):
        raise WlacError(f"{output_directory} is in use and is not a bundle; choose another --out")
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    # Stage inside `output_directory` if it exists, since it may be a mount point.
    parent = output_directory if output_directory.exists() else output_directory.parent
    with tempfile.TemporaryDirectory(prefix=STAGING_DIRECTORY_PREFIX, dir=parent) as temporary:
        staging_directory = Path(temporary) / "bundle"
        staging_directory.mkdir()
        yield staging_directory
        if output_directory.exists():
            _replace_current_version(output_directory, Bundle(staging_directory))
        else:
            staging_directory.rename(output_directory)


def _replace_current_version(directory: Path, staged_bundle: Bundle) -> None:
    current = staged_bundle.manifest_fields
    with FileLock(directory / LOCK_FILE_NAME):
        _move_parts(staged_bundle, directory)
        if not (directory / MANIFEST_FILE_NAME).exists():
            BundleVersions(current=current).write(directory)
            return
        old = BundleVersions.read(directory)
        changes: dict[str, object] = {"current": current}
        if old.current != current:
            changes["previous"] = old.current
        if old.candidate == current or old.current["pair"] != current["pair"]:
            changes |= {"candidate": None, "candidate_percent": 0}
        _commit_versions(directory, old, old.model_copy(update=changes))


def set_candidate(directory: Path, source_directory: Path | None, percent: float) -> None:
    """Give the candidate `percent` of clients. `source_directory` replaces the candidate."""
    with _lock_versions(directory) as old:
        current = Bundle(directory, old.current)
        if source_directory:
            candidate = _copy_candidate(Bundle(source_directory), current)
        elif old.candidate is None:
            raise WlacError(f"{directory} has no candidate: name the bundle to copy")
        else:
            candidate = old.candidate
            if percent:
                _verify_candidate(Bundle(directory, candidate), current)
        changes = {"candidate": candidate, "candidate_percent": percent}
        _commit_versions(directory, old, old.model_copy(update=changes))


def _verify_candidate(candidate: Bundle, current: Bundle) -> None:
    if candidate.manifest.pair != current.manifest.pair:
        raise WlacError(
            f"the candidate is for {candidate.manifest.pair}, "
            f"and {current.directory} for {current.manifest.pair}"
        )
    if candidate.manifest.name == current.manifest.name:
        raise WlacError(f"{candidate.manifest.name} is already the current version")
    candidate.verify_parts(candidate.manifest.files)


def _copy_candidate(source: Bundle, current: Bundle) -> ManifestFields:
    _verify_candidate(source, current)
    with tempfile.TemporaryDirectory(
        prefix=STAGING_DIRECTORY_PREFIX, dir=current.directory
    ) as path:
        for file_name in source.file_names:
            shutil.copy(source.directory / file_name, path)
        _move_parts(Bundle(Path(path), source.manifest_fields), current.directory)
    return source.manifest_fields


def promote_candidate(directory: Path, expected_name: str | None = None) -> None:
    """Make the candidate current, and the current version previous.

    Do nothing if `expected_name` is already promoted, as by another replica.
    """
    with _lock_versions(directory) as old:
        if old.candidate is None:
            if parse_manifest(directory, old.current).name == expected_name:
                return
            raise VersionMismatchError(f"{directory} has no candidate to promote")
        _check_name(directory, old.candidate, expected_name, "promotion would select")
        new = BundleVersions(current=old.candidate, previous=old.current)
        _commit_versions(directory, old, new)


def roll_back_version(directory: Path, expected_name: str | None = None) -> None:
    """Withdraw the candidate if it has clients, or else the current version.

    The withdrawn version stays as a candidate with no clients, so a promotion restores it.
    Do nothing if `expected_name` is already withdrawn.
    """
    with _lock_versions(directory) as old:
        if old.candidate and old.candidate_percent:
            withdrawn, new = old.candidate, old.model_copy(update={"candidate_percent": 0})
        elif old.candidate and parse_manifest(directory, old.candidate).name == expected_name:
            return
        elif old.previous:
            withdrawn = old.current
            new = BundleVersions(current=old.previous, candidate=withdrawn)
        else:
            raise VersionMismatchError(f"{directory} has no previous version to roll back to")
        _check_name(directory, withdrawn, expected_name, "rollback would withdraw")
        _commit_versions(directory, old, new)


def list_version_names(directory: Path) -> list[str]:
    return [
        manifest.name for manifest in _list_manifests(directory, BundleVersions.read(directory))
    ]


def _check_name(
    directory: Path, fields: ManifestFields, expected_name: str | None, action: str
) -> None:
    name = parse_manifest(directory, fields).name
    if expected_name not in (None, name):
        raise VersionMismatchError(f"a {action} {name}, not {expected_name}")


@contextmanager
def _lock_versions(directory: Path) -> Iterator[BundleVersions]:
    BundleVersions.read(directory)  # create no lock file in a directory that is not a bundle
    with FileLock(directory / LOCK_FILE_NAME):
        yield BundleVersions.read(directory)


def _move_parts(bundle: Bundle, directory: Path) -> None:
    for file_name in bundle.file_names:
        (bundle.directory / file_name).replace(directory / file_name)


def _commit_versions(directory: Path, old: BundleVersions, new: BundleVersions) -> None:
    """Write `new` if its current version is intact, then delete the parts that it does not list.

    Those include any that a killed process moved in before it could write the manifest.
    """
    if new.current != old.current:
        bundle = Bundle(directory, new.current)
        bundle.verify_parts(bundle.manifest.files)
    old_manifests, manifests = _list_manifests(directory, old), _list_manifests(directory, new)
    parts = {part for manifest in old_manifests + manifests for part in manifest.files}
    file_names = {manifest.get_file_name(part) for manifest in manifests for part in manifest.files}
    new.write(directory)
    for path in directory.iterdir():
        match = _PART_FILE_NAME_PATTERN.fullmatch(path.name)
        if match and match["part"] in parts and path.name not in file_names:
            path.unlink(missing_ok=True)


def _list_manifests(directory: Path, versions: BundleVersions) -> list[Manifest]:
    stored_versions = filter(None, (versions.current, versions.previous, versions.candidate))
    return [parse_manifest(directory, fields) for fields in stored_versions]
