"""Substitutes for markup that `wlac.text.inline` does not recognize, in forms that it does."""

import zlib

import regex

_MASK = regex.compile(r"\{\{w\w+\}\}|<[^<> ]+ w\w+/?>|</?w\w+>")
_TAG_NAME = regex.compile(r"[a-z][a-z\d-]*")


class LiteralMasks:
    def __init__(self, text: str) -> None:
        """The masks are named after a checksum of `text`, so that it contains none of them."""
        self._prefix = f"w{zlib.crc32(text.encode()):08x}"
        self._literals: dict[str, str] = {}

    def add_placeholder(self, literal: str) -> str:
        """Return a mask that the model reads as a word."""
        return self._add_mask(f"{{{{{self._create_name()}}}}}", literal)

    def add_tag(self, literal: str, element_name: str) -> str:
        """Return a mask that opens the element `element_name`, or without one an empty tag."""
        if _TAG_NAME.fullmatch(element_name):
            return self._add_mask(f"<{element_name} {self._create_name()}>", literal)
        return self._add_mask(f"<x {self._create_name()}/>", literal)

    def add_tag_pair(self, opening: str, closing: str) -> tuple[str, str]:
        name = self._create_name()
        return self._add_mask(f"<{name}>", opening), self._add_mask(f"</{name}>", closing)

    def unmask_text(self, text: str) -> str:
        return _MASK.sub(lambda match: self._literals.get(match[0], match[0]), text)

    def _create_name(self) -> str:
        return f"{self._prefix}{len(self._literals)}"

    def _add_mask(self, mask: str, literal: str) -> str:
        self._literals[mask] = literal
        return mask
