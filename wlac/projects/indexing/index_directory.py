"""The files and locks of one project's index. Processes with the same data directory share them.

The published file is in WAL mode, so readers never wait for a writer. A large change is applied to
an unpublished copy, the *shadow*, which then replaces it under a new name.
"""

import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from wlac.projects.indexing.index_file import INDEX_VERSION
from wlac.projects.local_files import create_directory, lock_file, lock_project, remove_directory

_PUBLISHED_PREFIX = f"index-{INDEX_VERSION}-"


@dataclass(frozen=True)
class IndexDirectory:
    root: Path
    """The directory of all indexes of one store."""
    key: str

    @property
    def path(self) -> Path:
        return self.root / self.key

    def lock_writes(self) -> AbstractContextManager[bool]:
        """Required to write, checkpoint, replace or remove the published file.

        No checkpoint is ever concurrent with a write or another checkpoint, which avoids the
        WAL-reset bug of SQLite before 3.51.3.
        """
        return lock_project(self.root / "locks", self.key)

    @contextmanager
    def lock_builds(self, *, blocking: bool) -> Iterator[bool]:
        """Required for a long-lived shadow. Removes any shadow that a killed process has left."""
        create_directory(self.path)
        with lock_file(self.path / "build.lock", blocking=blocking) as is_acquired:
            if is_acquired:
                self.remove_files("shadow-*")
            yield is_acquired

    def find_published_path(self) -> Path | None:
        return max(self.path.glob(f"{_PUBLISHED_PREFIX}*.sqlite"), default=None)

    def has_shadow(self) -> bool:
        return any(self.path.glob("shadow-*"))

    def generate_shadow_path(self, *, is_write_locked: bool) -> Path:
        """A shadow that lives under `lock_writes` is named so that only that lock removes it."""
        create_directory(self.path)
        prefix = "index-new" if is_write_locked else "shadow"
        return self.path / f"{prefix}-{secrets.token_hex(8)}"

    def publish_shadow(self, shadow_path: Path) -> None:
        """Names are never reused, because SQLite finds a file's log by its name."""
        previous_path = self.find_published_path()
        generation = int(previous_path.name.split("-")[2]) + 1 if previous_path else 0
        name = f"{_PUBLISHED_PREFIX}{generation:012}-{secrets.token_hex(8)}.sqlite"
        self.remove_obsolete_files(shadow_path.rename(self.path / name))

    def remove_obsolete_files(self, published_path: Path | None) -> None:
        for path in self.path.glob("index-*"):
            if not (published_path and path.name.startswith(published_path.name)):
                path.unlink(missing_ok=True)

    def remove_files(self, pattern: str) -> None:
        for path in self.path.glob(pattern):
            path.unlink(missing_ok=True)

    def remove_all(self) -> None:
        remove_directory(self.path)
