"""The interface that each model family's exporter implements, and their shared helpers."""

import io
import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from wlac.arrays import FloatArray, IntArray
from wlac.completion.model_loader import LoadedModel
from wlac.export.quantization import GraphQuantizer, GraphTracer, build_graphs
from wlac.runtime.bundle import (
    GuidedManifest,
    MaskedManifest,
    Precision,
    SyntaxManifest,
    format_graph_part_name,
)
from wlac.text.languages import LanguagePair
from wlac.text.tokenizer import Tokenizer

BundlePart = tuple[str, bytes]
"""A part's name and content."""


class GraphRecipe(NamedTuple):
    name: str
    trace: GraphTracer
    quantize: GraphQuantizer

    def build_parts(self, precisions: Sequence[Precision]) -> Iterator[BundlePart]:
        for precision, graph in build_graphs(self.trace, precisions, self.quantize):
            yield format_graph_part_name(self.name, precision), graph.SerializeToString()


class FamilyExporter(Protocol):
    pair: LanguagePair
    backbone: str | None
    int8_tolerance: float

    @property
    def model_manifest(self) -> GuidedManifest | MaskedManifest | SyntaxManifest: ...

    def build_shared_parts(self) -> Iterator[BundlePart]:
        """Yield the parts that all precisions share."""

    def list_graphs(self, precisions: Sequence[Precision]) -> list[GraphRecipe]:
        """Return the graphs that have a part for each precision, if all `precisions` suit them."""

    def measure_errors(self, loaded_model: LoadedModel) -> dict[str, float]:
        """Return `loaded_model`'s errors against PyTorch by name: 0 is equal, 1 is unrelated."""


def serialize_tokenizer(name: str, tokenizer: Tokenizer) -> Iterator[BundlePart]:
    yield f"{name}.model", tokenizer.model_proto
    if tokenizer.token_names:
        yield f"{name}.json", json.dumps(tokenizer.token_names).encode()
    if tokenizer.character_map:
        yield f"{name}.characters.json", json.dumps(tokenizer.character_map).encode()


def serialize_array(array: FloatArray | IntArray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def compute_relative_error(actual: FloatArray, expected: FloatArray) -> float:
    """Return the mean over rows of |actual - expected| / max(|expected|, 1), in L2 norms."""
    error_norms = np.linalg.norm(actual - expected, axis=1)
    return float((error_norms / np.linalg.norm(expected, axis=1).clip(min=1)).mean())
