"""Writes a glossary as JSON, CSV or TBX."""

import json
from collections.abc import Iterable, Iterator

from wlac.formats.delimited import write_glossary_csv
from wlac.formats.entries import Entry
from wlac.formats.tbx import write_tbx
from wlac.text.languages import LanguagePair

GLOSSARY_MEDIA_TYPES = {
    "json": "application/json",
    "csv": "text/csv",
    "tbx": "application/x-tbx+xml",
}


def write_glossary(entries: Iterable[Entry], pair: LanguagePair, file_format: str) -> Iterator[str]:
    """Yield the file in parts. `file_format` is a key of `GLOSSARY_MEDIA_TYPES`."""
    if file_format == "json":
        return _write_json(entries)
    return (write_glossary_csv if file_format == "csv" else write_tbx)(entries, pair)


def _write_json(entries: Iterable[Entry]) -> Iterator[str]:
    yield '{"terms": ['
    for index, entry in enumerate(entries):
        yield ("," if index else "") + json.dumps(entry._asdict(), ensure_ascii=False)
    yield "]}"
