"""Parser for TBX 2008, TBX 2019 and MultiTerm XML, and a TBX-Basic writer."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import batched
from xml.sax.saxutils import escape, quoteattr

from lxml import etree

from wlac.formats.entries import Entry, Record, Variant
from wlac.formats.files import InputFile, InvalidFileError
from wlac.formats.headers import STATUS_WORDS
from wlac.formats.markup import XML_LANG, Element, find_child, get_local_name
from wlac.formats.statuses import NOT_APPROVED, Status, convert_flag, normalize_label
from wlac.formats.xml_stream import replace_invalid_characters
from wlac.text.languages import LanguagePair

CONCEPT_TAGS = ("termEntry", "conceptEntry", "conceptGrp")
MAX_EXPORTED_SYNONYMS = 1000

_LANGUAGE_TAGS = ("langSet", "langSec", "languageGrp")
_TERM_SECTION_TAGS = ("tig", "ntig", "termSec", "termGrp")
_NOTE_TAGS = ("termNote", "admin", "descrip", "note")
_GROUP_TAGS = ("termNoteGrp", "adminGrp", "descripGrp")
_STATUS_CATEGORIES = (*STATUS_WORDS.split(), "usagelabel")
"""The data categories that hold a status, besides those whose name ends in `status`."""
_APPROVAL_CATEGORIES = ("approved", "approval", "freigegeben")
_PROSE_CATEGORIES = ("definition", "context")
_WORKFLOW_CATEGORY = "elementworkingstatus"
_FLAG_CATEGORIES = (
    "forbidden",
    "isforbidden",
    "forbiddenterm",
    "nonterm",
    "donotuse",
    "deprecated",
)


def read_tbx_records(file: InputFile, concept: Element) -> Iterator[Record]:
    """Yield the concept's terms. A status of the concept or a language applies to all its terms."""
    if (entity := next(concept.iter(etree.Entity), None)) is not None:
        raise InvalidFileError(
            f"{file.name}, line {concept.sourceline}: the entity {entity.text} is not expanded"
        )
    yield Record(list(_iter_terms(concept, "", frozenset())), None, concept.sourceline or 0)


def _iter_terms(section: Element, language: str, statuses: frozenset[str]) -> Iterator[Variant]:
    name = get_local_name(section)
    language = _get_language(section) or language
    fields = list(_iter_fields(section))
    statuses |= set(filter(None, map(_read_status, fields)))
    if "forbidden" in map(str.strip, section.get("weblate-flags", "").split(",")):
        statuses |= {Status.FORBIDDEN}
    labels = tuple(sorted(statuses))
    is_term_section = name in _TERM_SECTION_TAGS
    notes = tuple(filter(None, map(_read_note, fields))) if is_term_section else ()
    child_tags = _LANGUAGE_TAGS if name in CONCEPT_TAGS else _TERM_SECTION_TAGS
    for field in fields:
        if (field_name := get_local_name(field)) == "term":
            text = "".join(field.itertext())
            yield Variant(field.get(XML_LANG) or language, text, labels, notes=notes)
        elif field_name in child_tags and not is_term_section:
            yield from _iter_terms(field, language, statuses)


def _get_language(section: Element) -> str | None:
    """MultiTerm puts the code on a `<language>` child."""
    child = find_child(section, "language") if section.tag == "languageGrp" else None
    element = section if child is None else child
    language: str | None = element.get(XML_LANG) or element.get("lang")
    return language


def _iter_fields(section: Element) -> Iterator[Element]:
    """Yield the children of `section`, with each grouping element replaced by its content."""
    # `termGrp` is a term section in MultiTerm, and a group within a term section in TBX.
    is_term_section = get_local_name(section) in _TERM_SECTION_TAGS
    group_tags = (*_GROUP_TAGS, "termGrp") if is_term_section else _GROUP_TAGS
    pending = list(reversed(section))
    while pending:
        element = pending.pop()
        if get_local_name(element) in group_tags:
            pending += reversed(element)
        elif isinstance(element.tag, str):
            yield element


def _get_category(field: Element) -> str:
    """TBX names a data category in the `type` attribute (DCA style) or in the tag (DCT style)."""
    name = field.get("type", get_local_name(field))
    return normalize_label(name[:100]).replace(" ", "").removeprefix("x")


def _read_status(field: Element) -> str:
    """Return the status label that `field` holds, or an empty string."""
    text = (field.text or "").strip()
    if not text or get_local_name(field) == "term":
        return ""
    category = _get_category(field)
    if category in _FLAG_CATEGORIES:
        return convert_flag(text, if_true=Status.FORBIDDEN)
    if category in _APPROVAL_CATEGORIES:
        return convert_flag(text, if_false=NOT_APPROVED)
    is_status = category.endswith("status") or category in _STATUS_CATEGORIES
    return text if is_status and category != _WORKFLOW_CATEGORY else ""


def _read_note(field: Element) -> str:
    """Return the text of a field that may hold a status, or an empty string."""
    is_note = get_local_name(field) in _NOTE_TAGS and _get_category(field) not in _PROSE_CATEGORIES
    return (field.text or "").strip() if is_note else ""


def write_tbx(entries: Iterable[Entry], pair: LanguagePair) -> Iterator[str]:
    """Yield a TBX 2008 file with one concept for each source term."""
    yield (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        f'<martif type="TBX-Basic" xml:lang={quoteattr(pair.source)}>\n'
        "<martifHeader><fileDesc><sourceDesc><p>wlac</p></sourceDesc></fileDesc></martifHeader>\n"
        "<text><body>\n"
    )
    entries_by_source: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        entries_by_source[entry.source].append(entry)
    concepts = (
        concept
        for synonyms in entries_by_source.values()
        for concept in batched(synonyms, MAX_EXPORTED_SYNONYMS, strict=False)
    )
    for number, concept in enumerate(concepts, 1):
        source = concept[0].source
        source_set = _serialize_language(pair.source, [(source, False)]) if source else ""
        target_set = _serialize_language(pair.target, (entry[1:] for entry in concept))
        yield f'<termEntry id="c{number}">{source_set}{target_set}</termEntry>\n'
    yield "</body></text>\n</martif>\n"


def _serialize_language(language: str, terms: Iterable[tuple[str, bool]]) -> str:
    status = '<termNote type="administrativeStatus">deprecatedTerm-admn-sts</termNote>'
    content = "".join(
        f"<tig><term>{escape(replace_invalid_characters(text))}</term>{status * forbidden}</tig>"
        for text, forbidden in terms
    )
    return f"<langSet xml:lang={quoteattr(language)}>{content}</langSet>"
