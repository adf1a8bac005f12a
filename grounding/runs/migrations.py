"""Reading the settings of every released format."""

from typing import Any

from grounding.errors import GroundingError, check_format_version
from grounding.io.files import validated
from grounding.runs.aliases import BUILTIN, SHORT_NAMES, translated
from grounding.runs.settings import Settings

# Of run folders and checkpoints alike. Version 2 differs only in spellings, which `translated` knows.
FORMAT_VERSION = 3


def _from_version_1(values: dict[str, Any]) -> dict[str, Any]:
    """It had short names only."""
    parts = {"loss": {"_target_": "grounding.model.losses.SoftLabelLoss"}, "callbacks": {}, "init": None}
    for key, part in SHORT_NAMES.items():
        group, field = key.split(".")
        parts[part] = values.get(part, {}) | {"_target_": BUILTIN[part][values[group][field]]}
    return values | parts


def stored_settings(values: Any, version: object, source: object) -> Settings:
    """As plain data: nothing in them is resolved or imported."""
    check_format_version(version, FORMAT_VERSION, source)
    try:
        return validated(Settings, translated(_from_version_1(values) if version == 1 else values), source)
    except (KeyError, TypeError, AttributeError) as error:
        raise GroundingError(f"{source} is damaged: its settings are wrong at {error}. Restore the file.") from None
