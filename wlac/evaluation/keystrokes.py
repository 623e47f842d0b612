"""Keystrokes saved by a translator who types the reference from left to right."""

from collections.abc import Callable, Generator, Sequence

import numpy as np

from wlac.corpus.parallel import Segment
from wlac.decoding.query import Completer
from wlac.evaluation.bootstrap import Estimate, compute_bootstrap_estimate
from wlac.progress import track_progress
from wlac.text.inline import iter_inline_elements, mask_inline_elements
from wlac.text.words import UNSPACED_CHARACTER, WORD

SuggestFunction = Callable[[str, str], str | None]
"""Maps the source and the text before the caret to the text that the top suggestion inserts."""


def build_suggest_function(completer: Completer) -> SuggestFunction:
    def suggest_word(source: str, left: str) -> str | None:
        query = completer.build_query(source, left)
        suggestions = completer.complete(query).suggestions
        return query.caret.build_edit(suggestions[0].text).text if suggestions else None

    return suggest_word


def count_characters(target: str) -> int:
    """Return the length of `target` without tags, which editors insert with a dedicated key."""
    elements = iter_inline_elements(target)
    return len(target) - sum(len(element.text) for element in elements if element.kind == "tag")


def find_word_spans(target: str) -> list[tuple[int, int]]:
    """Return the start and end offset of each word, excluding tags and placeholders."""
    masked_text = mask_inline_elements(target, list(iter_inline_elements(target)))
    return [match.span() for match in WORD.finditer(masked_text)]


def simulate_typing(target: str) -> Generator[int, str | None, int]:
    """Yield the caret before each character of a word, and receive the top suggestion there.

    A suggestion is accepted if it is that whole word, or a term or code that contains it.
    Return the keystroke count.
    """
    keystroke_count, spans = count_characters(target), find_word_spans(target)
    word_internal_offsets = {offset for start, end in spans for offset in range(start + 1, end)}
    accepted_end = 0
    for start, end in spans:
        if UNSPACED_CHARACTER.search(target, start, end):
            keystroke_count -= yield from _simulate_unspaced_typing(target, start, end)
            continue
        for caret in range(max(start, accepted_end), end):
            suggestion = (yield caret) or ""
            length = len(suggestion)
            # A suggestion such as `--force` starts before the word.
            offset = target.find(suggestion, max(end - length, 0), start + length)
            if offset >= 0 and offset + length not in word_internal_offsets:
                accepted_end = offset + length
                keystroke_count -= accepted_end - caret - 1  # Accepting costs one keystroke.
                break
    return keystroke_count


def _simulate_unspaced_typing(target: str, caret: int, end: int) -> Generator[int, str | None, int]:
    """Accept any suggestion that matches `target` at the caret. Return the keystrokes saved."""
    saved_count = 0
    while caret < end:
        suggestion = (yield caret) or ""
        overlaps = (
            overlap
            for overlap in range(min(len(suggestion), caret + 1))
            if target.startswith(suggestion, caret - overlap)
        )
        # Without a match, the user types one character.
        inserted_count = len(suggestion) - next(overlaps, len(suggestion) - 1)
        caret += inserted_count
        saved_count += inserted_count - 1
    return saved_count


def count_keystrokes(segment: Segment, suggest: SuggestFunction) -> int:
    carets, top_word = simulate_typing(segment.target), None
    try:
        while True:
            top_word = suggest(segment.source, segment.target[: carets.send(top_word)])
    except StopIteration as stop:
        return int(stop.value)


def estimate_keystroke_savings(counts: Sequence[tuple[int, int]]) -> Estimate:
    """Estimate the percentage saved, from each segment's (keystroke count, character count)."""
    keystroke_counts, character_counts = np.array(counts, float).T[..., None]
    return compute_bootstrap_estimate(character_counts - keystroke_counts, character_counts)


def evaluate_keystroke_savings(segments: Sequence[Segment], suggest: SuggestFunction) -> Estimate:
    counts = [
        (count_keystrokes(segment, suggest), count_characters(segment.target))
        for segment in track_progress(segments, "Typing")
    ]
    return estimate_keystroke_savings(counts)
