"""Reads the weights files that other programs wrote. Code in a file is never executed."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from wlac.errors import WlacError


def read_state_dict(path: Path) -> dict[str, Tensor]:
    """Return the tensors of a safetensors or `torch.save` file by name, in fp32."""
    message = (
        f"{path} is damaged, or holds more than a state dict: "
        "wlac loads only named tensors, as `torch.save(model.state_dict(), path)` writes them"
    )
    path.open("rb").close()  # an unreadable file is reported as such, not as damaged
    try:
        is_safetensors = path.suffix == ".safetensors"
        content = load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # the unpickler also raises KeyError, IndexError and struct.error
        raise WlacError(message) from error
    if not isinstance(content, Mapping) or not all(map(torch.is_tensor, content.values())):
        raise WlacError(message)
    return {name: tensor.detach().float() for name, tensor in content.items()}
