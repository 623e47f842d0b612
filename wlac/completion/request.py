"""The schema and limits of a completion request, shared by the server and the CLI."""

from collections.abc import Sequence
from typing import Annotated, Self

import regex
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from wlac.completion.preferences import NO_PREFERENCES, Preferences
from wlac.completion.rejected_words import normalize_rejected_words
from wlac.corpus.parallel import Segment
from wlac.decoding.query import MAX_REJECTED_WORDS, Completer, Query
from wlac.errors import WlacError, format_validation_error
from wlac.formats.entries import Entry, normalize_regional_tag
from wlac.text.formality import Formality
from wlac.text.words import normalize_nfc

MAX_TEXT_CHARACTERS = 20_000
MAX_SUGGESTION_LIMIT = 50
MAX_TERM_COUNT = 100
MAX_TERM_CHARACTERS = 200
MAX_MATCH_COUNT = 20

# Normalization is quadratic in a run of combining marks. Unicode's stream-safe format allows 30.
_COMBINING_MARK_RUN_PATTERN = regex.compile(r"\p{M}{101}")


def _validate_combining_marks(text: str) -> str:
    if not text.isascii() and _COMBINING_MARK_RUN_PATTERN.search(text):
        raise ValueError("over 100 combining marks in a row")
    return text


RequestText = Annotated[
    str, Field(max_length=MAX_TEXT_CHARACTERS), AfterValidator(_validate_combining_marks)
]


class InvalidRequest(WlacError):
    pass


class Strict(BaseModel):
    model_config = ConfigDict(
        strict=True, extra="forbid", frozen=True, use_attribute_docstrings=True
    )

    @classmethod
    def from_fields(cls, fields: object) -> Self:
        if not isinstance(fields, dict):
            raise InvalidRequest("body: must be a JSON object")
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise InvalidRequest(format_validation_error(error)) from None


_TermText = Annotated[
    str, Field(max_length=MAX_TERM_CHARACTERS), AfterValidator(_validate_combining_marks)
]


class RequestTerm(Strict):
    """An entry of the client's own glossary."""

    source: _TermText = ""
    """May be empty if `forbidden` is set: the target is then forbidden for every source."""
    target: _TermText
    forbidden: bool = False


class RequestMatch(Strict):
    """A segment of the client's own translation memory."""

    source: RequestText
    target: RequestText


def _validate_term(term: RequestTerm) -> RequestTerm:
    if not term.target.strip():
        raise ValueError("target is empty")
    if not (term.forbidden or term.source.strip()):
        raise ValueError("source is empty, which only a forbidden term allows")
    return term


def _validate_total_length[T: Sequence[RequestTerm | RequestMatch]](entries: T) -> T:
    if sum(len(entry.source) + len(entry.target) for entry in entries) > MAX_TEXT_CHARACTERS:
        raise ValueError(f"over {MAX_TEXT_CHARACTERS} characters in total")
    return entries


class TermFields(Strict):
    terms: Annotated[
        list[Annotated[RequestTerm, AfterValidator(_validate_term)]],
        Field(max_length=MAX_TERM_COUNT),
        AfterValidator(_validate_total_length),
    ] = Field(default_factory=list)
    """Glossary entries that apply in addition to the project's. They are not stored."""

    def build_entries(self) -> tuple[Entry, ...]:
        return tuple(
            Entry(normalize_nfc(t.source.strip()), normalize_nfc(t.target.strip()), t.forbidden)
            for t in self.terms
        )


class PreferenceFields(TermFields):
    matches: Annotated[
        list[RequestMatch],
        Field(max_length=MAX_MATCH_COUNT),
        AfterValidator(_validate_total_length),
    ] = Field(default_factory=list)
    """Translation memory matches, best first. They precede the project's, and are not stored."""
    formality: Formality | None = None
    """How to address the reader. Default: as the project, the translation or the memory does."""

    def build_preferences(self, target_lang: str | None) -> Preferences:
        tag = normalize_regional_tag(target_lang)
        if not (self.terms or self.matches or self.formality or tag):
            return NO_PREFERENCES
        matches = (
            Segment(normalize_nfc(match.source), normalize_nfc(match.target))
            for match in self.matches
            if match.source.strip() and match.target.strip()
        )
        return Preferences(self.build_entries(), tuple(matches), self.formality, tag)


class BaseCompletionRequest(PreferenceFields):
    source: RequestText
    """The source segment."""
    left: RequestText = ""
    """The translation before the caret."""
    right: RequestText = ""
    """The translation after the caret."""
    typed: RequestText | None = None
    """The word so far, if the caller has split it off `left`. Empty asks for the next word."""
    gap: bool = False
    """Words may be missing between the contexts and this word."""
    limit: Annotated[int, Field(ge=1, le=MAX_SUGGESTION_LIMIT)] = 5
    """Most suggestions returned."""
    spans: bool = False
    """Give each suggestion the `source_span` of the word that it translates."""
    word_ended: bool = False
    """Whether `left` ends with a complete word, even if no space follows it."""
    rejected: Annotated[list[_TermText], Field(max_length=MAX_REJECTED_WORDS)] = Field(
        default_factory=list
    )
    """Words that were on top for this word and were typed past. They rank last."""
    phrase: bool = False
    """Also return `phrase`, the one edit that is most worth a key."""

    def build_query(self, completer: Completer) -> Query:
        caret = completer.parse_caret(self.left, self.right, self.typed, self.source)
        caret = caret.end_word() if self.word_ended else caret
        rejected = normalize_rejected_words(
            self.rejected, "" if completer.pinyin else caret.typed_prefix
        )
        return Query(
            self.source,
            caret,
            self.gap,
            self.limit,
            self.spans,
            rejected=rejected,
            sent_rejected=tuple(self.rejected),
            phrase=self.phrase,
        )
