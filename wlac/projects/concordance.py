"""Finds the segments of a translation memory that contain a text, also inside words.

SQLite scans the rows without the GIL, so no index is needed and an import does no extra work.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, product
from sqlite3 import Connection
from typing import Literal, NamedTuple

from wlac.text.languages import LanguagePair
from wlac.text.offsets import Span
from wlac.text.words import normalize_nfc

MAX_QUERY_CHARACTERS = 200
MAX_SPANS_PER_TEXT = 50
IDS_PER_STATEMENT = 5000
"""A running statement delays the checkpoint that removes a withdrawn segment from the index."""

SearchSide = Literal["both", "source", "target"]

_EQUIVALENT_CHARACTERS = {
    character: group
    for group in (" \t\n\xa0\u2009\u202f", "'’", "‐‑-", "σςΣ")  # in a class, `-` must be last
    for character in group
}
_QUERY_WORD = re.compile(r"[^\s\x00]+")
_HIDDEN_MARKUP = r"(?:[&_~\xad]|<[^<>]{1,200}+>)"
"""What plain text omits between two characters: an accelerator, a soft hyphen or a tag."""


class ConcordanceMatch(NamedTuple):
    source: str
    target: str
    source_spans: list[Span]
    target_spans: list[Span]


def split_query(query: str) -> list[str]:
    return _QUERY_WORD.findall(normalize_nfc(query))


def search_concordance(
    db: Connection, pair: LanguagePair, query: str, side: SearchSide, limit: int
) -> list[ConcordanceMatch]:
    """Return distinct segments with the phrase `query`, then those with all of its words.

    Each group is newest first. `query` is literal text that is not blank, and case is ignored.
    """
    words = split_query(query)
    columns = ("source", "target") if side == "both" else (side,)
    phrase = " ".join(words)
    segments: dict[tuple[str, str], None] = {}
    for texts in dict.fromkeys([(phrase,), tuple(dict.fromkeys(words))]):
        rows = _scan_segments(db, pair, columns, texts, limit)
        while len(segments) < limit and (row := next(rows, None)):
            segments[row] = None
    patterns = _compile_span_pattern([phrase]), _compile_span_pattern(words)

    def find_spans(text: str, column: str) -> list[Span]:
        for pattern in patterns if column in columns else ():
            if matches := list(islice(pattern.finditer(text), MAX_SPANS_PER_TEXT)):
                return [match.span() for match in matches]
        return []

    return [
        ConcordanceMatch(source, target, find_spans(source, "source"), find_spans(target, "target"))
        for source, target in segments
    ]


def _scan_segments(
    db: Connection, pair: LanguagePair, columns: Sequence[str], texts: Sequence[str], limit: int
) -> Iterator[tuple[str, str]]:
    """Yield the segments in which one of `columns`, raw or plain, has each of `texts`."""
    parameters: dict[str, object] = {"pair": str(pair), "limit": limit}

    def bind_parameter(value: str) -> str:
        parameters[name := f"p{len(parameters)}"] = value
        return f":{name}"

    conditions = []
    for text in texts:
        like_names = map(bind_parameter, _build_like_patterns(text))
        prefilter = " OR ".join(rf"{{column}} LIKE {name} ESCAPE '\'" for name in like_names)
        conditions += [f"({prefilter})", f"{{column}} GLOB {bind_parameter(_build_glob(text))}"]
    condition = " OR ".join(
        " AND ".join(conditions).format(column=name)
        for column in columns
        for name in (column, f"plain_{column}")
    )
    statement = f"""SELECT source, target FROM segments
        WHERE id <= :id AND id > :id - {IDS_PER_STATEMENT} AND pair = :pair AND ({condition})
        GROUP BY source, target ORDER BY max(id) DESC LIMIT :limit"""
    (last_id,) = db.execute("SELECT coalesce(max(id), 0) FROM segments").fetchone()
    for segment_id in range(last_id, 0, -IDS_PER_STATEMENT):
        yield from db.execute(statement, parameters | {"id": segment_id}).fetchall()


def _build_like_patterns(text: str) -> list[str]:
    """Return patterns of which every match of `text` satisfies one. LIKE is much faster than
    GLOB, but folds only ASCII, so another letter becomes a wildcard."""
    options = [
        [re.sub(r"[%_\\]", r"\\\g<0>", character)]
        if len(_list_variants(character)) == 1 or (character.isascii() and character.isalpha())
        else ["_"]
        for character in text
    ]
    if all(option == ["_"] for option in options):  # such as a Cyrillic word
        for index, character in enumerate(text[:2].rstrip()):
            options[index] = list(_list_variants(character))
    return [f"%{''.join(characters)}%" for characters in product(*options)]


def _build_glob(text: str) -> str:
    variants = map(_list_variants, text)
    return f"*{''.join(f'[{v}]' if len(v) > 1 or v in '*?[' else v for v in variants)}*"


def _compile_span_pattern(texts: Sequence[str]) -> re.Pattern[str]:
    """Return a pattern for the longest of `texts` in raw text."""
    return re.compile("|".join(map(_build_span_pattern, sorted(texts, key=len, reverse=True))))


def _build_span_pattern(text: str) -> str:
    """Markup is skipped atomically: in a run of `_`, backtracking would take exponential time."""
    first, *others = (f"[{re.escape(_list_variants(character))}]" for character in text)
    return first + "".join(f"(?>{_HIDDEN_MARKUP}{{0,4}}?{other})" for other in others)


def _list_variants(character: str) -> str:
    """Return `character` in each case and typographic form."""
    forms = dict.fromkeys((character, character.lower(), character.upper()))
    return _EQUIVALENT_CHARACTERS.get(character) or "".join(f for f in forms if len(f) == 1)
