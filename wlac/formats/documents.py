"""XLIFF and PO documents: reading their segments, and writing new translations back."""

from collections.abc import Iterator, Mapping
from typing import Annotated

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from wlac.errors import WlacError, format_validation_error
from wlac.formats.files import PO_EXTENSIONS, XML_EXTENSIONS, InputFile, InvalidFileError
from wlac.formats.po import PoFile
from wlac.formats.segments import BilingualFile, DocumentSegment, SegmentError, SegmentTranslation
from wlac.formats.xliff_document import XliffFile

MAX_SEGMENTS = 50_000
MAX_SEGMENT_TEXT_CHARACTERS = 2**26
"""Limit on all segments together, which repeat their unit's notes and their plural source."""


class Document(BaseModel):
    source_lang: str
    target_lang: str
    """Each language is empty if the file does not declare it."""
    segments: list[DocumentSegment]


class InvalidTranslationsError(WlacError):
    """The JSON of the translations does not match its schema."""


def read_document(file: InputFile) -> Document:
    parsed_file = _parse_file(file)
    segments = list(_iter_segments(file, parsed_file))
    source_lang, target_lang = parsed_file.get_languages()
    return Document(source_lang=source_lang, target_lang=target_lang, segments=segments)


def read_document_as_json(file: InputFile) -> bytes:
    """Serialize here, in the worker: unpickling the segments would block the event loop."""
    return read_document(file).model_dump_json().encode()


def write_document(
    file: InputFile, translations: Mapping[int, SegmentTranslation], language: str
) -> bytes:
    """Return the content of `file` with `translations`, keyed by segment index, filled in.

    A translation that equals its segment is no change. If there is a change, `language` becomes
    the target language of a file that declares none.
    """
    parsed_file = _parse_file(file)
    changes = {}
    try:
        if unknown_indices := translations.keys() - range(parsed_file.count_segments()):
            raise ValueError(f"there is no segment {min(unknown_indices) + 1}")
        for index, segment in enumerate(_iter_segments(file, parsed_file)):
            if (translation := translations.get(index)) is None:
                continue
            confirmed = translation.confirmed and bool(translation.target.strip())
            if (translation.target, confirmed) == (segment.target, segment.confirmed):
                continue
            if segment.locked:
                raise SegmentError(index, "it is locked, so its translation cannot change")
            changes[index] = SegmentTranslation(target=translation.target, confirmed=confirmed)
        return parsed_file.apply_changes(changes, language) if changes else parsed_file.content
    except ValueError as error:
        raise InvalidFileError(f"{file.name}: {error}") from error


def write_document_from_json(file: InputFile, translations_json: str, language: str) -> bytes:
    """Validate `translations_json` here, in the worker: a large one would block the event loop."""
    # Bounds the memory of validation. The substring is a key, or else the end of a value.
    if translations_json.count('"target"') > 2 * MAX_SEGMENTS:
        raise InvalidTranslationsError(f"more than {MAX_SEGMENTS} segments")
    adapter: TypeAdapter[dict[int, SegmentTranslation]] = TypeAdapter(
        Annotated[dict[int, SegmentTranslation], Field(fail_fast=True)]
    )
    try:
        translations = adapter.validate_json(translations_json)
    except ValidationError as error:
        raise InvalidTranslationsError(format_validation_error(error)) from None
    return write_document(file, translations, language)


def _parse_file(file: InputFile) -> BilingualFile:
    if not file.name.lower().endswith(PO_EXTENSIONS + XML_EXTENSIONS):
        raise InvalidFileError(f"{file.name}: only XLIFF and PO files can be translated here")
    parse = PoFile if file.extension in PO_EXTENSIONS else XliffFile
    parsed_file: BilingualFile = parse(file, MAX_SEGMENTS)
    if not parsed_file.count_segments():
        raise InvalidFileError(f"{file.name} has no segments")
    if parsed_file.count_segments() > MAX_SEGMENTS:
        raise InvalidFileError(f"{file.name} has over {MAX_SEGMENTS} segments: split the file")
    return parsed_file


def _iter_segments(file: InputFile, parsed_file: BilingualFile) -> Iterator[DocumentSegment]:
    character_count = 0
    for index in range(parsed_file.count_segments()):
        segment = parsed_file.get_segment(index)
        texts = [segment.source, segment.target, segment.context, *segment.notes]
        character_count += sum(map(len, texts)) + 8 * len(texts)
        if character_count > MAX_SEGMENT_TEXT_CHARACTERS:
            raise InvalidFileError(
                f"{file.name}: its segments and their notes exceed "
                f"{MAX_SEGMENT_TEXT_CHARACTERS} characters: split the file"
            )
        yield segment
