"""Replaces nodes of an ONNX graph with sequences of other nodes."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

CONTRIB_DOMAIN = "com.microsoft"
LAST_AXIS = np.array([-1])
_CONTRIB_OPERATORS = {"FusedMatMul", "MatMulIntegerToFloat"}


class GraphEditor:
    """Edits a model in place, in one call of `replace_nodes`."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._graph = graph = model.graph
        self.constants = {constant.name: constant for constant in graph.initializer}
        self.ranks = {
            value.name: len(value.type.tensor_type.shape.dim) for value in graph.value_info
        }
        self.consumer_counts = Counter(name for node in graph.node for name in node.input)
        self.consumer_counts.update(output.name for output in graph.output)
        self.producers: dict[str, onnx.NodeProto] = {}
        """The node that computes each value before the current node, after replacement."""
        self._new_nodes: list[onnx.NodeProto] = []
        self._name_prefix = ""
        if all(opset.domain != CONTRIB_DOMAIN for opset in model.opset_import):
            model.opset_import.append(helper.make_opsetid(CONTRIB_DOMAIN, 1))

    def replace_nodes(self, replace_node: Callable[[onnx.NodeProto], str | None]) -> None:
        """Call `replace_node` on each node in order, then remove whatever has become unused.

        It returns None to keep the node, or the result of its last call of `add_node`.
        """
        for node in self._graph.node:
            self._name_prefix = node.output[0]
            if replace_node(node):
                self._new_nodes[-1].output[0] = node.output[0]
            else:
                self._new_nodes.append(node)
            self.producers |= dict.fromkeys(node.output, self._new_nodes[-1])
        used_names = {output.name for output in self._graph.output}
        used_nodes = []
        for node in reversed(self._new_nodes):
            if used_names.intersection(node.output):
                used_names.update(node.input)
                used_nodes.append(node)
        self._graph.ClearField("node")
        self._graph.node.extend(reversed(used_nodes))
        for values in (self._graph.initializer, self._graph.value_info):
            for index in reversed(range(len(values))):
                if values[index].name not in used_names:
                    del values[index]

    def add_node(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        """Return the name of the new node's output. An array in `inputs` becomes a constant."""
        name = f"{self._name_prefix}.{operator}_{len(self._new_nodes)}"
        input_names = [
            value if isinstance(value, str) else self._add_constant(f"{name}.{index}", value)
            for index, value in enumerate(inputs)
        ]
        domain = CONTRIB_DOMAIN if operator in _CONTRIB_OPERATORS else ""
        node = helper.make_node(operator, input_names, [name], name, domain=domain, **attributes)
        self._new_nodes.append(node)
        return name

    def read_constant(self, name: str) -> NDArray[Any]:
        return numpy_helper.to_array(self.constants[name])

    def write_constant(self, name: str, value: NDArray[Any]) -> None:
        self.constants[name].CopyFrom(numpy_helper.from_array(value, name))

    def _add_constant(self, name: str, value: NDArray[Any]) -> str:
        self.constants[name] = self._graph.initializer.add()
        self.consumer_counts[name] = 1
        self.write_constant(name, value)
        return name
