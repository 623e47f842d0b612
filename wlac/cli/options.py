"""Options shared by several commands. Each declares its flag, variable and help text once."""

from importlib import import_module
from pathlib import Path
from typing import Annotated

from typer import Option

from wlac.errors import WlacError
from wlac.runtime.bundle import Precision
from wlac.runtime.options import Device
from wlac.server.settings import DatabaseUrlOption as DatabaseUrlOption
from wlac.server.settings import DataDirOption as DataDirOption

PairOption = Annotated[
    str, Option("--pair", envvar="WLAC_PAIR", help="Source and target language, such as en-de.")
]
BackboneOption = Annotated[
    str | None,
    Option(
        "--backbone",
        envvar="WLAC_BACKBONE",
        help="Hugging Face name or local directory of a T5 or Marian model.",
        show_default="the model that `wlac pairs` lists",
    ),
]
PromptOption = Annotated[
    str | None,
    Option(
        "--prompt",
        help="The text that the backbone reads before each source; '' for none.",
        show_default="the model's own for --pair",
    ),
]
DeviceOption = Annotated[
    Device,
    Option(
        "--device",
        envvar="WLAC_DEVICE",
        help="auto uses CUDA if it works, otherwise the CPU; cuda fails without CUDA.",
    ),
]
PrecisionOption = Annotated[
    Precision | None,
    Option(
        "--precision",
        envvar="WLAC_PRECISION",
        help="Numeric precision of the bundle's graphs to run.",
        show_default="int8 on CPU, fp16 on CUDA",
    ),
]
ThreadsOption = Annotated[
    int | None,
    Option(
        "--threads",
        envvar="WLAC_THREADS",
        min=1,
        max=256,
        help="CPU threads per forward pass.",
        show_default="the usable cores of each worker, up to 4",
    ),
]
CacheDirOption = Annotated[
    Path | None,
    Option(
        "--cache-dir",
        envvar="WLAC_CACHE_DIR",
        help="Directory for the bundles that are exported on first use.",
        show_default="the user's cache directory",
    ),
]
ProjectOption = Annotated[
    str | None, Option("--project", help="Use this project's glossary and translation memory.")
]
FirstOption = Annotated[
    int | None,
    Option("--first", min=1, help="Use only the first N segments or samples of each file."),
]


def _validate_plot_path(path: Path | None) -> Path | None:
    if path and (path.suffix.lower() not in (".png", ".svg") or not path.parent.is_dir()):
        raise WlacError(f"--plot {path}: expected a .png or .svg file in an existing directory")
    if path:
        import_module("matplotlib")  # if it is missing, fail before the measurement runs
    return path


PlotOption = Annotated[
    Path | None,
    Option("--plot", callback=_validate_plot_path, help="Plot the results to a .png or .svg file."),
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
