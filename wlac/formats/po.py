"""Gettext PO files: their segments, and edits that leave all other text unchanged."""

import codecs
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice

from wlac.formats import po_checks
from wlac.formats.entries import UNCONFIRMED, Record, Variant
from wlac.formats.files import InputFile, InvalidFileError
from wlac.formats.format_strings import has_matching_arguments, list_format_flags
from wlac.formats.headers import parse_language_name
from wlac.formats.po_checks import describe_plural_form
from wlac.formats.po_syntax import (
    PoEntry,
    expand_numeric_escapes,
    format_field,
    iter_entries,
    parse_flags,
)
from wlac.formats.segments import (
    MAX_FORMAT_FLAGS,
    DocumentSegment,
    FormatConstraints,
    SegmentError,
    SegmentTranslation,
)
from wlac.formats.text_edits import TextEdit, apply_edits, decode_declared, is_encodable
from wlac.text.languages import LanguagePair

MAX_LINES = 2_000_000
"""Bounds the memory that entries and comments use, to about 1 GiB."""

_CHARSET = re.compile(rb'(?i)(?:"|\\n)Content-Type:[^\\\r\n]{0,60}?charset ?= ?([\w.:-]{1,40})')
_FIRST_ENTRY = re.compile(
    rb'(?:^|[\r\n])[ \t]*+msgid\s*+""\s*+msgstr(?:\s*+"(?:[^"\\\n]|\\.)*+")*+'
)
_LINE_ENDING = re.compile(r"\r{0,2}\n|\r")
_ASCII_PROBE = r'msgid "\u0041+A-"'
"""A charset that decodes this differently, such as UTF-7 or `unicode_escape`, is not for PO."""


class PoFile:
    def __init__(self, file: InputFile, max_segments: int | None = None) -> None:
        """Parse `file`, stopping once it has more than `max_segments` messages."""
        self.content = file.read_bytes()
        if max(map(self.content.count, (b"\n", b"\r", b"msgid"))) > MAX_LINES:
            raise InvalidFileError(f"{file.name} has over {MAX_LINES} lines: split the file")
        self._text, self._codec, self._is_charset_declared = _decode_catalog(file, self.content)
        try:
            entry_limit = max_segments and max_segments + 2
            entries = list(islice(iter_entries(self._text, self._codec), entry_limit))
        except ValueError as error:
            raise InvalidFileError(f"{file.name} is not a valid PO file: {error}") from error
        self._header = next((entry for entry in entries if entry.is_header), None)
        self._header_text = self._header.msgstrs[0].value if self._header else ""
        self._messages = [entry for entry in entries if not entry.is_header]
        self._plural_rule = self._select_plural_rule("")
        self._plural_count = po_checks.count_plural_forms(self._plural_rule)
        self._forms = [
            (entry, form)
            for entry in self._messages
            for form in range(self._count_forms(entry, self._plural_count))
        ]

    def get_languages(self) -> tuple[str, str]:
        """Return the header's source and target languages, which default to `en` and empty."""
        team = self._get_header_field("Language-Team").partition("<")[0].strip()
        team_language = parse_language_name(team if len(team) > 3 else "", LanguagePair("en", "en"))
        target = self._get_header_field("Language") or team_language or ""
        return self._get_header_field("X-Source-Language") or "en", re.split("[@.]", target)[0]

    def count_segments(self) -> int:
        return len(self._forms)

    def get_segment(self, index: int) -> DocumentSegment:
        """Each plural form is a segment. One that the plural rule never selects is locked."""
        entry, form = self._forms[index]
        source = _get_source(entry, form, self._plural_count)
        target = entry.msgstrs[form].value if form < len(entry.msgstrs) else ""
        is_plural = entry.msgid_plural is not None
        comments = (comment.value for comment in entry.comments)
        notes = (text.lstrip("#").removeprefix(".").strip() for text in comments if _is_note(text))
        return DocumentSegment(
            source=source,
            target=target,
            confirmed=bool(target.strip()) and "fuzzy" not in entry.flags,
            locked=not source.strip() or (is_plural and form >= self._plural_count),
            context=entry.msgctxt or "",
            notes=list(filter(None, notes)),
            plural_form=form if is_plural else None,
            plural_label=describe_plural_form(self._plural_rule, form) if is_plural else "",
            constraints=self._build_constraints(entry, form),
        )

    def apply_changes(self, changes: Mapping[int, SegmentTranslation], language: str) -> bytes:
        """Keeps the charset unless a change needs UTF-8. Drops a BOM, which gettext rejects."""
        changes_by_entry: dict[int, dict[int, SegmentTranslation]] = {}
        for index, change in changes.items():
            if re.search("[\0\4]", change.target):
                raise SegmentError(index, "PO cannot hold the characters U+0000 and U+0004")
            form = self._forms[index][1]
            changes_by_entry.setdefault(index - form, {})[form] = change
        plural_rule = self._select_plural_rule(language)
        edits = [
            edit
            for index, entry_changes in changes_by_entry.items()
            for edit in self._edit_entry(self._forms[index][0], entry_changes, plural_rule)
        ]
        fields = {}
        if language and not self.get_languages()[1]:
            fields["Language"] = language.replace("-", "_")
        changed_entries = (self._forms[index][0] for index in changes)
        if (
            self._get_header_field("Plural-Forms")
            or any(entry.msgid_plural is not None for entry in changed_entries)
            or any(entry.is_translated for entry in self._plural_messages)
        ):
            fields["Plural-Forms"] = plural_rule
        if self._is_charset_declared:
            text = apply_edits(self._text, self._edit_header(fields) + edits)
            if is_encodable(text, self._codec):
                return text.encode(self._codec)
        fields["Content-Type"] = "text/plain; charset=UTF-8"
        text = apply_edits(self._text, self._edit_header(fields) + edits)
        return expand_numeric_escapes(text, self._codec).encode()

    @cached_property
    def _plural_messages(self) -> list[PoEntry]:
        return [entry for entry in self._messages if entry.msgid_plural is not None]

    @cached_property
    def _newline(self) -> str:
        line_ending = _LINE_ENDING.search(self._text)
        return line_ending[0] if line_ending else "\n"

    def _build_constraints(self, entry: PoEntry, form: int) -> FormatConstraints | None:
        formats = list_format_flags(entry.flags)[:MAX_FORMAT_FLAGS]
        if entry.msgid_plural is None:
            return FormatConstraints(formats=formats) if formats else None
        is_rare = self._plural_count > 1 and form in po_checks.find_rare_forms(self._plural_rule)
        return FormatConstraints(
            formats=formats, plural_source=entry.msgid_plural, may_omit_arguments=is_rare
        )

    def _get_header_field(self, name: str) -> str:
        match = re.search(rf"(?im)^{name}:(.*)", self._header_text)
        return match[1].strip() if match else ""

    def _select_plural_rule(self, default_language: str) -> str:
        """Return the header's rule, or else the language's, or else gettext's default.

        A rule that would change the meaning of a translated form is not selected.
        """
        if po_checks.parse_plural_count(declared_rule := self._get_header_field("Plural-Forms")):
            return declared_rule
        declared_language = self.get_languages()[1]
        rule = po_checks.get_plural_rule(declared_language or default_language)
        count = po_checks.count_plural_forms(rule)
        for entry in self._plural_messages:
            loses_form = count < len(entry.msgstrs) and not declared_language
            if loses_form or (entry.is_translated and count != len(entry.msgstrs)):
                return po_checks.DEFAULT_PLURAL_RULE
        return rule

    @staticmethod
    def _count_forms(entry: PoEntry, plural_count: int) -> int:
        return 1 if entry.msgid_plural is None else max(len(entry.msgstrs), plural_count)

    def _edit_entry(
        self, entry: PoEntry, changes: dict[int, SegmentTranslation], plural_rule: str
    ) -> Iterator[TextEdit]:
        """`changes` is keyed by plural form. An entry that `msgfmt` would reject becomes fuzzy."""
        flags, msgstrs = entry.flags, entry.msgstrs
        is_plural = entry.msgid_plural is not None
        form_count = po_checks.count_plural_forms(plural_rule) if is_plural else 1
        rare_forms = po_checks.find_rare_forms(plural_rule) if form_count > 1 else ()
        targets = [msgstr.value for msgstr in msgstrs] + [""] * (form_count - len(msgstrs))
        for form, change in changes.items():
            targets[form] = po_checks.match_outer_line_feeds(change.target, entry.msgid)
        while len(targets) > form_count and not targets[-1]:
            targets.pop()

        line_ending = _LINE_ENDING.match(self._text, msgstrs[0].end)
        newline = line_ending[0] if line_ending else self._newline
        for form, target in enumerate(targets):
            field = format_field(f"msgstr[{form}]" if is_plural else "msgstr", target, newline)
            if form >= len(msgstrs):
                yield TextEdit(msgstrs[-1].end, msgstrs[-1].end, newline + field)
            elif target != msgstrs[form].value:
                yield TextEdit(msgstrs[form].start, msgstrs[form].end, field)
        if len(targets) < len(msgstrs):
            yield TextEdit(msgstrs[len(targets) - 1].end, msgstrs[-1].end, "")

        format_source = entry.msgid_plural or entry.msgid
        is_confirmed = len(targets) == form_count and all(
            (changes[form].confirmed if form in changes else "fuzzy" not in flags)
            and target
            and target == po_checks.match_outer_line_feeds(target, entry.msgid)
            and has_matching_arguments(format_source, target, flags, may_omit=form in rare_forms)
            for form, target in enumerate(targets)
        )
        if (is_fuzzy := any(targets) and not is_confirmed) != ("fuzzy" in flags):
            yield from self._add_fuzzy(entry, newline) if is_fuzzy else self._remove_fuzzy(entry)

    def _add_fuzzy(self, entry: PoEntry, newline: str) -> Iterator[TextEdit]:
        if flag_lines := [comment for comment in entry.comments if parse_flags(comment.value)]:
            line = flag_lines[-1]  # gettext 0.21 reads only the last
            yield TextEdit(line.start, line.end, f"#, fuzzy, {line.value[2:].lstrip()}")
        else:
            offsets = (line.start for line in entry.comments if line.value.startswith("#|"))
            offset = next(offsets, entry.start)
            yield TextEdit(offset, offset, f"#, fuzzy{newline}")

    def _remove_fuzzy(self, entry: PoEntry) -> Iterator[TextEdit]:
        """Also removes the previous source (`#|`), which only a fuzzy entry has."""
        for line in entry.comments:
            flags = parse_flags(line.value)
            other_flags = [flag for flag in flags if flag != "fuzzy"]
            if other_flags and other_flags != flags:
                yield TextEdit(line.start, line.end, f"#, {', '.join(other_flags)}")
            elif "fuzzy" in flags or line.value.startswith("#|"):
                line_ending = _LINE_ENDING.match(self._text, line.end)
                yield TextEdit(line.start, line_ending.end() if line_ending else line.end, "")

    def _edit_header(self, fields: dict[str, str]) -> list[TextEdit]:
        """Set `fields`, whose values need no escapes. The other literals stay as they are."""
        fields = {
            key: value for key, value in fields.items() if self._get_header_field(key) != value
        }
        if not fields:
            return []
        newline = self._newline
        msgstr = self._header.msgstrs[0] if self._header else None
        literals = self._text[msgstr.start : msgstr.end] if msgstr else 'msgstr ""'
        if self._header_text and not self._header_text.endswith("\n"):
            literals = literals[:-1] + r'\n"'
        for name, value in fields.items():
            pattern = rf'(?i)(?:(?<=")|(?<=\\n)){name}:(?:[^"\\]|\\[^n]|"\s*+")*+'
            if match := re.search(pattern, literals):
                literals = apply_edits(literals, [TextEdit(*match.span(), f"{name}: {value}")])
            else:
                literals += rf'{newline}"{name}: {value}\n"'
        if msgstr is None:
            return [TextEdit(0, 0, f'msgid ""{newline}{literals}{newline * 2}')]
        return [TextEdit(msgstr.start, msgstr.end, literals)]


def read_po_records(file: InputFile, pair: LanguagePair) -> Iterator[Record]:
    catalog = PoFile(file)
    source_lang, target_lang = catalog.get_languages()
    for segment in map(catalog.get_segment, range(catalog.count_segments())):
        source = Variant(source_lang, segment.source)
        target = Variant(target_lang or pair.target, segment.target)
        yield Record([source, target], None if segment.confirmed else UNCONFIRMED)


def _decode_catalog(file: InputFile, content: bytes) -> tuple[str, str, bool]:
    """Return the text, its codec, and whether the header declares that codec (default: UTF-8)."""
    header = _FIRST_ENTRY.search(content.removeprefix(b"\xef\xbb\xbf"))
    match = header and _CHARSET.search(re.sub(rb'"\s++"', b"", header[0]))
    declared = match[1].decode() if match and match[1].upper() != b"CHARSET" else None
    charset = declared or "UTF-8"
    try:
        if _ASCII_PROBE.encode().decode(charset, "replace") != _ASCII_PROBE:
            raise LookupError(charset)
        text, codec = decode_declared(content, charset)
    except LookupError as error:
        raise InvalidFileError(f"{file.name} declares the unsupported charset {charset}") from error
    except UnicodeError as error:
        raise InvalidFileError(
            f"{file.name} is not encoded in {charset}: correct the charset in its header"
        ) from error
    return text, codec, declared is not None and codec == codecs.lookup(declared).name


def _get_source(entry: PoEntry, form: int, plural_count: int) -> str:
    """A language's only plural form translates `msgid_plural`, whose arguments it must have."""
    if entry.msgid_plural is not None and (form or plural_count == 1):
        return entry.msgid_plural
    return entry.msgid


def _is_note(comment: str) -> bool:
    """Tell translator and extracted comments from references, flags and previous sources."""
    return not comment.startswith(("#:", "#,", "#|", "#="))
