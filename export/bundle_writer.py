"""Writes a checkpoint's bundle, and verifies it against PyTorch before publishing it."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from wlac.completion.model_loader import load_model
from wlac.errors import WlacError
from wlac.export.families import Checkpoint, create_exporter
from wlac.export.mixed_precision import MixedPrecisionGraph, Product, select_float_products
from wlac.export.protocols import FamilyExporter, GraphRecipe
from wlac.progress import console, track_progress
from wlac.runtime.bundle import (
    Bundle,
    BundleVersions,
    Manifest,
    Precision,
    compute_sha256,
    format_manifest_fields,
)
from wlac.runtime.bundle_versions import publish_bundle
from wlac.runtime.options import Device, RuntimeOptions

FLOAT_TOLERANCE = {Precision.FP32: 1e-3, Precision.FP16: 0.01}
HEAD_TOLERANCE = 1e-4
"""A `guided` model's heads are fp32 at every precision."""
_VERIFICATION_ERRORS = WlacError, FloatingPointError


def write_bundle(
    checkpoint: Checkpoint, output_directory: Path, precisions: Sequence[Precision]
) -> Manifest:
    """Export `checkpoint`. `output_directory` changes only if every precision is verified."""
    precisions = list(dict.fromkeys(precisions))
    with publish_bundle(output_directory) as staging_directory:
        exporter = create_exporter(checkpoint)
        staged = _StagedBundle(staging_directory, exporter, precisions)
        recipes = exporter.list_graphs(precisions)
        graphs = chain.from_iterable(recipe.build_parts(precisions) for recipe in recipes)
        tracked_graphs = track_progress(graphs, "Exporting", len(recipes) * len(precisions))
        for part in chain(tracked_graphs, exporter.build_shared_parts()):
            staged.write_part(*part)
        for precision in track_progress(precisions, "Checking against PyTorch"):
            try:
                max_error = staged.verify_precision(precision)
            except _VERIFICATION_ERRORS:
                if precision is not Precision.INT8:
                    raise
                max_error = _apply_mixed_precision(staged, recipes)
            console.print(f"{precision} is within {max_error:.1e} of PyTorch")
        BundleVersions(current=format_manifest_fields(staged.manifest)).write(staging_directory)
    return staged.manifest


class _StagedBundle:
    def __init__(
        self, directory: Path, exporter: FamilyExporter, precisions: list[Precision]
    ) -> None:
        self._directory, self._exporter = directory, exporter
        self.manifest = Manifest(
            pair=exporter.pair,
            backbone=exporter.backbone,
            model=exporter.model_manifest,
            precisions=precisions,
            files={},
        )

    def write_part(self, name: str, content: bytes) -> None:
        """Add the part `name`, or replace it."""
        if name in self.manifest.files:
            (self._directory / self.manifest.get_file_name(name)).unlink()
        files = self.manifest.files | {name: compute_sha256(content)}
        self.manifest = self.manifest.model_copy(update={"files": files})
        (self._directory / self.manifest.get_file_name(name)).write_bytes(content)

    def verify_precision(self, precision: Precision) -> float:
        """Load the bundle as a server does. Return its largest error, if all are tolerable."""
        bundle = Bundle(self._directory, format_manifest_fields(self.manifest))
        options = RuntimeOptions(Device.CPU, precision, cache_mb=0)
        errors = self._exporter.measure_errors(load_model(bundle, options, for_serving=False))
        network_tolerance = FLOAT_TOLERANCE.get(precision, self._exporter.int8_tolerance)
        for name, error in errors.items():
            tolerance = HEAD_TOLERANCE if name == "heads" else network_tolerance
            if not error <= tolerance:  # NaN fails too
                raise WlacError(
                    f"the {precision} export does not match PyTorch: its {name} are off by "
                    f"{error:.3g}, above the tolerance of {tolerance}; no bundle was written"
                )
        return max(errors.values())


def _apply_mixed_precision(staged: _StagedBundle, recipes: Sequence[GraphRecipe]) -> float:
    """Replace the int8 graphs with ones that keep some matrices in fp32. Return the error."""
    console.print("int8 does not match PyTorch: searching for the matrices to keep in fp32")
    graphs = list(map(MixedPrecisionGraph, recipes))
    written_products = dict.fromkeys(graphs, frozenset[Product]())

    def verify_products(float_products: frozenset[Product]) -> float:
        for graph in graphs:
            if (products := float_products.intersection(graph.products)) != written_products[graph]:
                staged.write_part(*graph.build_part(products))
                written_products[graph] = products
        return staged.verify_precision(Precision.INT8)

    def is_accurate(float_products: frozenset[Product]) -> bool:
        try:
            verify_products(float_products)
        except _VERIFICATION_ERRORS:
            return False
        return True

    groups = [graph.products for graph in graphs]
    all_products = frozenset(chain.from_iterable(groups))
    verify_products(all_products)  # If this fails too, quantization is not the cause.
    float_products = select_float_products(groups, is_accurate)
    console.print(f"Kept {len(float_products)} of {len(all_products)} matrices in fp32")
    return verify_products(float_products)
