"""The Trans-BPE baseline: one encoder over source and context predicts a word token by token."""

import io
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from random import Random

import numpy as np
import torch
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer
from torch import Tensor, nn
from torch.nn import functional as F

from wlac.corpus.vocabulary import (
    ADJACENT_ID,
    EOS_ID,
    FIRST_WORD_ID,
    GAP_ID,
    MASK_ID,
    PAD_ID,
    UNKNOWN_ID,
)
from wlac.decoding.query import Completer, CompletionResult, Query, ScoredSuggestion, StageTimings
from wlac.masked.pipeline import WordLevelQuery
from wlac.models.masked.config import MaskedConfig
from wlac.models.masked.networks import build_transformer_config, compute_word_loss
from wlac.models.masked.samples import ClozeDataset, ClozeSample, pad_rows
from wlac.models.masked.stages import SampleBatch, TrainingStage
from wlac.models.transformer import Transformer
from wlac.text.languages import LanguagePair
from wlac.text.tokenizer import SPACE_MARKER
from wlac.text.words import is_prefix_compatible

BEAM_SIZE = 3
MAX_WORD_SUBWORDS = 12
_SOURCE_SEGMENT_ID, _CONTEXT_SEGMENT_ID, _WORD_SEGMENT_ID = range(3)


def train_subword_model(word_counts: Iterable[Mapping[str, int]], vocabulary_size: int) -> bytes:
    """Return a lowercase BPE model with the space as a suffix, which marks a word's last token."""
    model = io.BytesIO()
    rows = (f"{word.lower()}\t{count}" for side in word_counts for word, count in side.items())
    SentencePieceTrainer.train(
        sentence_iterator=rows,
        model_writer=model,
        input_format="tsv",
        model_type="bpe",
        vocab_size=vocabulary_size,
        hard_vocab_limit=False,
        treat_whitespace_as_suffix=True,
        normalization_rule_name="identity",
        pad_id=PAD_ID,
        unk_id=UNKNOWN_ID,
        bos_id=-1,
        eos_id=-1,
        control_symbols=[f"<{token_id}>" for token_id in range(MASK_ID, FIRST_WORD_ID)],
        minloglevel=2,
    )
    return model.getvalue()


class TransBPE(nn.Module):
    def __init__(self, config: MaskedConfig, subword_model: bytes) -> None:
        super().__init__()
        processor = SentencePieceProcessor(model_proto=subword_model)
        self.token_texts: list[str] = processor.id_to_piece(list(range(len(processor))))
        self._encode_word = lru_cache(2**18)(processor.encode)
        self.word_ids = slice(FIRST_WORD_ID, len(self.token_texts))
        base_config = build_transformer_config(config, len(self.token_texts))
        self.transformer = Transformer(
            replace(base_config, encoder_layer_count=2 * config.layers, decoder_layer_count=0)
        )
        self.segments = nn.Embedding(3, config.width)
        nn.init.normal_(self.segments.weight, std=config.width**-0.5)

    def encode_words(self, words: Iterable[str]) -> list[int]:
        return [token_id for word in words for token_id in self._encode_word(word.lower())]

    def compute_logits(
        self, inputs: list[tuple[list[int], list[int], list[int], list[int], bool]]
    ) -> Tensor:
        """Return next-token logits [B, V] for each (source, left, word prefix, right, gap)."""
        rows, segment_ids, mask_positions = [], [], []
        for source, left, word_prefix, right, gap in inputs:
            # The target comes first, so that its positions do not depend on the source's length.
            left_context = [GAP_ID if gap else ADJACENT_ID, *left]
            rows.append([*left_context, *word_prefix, MASK_ID, *right, EOS_ID, *source])
            segment_ids.append(
                [_CONTEXT_SEGMENT_ID] * len(left_context)
                + [_WORD_SEGMENT_ID] * (len(word_prefix) + 1)
                + [_CONTEXT_SEGMENT_ID] * (len(right) + 1)
                + [_SOURCE_SEGMENT_ID] * len(source)
            )
            mask_positions.append(len(left_context) + len(word_prefix))
        embedding = self.transformer.embedding
        token_ids = pad_rows(rows, embedding.weight.device)
        embedded = embedding(token_ids) + self.segments(pad_rows(segment_ids, token_ids.device))
        states = self.transformer.encode(embedded, token_ids != PAD_ID)
        return F.linear(states[range(len(rows)), mask_positions], embedding.weight)


class SubwordStage(TrainingStage):
    """Predict one random token of the gold word from the tokens before it."""

    def __init__(self, model: TransBPE, dataset: ClozeDataset, config: MaskedConfig) -> None:
        super().__init__("trans-bpe", model, dataset, config)
        self._writer = model  # `self.model`, typed as TransBPE

    def get_token_counts(self, sample: ClozeSample) -> tuple[int, int]:
        return (sum(super().get_token_counts(sample)),) * 2

    def forward(self, batch: SampleBatch) -> Tensor:
        corpus, encode_words = self.dataset.corpus, self._writer.encode_words
        random = Random(int(torch.randint(2**31, ())))
        inputs, labels, weights = [], [], []
        for sample in batch:
            source, target = (
                [corpus.word_types[index] for index in side] for side in corpus[sample.pair_index]
            )
            cloze = sample.cloze
            gold_ids = encode_words([target[cloze.target_index]])
            prefix = gold_ids[: random.randrange(len(gold_ids))]
            left = encode_words(target[: cloze.left_end])
            right = encode_words(target[cloze.right_start :])
            inputs.append((encode_words(source), left, prefix, right, cloze.gap))
            # Soft labels, as for P_b: each word that could have been drawn and extends `prefix`.
            next_tokens = []
            for index, probability in cloze.position_probabilities.items():
                token_ids = encode_words([target[index]])
                if token_ids[:-1][: len(prefix)] == prefix:
                    next_tokens.append((token_ids[len(prefix)], probability / len(token_ids)))
            total_weight = sum(weight for _, weight in next_tokens)
            labels.append([token_id for token_id, _ in next_tokens])
            weights.append([len(gold_ids) * weight / total_weight for _, weight in next_tokens])
        logits = self._writer.compute_logits(inputs)
        return compute_word_loss(logits, self.pad_to_tensor(labels), self.pad_to_tensor(weights))


class SubwordCompleter(Completer):
    """Completes a word by beam search over the tokens that match the typed prefix."""

    def __init__(self, model: TransBPE, pair: LanguagePair) -> None:
        self._model = model.eval()
        self._pair = pair
        self._get_allowed_tokens = lru_cache(4096)(self._find_matching_tokens)

    def clear_cache(self) -> None:
        self._get_allowed_tokens.cache_clear()

    def _find_matching_tokens(self, typed_prefix: str) -> list[int]:
        texts = self._model.token_texts
        return [
            token_id
            for token_id in range(FIRST_WORD_ID, len(texts))
            if is_prefix_compatible(typed_prefix, texts[token_id])
        ]

    @torch.inference_mode()
    def complete(self, query: Query) -> CompletionResult:
        model, word_query = self._model, WordLevelQuery.from_query(query, self._pair)
        source, left, right = map(
            model.encode_words, (word_query.source, word_query.left, word_query.right)
        )
        typed_prefix = word_query.typed_prefix.lower()
        beam: list[tuple[float, list[int], str]] = [(0.0, [], "")]  # score, token ids, text
        probabilities: dict[str, float] = {}
        while beam:
            inputs = [(source, left, token_ids, right, query.gap) for _, token_ids, _ in beam]
            rows = model.compute_logits(inputs).log_softmax(-1).numpy()
            expansions = []
            for (score, token_ids, text), log_probabilities in zip(beam, rows, strict=True):
                allowed_ids = np.array(
                    self._get_allowed_tokens(typed_prefix[len(text) :]), np.int64
                )
                top_ids = allowed_ids[np.argsort(-log_probabilities[allowed_ids])[:BEAM_SIZE]]
                for token_id in top_ids.tolist():
                    next_score = score + log_probabilities.item(token_id)
                    next_text = text + model.token_texts[token_id]
                    expansions.append((next_score, [*token_ids, token_id], next_text))
            beam = []
            for score, token_ids, text in sorted(expansions, reverse=True)[:BEAM_SIZE]:
                if text.endswith(SPACE_MARKER):
                    probabilities[text[:-1]] = probabilities.get(text[:-1], 0.0) + math.exp(score)
                elif len(token_ids) < MAX_WORD_SUBWORDS:
                    beam.append((score, token_ids, text))
        suggestions = [
            ScoredSuggestion(word_query.format_suggestion(word), probability, "model", probability)
            for word, probability in probabilities.items()
            if word
        ]
        suggestions.sort(key=lambda suggestion: -suggestion.confidence)
        return CompletionResult(suggestions, StageTimings())
