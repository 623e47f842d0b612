"""Default models and file names. Imports no torch: `wlac serve` finds cached bundles with it."""

from pathlib import Path

from wlac.errors import WlacError
from wlac.models.pairs import DEFAULT_BACKBONES, MEASURED_BACKBONES
from wlac.text.languages import LanguagePair

DEFAULT_PAIR = "en-de"
DEFAULT_BACKBONE = DEFAULT_BACKBONES[DEFAULT_PAIR]
DEFAULT_CHECKPOINT = Path(__file__).parent / "default"

METADATA_FILENAME = "checkpoint.json"
WORK_DIRECTORY = "unfinished"
"""The subdirectory that holds the state for resuming, while a checkpoint is being trained."""
HEADS_FILENAME = "heads.safetensors"

FLAN_PROMPTS = {"de-en": "translate German to English: ", "fr-en": "translate French to English: "}


def get_default_backbone(pair: LanguagePair) -> str:
    """Raise WlacError, with the alternatives, if `pair` has no known model."""
    if backbone := DEFAULT_BACKBONES.get(str(pair)):
        return backbone
    known_pairs = [LanguagePair(*name.split("-")) for name in sorted(DEFAULT_BACKBONES)]
    targets = [known.target for known in known_pairs if known.source == pair.source]
    sources = [known.source for known in known_pairs if known.target == pair.target]
    raise WlacError(
        f"no known model translates {pair}. `wlac pairs` lists models from {pair.source} into "
        f"{', '.join(targets) or 'no language'}, and into {pair.target} from "
        f"{', '.join(sources) or 'no language'}. For {pair}, name a Marian or T5 model with "
        "--backbone, or train one on your own corpus with `wlac train --family masked`"
    )


def suggest_backbones(pair: LanguagePair, failed_backbone: str) -> str:
    """Return a sentence that names backbones for `pair` other than `failed_backbone`, or ""."""
    measured = MEASURED_BACKBONES.get(str(pair), ())
    alternatives = " or ".join(
        name + " (measured)" * (name in measured)
        for name in dict.fromkeys([*measured, DEFAULT_BACKBONES.get(str(pair))])
        if name and name != failed_backbone
    )
    return f"For {pair}, try the backbone {alternatives}" if alternatives else ""
