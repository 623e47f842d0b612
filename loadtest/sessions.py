"""Sessions: one virtual user's consecutive segments, and the editor's other requests for them."""

import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from itertools import islice

from wlac.corpus.parallel import Segment
from wlac.loadtest.client import RequestFields, ServerEndpoint
from wlac.loadtest.scenarios import (
    Scenario,
    SideRequest,
    create_phrase_scenario,
    create_typing_scenario,
)

PREPARED_SEGMENT_COUNT = 2
MIN_READING_SECONDS = 0.3
"""The editor does not report a word as rejected that it has displayed for less time."""


@dataclass(frozen=True, kw_only=True)
class SessionOptions:
    edit_probability: float = 0.0
    requests_phrases: bool = False
    requests_spans: bool = False
    reports_rejected: bool = True
    prepares_segments: bool = False
    reviews_segments: bool = False
    """Request each segment's /matches before it is typed, and its /check afterwards."""
    confirms_segments: bool = False
    """Also store each segment in the project."""

    @classmethod
    def for_editor(cls, pause_seconds: float, *, confirms_segments: bool) -> SessionOptions:
        return cls(
            requests_phrases=True,
            requests_spans=True,
            reports_rejected=pause_seconds >= MIN_READING_SECONDS,
            prepares_segments=True,
            reviews_segments=True,
            confirms_segments=confirms_segments,
        )


class Session(Iterator[Scenario]):
    """Takes its segments from `segments`, which it shares with the other users' sessions."""

    def __init__(
        self,
        server: ServerEndpoint,
        segments: Iterator[tuple[int, Segment]],
        options: SessionOptions,
    ) -> None:
        """`segments` yields each segment with its index, which is its id and its random seed."""
        self._server, self._segments, self._options = server, segments, options
        self._upcoming = deque(islice(segments, 1))  # before another session prepares it
        self._previous: tuple[int, Segment] | None = None
        self._form_fields: RequestFields = {"phrase": True} if options.requests_phrases else {}
        self._form_fields |= {"spans": True} if options.requests_spans else {}

    def __next__(self) -> Scenario:
        options = self._options
        lookahead_count = PREPARED_SEGMENT_COUNT * options.prepares_segments
        self._upcoming += islice(self._segments, 1 + lookahead_count - len(self._upcoming))
        if not self._upcoming:
            raise StopIteration
        index, segment = self._upcoming.popleft()
        side_requests = list(self._iter_side_requests(segment))
        self._previous = index, segment
        scenario = (
            create_phrase_scenario(segment)
            if options.requests_phrases
            else create_typing_scenario(segment, options.edit_probability, index)
        )
        return self._adapt_scenario(scenario, side_requests)

    def _iter_side_requests(self, segment: Segment) -> Iterator[SideRequest]:
        """Yield the requests that accompany the move from the previous segment to `segment`."""
        server, options = self._server, self._options

        def build_request(name: str, **fields: object) -> SideRequest:
            return SideRequest(name, "POST", f"/{name}", server.scope_fields | fields)

        if sources := [upcoming.source for _, upcoming in self._upcoming]:
            yield build_request("prepare", sources=sources, **self._form_fields)
        if not options.reviews_segments:
            return
        yield build_request("matches", source=segment.source, diff=True, spans=True)
        if self._previous:
            index, (source, target) = self._previous
            yield build_request("check", source=source, target=target)
            if options.confirms_segments:
                path = f"/projects/{server.project}/segments/{index}"
                fields = server.language_fields | {"source": source, "target": target}
                yield SideRequest("confirm", "PUT", path, fields)

    def _adapt_scenario(self, scenario: Scenario, side_requests: Sequence[SideRequest]) -> Scenario:
        answer = None
        while True:
            try:
                keystroke = scenario.send(answer)
            except StopIteration as stop:
                return stop.value  # type: ignore[no-any-return]
            fields = keystroke.fields | self._form_fields
            fields |= {} if self._options.reports_rejected else {"rejected": []}
            answer = yield keystroke._replace(fields=fields, side_requests=side_requests)
            side_requests = ()


@contextmanager
def create_temporary_project(server: ServerEndpoint) -> Iterator[ServerEndpoint]:
    """Yield `server` with a new project, and erase that project afterwards."""
    server = copy(server)
    server.project = f"loadtest-{uuid.uuid4().hex}"
    path = f"/projects/{server.project}"
    server.send_request("PUT", path)
    try:
        yield server
    finally:
        server.send_request("DELETE", path)
