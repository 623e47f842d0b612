"""Continuation of a normalized query, with the source's inline elements restored."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace

import regex

from wlac.completion.inline_completion import find_unused_inline_elements
from wlac.completion.normalization import is_uppercase_translation
from wlac.completion.request import InvalidRequest
from wlac.continuation.constrained_search import decode_with_constraints
from wlac.continuation.greedy_search import GreedyDecoder, ScoredText
from wlac.continuation.literal_check import LiteralChecker
from wlac.continuation.tag_projection import project_tags
from wlac.continuation.term_constraints import TermConstraints
from wlac.continuation.text_edits import Edit, apply_edits, build_deletion
from wlac.decoding.capabilities import SupportsContinuation
from wlac.decoding.coroutines import DecodingCoroutine
from wlac.decoding.query import Query
from wlac.guided.cross_attention import compute_cross_attention
from wlac.terminology.source_terms import SourceTerms
from wlac.text.caret import Caret
from wlac.text.inline import WEBLATE_PLACEHOLDER, InlineElement, iter_inline_elements
from wlac.text.letter_case import convert_to_all_caps
from wlac.text.plain_text import PLACEHOLDER_TOKEN_PATTERN, PlainTextConverter
from wlac.text.words import HYPHEN

MAX_TAGS = 200

PROJECTED_KINDS = ("tag", "break", "symbol")
"""The elements that the model does not read. They are inserted by cross-attention."""
_ADJOINING_WORD_BEFORE = regex.compile(r"(?r)\w{1,30}")
_ADJOINING_WORD_AFTER = regex.compile(r"\w{1,30}")
_COUNT_BEFORE_NOUN = regex.compile(
    rf"(?:{WEBLATE_PLACEHOLDER}|"
    r"%(?:\d+\$)?[lz]{0,2}[diun]|[$%]?\{{1,2} ?\$?(?i:n|num\w*|\w*(?:count|total)) ?\}{1,2})"
    r"(?= \p{Ll}+(?:s\b|\(s\)))|(?<![\w#])#(?= \p{Ll})"
)
"""A placeholder for a number before a plural, as in `%d files`, or the `#` of an ICU plural."""


def decode_with_literals(
    decoder: GreedyDecoder,
    model: SupportsContinuation,
    converter: PlainTextConverter,
    caret: Caret,
    query: Query,
    phrases: list[str],
    unit_terms: SourceTerms,
    segment_terms: SourceTerms,
) -> DecodingCoroutine[ScoredText]:
    """Return the text to insert at the raw `caret`, whose normalized form is `query`."""
    remainder = ScoredText()
    left, right = query.caret.left, query.caret.right
    elements = find_unused_inline_elements(converter, caret)
    if query.source:
        placeholder_tokens = [
            converter.placeholder_tokens[element.text]
            for element in elements
            if element.kind == "placeholder"
        ]
        plain_phrases = list(dict.fromkeys(converter.convert(phrase).strip() for phrase in phrases))
        tokenizer = model.tree_cache.vocabulary.tokenizer
        terms = TermConstraints(model, query, unit_terms, segment_terms, plain_phrases)
        literal_phrases = [*plain_phrases, *terms.list_targets()]
        checker = LiteralChecker(
            terms.translate_symbol_terms(),
            literal_phrases,
            placeholder_tokens,
            tokenizer,
            model.lexicon,
        )
        remainder = yield from decode_with_constraints(
            decoder, left, right, plain_phrases, checker, terms
        )
    tags = [element for element in elements if element.kind in PROJECTED_KINDS]
    if tags and query.source:
        weights = yield from compute_cross_attention(model.tree_cache, query, remainder.text)
        insertions = project_tags(converter, query.source, tags, remainder.text, weights)
    else:
        insertions = [(0, tag.text) for tag in tags]
    caret = replace(caret, language=decoder.pair.target)
    return restore_raw_text(converter, caret, remainder, elements, insertions, phrases)


def restore_raw_text(
    converter: PlainTextConverter,
    caret: Caret,
    output: ScoredText,
    elements: list[InlineElement],
    insertions: Sequence[tuple[int, str]],
    phrases: list[str],
) -> ScoredText:
    """Give the plain `output` at the raw `caret` its casing, `elements` and tag `insertions`."""
    if is_uppercase_translation(converter, caret.left):
        output = _convert_to_uppercase(output, phrases, caret.language)
    output = _restore_inline_elements(converter, output, elements, insertions)
    return _separate_counts(converter.raw_source, output)


def validate_constraints(converter: PlainTextConverter, phrases: list[str]) -> None:
    if sum(element.kind in PROJECTED_KINDS for element in converter.inline_elements) > MAX_TAGS:
        raise InvalidRequest(f"source: over {MAX_TAGS} tags")
    source_placeholders = _count_placeholders(converter.inline_elements)
    for index, phrase in enumerate(phrases):
        elements = list(iter_inline_elements(phrase, converter.raw_source))
        if any(element.kind == "tag" for element in elements):
            raise InvalidRequest(f"keep.{index}: it has a tag, but tags are inserted automatically")
        if _count_placeholders(elements) - source_placeholders:
            raise InvalidRequest(f"keep.{index}: it has a placeholder that the source lacks")
        if not converter.convert(phrase).strip():
            raise InvalidRequest(f"keep.{index}: it has no text")


def _count_placeholders(elements: Sequence[InlineElement]) -> Counter[str]:
    return Counter(element.text for element in elements if element.kind == "placeholder")


def _convert_to_uppercase(output: ScoredText, phrases: list[str], language: str) -> ScoredText:
    """Uppercase `output`, except `phrases` and characters such as `ß` that would get longer."""
    text = convert_to_all_caps(output.text, language)
    if len(text) != len(output.text):
        capitals = [convert_to_all_caps(character, language) for character in output.text]
        text = "".join(
            capital if len(capital) == 1 else character
            for character, capital in zip(output.text, capitals, strict=True)
        )
    for phrase in phrases:
        if (offset := output.text.find(phrase)) >= 0:
            text = text[:offset] + phrase + text[offset + len(phrase) :]
    return output._replace(text=text)


def _restore_inline_elements(
    converter: PlainTextConverter,
    output: ScoredText,
    elements: list[InlineElement],
    insertions: Sequence[tuple[int, str]],
) -> ScoredText:
    """Apply the tag `insertions`, restore each placeholder once, and escape entities."""
    edits = [Edit(offset, offset, text) for offset, text in insertions]
    edits += _restore_placeholders(converter, output.text, elements)
    for entity, character in (("&amp;", "&"), ("&lt;", "<"), ("&gt;", ">")):
        if entity in converter.raw_source:
            matches = regex.finditer(character, output.text)
            edits += (Edit(*match.span(), entity) for match in matches)
    return apply_edits(output, edits)


def _separate_counts(source: str, output: ScoredText) -> ScoredText:
    """Replace the hyphen of `%d-Dateien` with a space. The model reads a placeholder as a name."""
    edits = [
        Edit(match.end() - 1, match.end(), " ")
        for count in set(_COUNT_BEFORE_NOUN.findall(source))
        if f"{count}-" not in source
        for match in regex.finditer(rf"(?<!\w){regex.escape(count)}-(?=\p{{L}})", output.text)
    ]
    return apply_edits(output, edits)


def _restore_placeholders(
    converter: PlainTextConverter, text: str, elements: list[InlineElement]
) -> list[Edit]:
    """Return the edits that replace the placeholder tokens of `text`, or delete surplus ones."""
    pending: dict[str, deque[InlineElement]] = defaultdict(deque)
    for element in elements:
        if element.kind == "placeholder":
            pending[converter.placeholder_tokens[element.text]].append(element)
    matches = [
        match
        for match in PLACEHOLDER_TOKEN_PATTERN.finditer(text)
        if converter.is_placeholder_token(match[0])
    ]
    # The letter of a compound such as `X-Achse` is a placeholder only if no other token is.
    compound_starts = {match.start() for match in matches if HYPHEN.match(text, match.end())}
    spare_counts = Counter({token: len(queue) for token, queue in pending.items()})
    spare_counts.subtract(match[0] for match in matches if match.start() not in compound_starts)
    edits: list[Edit] = []
    previous_end = -1  # of the last restored placeholder, in the source
    for match in matches:
        token, (start, end) = match[0], match.span()
        if start in compound_starts:
            spare_counts[token] -= 1
            if spare_counts[token] < 0:
                continue
        if not pending[token]:
            edits.append(build_deletion(text, start, end))
            continue
        element = pending[token].popleft()
        # Remove the spaces that made a word of a placeholder such as that of `{n}px`.
        before = _ADJOINING_WORD_BEFORE.match(converter.raw_source, 0, element.start)
        after = _ADJOINING_WORD_AFTER.match(converter.raw_source, element.end)
        follows_placeholder = previous_end == element.start and edits[-1].end == start - 1
        if follows_placeholder or (before and text.endswith(f"{before[0]} ", 0, start)):
            start -= text[start - 1] == " "
        end += bool(after and text.startswith(f" {after[0]}", end))
        edits.append(Edit(start, end, element.text))
        previous_end = element.end
    return edits
