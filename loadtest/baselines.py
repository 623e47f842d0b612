"""Baseline completers, timed in this process on the requests that were sent to the server."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from time import perf_counter

from wlac.completion.request import BaseCompletionRequest
from wlac.decoding.output_vocabulary import MAX_SOURCE_TOKENS
from wlac.decoding.prefix_tree import MAX_DEPTH
from wlac.decoding.query import Completer, CompletionResult, Query, ScoredSuggestion, StageTimings
from wlac.loadtest.report import LatencySummary, LoadTestBaseline, compute_accuracy_percent
from wlac.loadtest.virtual_users import RequestRecord
from wlac.progress import track_progress
from wlac.text.languages import LanguagePair
from wlac.text.window import extract_window
from wlac.text.words import WORD, is_completion

THREAD_COUNT = 2
WARMUP_QUERY_COUNT = 5
ALTERNATIVE_COUNT = 10
MAX_TOKENS_PER_WORD = 5
"""Tokens decoded per alternative: enough for nearly every word and the boundary after it."""


class CTranslate2Completer(Completer):
    """Completes a word from CTranslate2's alternatives after the left context as target prefix.

    It runs in int8 on a CPU, and in fp16 on CUDA.
    """

    def __init__(self, backbone: str, pair: LanguagePair, *, cuda: bool = False) -> None:
        import ctranslate2

        from wlac.models.backbones.pretrained import load_pretrained

        self._tokenizer = load_pretrained(backbone, pair).tokenizer
        with tempfile.TemporaryDirectory() as directory:
            converter = ctranslate2.converters.TransformersConverter(backbone)
            device, compute_type = ("cuda", "float16") if cuda else ("cpu", "int8")
            converter.convert(directory, quantization=compute_type, force=True)
            self._translator = ctranslate2.Translator(
                directory, device, compute_type=compute_type, intra_threads=THREAD_COUNT
            )
            self._token_texts = json.loads(
                (Path(directory) / "shared_vocabulary.json").read_bytes()
            )
        self._token_ids = {text: token_id for token_id, text in enumerate(self._token_texts)}

    def clear_cache(self) -> None:
        pass

    def complete(self, query: Query) -> CompletionResult:
        caret = query.caret
        source, left = extract_window(
            query.source, caret.left, caret.right, self._tokenizer.pair, gap=query.gap
        )
        prefix_ids = self._tokenizer.target.encode(left)
        max_length = len(prefix_ids) + MAX_TOKENS_PER_WORD
        alternatives = self._decode_hypotheses(
            source,
            prefix_ids,
            max_length,
            return_alternatives=True,
            num_hypotheses=ALTERNATIVE_COUNT,
        )
        suggestions = []
        for text in alternatives:
            match = WORD.match(text.lstrip())
            if match and is_completion(caret.typed_prefix, match[0]):
                suggestions.append(ScoredSuggestion(match[0], 0.0, "model", 0.0))
        return CompletionResult(suggestions, StageTimings())

    def continue_translation(self, source: str, left: str) -> str:
        """Return the translation of `source` that follows the target prefix `left`."""
        prefix_ids = self._tokenizer.target.encode(left)
        max_length = max(MAX_DEPTH, len(prefix_ids) + MAX_TOKENS_PER_WORD)
        return self._decode_hypotheses(source, prefix_ids, max_length)[0]

    def _decode_hypotheses(
        self, source: str, prefix_ids: list[int], max_length: int, **options: object
    ) -> list[str]:
        """Return each hypothesis's text after the prefix. The beam size is 1, as in /continue."""
        source_ids = self._tokenizer.encode_source(source, MAX_SOURCE_TOKENS)
        (result,) = self._translator.translate_batch(
            [[self._token_texts[token_id] for token_id in source_ids]],
            [[self._token_texts[token_id] for token_id in prefix_ids]],
            beam_size=1,
            max_decoding_length=max_length,
            **options,
        )
        tokenizer = self._tokenizer.target
        vocabulary_size = len(tokenizer.token_texts)
        suffixes = (
            map(self._token_ids.__getitem__, hypothesis[len(prefix_ids) :])
            for hypothesis in result.hypotheses
        )
        return [
            tokenizer.decode(token_id for token_id in suffix if token_id < vocabulary_size)
            for suffix in suffixes
        ]


def load_baselines(
    eager_checkpoint: Path | None, backbone: str | None, pair: LanguagePair, *, cuda: bool = False
) -> dict[str, Completer]:
    baselines: dict[str, Completer] = {}
    if eager_checkpoint:
        import torch

        from wlac.models.masked.checkpoint import MaskedCheckpoint

        torch.set_num_threads(THREAD_COUNT)
        checkpoint = MaskedCheckpoint.load(eager_checkpoint)
        baselines["PyTorch"] = checkpoint.build_completer(cuda=cuda)
        baselines["PyTorch, encoders cached"] = checkpoint.build_completer(
            cache_bytes=2**28, cuda=cuda
        )
    if backbone:
        baselines["CTranslate2"] = CTranslate2Completer(backbone, pair, cuda=cuda)
    return baselines


def sample_records(records: Sequence[RequestRecord], max_count: int | None) -> list[RequestRecord]:
    """Return up to `max_count` evenly spaced `records`, or all if it is None."""
    count = min(len(records), max_count or len(records))
    return [records[index * len(records) // count] for index in range(count)]


def measure_baselines(
    baselines: dict[str, Completer], records: Sequence[RequestRecord]
) -> Iterator[tuple[str, LoadTestBaseline]]:
    """Replay `records` on each baseline, without pauses or HTTP; both favor the baselines.

    If `records` omits a segment's first request, an untimed one fills the baseline's cache.
    """
    for name, completer in baselines.items():
        queries = [
            BaseCompletionRequest.from_fields(record.keystroke.fields).build_query(completer)
            for record in records
        ]
        for query in queries[:WARMUP_QUERY_COUNT]:
            completer.complete(query)
        completer.clear_cache()
        latencies_ms, top_words, seen_sources = [], [], set()
        for record, query in track_progress(list(zip(records, queries, strict=True)), name):
            if not (record.cold or query.source in seen_sources):
                completer.complete(query)
            seen_sources.add(query.source)
            start_time = perf_counter()
            suggestions = completer.complete(query).suggestions
            latencies_ms.append(1000 * (perf_counter() - start_time))
            top_words.append(suggestions[0].text if suggestions else None)
        latency = LatencySummary.from_values(latencies_ms)
        accuracy_percent = compute_accuracy_percent(records, top_words)
        yield name, LoadTestBaseline(latency_ms=latency, right=accuracy_percent)
