"""Request and response bodies. Class names and docstrings are published in /openapi.json."""

from typing import Annotated, Literal, NotRequired, TypedDict

from pydantic import BaseModel, ConfigDict, Field, with_config

from wlac.completion.request import BaseCompletionRequest, PreferenceFields, RequestText, Strict
from wlac.decoding.steering import SuggestionOrigin
from wlac.text.formality import Formality

MAX_PREFETCH_SEGMENTS = 50
MAX_REQUIRED_PHRASES = 10
MAX_SEGMENT_CHARACTERS = 3000
"""Maximum length of a source segment for /continue and /align, which process all of it."""

ShortString = Annotated[str, Field(max_length=200)]
SegmentText = Annotated[RequestText, Field(max_length=MAX_SEGMENT_CHARACTERS)]


class Languages(Strict):
    source_lang: ShortString | None = None
    """Source language of the model to use. Optional if only one loaded model matches."""
    target_lang: ShortString | None = None
    """Target language of the model to use. A region, as in `de-CH`, sets the orthography."""


class ProjectScopedRequest(Languages):
    project: ShortString | None = None
    """Name of the project whose glossary and translation memory to use."""


class ModelRequest(ProjectScopedRequest):
    model: ShortString | None = None
    """An `alias` or `name` from GET /models. Default: the project's model, or else the pair's."""


class PrepareRequest(ModelRequest, PreferenceFields):
    sources: Annotated[list[RequestText], Field(max_length=MAX_PREFETCH_SEGMENTS)]
    """Upcoming source segments, in the order that they will be translated."""
    phrase: bool = False
    """The value that the client sends to /complete."""
    spans: bool = False
    """The value that the client sends to /complete."""


class SequencedRequest(ModelRequest):
    client: ShortString | None = None
    """Identifies the editor session that `seq` belongs to."""
    seq: Annotated[int, Field(ge=-(2**63), lt=2**63)] | None = None
    """Sequence number, echoed back. A pending request gets 409 if `client` sends a higher one."""


class CompleteRequest(SequencedRequest, BaseCompletionRequest):
    pass


class ContinueRequest(SequencedRequest, PreferenceFields):
    source: SegmentText
    left: RequestText = ""
    """Text that the translation must start with. It may end inside a word."""
    right: RequestText = ""
    """Text that the translation must end with."""
    keep: Annotated[list[ShortString], Field(max_length=MAX_REQUIRED_PHRASES)] = Field(
        default_factory=list
    )
    """Phrases that the translation must contain, as whole words and in the same case."""
    word_ended: bool = False
    """Whether `left` ends with a complete word, even if no space follows it."""


class AlignRequest(ModelRequest):
    source: SegmentText
    target: Annotated[RequestText, Field(max_length=2 * MAX_SEGMENT_CHARACTERS)]


class WordEnd(BaseModel):
    """A word's end offset in `text`, in UTF-16 code units, and its confidence."""

    end: int
    confidence: float


class Continued(BaseModel):
    """A continuation: `left + text + right` is the complete translation."""

    text: str
    words: list[WordEnd]
    seq: int | None
    model: str


class Link(BaseModel):
    """The `[start, end]` offsets of two aligned words, in UTF-16 code units."""

    source: tuple[int, int]
    target: tuple[int, int]


class Links(BaseModel):
    links: list[Link]


class Confirmed(Languages):
    source: RequestText
    target: RequestText


# A completion uses TypedDicts: building pydantic models would take 10% of a fast response's time.
@with_config(ConfigDict(use_attribute_docstrings=True))
class Suggestion(TypedDict):
    text: str
    """The word, with the spaces that it needs at the caret. If `typed` was sent, the bare word."""
    confidence: float
    """Estimated probability that this is the intended word. Not normalized over the list."""
    replace_before: int
    """Number of UTF-16 code units to delete before the caret when inserting `text`."""
    replace_after: int
    """Number of UTF-16 code units to delete after the caret when inserting `text`."""
    origin: SuggestionOrigin
    source_span: NotRequired[tuple[int, int] | None]
    """If `spans` was set: `[start, end]` of the source word that this translates, or null."""


@with_config(ConfigDict(use_attribute_docstrings=True))
class PhraseEdit(TypedDict):
    text: str
    """Words, punctuation and tags, with their spaces. Apply it as a suggestion's `text`."""
    confidence: float
    """Estimated probability that all of `text` is intended."""
    replace_before: int
    replace_after: int


class Timing(TypedDict):
    queue: float
    encode: float
    recall: float
    rerank: float
    total: float


@with_config(ConfigDict(use_attribute_docstrings=True))
class Completion(TypedDict):
    suggestions: list[Suggestion]
    phrase: NotRequired[PhraseEdit | None]
    typed: str
    """The typed prefix: the current word up to the caret."""
    seq: int | None
    model: str
    warnings: list[str]
    """Why the suggestions may be worse than usual, such as a project whose index is being built.
    Usually empty. Each is `field: message`, in English, to log or display but not to parse."""
    timing_ms: Timing
    """The server's time in each stage, also sent as `Server-Timing`."""


class ModelInfo(BaseModel, use_attribute_docstrings=True):
    name: str
    """The pair, and a digest that identifies this version."""
    alias: str
    """The name of its bundle, which all versions share."""
    default: bool
    """Whether its bundle serves the requests for its pair that name no model."""
    role: Literal["current", "candidate"]
    percent: float
    """Its share of the bundle's clients."""
    source_lang: str
    target_lang: str
    family: str
    backbone: str | None
    device: str
    precision: str


class Models(BaseModel):
    models: list[ModelInfo]


class PairCounts(BaseModel):
    pair: str
    segments: int
    terms: int


class ProjectInfo(BaseModel):
    name: str
    segments: int
    terms: int
    pairs: list[PairCounts]
    formality: Formality | None
    model: str | None


class Projects(BaseModel):
    projects: list[ProjectInfo]


class Status(BaseModel):
    status: str


class Fault(BaseModel):
    code: str
    message: str


class Failure(BaseModel):
    error: Fault
