"""A reduced `--size tiny` preset that still learns the toy language.

As a script, this module runs `wlac` with that preset.
"""

from wlac.cli.main import main
from wlac.models.masked.config import SIZE_PRESETS, ModelSize

SMALL_RECIPE = SIZE_PRESETS[ModelSize.TINY].model_copy(
    update={"width": 64, "feed_forward": 128, "layers": 1, "batch_tokens": 256, "rate": 4e-3}
)

if __name__ == "__main__":
    SIZE_PRESETS[ModelSize.TINY] = SMALL_RECIPE
    main()
