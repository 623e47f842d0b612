"""Exporter of the `masked` family: its bundle's parts, and their errors against PyTorch."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from wlac.arrays import FloatArray
from wlac.completion.model_loader import LoadedModel
from wlac.corpus.vocabulary import EOS_ID, FIRST_WORD_ID, ImportedVocabulary, build_masked_input
from wlac.decoding.lexicon import Lexicon, compute_zipf_frequency
from wlac.decoding.protocols import MaskedNetwork
from wlac.decoding.query import RECALL_TOP_K
from wlac.errors import WlacError
from wlac.export.graphs import build_recall_graph, trace_source_encoder, trace_target_decoder
from wlac.export.protocols import (
    BundlePart,
    GraphRecipe,
    compute_relative_error,
    serialize_array,
)
from wlac.export.quantization import quantize_per_tensor
from wlac.masked.pipeline import MaskedCompleter
from wlac.models.masked.checkpoint import MaskedCheckpoint
from wlac.models.masked.networks import TorchMaskedNetwork
from wlac.runtime.bundle import MaskedManifest, Precision


class MaskedExporter:
    int8_tolerance = 0.2
    """Correct exports measure 0.06 to 0.1 on the random probes; 0.07 cost 0.1 points on dev."""
    backbone: str | None = None

    def __init__(self, checkpoint: MaskedCheckpoint) -> None:
        if baseline := checkpoint.config.baseline:
            raise WlacError(
                f"{baseline} is a baseline, not for serving: see `wlac eval --baseline`"
            )
        self._vocabulary = checkpoint.vocabulary
        self._models = {"p_b": checkpoint.load_p_b_model()}
        if checkpoint.energy_weight:
            self._models["energy"] = checkpoint.load_energy_model()
        self.pair = self._vocabulary.pair
        self.model_manifest = MaskedManifest(
            add_p_b=checkpoint.config.add_p_b, energy_weight=checkpoint.energy_weight
        )

    def build_shared_parts(self) -> Iterator[BundlePart]:
        words, counts = self._vocabulary.words, self._vocabulary.counts
        total_count = sum(counts)
        zipf_frequencies = {
            word: compute_zipf_frequency(count / total_count)
            for word, count in zip(words, counts, strict=True)
        }
        yield "vocabulary.json", self._vocabulary.to_bytes()
        yield (
            "lexicon.npz",
            Lexicon.from_zipf_frequencies(zipf_frequencies, unknown_characters="").to_bytes(),
        )
        for name, model in self._models.items():
            yield f"{name}.table.npy", serialize_array(model.transformer.embedding.weight.numpy())
        if isinstance(self._vocabulary, ImportedVocabulary):
            yield "p_b.outputs.npy", serialize_array(self._models["p_b"].output_matrix.numpy())
            yield "p_b.bias.npy", serialize_array(self._models["p_b"].bias.numpy())
        recall = build_recall_graph(len(words), self._models["p_b"].transformer.config.hidden_size)
        yield "recall.onnx", recall.SerializeToString()

    def list_graphs(self, precisions: Sequence[Precision]) -> list[GraphRecipe]:
        return [
            GraphRecipe(f"{name}.{role}", partial(trace, model), quantize_per_tensor)
            for name, model in self._models.items()
            for role, trace in (("encoder", trace_source_encoder), ("reader", trace_target_decoder))
        ]

    def measure_errors(self, loaded_model: LoadedModel) -> dict[str, float]:
        completer = loaded_model.completer
        assert isinstance(completer, MaskedCompleter)

        def measure_network(name: str, network: MaskedNetwork, candidate_count: int) -> float:
            reference = TorchMaskedNetwork(self._models[name])
            expected = self._probe_network(reference, candidate_count)
            return compute_relative_error(self._probe_network(network, candidate_count), expected)

        errors = {"states": measure_network("p_b", completer.p_b, 1)}
        if completer.energy:
            errors["energies"] = measure_network("energy", completer.energy, RECALL_TOP_K)
        return errors

    def _probe_network(self, network: MaskedNetwork, candidate_count: int) -> FloatArray:
        """Return a row of `network`'s outputs for each of 12 seeded requests of random words."""
        random = np.random.default_rng(0)
        counts = np.array(self._vocabulary.counts)

        def sample_word_ids(length: int) -> list[int]:
            word_ids = random.choice(len(counts), length, p=counts / counts.sum()) + FIRST_WORD_ID
            return list(map(int, word_ids))

        request_lengths = [(1, 0, 0), (12, 5, 0), (20, 0, 7), (40, 15, 20)] * 3
        rows = []
        for source_length, left_length, right_length in request_lengths:
            left_ids = sample_word_ids(left_length)
            right_ids = sample_word_ids(right_length)
            mask_index = left_length + 1
            target_ids = build_masked_input(left_ids, right_ids, gap=True)
            targets = np.array([target_ids] * candidate_count)
            if candidate_count > 1:
                targets[:, mask_index] = sample_word_ids(candidate_count)
            encoder_output = network.encode(np.array([*sample_word_ids(source_length), EOS_ID]))
            rows.append(network.decode_targets(encoder_output, targets, mask_index).ravel())
        return np.array(rows)
