"""Recognition of table column headers and language names."""

import unicodedata
from enum import StrEnum
from functools import cache, lru_cache
from typing import NamedTuple

import regex
from babel import Locale, localedata

from wlac.formats.entries import get_base_language, normalize_language_tag
from wlac.formats.statuses import Status, find_forbidden_label
from wlac.text.inflection import fold_case_and_accents
from wlac.text.languages import LanguagePair

MAX_HEADER_CHARACTERS = 60
MAX_UNKNOWN_HEADER_WORDS = 2
STATUS_WORDS = (
    "status state statut estado stato termstatus verwendungsstatus freigabestatus bewertung"
    " evaluation administrativestatus usagestatus normativeauthorization"
)


class Role(StrEnum):
    TERM = "term"
    """The column holds terms or segments in its `language`."""
    SOURCE = "source"
    TARGET = "target"
    UNNAMED_TERM = "unnamed term"
    """The header is a word such as `Term`, without a language."""
    POSSIBLE_TERM = "possible term"
    """The header has a language and unknown words, as `Product name DE` does."""
    STATUS = "status"
    FORBIDDEN_FLAG = "forbidden"
    FORBIDDEN_TERMS = "forbidden terms"
    APPROVAL_FLAG = "approved"
    FUZZY_FLAG = "fuzzy"
    CONCEPT_ID = "concept"
    SOURCE_LANGUAGE = "source language"
    TARGET_LANGUAGE = "target language"
    LANGUAGE = "language"
    NOTE = "note"
    """Ignored, unless the whole cell is a status that forbids."""
    USAGE = "usage"
    """A status or a note, depending on the values."""
    IGNORED = "ignored"
    UNKNOWN = "unknown"


FLAG_ROLES = (Role.FORBIDDEN_FLAG, Role.APPROVAL_FLAG, Role.FUZZY_FLAG)
ANNOTATION_ROLES = (*FLAG_ROLES, Role.FORBIDDEN_TERMS, Role.STATUS, Role.NOTE, Role.USAGE)
"""The roles of the columns that can change a term's status."""


class Column(NamedTuple):
    role: Role
    language: str = ""
    """Empty for a column that applies to the whole row."""
    is_list: bool = False
    """Whether a cell may hold several terms, as under `Synonyms (de)`."""


_WORDS_BY_ROLE = {
    Role.IGNORED: "id tid uuid key nr no number nummer definition def context kontext"
    " contexte example examples beispiel exemple description beschreibung domain subdomain subject"
    " fachgebiet category kategorie pos speech wortart gender genus grammar type typ date datum"
    " created modified changed author autor url reference referenz image client customer project"
    " case exact abbreviation abkurzung acronym plural count length file reason grund by",
    Role.NOTE: "note notes comment comments remark remarks info kommentar anmerkung bemerkung"
    " hinweis notiz commentaire remarque nota notas",
    Role.FORBIDDEN_FLAG: f"{Status.FORBIDDEN} wrong incorrect falsch falsche",
    Role.USAGE: "usage verwendung",
    Role.STATUS: STATUS_WORDS,
    Role.FUZZY_FLAG: "fuzzy",
    Role.APPROVAL_FLAG: "approved allowed confirmed use freigegeben erlaubt verwenden",
    Role.SOURCE: "source src original msgid quelle quelltext quellsprache quellbegriff ausgangstext"
    " ausgangssprache ausgangsbegriff ausgangsterm origen",
    Role.TARGET: "target tgt trg translation translations translated msgstr ziel zieltext"
    " zielsprache zielbegriff zielterm ubersetzung cible traduction traduccion destino",
    Role.LANGUAGE: "language lang locale sprache langue idioma",
    Role.UNNAMED_TERM: "term terms text segment string word phrase synonym synonyms begriff"
    " begriffe benennung bezeichnung terminus wort ausdruck synonyme terme texte termino",
}
"""Ordered by precedence: `Source term note` is a note."""
_ROLE_BY_WORD = {word: role for role, words in _WORDS_BY_ROLE.items() for word in words.split()}
_ROLE_BY_HEADER = dict.fromkeys(("cid", "concept id", "e id"), Role.CONCEPT_ID) | {
    "l code": Role.LANGUAGE,
    "t term": Role.UNNAMED_TERM,
}
"""Whole headers, as Phrase and IATE write them."""
_LIST_WORDS = frozenset(("synonyms", "synonyme"))
_PREFERENCE_WORDS = ("preferred", "approved", "allowed", "bevorzugt", "bevorzugte", "freigegeben")
_HEADER_LOCALES = ("en", "de", "fr", "es")
_SUBTAGS = r"(?:[-_](?:[a-z]{2}|hans|hant|latn|cyrl|arab|\d{3})){0,2}"
_LANGUAGE_CODE = regex.compile(rf"[a-z]{{2,3}}{_SUBTAGS}")
_HEADER_WORD = regex.compile(rf"(?<![\p{{L}}])[a-z]{{2,3}}(?!_id){_SUBTAGS}(?!\p{{L}})|\p{{L}}+")
_CAMEL_CASE_BOUNDARY = regex.compile(r"(?<=\p{Ll}{2})(?=\p{Lu})")
_ADJECTIVE_ENDING = regex.compile(r"(?<=sch)e[rs]?$")  # `englischer Begriff`
_REGION_WORDS = {"usa": "US", "uk": "GB", "american": "US", "british": "GB", "swiss": "CH"}
_REGION_WORDS |= {"prc": "CN", "simplified": "Hans", "traditional": "Hant"}
_ABBREVIATIONS = {"engl": "en", "dt": "de", "dtsch": "de", "franz": "fr", "frz": "fr"}


@lru_cache(4096)
def parse_column_header(cell: str, pair: LanguagePair) -> Column:
    """Return the role and language that `cell` names. It has at most `MAX_HEADER_CHARACTERS`."""
    words = _split_words(cell)
    if words in (["id"], ["no"]):  # also the codes of Indonesian and Norwegian
        is_in_pair = words[0] in map(get_base_language, pair)
        return Column(Role.POSSIBLE_TERM, words[0]) if is_in_pair else Column(Role.IGNORED)
    if role := _ROLE_BY_HEADER.get(" ".join(words)):
        return Column(role)
    if label := find_forbidden_label(" ".join(words)):  # its words may be language codes
        words = [Status.FORBIDDEN, *label.string.replace(label[0], "").split()]
    language, other_words = _extract_language(words, pair)
    roles = {_ROLE_BY_WORD.get(word, Role.UNKNOWN) for word in other_words}
    role = _select_role(other_words, roles)
    is_term = language or roles & {Role.UNNAMED_TERM, Role.TARGET}
    if is_term and role is not Role.STATUS and other_words and other_words[0] in _PREFERENCE_WORDS:
        # `German (preferred)`, `Approved translation`
        return Column(Role.POSSIBLE_TERM, language) if language else Column(Role.TARGET)
    if role is Role.IGNORED or role in ANNOTATION_ROLES:
        side = pair.source if Role.SOURCE in roles else pair.target if Role.TARGET in roles else ""
        return Column(role, language or side)
    if Role.UNKNOWN in roles:
        # In `en route` and `de facto`, the first word is no language code.
        is_plain_word = language in cell.split()
        unknown_count = sum(word not in _ROLE_BY_WORD for word in other_words)
        if language and not is_plain_word and unknown_count <= MAX_UNKNOWN_HEADER_WORDS:
            return Column(Role.POSSIBLE_TERM, language)
        return Column(Role.UNKNOWN)
    if language:
        return Column(Role.TERM, language, not _LIST_WORDS.isdisjoint(other_words))
    if Role.LANGUAGE in roles and role in (Role.SOURCE, Role.TARGET):
        return Column(Role.SOURCE_LANGUAGE if role is Role.SOURCE else Role.TARGET_LANGUAGE)
    return Column(role)


def _select_role(words: list[str], roles: set[Role]) -> Role:
    if words and _ROLE_BY_WORD.get(words[-1]) is Role.STATUS:  # `Usage status`, not `Status date`
        return Role.STATUS
    return next((role for role in _WORDS_BY_ROLE if role in roles), Role.UNKNOWN)


def parse_language_name(text: str, pair: LanguagePair) -> str | None:
    """Return the tag of the language that all of `text` denotes: `de-AT`, `German (Austria)`."""
    return _parse_short_language_name(text, pair) if len(text) <= MAX_HEADER_CHARACTERS else None


@lru_cache(4096)
def _parse_short_language_name(text: str, pair: LanguagePair) -> str | None:
    language, other_words = _extract_language(_split_words(text), pair)
    return language if language and not other_words else None


def _split_words(text: str) -> list[str]:
    text = fold_case_and_accents(_CAMEL_CASE_BOUNDARY.sub(" ", unicodedata.normalize("NFKC", text)))
    words: list[str] = _HEADER_WORD.findall(text)
    return words


def _extract_language(words: list[str], pair: LanguagePair) -> tuple[str, list[str]]:
    """Return the tag of the language that `words` name, or an empty string, and the other words."""
    base_languages = tuple(map(get_base_language, pair))
    languages_by_name = _load_language_names(*base_languages)
    language, other_words = _extract_phrase(words, languages_by_name)
    if not language:
        codes = [
            word
            for word in words
            if _LANGUAGE_CODE.fullmatch(word)
            and (word not in _ROLE_BY_WORD or word in base_languages)
            and get_base_language(word) in languages_by_name.values()
        ]
        if not codes:
            return "", words
        code = min(codes, key=lambda code: get_base_language(code) not in base_languages)
        language, other_words = normalize_language_tag(code), words.copy()
        other_words.remove(code)
    # `German (de-AT)` repeats the language.
    base_language = get_base_language(language)
    repeats = [word for word in other_words if get_base_language(word) == base_language]
    other_words = [word for word in other_words if word not in repeats]
    language = max([language, *map(normalize_language_tag, repeats)], key=len)
    region, other_words = _extract_phrase(other_words, _load_region_names(*base_languages))
    return f"{language}-{region}" if region and "-" not in language else language, other_words


def _extract_phrase(words: list[str], values: dict[str, str]) -> tuple[str, list[str]]:
    """Return the value of the longest run of `words` that is a key, and the other words."""
    for length in range(min(len(words), 4), 0, -1):
        for start in range(len(words) - length + 1):
            phrase = " ".join(words[start : start + length])
            if value := values.get(phrase) or values.get(_ADJECTIVE_ENDING.sub("", phrase)):
                return value, words[:start] + words[start + length :]
    return "", words


def _load_locales(languages: tuple[str, ...]) -> list[Locale]:
    codes = dict.fromkeys((*languages, *_HEADER_LOCALES))
    return [Locale(code) for code in codes if code.isalpha() and localedata.exists(code)]


@cache
def _load_language_names(*languages: str) -> dict[str, str]:
    """Map language names, in `_HEADER_LOCALES` and in `languages`, to their tags.

    Three-letter languages outside `languages` are excluded: many of their names are common words.
    """
    return (
        {
            " ".join(_split_words(name)): normalize_language_tag(code)
            for locale in _load_locales(languages)
            for code, name in locale.languages.items()
            if len(get_base_language(code)) == 2 or code in languages
        }
        | _ABBREVIATIONS
        | {code: code for code in languages if len(code) > 2}
    )


@cache
def _load_region_names(*languages: str) -> dict[str, str]:
    regions = {
        " ".join(_split_words(name)): code
        for locale in _load_locales(languages)
        for code, region_name in locale.territories.items()
        for name in (region_name, code)
    }
    return {
        name: code for name, code in regions.items() if name not in _ROLE_BY_WORD
    } | _REGION_WORDS
