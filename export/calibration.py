"""Measures the magnitude of each input channel of a network's linear layers."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np
import torch
from torch import Tensor, nn

from wlac.arrays import FloatArray


class InputStatistics:
    """Layers are identified by their weights, because tracing renames transposed weights."""

    def __init__(self, network: nn.Module, run_network: Callable[[], object]) -> None:
        """Record the inputs of the linear layers of `network` during `run_network`."""
        inputs_by_key: dict[bytes, list[Tensor]] = defaultdict(list)

        def record_input(layer: nn.Linear, inputs: tuple[Tensor, ...]) -> None:
            key = _compute_layer_key(layer.weight.detach().numpy().T)
            inputs_by_key[key].append(inputs[0].flatten(0, -2))

        with ExitStack() as hooks, torch.no_grad():
            for module in network.modules():
                if isinstance(module, nn.Linear):
                    hooks.enter_context(module.register_forward_pre_hook(record_input))
            run_network()
        self._rms_by_key = {
            key: np.sqrt(torch.cat(inputs).square().mean(0).numpy())
            for key, inputs in inputs_by_key.items()
        }

    def get_input_rms(self, weights: FloatArray) -> FloatArray:
        """Return the root mean square [K] of each input channel of the layer's `weights` [K, N]."""
        rms: FloatArray = self._rms_by_key[_compute_layer_key(weights)]
        return rms


def _compute_layer_key(weights: FloatArray) -> bytes:
    return weights[:, 0].tobytes()
