"""The most expensive requests within the server's limits: each route with each kind of text."""

import json
from collections.abc import Callable, Iterator, Sequence
from html import escape
from itertools import count
from typing import NamedTuple

from wlac.completion.request import (
    MAX_MATCH_COUNT,
    MAX_SUGGESTION_LIMIT,
    MAX_TERM_CHARACTERS,
    MAX_TERM_COUNT,
    MAX_TEXT_CHARACTERS,
)
from wlac.decoding.query import MAX_REJECTED_WORDS
from wlac.formats.pasted_text import MAX_PASTED_CHARACTERS
from wlac.loadtest.client import RequestFields
from wlac.server.libretranslate_schemas import MAX_TEXT_COUNT

MAX_SEGMENT_CHARACTERS = 3000
"""The limit of /continue and /align."""
PARAGRAPH_CHARACTERS = 600
"""A completion with this much text fills the model's window, but is scheduled as a keystroke."""
INLINE_LIST_CHARACTERS = 4000
"""With this much text in both `terms` and `matches`, a completion is still a keystroke."""
TRANSLATED_CHARACTERS = 150
"""Of each text for /translate. With emoji, their total is near that route's limit in bytes."""
FILE_SEGMENT_COUNT = 20_000
PROJECT = "heavy"

TEXT_PATTERNS = {
    "lines": "a\n",
    "tags": '<g id="{0}">door</g> ',
    "placeholders": "%{0}$s door ",
    "word": "abcdefghij",
    "hyphens": "a-",
    "sentences": "The committee approved report {0} on regional transport. ",
    "sentence": "report {0} on regional transport and ",
    "uppercase": "REPORT {0} ON TRANSPORT ",
    "codes": "a{0}.b/c ",
    "chinese": "委员会批准了第{0}号报告",
    "emoji": "\U0001f600",
}
"""Each is repeated, with a new number for `{0}`."""
_MAX_CONTINUED_CHARACTERS = {"tags": 2000, "placeholders": 360, "codes": 1800, "emoji": 200}
"""A longer source of these kinds has more inline elements than /continue accepts."""


class HeavyRequest(NamedTuple):
    name: str
    method: str
    path: str
    body: bytes | None = None
    content_type: str = "application/json"

    @property
    def is_cancelable(self) -> bool:
        """Whether the client may disconnect early. Later requests depend on none of these."""
        return self.path in ("/complete", "/continue", "/align", "/translate")


def generate_heavy_requests() -> Iterator[HeavyRequest]:
    """Yield the requests in an order that works: later ones use the project of earlier ones."""
    numbers = count()

    def create_generator(pattern: str) -> Callable[[int], str]:
        def generate_text(length: int) -> str:
            parts = [str(next(numbers))]  # so that nothing is cached
            parts += (pattern.format(next(numbers)) for _ in range(length // len(pattern) + 1))
            return "".join(parts)[:length]

        return generate_text

    yield from _generate_file_requests()
    for kind, pattern in TEXT_PATTERNS.items():
        source_length = _MAX_CONTINUED_CHARACTERS.get(kind, MAX_SEGMENT_CHARACTERS)
        for name, path, fields in _generate_json_requests(create_generator(pattern), source_length):
            method = "PUT" if path.startswith("/projects") else "POST"
            body = json.dumps(fields, ensure_ascii=False).encode()
            yield HeavyRequest(f"{name}: {kind}", method, path, body)
    yield from _generate_project_requests()
    yield HeavyRequest("project counts", "GET", f"/projects/{PROJECT}")
    yield HeavyRequest("project export", "GET", f"/projects/{PROJECT}/memory")
    yield HeavyRequest("project erase", "DELETE", f"/projects/{PROJECT}")
    yield HeavyRequest("latency history", "GET", "/latency.json")
    yield HeavyRequest("metrics", "GET", "/metrics")
    yield HeavyRequest("schema", "GET", "/openapi.json")
    yield HeavyRequest("reload", "POST", "/models/reload")


def _generate_json_requests(
    generate_text: Callable[[int], str], continued_source_length: int
) -> Iterator[tuple[str, str, RequestFields]]:
    """Yield `(name, path, fields)`."""

    def create_completion(length: int) -> RequestFields:
        left = generate_text(length - 2) + " x"  # an improbable prefix, which needs drafts
        source, right = generate_text(length), " " + generate_text(length - 1)
        return {"source": source, "left": left, "right": right, "spans": True}

    yield "complete paragraph", "/complete", create_completion(PARAGRAPH_CHARACTERS) | {"limit": 16}
    yield "complete", "/complete", create_completion(MAX_TEXT_CHARACTERS)
    rejected = [generate_text(MAX_TERM_CHARACTERS) for _ in range(MAX_REJECTED_WORDS)]
    phrase_fields = {"phrase": True, "word_ended": True, "rejected": rejected}
    for name, length in (("paragraph", PARAGRAPH_CHARACTERS), ("text", MAX_TEXT_CHARACTERS)):
        yield f"phrase in {name}", "/complete", create_completion(length) | phrase_fields
    gap_fields = {"gap": True, "limit": MAX_SUGGESTION_LIMIT}
    yield "complete gap", "/complete", create_completion(MAX_TEXT_CHARACTERS) | gap_fields

    fields = create_completion(MAX_TEXT_CHARACTERS)
    segment = {"source": fields["source"], "target": generate_text(MAX_TEXT_CHARACTERS)}
    yield "confirm", f"/projects/{PROJECT}/segments/1", segment
    yield "complete in project", "/complete", fields | {"project": PROJECT}
    yield "check", "/check", segment | {"project": PROJECT}
    lookup = {"source": fields["source"], "project": PROJECT, "limit": 20, "min_score": 0}
    yield "matches", "/matches", lookup | {"diff": True, "spans": True}

    for name, length in (
        ("entries", INLINE_LIST_CHARACTERS),
        ("long entries", MAX_TEXT_CHARACTERS),
    ):
        entries: RequestFields = {
            "terms": _create_entries(generate_text, MAX_TERM_COUNT, length),
            "matches": _create_entries(generate_text, MAX_MATCH_COUNT, length),
        }
        yield (
            f"complete with {name}",
            "/complete",
            create_completion(PARAGRAPH_CHARACTERS) | entries,
        )
        source = generate_text(min(PARAGRAPH_CHARACTERS, continued_source_length))
        yield f"continue with {name}", "/continue", {"source": source} | entries

    keep = [f"Bericht {number}" for number in range(10)]
    yield "continue", "/continue", {"source": generate_text(continued_source_length), "keep": keep}
    contexts = {side: f" {generate_text(MAX_TEXT_CHARACTERS - 2)} " for side in ("left", "right")}
    source = generate_text(continued_source_length)
    yield "continue contexts", "/continue", {"source": source, "keep": keep} | contexts
    source, target = (generate_text(factor * MAX_SEGMENT_CHARACTERS) for factor in (1, 2))
    paragraphs = [f"<p>{generate_text(TRANSLATED_CHARACTERS)}</p>" for _ in range(MAX_TEXT_COUNT)]
    languages = {"source": "en", "target": "de"}
    yield "translate", "/translate", {"q": [*paragraphs], "format": "html"} | languages
    yield "align", "/align", {"source": source, "target": target}
    lengths = (MAX_TEXT_CHARACTERS, 4000, MAX_SEGMENT_CHARACTERS, PARAGRAPH_CHARACTERS)
    yield (
        "sentences",
        "/sentences",
        {"text": generate_text(MAX_PASTED_CHARACTERS), "source_lang": "en"},
    )
    yield "prepare", "/prepare", {"sources": list(map(generate_text, lengths))}


def _create_entries(
    generate_text: Callable[[int], str], entry_count: int, total_length: int
) -> list[dict[str, str]]:
    length = total_length // entry_count // 2
    return [
        {"source": generate_text(length), "target": generate_text(length)}
        for _ in range(entry_count)
    ]


def _generate_project_requests() -> Iterator[HeavyRequest]:
    for kind, query in (("many hits", "a"), ("no hit", "ж ю")):
        body = json.dumps({"query": query, "project": PROJECT, "limit": 100}).encode()
        yield HeavyRequest(f"concordance: {kind}", "POST", "/concordance", body)
    terms = [{"source": f"term {index}", "target": "Begriff " * 24} for index in range(1000)]
    body = json.dumps({"add": terms, "remove": terms}).encode()
    yield HeavyRequest("glossary edit", "PATCH", f"/projects/{PROJECT}/glossary", body)
    yield HeavyRequest("glossary deletion", "DELETE", f"/projects/{PROJECT}/glossary")
    yield HeavyRequest("project list", "GET", "/projects")


def _generate_file_requests() -> Iterator[HeavyRequest]:
    sources = [TEXT_PATTERNS["sentences"].format(index) for index in range(FILE_SEGMENT_COUNT)]
    table = "".join(f"{source}\tBericht {index}.\n" for index, source in enumerate(sources))
    terms = "".join(f"report {index}\tBericht {index}\n" for index in range(FILE_SEGMENT_COUNT))
    for kind, rows in (("memory", table), ("glossary", terms)):
        yield create_upload(f"{kind} import", f"/projects/{PROJECT}/{kind}", "rows.tsv", rows)
    yield from generate_document_requests(sources)


def generate_document_requests(sources: Sequence[str]) -> Iterator[HeavyRequest]:
    """Yield the requests that open an XLIFF file of `sources`, and save it with all changed."""
    units = "".join(
        f'<trans-unit id="{index}"><source>{escape(source)}</source></trans-unit>'
        for index, source in enumerate(sources)
    )
    document = (
        '<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">'
        f'<file original="a" datatype="plaintext" source-language="en"><body>{units}</body></file>'
        "</xliff>"
    )
    yield create_upload("document segments", "/documents/segments", "job.xlf", document)
    translations = json.dumps(
        {index: {"target": source, "confirmed": True} for index, source in enumerate(sources)}
    )
    yield create_upload(
        "document translated", "/documents/translated", "job.xlf", document, translations
    )


def create_upload(
    name: str, path: str, file_name: str, content: str, translations: str = ""
) -> HeavyRequest:
    parts = {f'name="file"; filename="{file_name}"': content}
    parts |= {'name="translations"': translations} if translations else {}
    body = "".join(
        f"--boundary\r\nContent-Disposition: form-data; {header}\r\n\r\n{value}\r\n"
        for header, value in parts.items()
    )
    content_type = "multipart/form-data; boundary=boundary"
    return HeavyRequest(name, "POST", path, f"{body}--boundary--\r\n".encode(), content_type)
