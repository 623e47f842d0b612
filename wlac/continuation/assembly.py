"""Joins the outputs of a segment's units with the white space and block tags between them."""

from collections import Counter
from collections.abc import Sequence

from wlac.continuation.greedy_search import ScoredText
from wlac.continuation.segmentation import SegmentedText
from wlac.continuation.units import TranslationUnit
from wlac.text.inline import iter_inline_elements


def join_outputs(
    source: SegmentedText,
    left: SegmentedText,
    right: SegmentedText,
    units: Sequence[TranslationUnit],
    outputs: Sequence[ScoredText],
    *,
    unspaced_language: bool,
) -> ScoredText:
    """Join `outputs` with the separators of `source`, less what the contexts have of those."""
    indices = [*(unit.indices.start for unit in units), len(source)]
    separators = [_translate_separator(source, index, unspaced_language) for index in indices]
    # A context that has a sentence reaches into a unit, past the separator outside that unit.
    first_index, last_index = 0, len(units)
    if units and left:
        separators[0], first_index = "", 1
    if units and right:
        separators[-1], last_index = "", len(units) - 1
    if not (first_index and outputs[0].text):
        typed = left.get_separator(len(left))
        separators[first_index] = _remove_typed_start(separators[first_index], typed)
    if not (last_index < len(units) and outputs[-1].text):
        typed = right.get_separator(0)[::-1]
        separators[last_index] = _remove_typed_start(separators[last_index][::-1], typed)[::-1]
    result = ScoredText.from_text(separators[0], 0.0)
    for output, separator in zip(outputs, separators[1:], strict=True):
        result = result.concatenate(output.concatenate(ScoredText.from_text(separator, 0.0)))
    return result


def reconcile_elements(
    source: SegmentedText, left: SegmentedText, right: SegmentedText, output: ScoredText
) -> ScoredText:
    """Account for the elements that the translator has moved to another sentence, or omitted.

    A tag or placeholder that a context has is removed from `output`. An omitted tag is prepended,
    so that the markup stays balanced.
    """
    elements = list(iter_inline_elements(output.text, source.text))
    surplus = Counter(element.text for element in (*left.elements, *elements, *right.elements))
    surplus.subtract(element.text for element in source.elements)
    for element in reversed(elements):
        if element.kind in ("tag", "placeholder") and surplus[element.text] > 0:
            surplus[element.text] -= 1
            has_space = element.kind != "tag" and output.text.endswith(" ", 0, element.start)
            output = output.replace_slice(element.start - has_space, element.end, "")
    omitted_tags = ""
    for element in source.elements:
        if element.kind == "tag" and surplus[element.text] < 0:
            surplus[element.text] += 1
            omitted_tags += element.text
    return output.replace_slice(0, 0, omitted_tags)


def _translate_separator(source: SegmentedText, index: int, unspaced_language: bool) -> str:
    """Return the separator before source sentence `index`, as the target language writes it."""
    separator = source.get_separator(index)
    if not 0 < index < len(source) or separator.strip(" "):
        return separator
    return "" if unspaced_language else separator or " "


def _remove_typed_start(separator: str, typed: str) -> str:
    """Return `separator` without the start of it that `typed` has. Spaces need not match."""
    remainder = separator
    for character in typed.replace(" ", "").replace("\r", ""):
        if (stripped := remainder.lstrip(" \r")).startswith(character):
            remainder = stripped[1:]
    if typed.endswith(" ") or (typed[-1:].isspace() and remainder == separator):
        return remainder.lstrip(" ")
    return remainder
