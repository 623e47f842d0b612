"""Helpers for tests of projects, on either store."""

import sqlite3
import sys
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from wlac.formats.entries import MemoryUnit
from wlac.projects.names import compute_project_key
from wlac.projects.repository import ProjectRepository
from wlac.text.languages import LanguagePair

EN_DE = LanguagePair("en", "de")


@dataclass(frozen=True)
class StoreLocation:
    data_directory: Path
    database_url: str | None

    @property
    def environment(self):
        return {
            "WLAC_DATA_DIR": str(self.data_directory),
            "WLAC_DATABASE_URL": self.database_url or "",
        }

    def open_repository(self):
        return ProjectRepository(self.data_directory, self.database_url)

    def locate_replica(self, data_directory):
        """Return where a second process finds the same projects. SQLite needs the same disk."""
        return StoreLocation(data_directory, self.database_url) if self.database_url else self


def upload_file(client, project, kind, content, name="file.csv"):
    return client.post(f"/projects/{project}/{kind}", files={"file": (name, content.encode())})


def format_tsv(pairs):
    return "".join(f"{source}\t{target}\n" for source, target in pairs)


def get_suggestions(client, project, source, left, **fields):
    """Return the (text, origin) of each suggestion from `/complete`."""
    body = {"source": source, "left": left, "project": project} | fields
    response = client.post("/complete", json=body)
    return [
        (suggestion["text"], suggestion["origin"]) for suggestion in response.json()["suggestions"]
    ]


def is_text_on_disk(directory, text):
    for path in directory.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):  # a server may remove it meanwhile
            if text.encode() in path.read_bytes():
                return True
    return False


def generate_units(count, prefix="unit"):
    return [MemoryUnit(f"{prefix} {n} of many", f"Einheit {n} von vielen") for n in range(count)]


def set_project_limits(monkeypatch, **values):
    """Replace constants in every module of `wlac.projects` that defines or imports them."""
    for name, value in values.items():
        modules = [
            module
            for module_name, module in sys.modules.items()
            if module_name.startswith("wlac.projects.") and hasattr(module, name)
        ]
        assert modules, name
        for module in modules:
            monkeypatch.setattr(module, name, value)


def find_index_path(repository, name):
    return repository.get_index(compute_project_key(name)).directory.find_published_path()


def read_index(repository, name):
    """Return the sorted segments and terms that a keystroke can find, or None without an index."""
    if not (path := find_index_path(repository, name)):
        return None
    with closing(sqlite3.connect(path)) as db:
        segments = sorted(db.execute("SELECT source, target FROM segments"))
        return segments, sorted(db.execute("SELECT source, target, forbidden FROM terms"))


def dump_index(repository, name):
    """Return the rows of every table that searches read, and the full-text postings."""
    with closing(sqlite3.connect(find_index_path(repository, name))) as db:
        db.execute("CREATE VIRTUAL TABLE temp.postings USING fts5vocab(main, keys, instance)")
        query = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'keys%'"
        tables = {table for (table,) in db.execute(query)} - {"head"} | {"postings"}
        return {table: set(db.execute(f"SELECT * FROM {table}")) for table in tables}


def measure_directory_bytes(directory):
    byte_count = 0
    for path in directory.rglob("*"):
        with suppress(FileNotFoundError):
            byte_count += path.stat().st_size * path.is_file()
    return byte_count


def list_open_files(process_id, directory):
    targets = []
    for descriptor in Path(f"/proc/{process_id}/fd").glob("*"):
        with suppress(OSError):
            targets.append(str(descriptor.readlink()))
    return [target for target in targets if target.startswith(str(directory))]
