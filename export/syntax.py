"""Exporter of syntax models: a `guided` bundle with an additional graph for each tagger."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch

from wlac.completion.model_loader import LoadedModel
from wlac.decoding.prefix_tree import MAX_DEPTH
from wlac.export.calibration import InputStatistics
from wlac.export.graphs import trace_tagger
from wlac.export.guided import PROBE_SOURCES, GuidedExporter
from wlac.export.protocols import BundlePart, GraphRecipe, serialize_tokenizer
from wlac.export.row_quantization import quantize_per_row
from wlac.models.guided.checkpoint import read_guided_metadata
from wlac.models.syntax.checkpoint import SyntaxCheckpoint
from wlac.runtime.bundle import Precision, SyntaxManifest, TagManifest
from wlac.syntax.config import SyntaxMode, TaggerKind
from wlac.syntax.model_loader import load_tagger
from wlac.syntax.tagging import MAX_TAGGED_DEPTH, TaggerInput
from wlac.text.tokenizer import Tokenizer


def load_syntax_checkpoint(directory: Path) -> SyntaxCheckpoint:
    _, metadata = read_guided_metadata(directory)
    assert metadata.syntax
    return SyntaxCheckpoint.load_with_syntax(directory, SyntaxMode(metadata.syntax))


class SyntaxExporter(GuidedExporter):
    def __init__(self, checkpoint: SyntaxCheckpoint) -> None:
        super().__init__(checkpoint)
        self._taggers = checkpoint.taggers
        tags = {
            kind.value: TagManifest(
                checkpoint.get_tag_token_ids(kind).start, tagger.metadata.labels
            )
            for kind, tagger in self._taggers.items()
        }
        depth = MAX_TAGGED_DEPTH if TaggerKind.SUPERTAGGER in tags else MAX_DEPTH
        self.model_manifest = SyntaxManifest(guided=self.guided_manifest, tags=tags, depth=depth)

    def build_shared_parts(self) -> Iterator[BundlePart]:
        yield from super().build_shared_parts()
        for kind, tagger in self._taggers.items():
            yield from serialize_tokenizer(kind, tagger.backbone.tokenizer.source)

    def list_graphs(self, precisions: Sequence[Precision]) -> list[GraphRecipe]:
        graphs = super().list_graphs(precisions)
        for kind, tagger in self._taggers.items():
            network = tagger.network.cpu()
            probe = _build_probe_input(tagger.backbone.tokenizer.source)
            statistics = InputStatistics(network, partial(network, *map(torch.from_numpy, probe)))
            quantize = partial(quantize_per_row, get_input_rms=statistics.get_input_rms)
            graphs.append(GraphRecipe(kind, partial(trace_tagger, network), quantize))
        return graphs

    def measure_errors(self, loaded_model: LoadedModel) -> dict[str, float]:
        errors = super().measure_errors(loaded_model)
        for kind, tagger_checkpoint in self._taggers.items():
            tagger = load_tagger(loaded_model, kind).tagger
            tagger_input = _build_probe_input(tagger.tokenizer)
            with torch.no_grad():
                expected = (
                    tagger_checkpoint.network(*map(torch.from_numpy, tagger_input)).exp().numpy()
                )
            difference = np.abs(np.exp(tagger.network([tagger_input])[0]) - expected)
            errors[f"{kind}'s probabilities"] = float(difference.sum(-1).mean() / 2)
        return errors


def _build_probe_input(tokenizer: Tokenizer) -> TaggerInput:
    return TaggerInput.from_text(" ".join(PROBE_SOURCES), tokenizer)
