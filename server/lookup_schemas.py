"""The request and response bodies of /matches, /concordance and /check."""

from typing import Annotated, NotRequired, TypedDict

from pydantic import AfterValidator, ConfigDict, Field, with_config

from wlac.checks.problems import ProblemCode, Severity
from wlac.completion.request import RequestText, TermFields
from wlac.formats.segments import FormatConstraints
from wlac.projects.concordance import MAX_QUERY_CHARACTERS, SearchSide, split_query
from wlac.server.schemas import Languages, ProjectScopedRequest, ShortString
from wlac.text.differences import Difference
from wlac.text.offsets import Span

_WITH_DOCSTRINGS = ConfigDict(use_attribute_docstrings=True)


class MatchesRequest(Languages):
    source: RequestText
    project: ShortString
    limit: Annotated[int, Field(ge=1, le=20)] = 5
    """Most matches returned."""
    min_score: Annotated[float, Field(ge=0, le=1)] = 0.5
    diff: bool = False
    """Give each match the differences between its source and `source`."""
    spans: bool = False
    """Give each term its spans in `source`."""


@with_config(_WITH_DOCSTRINGS)
class Match(TypedDict):
    source: str
    target: str
    score: float
    """One minus the normalized edit distance between the sources' words. 1 only if exact."""
    diff: NotRequired[list[Difference]]
    """Without the insertions, the parts form this source; without the deletions, the request's."""


class MatchedTerm(TypedDict):
    source: str
    target: str
    forbidden: bool
    spans: NotRequired[list[Span]]


class Matches(TypedDict):
    matches: list[Match]
    terms: list[MatchedTerm]


def _validate_query(query: str) -> str:
    if not split_query(query):
        raise ValueError("must not be blank")
    return query


class ConcordanceRequest(Languages):
    query: Annotated[str, Field(max_length=MAX_QUERY_CHARACTERS), AfterValidator(_validate_query)]
    """Literal text, which is found in any case and also inside words."""
    project: ShortString
    side: SearchSide = "both"
    limit: Annotated[int, Field(ge=1, le=100)] = 20


class ConcordanceSegment(TypedDict):
    source: str
    target: str
    source_spans: list[Span]
    target_spans: list[Span]


class Concordance(TypedDict):
    matches: list[ConcordanceSegment]
    has_more: bool


class RequestConstraints(FormatConstraints):
    plural_source: RequestText | None = None
    """The `msgid_plural`, whose placeholders every form must have."""


class CheckRequest(ProjectScopedRequest, TermFields):
    source: RequestText
    target: RequestText
    constraints: RequestConstraints | None = None
    """As /documents/segments gives them for the segment."""


@with_config(_WITH_DOCSTRINGS)
class CheckProblem(TypedDict):
    code: ProblemCode
    severity: Severity
    """An error can break the file, or the program that shows the text."""
    message: str
    source_span: Span | None
    target_span: Span | None


class Checked(TypedDict):
    problems: list[CheckProblem]
