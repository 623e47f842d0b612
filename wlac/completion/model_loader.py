"""Loading a bundle onto a device, with a warm-up request and self-checks."""

import io
import json
import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from wlac.arrays import FloatArray
from wlac.completion.engine import CompletionEngine
from wlac.completion.normalization import TextNormalizer
from wlac.completion.number_completion import load_number_rules
from wlac.corpus.vocabulary import ImportedVocabulary, WordVocabulary
from wlac.decoding.coroutines import DecodingCoroutine, await_nodes
from wlac.decoding.lexicon import Lexicon
from wlac.decoding.output_vocabulary import BundleVocabulary
from wlac.decoding.prefix_tree import MAX_DEPTH
from wlac.decoding.protocols import MAX_EXTRA_TOKENS
from wlac.decoding.query import RECALL_TOP_K, Completer, Query
from wlac.decoding.tree_cache import MIN_CACHE_ROWS, TreeCache
from wlac.errors import WlacError
from wlac.guided.pipeline import GuidedCompleter
from wlac.masked.output_layer import HostOutputLayer
from wlac.masked.pipeline import MaskedCompleter
from wlac.runtime.bundle import (
    Bundle,
    GuidedManifest,
    Manifest,
    MaskedManifest,
    Precision,
    SyntaxManifest,
    format_graph_part_name,
)
from wlac.runtime.cuda_runtime import CudaUnavailable
from wlac.runtime.onnx_networks import (
    Format3MaskedNetwork,
    Format4Heads,
    OnnxBackbone,
    OnnxHeads,
    OnnxMaskedNetwork,
    OnnxMemoryHead,
    OnnxOutputLayer,
)
from wlac.runtime.options import Device, RuntimeOptions, get_default_thread_count
from wlac.runtime.sessions import DevicePlacement, has_cuda_provider, prepare_cuda
from wlac.steering.memory_steerer import MemorySteerer
from wlac.text.caret import Caret
from wlac.text.tokenizer import PairTokenizer, Tokenizer

log = logging.getLogger("wlac")

_PREFERRED_PRECISIONS = {
    Device.CPU: (Precision.INT8, Precision.FP32, Precision.FP16),
    Device.CUDA: (Precision.FP16, Precision.FP32),
}
_NODE_OVERHEAD_BYTES = 4096  # a node's Python objects and its path
_MAX_CUDA_ELEMENTS = 2**31 - 1  # CUDA's scatter kernels index a tensor with int32
_WARM_UP_SENTENCE = "The committee will publish its report in May."


@dataclass(frozen=True)
class LoadedModel:
    manifest: Manifest
    name: str
    device: Device
    precision: Precision
    completer: Completer
    """The model without normalization or project reranking."""
    engine: CompletionEngine
    parts: BundleParts


def load_model(bundle: Bundle, options: RuntimeOptions, *, for_serving: bool = True) -> LoadedModel:
    """Load `bundle`. With `Device.AUTO`, fall back to the CPU if loading on CUDA fails."""
    if for_serving and isinstance(bundle.manifest.model, SyntaxManifest):
        raise WlacError(
            f"{bundle.directory} is a syntax model. Syntax models are not served, because "
            "none has beaten the plain model significantly (docs/research/syntax.md). "
            "`wlac eval` measures it; to serve, train without --syntax"
        )
    if options.device is Device.CUDA or (options.device is Device.AUTO and has_cuda_provider()):
        try:
            prepare_cuda()
            return _load_on_cuda(bundle, options)
        except CudaUnavailable as error:
            if options.device is Device.CUDA:
                raise
            log.info("Using the CPU. %s", error)
    return _load_on_device(bundle, options, Device.CPU)


def _load_on_cuda(bundle: Bundle, options: RuntimeOptions) -> LoadedModel:
    try:
        return _load_on_device(bundle, options, Device.CUDA)
    except WlacError:
        raise
    except Exception as error:  # ONNX Runtime's exceptions share no narrower base
        raise CudaUnavailable(str(error).strip().partition("\n")[0]) from error


def _load_on_device(bundle: Bundle, options: RuntimeOptions, device: Device) -> LoadedModel:
    manifest, is_cuda = bundle.manifest, device is Device.CUDA
    error_class = CudaUnavailable if is_cuda else WlacError
    preferred = (options.precision,) if options.precision else _PREFERRED_PRECISIONS[device]
    available = [precision for precision in preferred if precision in manifest.precisions]
    if not available:
        raise error_class(
            f"{bundle.directory} has no {preferred[0]} graphs; "
            f"export with --precision {preferred[0]}"
        )
    precision = available[0]

    thread_count = options.thread_count or get_default_thread_count()
    use_device_buffers = is_cuda or options.use_device_buffers
    placement = DevicePlacement(
        thread_count,
        is_cuda,
        use_device_buffers,
        tf32=precision is Precision.FP16,
        spin_threads=options.spin_threads,
    )
    parts = BundleParts(bundle, precision, placement)
    cache_bytes = options.cache_mb * 2**20
    completer: Completer
    if isinstance(manifest.model, MaskedManifest):
        completer = _build_masked_completer(parts, manifest.model, cache_bytes)
        tokenizer = memory_steerer = None
    else:
        completer = _build_guided_completer(parts, manifest.model, cache_bytes)
        tokenizer = completer.tree_cache.vocabulary.tokenizer
        memory_steerer = MemorySteerer(completer.tree_cache, OnnxMemoryHead())
        if not _verify_kv_cache(completer.tree_cache):
            raise error_class(
                "decoding with the KV cache differs from decoding in one forward pass: "
                f"bundle={bundle.directory}, precision={precision}, device={device}"
            )
    engine = CompletionEngine(
        manifest.name,
        completer,
        TextNormalizer(tokenizer),
        memory_steerer,
        manifest.pair,
        parts.lexicon,
    )
    load_number_rules(manifest.pair)
    warm_up_query = Query(_WARM_UP_SENTENCE, Caret.from_context("", "."), gap=True)
    confidences = [word.confidence for word in engine.complete(warm_up_query).suggestions]
    if not confidences or not all(0 <= confidence <= 1.001 for confidence in confidences):
        raise error_class(
            "the warm-up request returned no suggestion, or a confidence outside [0, 1]: "
            f"bundle={bundle.directory}, precision={precision}, device={device}"
        )
    completer.clear_cache()
    return LoadedModel(manifest, manifest.name, device, precision, completer, engine, parts)


class BundleParts:
    """Reads a bundle's parts for one precision and device placement."""

    def __init__(self, bundle: Bundle, precision: Precision, placement: DevicePlacement) -> None:
        self.bundle = bundle
        self.format = bundle.manifest.format
        self.files = bundle.manifest.files
        self.pair = bundle.manifest.pair
        self.read_part = bundle.read_part
        self.precision = precision
        self.placement = placement
        # The fp16 graphs of format 3 keep their keys and values in fp32.
        is_fp16 = precision is Precision.FP16 and self.format > 3
        self.cache_dtype = np.float16 if is_fp16 else np.float32
        self.lexicon = Lexicon.from_bytes(bundle.read_part("lexicon.npz"))

    def read_graph(self, name: str) -> bytes:
        shared_part_name = f"{name}.onnx"  # one graph for all precisions
        if shared_part_name in self.files:
            return self.read_part(shared_part_name)
        return self.read_part(format_graph_part_name(name, self.precision))

    def load_tokenizer(self, side: str) -> Tokenizer:
        token_names, character_map = (
            json.loads(self.read_part(name)) if name in self.files else None
            for name in (f"{side}.json", f"{side}.characters.json")
        )
        return Tokenizer(self.read_part(f"{side}.model"), token_names, character_map)

    def load_array(self, name: str) -> Any:
        return np.load(io.BytesIO(self.read_part(f"{name}.npy")), allow_pickle=False)


def _build_guided_completer(
    parts: BundleParts, manifest: GuidedManifest | SyntaxManifest, cache_bytes: int
) -> GuidedCompleter:
    max_depth = MAX_DEPTH
    if isinstance(manifest, SyntaxManifest):
        max_depth, manifest = manifest.depth, manifest.guided
    output_token_ids, shape = parts.load_array("outputs"), manifest.shape
    column_count = len(output_token_ids)
    kv_elements = shape.row_vectors * shape.head_width
    row_bytes = 4 * (kv_elements + shape.width + column_count) + _NODE_OVERHEAD_BYTES
    row_count = max(MIN_CACHE_ROWS, cache_bytes // row_bytes)
    if parts.placement.cuda:
        row_elements = max(kv_elements, column_count + MAX_EXTRA_TOKENS)
        row_count = min(row_count, _MAX_CUDA_ELEMENTS // row_elements)
    backbone = OnnxBackbone(
        parts.read_graph, shape, column_count, row_count, parts.placement, parts.cache_dtype
    )
    target = parts.load_tokenizer("target")
    source = parts.load_tokenizer("source") if "source.model" in parts.files else target
    tokenizer = PairTokenizer(source, target, manifest.prompt, manifest.start, parts.pair)
    tree_cache = TreeCache(backbone, BundleVocabulary(tokenizer, output_token_ids), max_depth)
    heads = (OnnxHeads if parts.format > 4 else Format4Heads)(parts.read_graph)
    return GuidedCompleter(tree_cache, heads, parts.lexicon, row_bytes)


def _build_masked_completer(
    parts: BundleParts, manifest: MaskedManifest, cache_bytes: int
) -> MaskedCompleter:
    placement = parts.placement
    has_recall_graph = "recall.onnx" in parts.files  # absent in format 3
    network_class = OnnxMaskedNetwork if has_recall_graph else Format3MaskedNetwork

    def load_network(name: str, embeddings: FloatArray, word_count: int) -> OnnxMaskedNetwork:
        return network_class(
            embeddings, lambda role: parts.read_graph(f"{name}.{role}"), placement, word_count
        )

    p_b_embeddings = parts.load_array("p_b.table")
    vocabulary = WordVocabulary.from_bytes(parts.read_part("vocabulary.json"))
    if isinstance(vocabulary, ImportedVocabulary):
        output_matrix, output_bias = map(parts.load_array, ("p_b.outputs", "p_b.bias"))
    else:  # M is tied to P_b's embeddings
        output_matrix, output_bias = p_b_embeddings[vocabulary.word_ids], vocabulary.log_frequencies
    output_layer = (
        OnnxOutputLayer(output_matrix, output_bias, parts.read_graph, placement)
        if placement.use_device_buffers and has_recall_graph
        else HostOutputLayer.from_matrix(output_matrix, output_bias)
    )
    energy, energy_weight = None, manifest.energy_weight if manifest.add_p_b else 1.0
    if energy_weight:
        energy = load_network("energy", parts.load_array("energy.table"), RECALL_TOP_K)
    return MaskedCompleter(
        vocabulary,
        output_layer,
        load_network("p_b", p_b_embeddings, 1),
        energy,
        energy_weight=energy_weight,
        cache_bytes=cache_bytes,
        parallel_encoders=placement.thread_count > 1 and not placement.use_device_buffers,
    )


def _verify_kv_cache(tree_cache: TreeCache) -> bool:
    """Return whether a path gives the same hidden state in one forward pass as in several.

    It does only if the graph writes to the KV cache.
    """

    def decode_path(nodes_per_pass: int) -> DecodingCoroutine[FloatArray]:
        root = tree_cache.get_or_create_tree(_WARM_UP_SENTENCE).root
        path = root.build_path(root.tokenizer.encode(_WARM_UP_SENTENCE)[:4])
        for end in range(nodes_per_pass, len(path) + 1, nodes_per_pass):
            yield from await_nodes(path[:end])
        return path[-1].hidden_state

    expected = tree_cache.run_pinned_job(decode_path(5))
    tree_cache.clear()
    actual = tree_cache.run_pinned_job(decode_path(1))
    return bool(np.linalg.norm(expected - actual) < 0.1 * np.linalg.norm(expected))
