"""The aligner's options. Imports neither numpy nor numba, so the CLI can load it at startup."""

from dataclasses import dataclass
from enum import StrEnum


class AlignmentModel(StrEnum):
    IBM1 = "1"
    IBM2 = "2"
    HMM = "hmm"


class Symmetrization(StrEnum):
    FORWARD = "forward"
    """Link each target word to its most probable source word."""
    GROW_DIAG_FINAL_AND = "grow-diag-final-and"
    POSTERIOR = "posterior"
    """Keep the links whose mean posterior over the two directions exceeds 0.5."""


@dataclass(frozen=True)
class AlignerConfig:
    """The defaults scored best on the development set."""

    model: AlignmentModel = AlignmentModel.HMM
    neighbor_smoothing: bool = False
    beam_size: int = 0
    """Number of the previous word's top links that Model 2 may continue monotonically."""
    max_phrase_words: int = 1
    """Maximum chunk length in words. 1 disables phrase chunking."""
    agreement: bool = True
    """Use the product of both directions' posteriors as a link's expected count."""
    symmetrization: Symmetrization = Symmetrization.POSTERIOR
    stem_length: int = 5
    """Words are truncated to this many characters. 0 disables truncation."""
    max_iterations: int = 30
    """EM iteration limit of each model."""
