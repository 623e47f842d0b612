"""Keeps in fp32 the weight matrices without which an int8 export fails its verification."""

from collections import deque
from collections.abc import Callable, Hashable, Sequence, Set

import onnx

from wlac.export.batch_invariant_attention import NEAR_ONE_SCALE
from wlac.export.graph_editing import GraphEditor
from wlac.export.protocols import BundlePart, GraphRecipe
from wlac.export.quantization import quantize_graph
from wlac.runtime.bundle import Precision, format_graph_part_name

MAX_TRIALS = 24
"""Each trial quantizes a graph and verifies the bundle. One matrix among 100 takes about 14."""

type Product = tuple[str, str]
"""A product with a weight matrix: the names of its graph and of its result."""


class MixedPrecisionGraph:
    """A graph that is traced once, and quantized with any subset of its products left in fp32."""

    def __init__(self, recipe: GraphRecipe) -> None:
        self._recipe = recipe
        self._graph = recipe.trace(fp16=False)
        constant_names = {constant.name for constant in self._graph.graph.initializer}
        self.products: list[Product] = [
            (recipe.name, node.output[0])
            for node in self._graph.graph.node
            if node.op_type == "MatMul" and node.input[1] in constant_names
        ]

    def build_part(self, float_products: Set[Product]) -> BundlePart:
        def quantize_others(graph: onnx.ModelProto) -> onnx.ModelProto:
            editor = GraphEditor(graph)

            def protect_product(node: onnx.NodeProto) -> str | None:
                """The quantizers replace only MatMul. This form is also batch-invariant."""
                if (self._recipe.name, node.output[0]) not in float_products:
                    return None
                return editor.add_node("FusedMatMul", *node.input, alpha=NEAR_ONE_SCALE)

            editor.replace_nodes(protect_product)
            return self._recipe.quantize(graph)

        content = quantize_graph(self._graph, quantize_others).SerializeToString()
        return format_graph_part_name(self._recipe.name, Precision.INT8), content


def select_float_products[P: Hashable](
    groups: Sequence[Sequence[P]], is_accurate: Callable[[frozenset[P]], bool]
) -> frozenset[P]:
    """Return a small set of the products in `groups` that `is_accurate` accepts as the fp32 ones.

    It must accept the full set and reject the empty one. Each group is quantized if the result
    stays accurate, and is otherwise split in two.
    """
    float_products = frozenset(product for group in groups for product in group)
    queue, rejected_sets, trial_count = deque(groups), [frozenset[P]()], 0
    while queue and trial_count < MAX_TRIALS:
        group = queue.popleft()
        candidate_set = float_products.difference(group)
        if not any(candidate_set <= rejected_set for rejected_set in rejected_sets):
            trial_count += 1
            if is_accurate(candidate_set):
                float_products = candidate_set
                continue
            rejected_sets.append(candidate_set)
        if middle := len(group) // 2:
            queue += group[:middle], group[middle:]
    return float_products
