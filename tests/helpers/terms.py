"""A compact notation for glossaries."""

from wlac.formats.entries import Entry


def parse_entries(text):
    """Parse `source=target;source=!forbidden`."""
    pairs = (row.split("=") for row in text.split(";") if row)
    return tuple(Entry(source, target.lstrip("!"), target[0] == "!") for source, target in pairs)
