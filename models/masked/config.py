"""Hyperparameters of `masked` training. Imports no torch, so that the CLI can declare them."""

from enum import StrEnum
from functools import partial

from pydantic import BaseModel


class ModelSize(StrEnum):
    TINY = "tiny"
    SMALL = "small"
    BASE = "base"


class WeightInitialization(StrEnum):
    SCRATCH = "nothing"
    P_B = "p_b"
    CMBLM = "cmblm"


class NegativeSampling(StrEnum):
    UNIFORM = "uniform"
    SAMPLED = "sampled"
    TOP_P = "top-p"
    TOP_K = "top-k"


class BaselineKind(StrEnum):
    TRANS_PE = "trans-pe"
    TRANS_NPE = "trans-npe"
    TRANS_BPE = "trans-bpe"


class MaskedConfig(BaseModel, frozen=True):
    """Defaults are the paper's, except `sigmoid`. Field names are keys of checkpoint.json."""

    width: int = 512
    feed_forward: int = 2048
    heads: int = 8
    layers: int = 6
    norm_first: bool = False
    dropout: float = 0.1
    words: int = 50_000
    """Vocabulary size per language; 20% larger for Chinese."""

    batch_tokens: int = 4096
    rate: float = 5e-4
    warm_up: int | None = 4000
    """Warm-up steps before inverse square root decay. If None, the schedule follows the budget."""
    steps: int = 50_000
    """Maximum steps per stage."""
    minutes: float | None = None
    """Time budget for all stages together."""
    seed: int = 0

    sampled_words: int | None = None
    """Sampled softmax: words drawn in addition to the batch's labels. None uses all words."""
    head_start: bool = False
    """Initialize the weights from word co-occurrence instead of at random."""
    masked_share: float = 0.15
    swapped_share: float = 0.0
    """Fraction of CMBLM's unmasked words replaced by random words, which θ learns to detect."""
    p_b_from_cmblm: bool = False
    energy_start: WeightInitialization = WeightInitialization.CMBLM
    negatives: NegativeSampling = NegativeSampling.TOP_K
    share_typed: bool = False
    """Draw negatives only from the words that match the typed prefix."""
    sigmoid: bool = False
    add_p_b: bool = False
    """Rank by a mean of S and log P_b whose weight is fitted on held-out data, not by S alone."""
    baseline: BaselineKind | None = None
    """Train this baseline instead of P_b and the energy model."""


# The paper's settings need more than minutes on a CPU, so the smaller sizes use these.
_build_short_run_config = partial(
    MaskedConfig,
    heads=4,
    norm_first=True,
    dropout=0.0,
    warm_up=None,
    sampled_words=3000,
    head_start=True,
    masked_share=0.4,
    swapped_share=0.3,
    p_b_from_cmblm=True,
    share_typed=True,
    add_p_b=True,
)

SIZE_PRESETS = {
    ModelSize.TINY: _build_short_run_config(
        width=128,
        feed_forward=512,
        layers=2,
        words=20_000,
        batch_tokens=2048,
        rate=1.2e-3,
        minutes=10,
    ),
    ModelSize.SMALL: _build_short_run_config(
        width=256,
        feed_forward=1024,
        layers=3,
        words=30_000,
        batch_tokens=3072,
        rate=8e-4,
        minutes=120,
    ),
    # With the paper's negatives and S alone, a weak P_b gives a rerank that is far worse than none.
    ModelSize.BASE: MaskedConfig(share_typed=True, add_p_b=True),
}
