"""A project's defaults for the fields that a request omits."""

import json
from collections.abc import Mapping
from functools import lru_cache

from pydantic import BaseModel, ConfigDict

from wlac.text.formality import Formality

DEFAULT_SETTINGS_JSON = "{}"


class ProjectSettings(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    formality: Formality | None = None
    """The formality of each request that sets none."""
    model: str | None = None
    """The alias of the model for each request that names none."""


@lru_cache(64)  # a keystroke reads them
def parse_settings(settings_json: str) -> ProjectSettings:
    return ProjectSettings.model_validate_json(settings_json)


def merge_settings(settings_json: str, changes: Mapping[str, object]) -> str:
    """Return `settings_json` with `changes`, in which None clears a setting.

    The keys of a newer replica are kept. Equal settings have equal JSON.
    """
    values = json.loads(settings_json) | dict(changes)
    merged_json = json.dumps(
        {name: value for name, value in values.items() if value is not None}, sort_keys=True
    )
    parse_settings(merged_json)  # an invalid value would fail every later read
    return merged_json
