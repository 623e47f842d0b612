"""Exporter of the `guided` family: its bundle's parts, and their errors against PyTorch."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property, partial

import numpy as np
import onnx
from torch import Tensor, nn

from wlac.arrays import FloatArray
from wlac.completion.model_loader import LoadedModel
from wlac.decoding.coroutines import DecodingCoroutine, await_nodes
from wlac.decoding.output_vocabulary import BundleVocabulary
from wlac.decoding.protocols import ScoringHeads
from wlac.decoding.tree_cache import MIN_CACHE_ROWS, TreeCache
from wlac.errors import WlacError
from wlac.export.batch_invariant_attention import make_attention_batch_invariant
from wlac.export.calibration import InputStatistics
from wlac.export.fp16 import T5_RESIDUAL_SCALE
from wlac.export.graphs import trace_decoder, trace_encoder, trace_head
from wlac.export.protocols import (
    BundlePart,
    GraphRecipe,
    compute_relative_error,
    serialize_array,
    serialize_tokenizer,
)
from wlac.export.row_quantization import quantize_per_row
from wlac.export.vocabulary import build_lexicon, load_word_frequencies, select_output_tokens
from wlac.guided.pipeline import GuidedCompleter
from wlac.models.cached_transformer import TorchBackbone, get_model_shape
from wlac.models.guided.checkpoint import GuidedCheckpoint
from wlac.models.guided.heads import SLOT_FEATURE_COUNT, WORD_FEATURE_COUNT
from wlac.models.transformer import FusedProjection, Transformer
from wlac.runtime.bundle import GuidedManifest, Precision, SyntaxManifest

MAX_FP16_ACTIVATION = 65504 / 4

PROBE_SOURCES = (
    "Open the settings.",
    "Ms Ørsted said on Tuesday that the 3 wind farms, which cost €1.2 billion, would not open "
    "before the end of next year.",
)

_Branches = list[list[int]]
"""Token ID paths from the root of one source's prefix tree."""


class GuidedExporter:
    int8_tolerance = 0.06

    def __init__(self, checkpoint: GuidedCheckpoint) -> None:
        self._heads = checkpoint.heads
        self._pretrained = backbone = checkpoint.backbone
        self.pair = checkpoint.pair
        self.backbone: str | None = backbone.name
        tokenizer = backbone.tokenizer
        self.guided_manifest = GuidedManifest(
            prompt=tokenizer.prompt_ids,
            start=tokenizer.decoder_start_id,
            shape=get_model_shape(backbone.model),
        )
        self.model_manifest: GuidedManifest | SyntaxManifest = self.guided_manifest
        self._word_frequencies = load_word_frequencies(self.pair.target)
        self._vocabulary = BundleVocabulary(tokenizer, select_output_tokens(checkpoint))

    def build_shared_parts(self) -> Iterator[BundlePart]:
        tokenizer = self._pretrained.tokenizer
        # A tokenizer that both sides share is written once, as "target".
        side_by_tokenizer = {tokenizer.source: "source", tokenizer.target: "target"}
        for side_tokenizer, side in side_by_tokenizer.items():
            yield from serialize_tokenizer(side, side_tokenizer)
        yield "outputs.npy", serialize_array(np.array(self._vocabulary.columns.token_ids))
        yield "lexicon.npz", build_lexicon(tokenizer.target, self._word_frequencies).to_bytes()
        slot_graph = trace_head(self._heads.slots, features=SLOT_FEATURE_COUNT)
        yield "slots.onnx", slot_graph.SerializeToString()
        energy_graph = trace_head(
            self._heads.energy, features=WORD_FEATURE_COUNT, states=self.guided_manifest.shape.width
        )
        yield "energy.onnx", energy_graph.SerializeToString()

    def list_graphs(self, precisions: Sequence[Precision]) -> list[GraphRecipe]:
        model = self._pretrained.model
        if Precision.FP16 in precisions:
            _check_fp16_range(model, *self._reference)
        trace = partial(trace_decoder, model, self._vocabulary)
        return [
            GraphRecipe("encoder", partial(trace_encoder, model), self._quantize_encoder),
            GraphRecipe("decoder", trace, self._quantize_decoder),
        ]

    def measure_errors(self, loaded_model: LoadedModel) -> dict[str, float]:
        completer = loaded_model.completer
        assert isinstance(completer, GuidedCompleter)
        reference_cache, branches = self._reference
        expected_probabilities, expected_states = reference_cache.run_pinned_job(
            _decode_branches(reference_cache, branches)
        )
        actual_probabilities, actual_states = completer.tree_cache.run_pinned_job(
            _decode_branches(completer.tree_cache, branches)
        )
        actual_head_outputs = _probe_heads(completer.heads, expected_states)
        expected_head_outputs = _probe_heads(self._heads, expected_states)
        l1_distances = np.abs(actual_probabilities - expected_probabilities).sum(axis=1)
        return {
            "probabilities": float(l1_distances.mean() / 2),  # total variation distance
            "states": compute_relative_error(actual_states, expected_states),
            "heads": float(np.abs(actual_head_outputs - expected_head_outputs).max()),
        }

    def _quantize_encoder(self, graph: onnx.ModelProto) -> onnx.ModelProto:
        return quantize_per_row(graph, self._input_statistics.get_input_rms)

    def _quantize_decoder(self, graph: onnx.ModelProto) -> onnx.ModelProto:
        make_attention_batch_invariant(graph, self._pretrained.model.config.attention_scale)
        return quantize_per_row(graph, self._input_statistics.get_input_rms)

    @cached_property
    def _input_statistics(self) -> InputStatistics:
        return InputStatistics(
            self._torch_backbone.decoder, partial(_rerun_probes, *self._reference)
        )

    @cached_property
    def _torch_backbone(self) -> TorchBackbone:
        return TorchBackbone(self._pretrained.model, self._vocabulary, MIN_CACHE_ROWS // 4)

    @cached_property
    def _reference(self) -> tuple[TreeCache, list[_Branches]]:
        """A tree cache over eager PyTorch, and the branches for each of PROBE_SOURCES."""
        tree_cache = TreeCache(self._torch_backbone, self._vocabulary)
        return tree_cache, [
            tree_cache.run_pinned_job(_generate_branches(tree_cache, source))
            for source in PROBE_SOURCES
        ]


def _check_fp16_range(model: Transformer, tree_cache: TreeCache, branches: list[_Branches]) -> None:
    """Raise if an activation exceeds MAX_FP16_ACTIVATION while `branches` are decoded.

    On a CPU, ONNX Runtime upcasts fp16 products, so `measure_errors` cannot detect an overflow.
    """
    peaks: list[float] = []
    residual_scale = T5_RESIDUAL_SCALE if model.config.is_t5 else 1.0

    def record_peak(module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        scale = 1.0 if isinstance(module, nn.Linear) else residual_scale
        peaks.append(scale * inputs[0].abs().max().item())

    def record_output_peak(module: nn.Module, _: object, output: Tensor) -> None:
        record_peak(module, (output,))

    with ExitStack() as hooks:
        for name, module in model.named_modules():
            if isinstance(module, nn.Linear | nn.RMSNorm | nn.LayerNorm):
                hooks.enter_context(module.register_forward_pre_hook(record_peak))
            if isinstance(module, FusedProjection) or name.endswith(".up"):
                hooks.enter_context(module.register_forward_hook(record_output_peak))
        _rerun_probes(tree_cache, branches)
    if max(peaks) > MAX_FP16_ACTIVATION:
        raise WlacError(
            f"this model's activations reach {max(peaks):.0f}, too near fp16's limit; "
            "export with --precision int8 --precision fp32"
        )


def _rerun_probes(tree_cache: TreeCache, branches: list[_Branches]) -> None:
    tree_cache.clear()
    tree_cache.run_pinned_job(_decode_branches(tree_cache, branches))


def _generate_branches(tree_cache: TreeCache, source: str) -> DecodingCoroutine[_Branches]:
    """Decode `source` greedily. Return the paths to the top two tokens of each step."""
    tree = tree_cache.get_or_create_tree(source)
    node, prefix_ids, branches = tree.root, list[int](), []
    for _ in range(min(len(tree.source.token_ids) // 2, 20)):
        yield from await_nodes([node])
        top_columns = tree_cache.scores.table[node.cache_row].argsort()[-2:].tolist()
        second_best_id, best_id = map(node.output_vocabulary.get_token_id, top_columns)
        branches += [[*prefix_ids, best_id], [*prefix_ids, second_best_id]]
        prefix_ids.append(best_id)
        node = node.get_or_create_child(best_id)
    return branches


def _decode_branches(
    tree_cache: TreeCache, branches: list[_Branches]
) -> DecodingCoroutine[tuple[FloatArray, FloatArray]]:
    """Return the next-token probabilities and hidden states of all roots and branch ends.

    Each source takes two forward passes, so that the second one reads the KV cache.
    """
    nodes = []
    for source, paths in zip(PROBE_SOURCES, branches, strict=True):
        root = tree_cache.get_or_create_tree(source).root
        leaves = [root, *(root.build_path(path)[-1] for path in paths)]
        yield from await_nodes(leaves[: len(leaves) // 2])
        yield from await_nodes(leaves)
        nodes += leaves
    probabilities = tree_cache.scores.table[[node.cache_row for node in nodes]]
    return probabilities, np.array([node.hidden_state for node in nodes])


def _probe_heads(heads: ScoringHeads, states: FloatArray) -> FloatArray:
    """Return both heads' outputs on seeded random features, for three input lengths."""
    random = np.random.default_rng(0)
    outputs = []
    for row_count in (1, 5, len(states)):
        slot_features = random.random((row_count, SLOT_FEATURE_COUNT), np.float32)
        word_features = random.random((row_count, WORD_FEATURE_COUNT), np.float32)
        outputs.append(heads.compute_slot_weights(slot_features))
        outputs.append(heads.score_candidates(word_features, states[:row_count]))
    return np.concatenate(outputs)
