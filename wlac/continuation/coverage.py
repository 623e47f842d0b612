"""Coverage: each source sentence that neither context translates is decoded once, in order.

A model that reads several sentences at once omits some, so each is decoded alone. The white space
and block tags between them are copied.
"""

import math
from collections.abc import Iterator, Sequence

import regex

from wlac.completion.engine import CompletionEngine
from wlac.completion.normalization import parse_source
from wlac.continuation.assembly import join_outputs, reconcile_elements
from wlac.continuation.constrained_search import COARSE_SCORING_TOKENS, count_occurrences
from wlac.continuation.greedy_search import GreedyDecoder, GreedyDecoderFactory, ScoredText
from wlac.continuation.literal_restoration import decode_with_literals
from wlac.continuation.phrase_roles import bind_required_nouns
from wlac.continuation.segmentation import SegmentedText
from wlac.continuation.sentence_alignment import SentenceAligner, SentenceLink
from wlac.continuation.units import TranslationUnit, UnitFormatter
from wlac.decoding.coroutines import DecodingCoroutine, gather_coroutines
from wlac.decoding.query import Query
from wlac.text.caret import Caret
from wlac.text.inline import iter_inline_elements
from wlac.text.offsets import find_word_token_spans
from wlac.text.sentences import LINE_BREAK, may_end_sentence
from wlac.text.window import TARGET_SOURCE_BYTE_RATIO

SCORED_CHUNK_TOKENS = 26
"""With the longest left context, this many tokens still fit a path of the prefix tree."""
SCORED_CHUNKS_PER_SIDE = 2
"""Of a long sentence, only this many chunks at its start and at its end are scored."""
MAX_CONCURRENT_UNITS = 6
MAX_CONCURRENT_SOURCE_BYTES = 800
"""Units within both limits share forward passes. Together, they pin less than `MIN_CACHE_ROWS`."""

_CHUNK_PATTERN = regex.compile(r".{1,80}(?=\s|$)|.{1,80}")
_CLAUSE_START_PATTERN = regex.compile(r" *[,;:–—\p{Ll}]")


class SegmentTranslator:
    """Translates what remains of one raw `source`, which is in NFC like the contexts."""

    def __init__(
        self,
        engine: CompletionEngine,
        decoder_factory: GreedyDecoderFactory,
        source: str,
        cache_namespace: str,
    ) -> None:
        self._normalizer = engine.normalizer
        self._engine = engine
        self._model = model = engine.require_continuation()
        self._decoder_factory = decoder_factory
        self._cache_namespace = cache_namespace
        self._tokenizer = model.tree_cache.vocabulary.tokenizer
        if engine.glossary:
            source = engine.glossary.resolve_accelerators(source, engine.lexicon)
        self._source = SegmentedText(source, self._tokenizer.pair.source, source)
        self._formatter = UnitFormatter(self._source, self._tokenizer)

    def translate_remainder(
        self, left: str, right: str, phrases: list[str]
    ) -> DecodingCoroutine[ScoredText]:
        """Return the text between `left` and `right`, which hold whole words."""
        contexts = []
        for text in (left, right):
            yield ()
            contexts.append(SegmentedText(text, self._tokenizer.pair.target, self._source.text))
        units = yield from self._find_units(*contexts)
        source, outputs = self._source, []
        for batch in self._batch_units(units):
            outputs += yield from gather_coroutines(
                [self._translate_unit(unit, phrases if len(source) == 1 else []) for unit in batch]
            )
        if len(source) > 1:
            phrases = [
                phrase for phrase in phrases if not count_occurrences(phrase, f"{left}\n{right}")
            ]
            outputs = yield from self._include_phrases(units, outputs, phrases)
        left_context, right_context = contexts
        output = join_outputs(
            source,
            left_context,
            right_context,
            units,
            outputs,
            unspaced_language=self._tokenizer.unspaced_language,
        )
        if len(source) > 1:
            return reconcile_elements(source, left_context, right_context, output)
        return output

    def _batch_units(self, units: Sequence[TranslationUnit]) -> Iterator[list[TranslationUnit]]:
        batch: list[TranslationUnit] = []
        for unit in units:
            if batch and (
                len(batch) == MAX_CONCURRENT_UNITS
                or self._source.count_bytes(range(batch[0].indices.start, unit.indices.stop))
                > MAX_CONCURRENT_SOURCE_BYTES
            ):
                yield batch
                batch = []
            batch.append(unit)
        yield batch

    def _build_query(self, engine: CompletionEngine, source: str, caret: Caret) -> Query:
        """Return the normalized query, with the steering of `engine`."""
        query = Query(source, caret, cache_namespace=self._cache_namespace)
        return self._normalizer.normalize_query(engine.attach_steering(query))

    def _find_units(
        self, left: SegmentedText, right: SegmentedText
    ) -> DecodingCoroutine[list[TranslationUnit]]:
        """Return the units from the one where `left` ends to the one where `right` starts."""
        source = self._source
        if len(source) < 2:
            left_text = left.get_text_from(0) if left else ""
            right_text = right.get_text_through(len(right) - 1) if right else ""
            return [TranslationUnit(range(1), left_text, right_text)] * len(source)
        first, last = TranslationUnit(range(0)), TranslationUnit(range(len(source), len(source)))
        if left:
            is_ended = may_end_sentence(left.masked_text, self._tokenizer.pair.target)
            aligner = SentenceAligner(source, left, self._score_translation)
            link = yield from aligner.align_last_sentence(is_ended=is_ended)
            first = TranslationUnit(link.source, left=left.get_text_from(link.target.start))
        if right:
            aligner = SentenceAligner(source, right, self._score_translation)
            link = yield from aligner.align_first_sentence(first.indices.start)
            start = link.source.start
            if start > first.indices.start and _is_joined_clause(source, right, link):
                start -= 1
            last = TranslationUnit(
                range(start, link.source.stop), right=right.get_text_through(link.target[-1])
            )
        if last.indices.start < first.indices.stop:
            indices = range(first.indices.start, max(first.indices.stop, last.indices.stop))
            return [TranslationUnit(indices, first.left, last.right)]
        between = range(first.indices.stop, last.indices.start)
        units = [first, *(TranslationUnit(range(index, index + 1)) for index in between), last]
        return [unit for unit in units if unit.indices]

    def _translate_unit(
        self, unit: TranslationUnit, phrases: list[str]
    ) -> DecodingCoroutine[ScoredText]:
        yield ()  # a cached unit needs no forward pass, and there may be hundreds
        if not phrases:
            if self._is_line_translated(unit):
                return ScoredText()
            if not (unit.left or unit.right or self._source.has_letters(unit.indices)):
                return ScoredText.from_text(self._source.get_text(unit.indices), 0.0)
        source, left, right = self._formatter.format_unit(unit)
        caret = self._model.parse_caret(left, right, "")
        pending_phrases = [
            text for text in phrases if not count_occurrences(text, f"{left} {right}")
        ]
        engine = yield from bind_required_nouns(
            self._engine, source, pending_phrases, self._cache_namespace
        )
        query = self._build_query(engine, source, caret)
        decoder = self._decoder_factory(self._model, query)
        terms = engine.find_terms(source), self._engine.find_terms(self._source.text)
        output = yield from decode_with_literals(
            decoder, self._model, parse_source(source), caret, query, phrases, *terms
        )
        return self._formatter.restore_line_breaks(unit, output)

    def _is_line_translated(self, unit: TranslationUnit) -> bool:
        """Return whether `unit` is one line, and a line break separates it from the caret."""
        left, right = map(self._source.mask_translation, (unit.left, unit.right))
        white_space = left[len(left.rstrip()) :] + right[: len(right) - len(right.lstrip())]
        source = self._source.masked_text[slice(*self._source.get_span(unit.indices))]
        return bool(LINE_BREAK.search(white_space)) and not LINE_BREAK.search(source)

    def _score_translation(
        self, indices: range, prefix: str, text: str
    ) -> DecodingCoroutine[float]:
        """Return the log-probability that `text` follows `prefix` in a translation of `indices`."""
        yield ()
        decoder = self._build_scorer(indices)
        prefix, text = map(self._normalize_target, (prefix, text))
        chunks = list(_CHUNK_PATTERN.finditer(text))
        del chunks[SCORED_CHUNKS_PER_SIDE:-SCORED_CHUNKS_PER_SIDE]
        total = 0.0
        for chunk in chunks:
            pair = prefix + text[: chunk.start()], chunk[0]
            scores = yield from decoder.score_continuations(
                [pair], SCORED_CHUNK_TOKENS, append_end_token=False
            )
            total += scores[0]
        return total

    def _score_insertion(
        self, unit: TranslationUnit, text: str, phrase: str
    ) -> DecodingCoroutine[float]:
        """Return the best log-probability of the start of `phrase` before a word of `text`."""
        left, text, phrase = map(self._normalize_target, (unit.left, text, phrase))
        pairs = [(left + text[:start], phrase) for start, _ in find_word_token_spans(text)]
        scores = yield from self._build_scorer(unit.indices).score_continuations(
            pairs, COARSE_SCORING_TOKENS, append_end_token=False
        )
        return max(scores, default=-math.inf)

    def _build_scorer(self, indices: range) -> GreedyDecoder:
        source, _, _ = self._formatter.format_unit(TranslationUnit(indices))
        query = self._build_query(self._engine, source, self._model.parse_caret(""))
        return self._decoder_factory(self._model, query)

    def _normalize_target(self, text: str) -> str:
        return self._normalizer.normalize_target(self._source.text, LINE_BREAK.sub(" ", text))

    def _include_phrases(
        self,
        units: Sequence[TranslationUnit],
        outputs: Sequence[ScoredText],
        phrases: list[str],
    ) -> DecodingCoroutine[list[ScoredText]]:
        """Return `outputs`, with each missing phrase in the unit where it is most probable."""
        phrases_by_unit: list[list[str]] = [[] for _ in units]
        changed_indices = set()
        for phrase in phrases:
            elements, scores = list(iter_inline_elements(phrase, self._source.text)), []
            for unit, output in zip(units, outputs, strict=True):
                is_included = count_occurrences(phrase, unit.left + output.text + unit.right) > 0
                score = yield from self._score_insertion(unit, output.text, phrase)
                unit_source = self._source.get_text(unit.indices)
                has_elements = all(element.text in unit_source for element in elements)
                scores.append((is_included, has_elements, score))
            index = scores.index(max(scores))
            phrases_by_unit[index].append(phrase)
            if not scores[index][0]:
                changed_indices.add(index)
        outputs = list(outputs)
        for index in sorted(changed_indices):
            outputs[index] = yield from self._translate_unit(units[index], phrases_by_unit[index])
        return outputs


def _is_joined_clause(source: SegmentedText, right: SegmentedText, link: SentenceLink) -> bool:
    """Return whether `right` starts inside a sentence, yet translates all of `link.source`.

    The translator has then joined that source sentence to the previous one.
    """
    return bool(_CLAUSE_START_PATTERN.match(right.masked_text)) and (
        right.count_bytes(link.target) >= TARGET_SOURCE_BYTE_RATIO * source.count_bytes(link.source)
    )
