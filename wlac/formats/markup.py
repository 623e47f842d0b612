"""Safe XML parsing, and access to elements regardless of their namespace."""

from typing import Any

import regex
from lxml import etree

from wlac.formats.files import InputFile, InvalidFileError

type Element = Any

XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
MAX_NESTING_DEPTH = 100

# `huge_tree` allows the source documents that SDLXLIFF embeds. libxml2 still limits entity
# expansion.
SAFE_PARSER_OPTIONS: dict[str, Any] = {
    "resolve_entities": False,
    "no_network": True,
    "huge_tree": True,
    "strip_cdata": False,
}
_INDENTATION = regex.compile(r"(?<![ \t])[ \t]*+(?<!\n)\n[ \t\n]*[ \t]")
_LEADING_CDATA = regex.compile(rb"<[^>]*+><!\[CDATA\[")


def get_local_name(element: Element) -> str:
    tag = element.tag
    return tag.rpartition("}")[2] if isinstance(tag, str) else ""


def find_child(element: Element, name: str) -> Element | None:
    return next(element.iterchildren(f"{{*}}{name}"), None)


def get_inherited_attribute(element: Element, attribute: str) -> str | None:
    while element is not None:
        if value := element.get(attribute):
            return str(value)
        element = element.getparent()
    return None


def collapse_indentation(text: str, element: Element) -> str:
    """Undo pretty-printing in `text`, the content of `element`, unless it is preserved or CDATA."""
    if (
        "\n" in text
        and get_inherited_attribute(element, XML_SPACE) != "preserve"
        and not _LEADING_CDATA.match(etree.tostring(element, with_tail=False))
    ):
        return _INDENTATION.sub(" ", text).strip(" \t\r\n")
    return text


def parse_xml(file: InputFile) -> Element:
    return parse_xml_bytes(file.name, file.read_bytes().lstrip())


def parse_xml_bytes(file_name: str, content: bytes, encoding: str | None = None) -> Element:
    """`encoding` overrides the XML declaration."""
    try:
        return etree.fromstring(content, etree.XMLParser(encoding=encoding, **SAFE_PARSER_OPTIONS))
    except etree.XMLSyntaxError as error:
        raise InvalidFileError(f"{file_name} is not well-formed XML: {error.msg[:300]}") from error
