"""Conversion of a file's multilingual records to the units or terms of one language pair."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from pydantic_core import to_json

from wlac.formats.entries import (
    EMPTY,
    FORBIDDEN_SEGMENT,
    OTHER_LANGUAGES,
    TOO_LONG,
    TOO_MANY_SYNONYMS,
    UNCONFIRMED,
    UNKNOWN_STATUS,
    Entry,
    MemoryUnit,
    Record,
    Variant,
    get_base_language,
    normalize_language_tag,
)
from wlac.formats.files import InvalidFileError
from wlac.formats.import_options import ImportOptions
from wlac.formats.reports import FileReport, Term, quote_text
from wlac.formats.statuses import (
    MAX_STATUS_CHARACTERS,
    Status,
    classify_status,
    find_forbidden_label,
    is_negated_approval,
    normalize_label,
)
from wlac.text.languages import LanguagePair
from wlac.text.words import WORD, normalize_nfc

MAX_SEGMENT_CHARACTERS = 20_000
MAX_METADATA_CHARACTERS = 100_000
MAX_TERM_CHARACTERS = 200
MAX_CONCEPT_ENTRIES = 10_000
"""Limit on the product of a concept's source and target term counts."""
MAX_LISTED_LANGUAGES = 30

_SEGMENT_SKIP_REASONS = {
    Status.FORBIDDEN: FORBIDDEN_SEGMENT,
    Status.UNKNOWN: UNKNOWN_STATUS,
    Status.PROVISIONAL: UNCONFIRMED,
}
_INVISIBLE_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1b\xad\u200b\ufeff\ufffe\uffff]")


class EntryExtractor:
    """Extracts the entries of one file for `pair`, and counts every other record in `report`."""

    def __init__(self, file_name: str, pair: LanguagePair, options: ImportOptions) -> None:
        self.report, self.pair, self.options = FileReport(name=file_name), pair, options
        self.has_pair = False
        """Whether a record so far has both languages."""
        self._source_language, self._target_language = map(get_base_language, pair)
        self._source_tag, self._target_tag = map(normalize_language_tag, pair)
        self._seen_languages: set[str] = set()
        self._used_tags: set[tuple[str, str]] = set()
        self._custom_statuses = {
            normalize_label(label): status
            for status, labels in (
                (Status.ALLOWED, options.allowed_statuses),
                (Status.FORBIDDEN, options.forbidden_statuses),
            )
            for label in labels.split(",")
            if label.strip()
        }

    def iter_units(self, records: Iterable[Record]) -> Iterator[MemoryUnit]:
        for record, sources, targets in self._iter_bilingual_records(records):
            source = _select_variant(sources, self._source_tag)
            target = _select_variant(targets, self._target_tag)
            source_text, target_text = source.text.strip(), target.text.strip()
            if (
                len(source_text) > MAX_SEGMENT_CHARACTERS
                or len(target_text) > MAX_SEGMENT_CHARACTERS
            ):
                skip_reason: str | None = TOO_LONG
            elif not (source_text and target_text):
                skip_reason = EMPTY
            else:
                status = self._resolve_status(target)
                skip_reason = record.skip_reason or _SEGMENT_SKIP_REASONS.get(status)
            if skip_reason:
                self.report.count_skipped(skip_reason, record.line_number)
                continue
            tags = normalize_language_tag(source.language), normalize_language_tag(target.language)
            if tags not in self._used_tags:
                self._report_entry(Entry(source_text, target_text), tags)
            yield MemoryUnit(
                source_text,
                target_text,
                "" if tags[0] == self._source_language else tags[0],
                "" if tags[1] == self._target_language else tags[1],
                self._encode_metadata(record, source, target),
            )

    def iter_terms(self, records: Iterable[Record]) -> Iterator[Entry]:
        """Yield each source term of a record with each of its target terms."""
        for record, sources, targets in self._iter_bilingual_records(_merge_concepts(records)):
            skip_reasons: list[str] = []
            sources = _normalize_terms(sources, skip_reasons)
            # A forbidden term without a source applies everywhere, so a skipped source is final.
            if sources or not skip_reasons:
                targets = self._select_regional_terms(targets, skip_reasons)
                targets = _normalize_terms(targets, skip_reasons)
                if record.skip_reason and targets:
                    skip_reasons.append(record.skip_reason)
                elif len(sources) * len(targets) > MAX_CONCEPT_ENTRIES:
                    skip_reasons.append(TOO_MANY_SYNONYMS)
                elif targets:
                    yield from self._pair_terms(sources, targets, skip_reasons)
                elif not skip_reasons:
                    skip_reasons.append(EMPTY)
            for reason in skip_reasons:
                self.report.count_skipped(reason, record.line_number)

    def check_has_pair(self) -> None:
        """Raise InvalidFileError if no record had both languages."""
        if not self.has_pair:
            raise InvalidFileError(f"{self.report.name} {self.describe_missing_pair()}")

    def describe_missing_pair(self) -> str:
        if languages := ", ".join(sorted(filter(None, self._seen_languages))):
            pair = LanguagePair(self._source_language, self._target_language)
            cause = f"has no entries for {pair}; its languages are: {languages}"
        else:
            cause = "contains no translations"
        return "; ".join([cause, *self.report.warnings[:3]])

    def _iter_bilingual_records(
        self, records: Iterable[Record]
    ) -> Iterator[tuple[Record, list[Variant], list[Variant]]]:
        """Yield each record that has the target language, with its source and target variants."""
        for record in records:
            sources, targets = [], []
            for variant in record.variants:
                language = get_base_language(variant.language)
                if language == self._source_language:
                    sources.append(variant)
                if language == self._target_language:
                    targets.append(self._apply_notes(variant) if variant.notes else variant)
            if targets and not sources:
                targets = list(filter(self._is_forbidden, targets))
                sources = [Variant(self._source_language, "")]
            if sources and targets:
                self.has_pair = True
                yield record, sources, targets
                continue
            if len(self._seen_languages) < MAX_LISTED_LANGUAGES:
                variants = record.variants[:MAX_LISTED_LANGUAGES]
                self._seen_languages.update(variant.language[:20] for variant in variants)
            if not record.variants and record.skip_reason:
                reason = record.skip_reason
            else:
                reason = OTHER_LANGUAGES if len(record.variants) > 1 else EMPTY
            self.report.count_skipped(reason, record.line_number)

    def _select_regional_terms(
        self, targets: list[Variant], skip_reasons: list[str]
    ) -> list[Variant]:
        """Omit the terms of other regions, if the pair names a region that `targets` has."""
        if self._target_tag == self._target_language:
            return targets
        targets = [target for target in targets if target.text]
        tags = [normalize_language_tag(target.language) for target in targets]
        if self._target_tag not in tags:
            return targets
        selected_tags = self._target_tag, self._target_language
        skip_reasons += (OTHER_LANGUAGES for tag in tags if tag not in selected_tags)
        return [target for target, tag in zip(targets, tags, strict=True) if tag in selected_tags]

    def _pair_terms(
        self, sources: list[Variant], targets: list[Variant], skip_reasons: list[str]
    ) -> Iterator[Entry]:
        statuses = [self._resolve_status(target) for target in targets]
        for source in sources or [Variant(self._source_language, "")]:
            source_tag = normalize_language_tag(source.language)
            for target, status in zip(targets, statuses, strict=True):
                if status is Status.UNKNOWN:
                    skip_reasons.append(UNKNOWN_STATUS)
                elif not (source.text or status is Status.FORBIDDEN):
                    skip_reasons.append(EMPTY)
                else:
                    entry = Entry(source.text, target.text, status is Status.FORBIDDEN)
                    tags = source_tag, normalize_language_tag(target.language)
                    if tags not in self._used_tags:
                        self._report_entry(entry, tags)
                    yield entry

    def _classify_label(self, label: str) -> Status:
        if not self._custom_statuses:
            return classify_status(label)
        custom_status = self._custom_statuses.get(normalize_label(label[:MAX_STATUS_CHARACTERS]))
        return custom_status or classify_status(label)

    def _apply_notes(self, variant: Variant) -> Variant:
        """Return `variant` with each note that is a restrictive label among its statuses."""
        statuses = list(variant.statuses)
        for note in variant.notes:
            status = self._classify_label(note)
            if status is Status.FORBIDDEN or is_negated_approval(note):
                statuses.append(note)
            elif (
                status is Status.UNKNOWN
                and (label := find_forbidden_label(note))
                and not label.start()
            ):
                # As in `Avoid the plural`, the note may not refer to the term itself.
                self.report.add_warning(
                    f"notes that only start with {label[0]!r} were not read as a status: list "
                    "those that forbid their entry in forbidden_statuses"
                )
        return variant._replace(statuses=statuses)

    def _is_forbidden(self, variant: Variant) -> bool:
        return Status.FORBIDDEN in map(self._classify_label, variant.statuses)

    def _resolve_status(self, variant: Variant) -> Status:
        """Return the most restrictive status of `variant`, and warn about an unsettled one."""
        if not variant.statuses:
            return Status.ALLOWED
        labels = {self._classify_label(label): label for label in variant.statuses}
        if Status.FORBIDDEN in labels:
            return Status.FORBIDDEN
        if Status.UNKNOWN in labels:
            self.report.add_warning(
                f"entries with the unknown status {quote_text(labels[Status.UNKNOWN])} were "
                "skipped: list it in allowed_statuses or forbidden_statuses"
            )
            return Status.UNKNOWN
        if Status.PROVISIONAL in labels:
            self.report.add_warning(
                f"the status {quote_text(labels[Status.PROVISIONAL])} is provisional: such terms "
                "are imported as allowed, and such segments are skipped"
            )
            return Status.PROVISIONAL
        return Status.ALLOWED

    def _encode_metadata(self, record: Record, source: Variant, target: Variant) -> str:
        if not (record.metadata or source.metadata or target.metadata):
            return ""
        metadata = to_json([record.metadata, source.metadata, target.metadata]).decode()
        if len(metadata) <= MAX_METADATA_CHARACTERS:
            return metadata
        self.report.add_warning(
            f"line {record.line_number}: the unit was imported without its properties and native "
            f"codes, which exceed {MAX_METADATA_CHARACTERS} characters"
        )
        return ""

    def _report_entry(self, entry: Entry, tags: tuple[str, str]) -> None:
        if len(self._used_tags) < MAX_LISTED_LANGUAGES:
            self._used_tags.add(tags)
            self.report.source_langs = sorted({source for source, _ in self._used_tags})
            self.report.target_langs = sorted({target for _, target in self._used_tags})
            self.report.sample = self.report.sample or Term(**entry._asdict())


def _merge_concepts(records: Iterable[Record]) -> Iterator[Record]:
    """Yield one record for each run of `records` with the same `concept_id`."""
    for concept_id, group in groupby(records, lambda record: record.concept_id):
        if concept_id:
            yield from _merge_records(group)
        else:
            yield from group


def _merge_records(records: Iterable[Record]) -> Iterator[Record]:
    """Yield a record with the distinct variants of `records`, after those beyond the limit."""
    variants: dict[Variant, None] = {}
    line_number = 0
    for record in records:
        line_number = line_number or record.line_number
        if len(variants) < MAX_CONCEPT_ENTRIES:
            variants |= dict.fromkeys(record.variants)
        else:
            yield Record((), TOO_MANY_SYNONYMS, record.line_number)
    yield Record(list(variants), None, line_number)


def _select_variant(variants: list[Variant], tag: str) -> Variant:
    """Return the first variant with text, preferring one that is not banned and has `tag`."""
    if len(variants) == 1:
        return variants[0]
    return min(
        variants,
        key=lambda variant: (
            not variant.text.strip(),
            Status.FORBIDDEN in map(classify_status, variant.statuses),
            normalize_language_tag(variant.language) != tag,
        ),
    )


def _normalize_terms(variants: list[Variant], skip_reasons: list[str]) -> list[Variant]:
    """Return the variants that contain a word and are short enough, in NFC and single-spaced."""
    terms = []
    for language, text, statuses, *_ in variants:
        if len(text := text.strip()) > MAX_TERM_CHARACTERS:
            skip_reasons.append(TOO_LONG)
        elif has_word(text):
            terms.append(Variant(language, normalize_term(text), statuses))
    return terms


def has_word(text: str) -> bool:
    return text[:1].isalnum() or WORD.search(text) is not None


def normalize_term(text: str) -> str:
    """Return `text` as a glossary stores it."""
    if not text.isprintable():
        text = _INVISIBLE_CHARACTER.sub("", text)
    return " ".join(normalize_nfc(text).split())
