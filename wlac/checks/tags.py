"""Checks that a translation has the tags of its source, nested as they are there."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence

import regex

from wlac.checks.problems import Problem, Severity, quote_span
from wlac.text.inline import TAG_NAME, InlineElement, match_tag_pairs

_ATTRIBUTE = regex.compile(r"""\s([\w:.-]++)(?:\s*=\s*(?|"([^"]*)"|'([^']*)'|([^\s>]+)))?""")
_TRANSLATABLE_ATTRIBUTES = frozenset({"alt", "aria-label", "label", "placeholder", "title"})
_LOCALIZABLE_ATTRIBUTES = _TRANSLATABLE_ATTRIBUTES | {"dir", "href", "hreflang", "lang", "src"}
_VOID_TAG_NAMES = frozenset({"br", "hr", "img", "input", "wbr"})
_LINE_BREAK_NAMES = frozenset({"br", "wbr"})
_NUMBERED_TAG_NAME = regex.compile(r"[gx]?\d+")


def check_tags(
    source: str,
    target: str,
    source_elements: Sequence[InlineElement],
    target_elements: Sequence[InlineElement],
    *,
    may_repeat: bool,
) -> Iterator[Problem]:
    """With `may_repeat`, as in an ICU plural, the number of occurrences is not compared."""
    tags = [element for element in (*source_elements, *target_elements) if element.kind == "tag"]
    closed_names = {_get_name(tag) for tag in tags if _is_closing(tag)}
    source_tags, target_tags = (
        [tag for tag in elements if tag.kind == "tag" and _is_markup(tag, closed_names)]
        for elements in (source_elements, target_elements)
    )
    missing, extra, _ = _match_tags(source_tags, target_tags, _compute_exact_key)
    missing, extra, changed_pairs = _match_tags(missing, extra, _compute_loose_key)
    if may_repeat:
        shared_keys = set(map(_compute_loose_key, source_tags))
        shared_keys &= set(map(_compute_loose_key, target_tags))
        missing, extra = (
            [tag for tag in side if _compute_loose_key(tag) not in shared_keys]
            for side in (missing, extra)
        )
    for tag in missing:
        message = f"The tag {quote_span(source, tag.span)} is missing."
        yield Problem("missing_tag", _get_severity(tag), message, source_span=tag.span)
    source_keys = set(map(_compute_loose_key, source_tags))
    for tag in extra:
        is_repeated = _compute_loose_key(tag) in source_keys
        cause = "occurs more often than in the source" if is_repeated else "is not in the source"
        message = f"The tag {quote_span(target, tag.span)} {cause}."
        yield Problem("extra_tag", _get_severity(tag), message, target_span=tag.span)
    for source_tag, tag in changed_pairs:
        message = f"The tag {quote_span(target, tag.span)} has other attributes in the source."
        yield Problem("changed_tag", "warning", message, source_tag.span, tag.span)
    if not any(_get_severity(tag) == "error" for tag in missing + extra):
        unpaired = _find_unpaired_tags(target_tags, closed_names)
        if len(unpaired) > len(_find_unpaired_tags(source_tags, closed_names)):
            message = f"The tag {quote_span(target, unpaired[0].span)} is not nested correctly."
            yield Problem("tag_order", "error", message, target_span=unpaired[0].span)


def _get_name(tag: InlineElement) -> str:
    name: str = TAG_NAME.findall(tag.text)[0][1]
    return name


def _is_closing(tag: InlineElement) -> bool:
    return tag.text.startswith("</")


def _is_markup(tag: InlineElement, closed_names: set[str]) -> bool:
    """In `diff <file1> <a file>`, the brackets hold words to translate."""
    name = _get_name(tag)
    return (
        name in closed_names
        or name in _VOID_TAG_NAMES
        or tag.text.endswith(("/>", '">', "'>"))
        or bool(_NUMBERED_TAG_NAME.fullmatch(name))
        or (tag.text == f"<{name}>" and name in ("b", "i", "u", "p", "li", "em", "strong"))
    )


def _get_severity(tag: InlineElement) -> Severity:
    return "warning" if _get_name(tag) in _LINE_BREAK_NAMES else "error"


def _compute_key(tag: InlineElement, ignored_attributes: frozenset[str]) -> Hashable:
    name = _get_name(tag)
    attributes = frozenset(
        attribute
        for attribute in _ATTRIBUTE.findall(tag.text)
        if attribute[0] not in ignored_attributes
    )
    is_empty = name in _VOID_TAG_NAMES or tag.text.endswith("/>")
    return name, _is_closing(tag), is_empty, attributes


def _compute_exact_key(tag: InlineElement) -> Hashable:
    return _compute_key(tag, _TRANSLATABLE_ATTRIBUTES)


def _compute_loose_key(tag: InlineElement) -> Hashable:
    return _compute_key(tag, _LOCALIZABLE_ATTRIBUTES)


def _match_tags(
    source_tags: list[InlineElement],
    target_tags: list[InlineElement],
    compute_key: Callable[[InlineElement], Hashable],
) -> tuple[list[InlineElement], list[InlineElement], list[tuple[InlineElement, InlineElement]]]:
    """Return the unmatched source tags, the unmatched target tags, and the matched pairs."""
    queues: dict[Hashable, deque[InlineElement]] = defaultdict(deque)
    for tag in target_tags:
        queues[compute_key(tag)].append(tag)
    missing, pairs = [], []
    for tag in source_tags:
        if queue := queues[compute_key(tag)]:
            pairs.append((tag, queue.popleft()))
        else:
            missing.append(tag)
    extra = sorted((tag for queue in queues.values() for tag in queue), key=lambda tag: tag.start)
    return missing, extra, pairs


def _find_unpaired_tags(tags: list[InlineElement], closed_names: set[str]) -> list[InlineElement]:
    paired_tags = [tag for tag in tags if _get_name(tag) in closed_names]
    pairs = match_tag_pairs(paired_tags)
    nested = {*pairs, *pairs.values()}
    return [tag for tag in paired_tags if tag not in nested and not tag.text.endswith("/>")]
