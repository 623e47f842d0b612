"""P_b's softmax and top words on the host, over only the words that match the typed prefix."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from wlac.arrays import FloatArray, IntArray


@dataclass(frozen=True)
class HostOutputLayer:
    """Implements `OutputLayer`."""

    compute_logits: Callable[[FloatArray, slice], FloatArray]
    """Maps a hidden state h [W] and a range of words to M · h for those words."""
    bias: FloatArray

    @classmethod
    def from_matrix(cls, matrix: FloatArray, bias: FloatArray) -> Self:
        # Not a BLAS product, whose threads would busy-wait and compete with ONNX Runtime's.
        return cls(lambda state, word_range: np.einsum("vw,w->v", matrix[word_range], state), bias)

    def __call__(
        self, hidden_state: FloatArray, word_range: slice, count: int
    ) -> tuple[FloatArray, IntArray]:
        logits = self.compute_logits(hidden_state, word_range) + self.bias[word_range]
        log_p_b = compute_log_softmax(logits)
        indices = log_p_b.argpartition(-count)[-count:]
        return log_p_b[indices], indices + word_range.start


def compute_log_softmax(logits: FloatArray) -> FloatArray:
    shifted = logits - logits.max()
    log_probabilities: FloatArray = shifted - np.log(np.exp(shifted).sum())
    return log_probabilities
