"""A head's sampled examples, saved in chunks so that a killed run does not sample them again."""

from collections.abc import Sequence
from pathlib import Path
from random import Random

import numpy as np
import torch
from safetensors.numpy import load_file
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from wlac.models.checkpoint_metadata import save_tensors
from wlac.models.guided.examples import HeadExample


def stack_arrays(arrays: Sequence[object]) -> Tensor:
    """Stack scalars, or arrays whose first axis is padded with 0."""
    tensors = [torch.as_tensor(array) for array in arrays]
    return pad_sequence(tensors, batch_first=True) if tensors[0].dim() else torch.stack(tensors)


class ExampleStore:
    def __init__(self, path_prefix: Path, random: Random) -> None:
        """Load the chunks at `path_prefix`, and set `random` to its state after the last one."""
        self.examples: list[HeadExample] = []
        self.segment_count = 0
        """The number of segments from which `examples` were sampled."""
        self.seconds = 0.0
        self._random = random
        self._path_prefix, self._chunk_count = path_prefix, 0
        while self._next_chunk_path.exists():
            self._load_chunk(self._next_chunk_path)
            self._chunk_count += 1
        self._saved_count = len(self.examples)

    def save_chunk(self) -> None:
        """Save the examples that were added since the last call, with the sampling's state."""
        examples = self.examples[self._saved_count :]
        tensors = {
            "lengths": torch.tensor([len(example.inputs[0]) for example in examples]),
            "progress": torch.tensor([self.segment_count, self.seconds], dtype=torch.float64),
            "random": torch.tensor(self._random.getstate()[1]),
        }
        for field, groups in zip(HeadExample._fields, zip(*examples, strict=True), strict=False):
            for index, column in enumerate(zip(*groups, strict=True)):
                tensors[f"{field}/{index}"] = stack_arrays(column)
        save_tensors(tensors, self._next_chunk_path)
        self._chunk_count += 1
        self._saved_count = len(self.examples)

    @property
    def _next_chunk_path(self) -> Path:
        return Path(f"{self._path_prefix}.{self._chunk_count}")

    def _load_chunk(self, path: Path) -> None:
        arrays = load_file(path)
        groups = [
            [arrays[name] for name in sorted(arrays) if name.startswith(field)]
            for field in HeadExample._fields
        ]
        for row, length in enumerate(arrays["lengths"].tolist()):
            inputs, labels = (
                tuple(
                    column[row, :length] if column.ndim > 1 else np.array(column[row])
                    for column in columns
                )
                for columns in groups
            )
            self.examples.append(HeadExample(inputs, labels))
        segment_count, self.seconds = arrays["progress"].tolist()
        self.segment_count = int(segment_count)
        self._random.setstate((Random.VERSION, tuple(arrays["random"].tolist()), None))
