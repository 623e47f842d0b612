"""Completion of the source's tags, placeholders and codes: whole, and once per occurrence."""

from collections import Counter
from collections.abc import Iterable

from wlac.decoding.query import ScoredSuggestion
from wlac.text.caret import Caret
from wlac.text.inline import TAG_NAME, InlineElement, find_elements_and_codes
from wlac.text.plain_text import PlainTextConverter
from wlac.text.words import WORD, is_completion

SOURCE_ELEMENT_PROBABILITY = 0.95
"""The probability that a partly typed inline element is one of the source's."""
SOURCE_ORDER_ODDS_RATIO = 6.0
"""The odds of each matching element against the next one in source order."""
PLACEHOLDER_PROBABILITY = 0.02
"""The prior probability that an unused placeholder is the next word, comparable to P_b."""


def complete_inline_element(converter: PlainTextConverter, caret: Caret) -> list[ScoredSuggestion]:
    """Return suggestions for a typed prefix that is not a word, such as `<`, `{co` or `--f`."""
    unused_elements = find_unused_inline_elements(converter, caret)
    unused_tags = {
        TAG_NAME.findall(element.text)[0] for element in unused_elements if element.kind == "tag"
    }
    open_counts: Counter[str] = Counter()
    for slash, name in TAG_NAME.findall(caret.left):
        open_counts[name] += -1 if slash else 1

    def closes_unopened_tag(text: str) -> bool:
        tag = TAG_NAME.match(text)
        return bool(tag and tag[1] and ("", tag[2]) in unused_tags and open_counts[tag[2]] <= 0)

    texts = _find_matching_elements(unused_elements, caret.typed_prefix)
    texts = sorted((text for text in texts if text != caret.typed_prefix), key=closes_unopened_tag)
    # The confidences are a geometric series that sums to SOURCE_ELEMENT_PROBABILITY.
    top_confidence = (
        SOURCE_ELEMENT_PROBABILITY
        * (1 - 1 / SOURCE_ORDER_ODDS_RATIO)
        / (1 - SOURCE_ORDER_ODDS_RATIO ** -max(len(texts), 1))
    )
    return [
        ScoredSuggestion(text, top_confidence * SOURCE_ORDER_ODDS_RATIO**-rank, "source", 0.0)
        for rank, text in enumerate(texts)
    ]


def merge_inline_elements(
    converter: PlainTextConverter, caret: Caret, suggestions: list[ScoredSuggestion]
) -> list[ScoredSuggestion]:
    """Return `suggestions` with the source's inline elements substituted and added.

    A placeholder replaces its token, and a code its first word if that occurs only in codes. Other
    elements that match the typed prefix are inserted by confidence.
    """
    if not converter.inline_elements:
        return suggestions
    unused_elements = find_unused_inline_elements(converter, caret)
    element_by_placeholder = {
        converter.placeholder_tokens.get(element.text): element.text
        for element in reversed(unused_elements)
    }
    matching_texts = _find_matching_elements(
        (element for element in unused_elements if element.text[0].isalnum()), caret.typed_prefix
    )
    placeholders = [text for text in matching_texts if text in converter.placeholder_tokens]
    codes = [text for text in matching_texts if text not in converter.placeholder_tokens]
    element_by_word = {WORD.findall(text)[0].lower(): text for text in reversed(codes)}
    counts_outside_codes = Counter(WORD.findall(converter.plain_source.lower()))
    for element in converter.inline_elements:
        if element.kind == "code":
            counts_outside_codes.subtract(WORD.findall(element.text.lower()))

    merged: list[ScoredSuggestion] = []
    underrated: list[ScoredSuggestion] = []
    for suggestion in suggestions:
        word = suggestion.text.lower()
        # A letter that the translator typed is literal, as the `X` of `X-Achse`.
        is_typed_compound = "-" in word and word[0] == caret.typed_prefix[:1].lower()
        if converter.is_placeholder_token(suggestion.text) and not is_typed_compound:
            placeholder, hyphen, suffix = suggestion.text.partition("-")
            if placeholder in element_by_placeholder and not caret.typed_prefix:
                text = element_by_placeholder[placeholder] + hyphen + suffix
                is_underrated = not hyphen and suggestion.confidence < suggestion.p_b
                suggestion = suggestion._replace(text=text, origin="source")
                (underrated if is_underrated else merged).append(suggestion)
        elif (element_text := element_by_word.get(word)) and counts_outside_codes[word] <= 0:
            merged.append(suggestion._replace(text=element_text, origin="source"))
        else:
            merged.append(suggestion)

    for suggestion in underrated:
        merged = _insert_with_p_b(merged, suggestion)
    if placeholders and caret.typed_prefix:
        merged = _insert_placeholders(merged, placeholders)
    return insert_source_texts(merged, codes, caret.typed_prefix)


def _insert_with_p_b(
    suggestions: list[ScoredSuggestion], placeholder: ScoredSuggestion
) -> list[ScoredSuggestion]:
    """Rank `placeholder` by its P_b, since the energy demotes its token as a one-letter word."""
    confidence = min(placeholder.p_b, SOURCE_ELEMENT_PROBABILITY)
    factor = (1 - confidence) / max(1 - placeholder.confidence, 1 - confidence)
    return _insert_by_confidence(
        [word._replace(confidence=word.confidence * factor) for word in suggestions],
        [placeholder._replace(confidence=confidence)],
    )


def _insert_placeholders(
    suggestions: list[ScoredSuggestion], texts: list[str]
) -> list[ScoredSuggestion]:
    """Insert the partly typed placeholders `texts`, such as paths, which the model cannot spell."""
    word_probability = sum(
        suggestion.confidence if suggestion.origin == "memory" else suggestion.p_b
        for suggestion in suggestions
    )
    share = PLACEHOLDER_PROBABILITY / (PLACEHOLDER_PROBABILITY + word_probability)
    confidence = SOURCE_ELEMENT_PROBABILITY * share / len(texts)
    p_b = PLACEHOLDER_PROBABILITY / len(texts)
    return _insert_by_confidence(
        [word._replace(confidence=word.confidence * (1 - share)) for word in suggestions],
        [ScoredSuggestion(text, confidence, "source", p_b) for text in texts],
    )


def insert_source_texts(
    suggestions: list[ScoredSuggestion], texts: list[str], typed_prefix: str
) -> list[ScoredSuggestion]:
    """Insert by confidence those of `texts` that `suggestions` lacks, if a prefix is typed."""
    present_texts = {suggestion.text for suggestion in suggestions}
    missing_texts = [text for text in texts if text not in present_texts]
    if not (typed_prefix and missing_texts):
        return suggestions
    # Each typed character halves the probability that none of them is intended.
    residual_probability = max(1 - sum(suggestion.confidence for suggestion in suggestions), 0)
    match_probability = 1 - 0.5 ** len(typed_prefix)
    confidence = residual_probability * match_probability / len(missing_texts)
    inserted = [ScoredSuggestion(text, confidence, "source", 0.0) for text in missing_texts]
    return _insert_by_confidence(suggestions, inserted)


def _insert_by_confidence(
    suggestions: list[ScoredSuggestion], inserted: list[ScoredSuggestion]
) -> list[ScoredSuggestion]:
    """Insert a group of equal confidence, after any glossary terms."""
    index = sum(
        suggestion.origin == "glossary" or suggestion.confidence > inserted[0].confidence
        for suggestion in suggestions
    )
    return [*suggestions[:index], *inserted, *suggestions[index:]]


def find_unused_inline_elements(converter: PlainTextConverter, caret: Caret) -> list[InlineElement]:
    """Return the source's inline elements that the translation lacks, in source order."""
    target_counts = Counter(
        element.text
        for side in (caret.left, caret.right[len(caret.word_suffix) :])
        for element in find_elements_and_codes(side, converter.raw_source)
    )
    unused_elements = []
    for element in converter.inline_elements:
        target_counts[element.text] -= 1
        if target_counts[element.text] < 0:
            unused_elements.append(element)
    return unused_elements


def _find_matching_elements(elements: Iterable[InlineElement], typed_prefix: str) -> list[str]:
    unique_texts = dict.fromkeys(element.text for element in elements)
    return [text for text in unique_texts if is_completion(typed_prefix, text)]
