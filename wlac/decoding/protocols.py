"""The interfaces of the networks. ONNX Runtime and PyTorch each implement them."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, PositiveInt

from wlac.arrays import BoolArray, FloatArray, IntArray
from wlac.decoding.scores import HostScores

MAX_EXTRA_TOKENS = 64
"""The maximum number of tokens that one source adds to a bundle's output vocabulary."""
CONTINUATION_TOKEN_COUNT = 16
"""The number of word-continuing tokens that a forward pass returns for each node."""


class DecoderShape(BaseModel, frozen=True):
    width: PositiveInt
    """The decoder's hidden size."""
    row_vectors: PositiveInt
    """The number of key and value vectors per token, over all layers and heads."""
    head_width: PositiveInt

    def get_kv_cache_shape(self, row_count: int) -> tuple[int, int]:
        return row_count * self.row_vectors, self.head_width


class DecoderInputs(NamedTuple):
    """N new nodes of one or more trees. Rows index the KV cache, and row 0 is padding.

    The field names are the input names of the ONNX decoder.
    """

    pieces: IntArray  # [N]: token ids
    rows: IntArray  # [N]: the rows that receive the nodes' keys, values and probabilities
    past_rows: IntArray  # [P]: the nodes' ancestors from earlier forward passes
    to_past: IntArray  # [N, P]: a node's distance to each past row; -1 if it is not an ancestor
    to_new: IntArray  # [N, N]: the same distances among the new nodes
    source_rows: IntArray  # [S]
    reads: BoolArray  # [N, S]: the cross-attention mask, true for a node's own source
    extras: IntArray  # [N, X]: token ids to score beyond the bundle's outputs; -1 is padding


class DecoderOutputs(NamedTuple):
    """The values that nearly every node needs. The full distributions stay in `HostScores`.

    The field names are the output names of the ONNX decoder. C is `CONTINUATION_TOKEN_COUNT`.
    """

    states: FloatArray  # [N, W]: hidden states
    ends: FloatArray  # [N, 2]: the probability that the next token ends a word; is a separator
    chances: FloatArray  # [N, 1 + C]: probabilities of the top token, then of the continuations
    columns: IntArray  # [N, 1 + C]: the output columns of `chances`
    looks: FloatArray  # [N, S]: cross-attention weights over the source tokens


class Backbone(Protocol):
    """A translation model with a KV cache of `cache_row_count` rows."""

    cache_row_count: int
    max_source_tokens: int
    """The limit on the total source length of the trees that share one forward pass."""
    scores: HostScores

    def encode(self, token_ids: IntArray, rows: IntArray) -> None:
        """Write the keys and values of the source `token_ids` [S] to the cache rows `rows` [S]."""

    def decode(self, inputs: DecoderInputs) -> DecoderOutputs: ...


class EncoderOutput(NamedTuple):
    """An encoded source. The type and device of `value` depend on the `MaskedNetwork`."""

    value: Any
    valid_mask: BoolArray  # [1, S]
    nbytes: int


class MaskedNetwork(Protocol):
    """One of the two word-level networks of a `masked` model: P_b or the energy."""

    def encode(self, source_ids: IntArray) -> EncoderOutput:
        """Encode the word ids `source_ids` [S] for `decode_targets`."""

    def decode_targets(
        self, encoder_output: EncoderOutput, target_ids: IntArray, mask_index: int
    ) -> FloatArray:
        """Decode `target_ids` [K, T], and return the output at `mask_index`.

        P_b returns hidden states [K, W], and the energy returns scores S [K, 1].
        """


MAX_TOP_WORDS = 400
"""The most words that an `OutputLayer` is asked for."""

OutputLayer = Callable[[FloatArray, slice, int], tuple[FloatArray, IntArray]]
"""Maps a hidden state h [W], a range of words and a count to that many top words of the range:
their log P_b, normalized over the range, and their indices among all words."""


def build_encoder_inputs(source: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Return the inputs of a `MaskedNetwork`'s encoder besides its table, as a batch of one."""
    return {"source": source[None], "present": np.ones((1, len(source)), bool)}


def build_target_inputs(
    encoder_output: EncoderOutput, targets: NDArray[Any], mask_index: int
) -> dict[str, Any]:
    """Return the inputs of a `MaskedNetwork`'s decoder besides its table, as a batch of one."""
    return {
        "targets": targets[None],
        "visible": np.ones((1, targets.shape[1]), bool),
        "memory": encoder_output.value,
        "present": encoder_output.valid_mask,
        "at": np.array([mask_index]),
    }


class ScoringHeads(Protocol):
    def compute_slot_weights(self, features: FloatArray) -> FloatArray:
        """Map slot `features` [T, F] to the weights a(c) [T], which sum to 1."""

    def score_candidates(self, features: FloatArray, states: FloatArray) -> FloatArray:
        """Map `features` [K, F] and `states` to each candidate's probability of being correct."""
