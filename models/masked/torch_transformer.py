"""Converts the state dict of a network around `torch.nn.Transformer` to `Transformer`'s names."""

from collections.abc import Mapping
from itertools import count
from pathlib import Path

import regex
import torch
from torch import Tensor

from wlac.errors import WlacError
from wlac.models.state_dicts import read_state_dict

_WRAPPER_PREFIX = regex.compile(r"^(?:module\.|_orig_mod\.)+")
"""Added by `DistributedDataParallel` and `torch.compile`."""
_MAX_LISTED_TENSORS = 5


class StateDictReader:
    """Reads tensors by their documented names, and checks their shapes."""

    def __init__(self, path: Path, stored_names: Mapping[str, str]) -> None:
        """`stored_names` maps a documented module or tensor name to the one in `path`."""
        self.path = path
        self._stored_names = stored_names
        self._tensors = {
            _WRAPPER_PREFIX.sub("", name): tensor for name, tensor in read_state_dict(path).items()
        }
        self._unread_names = set(self._tensors)
        first_weight = self._read_tensor("transformer.encoder.layers.0.linear1.weight")
        self.feed_forward_size, self.hidden_size = len(first_weight), first_weight.shape[-1]

    def count_layers(self, stack: str) -> int:
        names = (f"transformer.{stack}.layers.{index}.linear1.weight" for index in count(1))
        return next(index for index, name in enumerate(names, 1) if not self._has_tensor(name))

    def read_embedding(self, side: str, token_count: int) -> Tensor:
        cause = f", since {side}.vocab has {token_count} lines"
        shape = token_count, self.hidden_size
        return self._read_tensor(f"{side}_embedding.weight", shape, cause)

    def read_position_table(self, side: str) -> Tensor:
        """Return the table as [positions, W]. A buffer often has a batch axis of size 1."""
        name = f"{side}_positions.weight"
        row_count = max(self._read_tensor(name).numel() // self.hidden_size, 1)
        return self._read_tensor(name, (row_count, self.hidden_size))

    def read_linear(self, module: str, output_size: int) -> tuple[Tensor, Tensor]:
        return self._read_parameters(f"{module}.", output_size, self.hidden_size)

    def read_stacks(self) -> dict[str, Tensor]:
        """Return the encoder's and the decoder's tensors, under `Transformer`'s names."""
        modules = {}
        for stack in ("encoder", "decoder"):
            prefix = f"transformer.{stack}"
            modules[f"{stack}.norm"] = self._read_parameters(f"{prefix}.norm.", self.hidden_size)
            for index in range(self.count_layers(stack)):
                layer = self._read_layer(f"{prefix}.layers.{index}", is_decoder=stack == "decoder")
                modules |= {f"{stack}.{index}.{name}": pair for name, pair in layer.items()}
        return {
            f"{module}.{kind}": tensor
            for module, pair in modules.items()
            for kind, tensor in zip(("weight", "bias"), pair, strict=True)
        }

    def check_all_read(self) -> None:
        """Raise if a tensor is left over: ignoring it could change the network's outputs."""
        if names := sorted(self._unread_names)[:_MAX_LISTED_TENSORS]:
            raise WlacError(
                f"{self.path} has tensors outside the documented layout: {', '.join(names)}; "
                "map them with `names`, or remove them if the network does not use them"
            )

    def _read_layer(self, layer: str, *, is_decoder: bool) -> dict[str, tuple[Tensor, Tensor]]:
        width, inner_width = self.hidden_size, self.feed_forward_size

        def read_module(prefix: str, *shape: int) -> tuple[Tensor, Tensor]:
            return self._read_parameters(f"{layer}.{prefix}", *shape)

        modules = {
            "attention.project": read_module("self_attn.in_proj_", 3 * width, width),
            "attention.out": read_module("self_attn.out_proj.", width, width),
            "attention.norm": read_module("norm1.", width),
            "up": read_module("linear1.", inner_width, width),
            "down": read_module("linear2.", width, inner_width),
            "norm": read_module("norm3." if is_decoder else "norm2.", width),
        }
        if not is_decoder:
            return modules
        weight, bias = read_module("multihead_attn.in_proj_", 3 * width, width)
        return modules | {
            "source_attention.project": (weight[:width], bias[:width]),
            "source_projection": (weight[width:], bias[width:]),
            "source_attention.out": read_module("multihead_attn.out_proj.", width, width),
            "source_attention.norm": read_module("norm2.", width),
        }

    def _read_parameters(self, prefix: str, *shape: int) -> tuple[Tensor, Tensor]:
        """Return a module's weight of `shape`, and its bias: zeros if it has none."""
        weight = self._read_tensor(f"{prefix}weight", shape)
        if not self._has_tensor(f"{prefix}bias"):
            return weight, torch.zeros(shape[0])
        return weight, self._read_tensor(f"{prefix}bias", shape[:1])

    def _has_tensor(self, name: str) -> bool:
        return self._get_stored_name(name) in self._tensors

    def _read_tensor(
        self, name: str, shape: tuple[int, ...] | None = None, cause: str = ""
    ) -> Tensor:
        """Return the tensor `name` in `shape`, from which only its axes of size 1 may differ."""
        stored_name = self._get_stored_name(name)
        if stored_name not in self._tensors:
            modules = ", ".join(sorted({key.partition(".")[0] for key in self._tensors}))
            raise WlacError(
                f"{self.path} has no tensor {stored_name}; map its modules ({modules}) with `names`"
            )
        self._unread_names.discard(stored_name)
        tensor = self._tensors[stored_name]
        if shape is None:
            return tensor if tensor.dim() else tensor[None]
        if list(tensor.squeeze().shape) != [size for size in shape if size != 1]:
            raise WlacError(
                f"{self.path}: {stored_name} has shape {list(tensor.shape)}, "
                f"and {list(shape)} is expected{cause}"
            )
        return tensor.reshape(shape)

    def _get_stored_name(self, name: str) -> str:
        """Replace the longest prefix of `name` that `stored_names` maps."""
        prefixes = [prefix for prefix in self._stored_names if f"{name}.".startswith(f"{prefix}.")]
        prefix = max(prefixes, key=len, default="")
        return (self._stored_names.get(prefix, "") + name.removeprefix(prefix)).lstrip(".")
