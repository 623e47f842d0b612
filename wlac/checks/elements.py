"""The inline elements that the checks compare."""

import re

from wlac.formats.format_strings import PRINTF_DIRECTIVE
from wlac.text.inline import InlineElement, iter_inline_elements

_PERCENT_WITH_SUFFIX = re.compile(r"(?<=\d\s)%[a-z]{2}")
"""As in the German `100 %ig`."""


def find_elements(text: str, source: str = "") -> list[InlineElement]:
    """Like `iter_inline_elements`, but also inside code spans, whose backticks may be replaced."""
    elements = []
    for element in iter_inline_elements(text, source):
        if (
            source
            and _PERCENT_WITH_SUFFIX.match(text, element.start)
            and element.text not in source
        ):
            continue
        directive = PRINTF_DIRECTIVE.match(text, element.start)
        if directive and "$" in directive[0]:  # `%2$.*1$s` is found as Qt's `%2`
            elements.append(element._replace(text=directive[0]))
        else:
            elements.append(element)
        if element.text.startswith("`"):
            inner_elements = iter_inline_elements(element.text.replace("`", " "), source)
            elements += (item._replace(start=element.start + item.start) for item in inner_elements)
    return elements
