"""`wlac pairs`: the table of default backbones."""

from typing import Annotated

from typer import Argument

from wlac.errors import WlacError
from wlac.models.pairs import DEFAULT_BACKBONES, MEASURED_BACKBONES
from wlac.text.languages import get_primary_language


def print_pairs(
    language: Annotated[
        str | None, Argument(help="List only the pairs from or into this language, such as pt.")
    ] = None,
) -> None:
    """List the language pairs that need no --backbone, with the model that each one uses."""
    pairs = sorted(DEFAULT_BACKBONES)
    if language is not None:
        pairs = [pair for pair in pairs if get_primary_language(language) in pair.split("-")]
        if not pairs:
            raise WlacError(f"no known model translates from or into '{language}'")
    width = max(len(DEFAULT_BACKBONES[pair]) for pair in pairs)
    print(f"Pair   {'Default backbone':{width}}  Measured backbones")
    for pair in pairs:
        measured = ", ".join(MEASURED_BACKBONES.get(pair, ["none"]))
        print(f"{pair}  {DEFAULT_BACKBONES[pair]:{width}}  {measured}")
