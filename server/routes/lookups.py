"""Routes for what an editor shows beside a segment: matches, a concordance and checks."""

from collections.abc import Callable
from functools import partial
from itertools import islice

from fastapi import FastAPI, Request, Response
from pydantic_core import to_json

from wlac.checks.terms import SegmentTerms
from wlac.checks.translation import check_translation
from wlac.projects.concordance import search_concordance
from wlac.projects.snapshot import ProjectSnapshot
from wlac.server.http.body_reader import BodyReader, describe_request_body
from wlac.server.lookup_schemas import (
    Checked,
    CheckProblem,
    CheckRequest,
    Concordance,
    ConcordanceRequest,
    ConcordanceSegment,
    Match,
    MatchedTerm,
    Matches,
    MatchesRequest,
)
from wlac.server.scheduling.lookup_queue import LookupQueue
from wlac.server.schemas import Languages
from wlac.server.service import Service
from wlac.text.differences import iter_differences
from wlac.text.languages import LanguagePair
from wlac.text.offsets import convert_span_to_utf16

MAX_SHORT_LOOKUP_CHARACTERS = 4000
MAX_LISTED_TERMS = 200
MAX_LISTED_PROBLEMS = 100


def add_routes(app: FastAPI, service: Service, body_reader: BodyReader) -> None:
    # A check on confirm waits for no concordance search and no very long text.
    short_queue, long_queue = LookupQueue(), LookupQueue()

    def select_pair(languages: Languages) -> LanguagePair:
        return service.model_registry.select_pair(languages)

    def get_snapshot(name: str, languages: Languages, request: Request) -> ProjectSnapshot:
        caller = request["wlac.caller"]
        return service.project_service.get_snapshot(name, select_pair(languages), caller)

    def select_queue(*texts: str) -> LookupQueue:
        return long_queue if sum(map(len, texts)) > MAX_SHORT_LOOKUP_CHARACTERS else short_queue

    @app.post("/matches", response_model=Matches, **describe_request_body(MatchesRequest))
    async def find_matches(request: Request) -> Response:
        """Return the project's closest segments, best first, and its terms that apply."""
        body = MatchesRequest.from_fields(await body_reader.read_json(request))
        job = partial(_build_matches, body, get_snapshot(body.project, body, request))
        return await _run_lookup(select_queue(body.source), job)

    @app.post(
        "/concordance",
        response_model=Concordance,
        **describe_request_body(ConcordanceRequest),
    )
    async def search_memory(request: Request) -> Response:
        """Return the segments that have `query`, then those with all its words, newest first."""
        body = ConcordanceRequest.from_fields(await body_reader.read_json(request))
        job = partial(_build_concordance, body, get_snapshot(body.project, body, request))
        return await _run_lookup(long_queue, job)

    @app.post("/check", response_model=Checked, **describe_request_body(CheckRequest))
    async def check_segment(request: Request) -> Response:
        """Check a translation's tags, placeholders, numbers, terms and outer white space."""
        body = CheckRequest.from_fields(await body_reader.read_json(request))
        project = None if body.project is None else get_snapshot(body.project, body, request)
        plural_source = body.constraints.plural_source if body.constraints else None
        queue = select_queue(body.source, body.target, plural_source or "")
        return await _run_lookup(queue, partial(_build_check, body, select_pair(body), project))


async def _run_lookup(queue: LookupQueue, build_body: Callable[[], object]) -> Response:
    content = await queue.run_job(lambda: to_json(build_body()))
    return Response(content, media_type="application/json")


def _build_matches(request: MatchesRequest, project: ProjectSnapshot) -> Matches:
    matches, terms = [], []
    for source, target, score in project.find_scored_matches(request.source, request.limit):
        if score >= request.min_score:
            matches.append(match := Match(source=source, target=target, score=round(score, 4)))
            if request.diff:
                match["diff"] = list(iter_differences(source, request.source))
    entries = SegmentTerms(request.source, project.pair, project).iter_entries()
    for (source, target, forbidden), spans in islice(entries, MAX_LISTED_TERMS):
        terms.append(term := MatchedTerm(source=source, target=target, forbidden=forbidden))
        if request.spans:
            term["spans"] = [convert_span_to_utf16(request.source, span) for span in spans]
    return Matches(matches=matches, terms=terms)


def _build_concordance(request: ConcordanceRequest, project: ProjectSnapshot) -> Concordance:
    query, side, limit = request.query, request.side, request.limit
    matches = project.query_index(
        lambda db: search_concordance(db, project.pair, query, side, limit + 1)
    )
    segments = [
        ConcordanceSegment(
            source=source,
            target=target,
            source_spans=[convert_span_to_utf16(source, span) for span in source_spans],
            target_spans=[convert_span_to_utf16(target, span) for span in target_spans],
        )
        for source, target, source_spans, target_spans in matches[:limit]
    ]
    return Concordance(matches=segments, has_more=len(matches) > limit)


def _build_check(
    request: CheckRequest, pair: LanguagePair, project: ProjectSnapshot | None
) -> Checked:
    source, target = request.source, request.target
    problems = check_translation(source, target, pair, request.constraints, request.target_lang)
    if project or request.terms:
        terms = SegmentTerms(source, pair, project, request.build_entries())
        problems += islice(terms.check_target(target), MAX_LISTED_PROBLEMS)
    return Checked(
        problems=[
            CheckProblem(
                code=code,
                severity=severity,
                message=message,
                source_span=source_span and convert_span_to_utf16(source, source_span),
                target_span=target_span and convert_span_to_utf16(target, target_span),
            )
            for code, severity, message, source_span, target_span in problems[:MAX_LISTED_PROBLEMS]
        ]
    )
