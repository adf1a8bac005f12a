"""Reading the settings of every released format. A step gives each new key the value that keeps the old behaviour."""

import copy
from typing import Any

from grounding.errors import GroundingError, check_format_version
from grounding.io.files import validated
from grounding.runs.settings import Settings

# Of run folders and checkpoints alike.
FORMAT_VERSION = 2

_VERSION_1_CLASSES = {
    "scenes": "grounding.data.scenes.Scenes",
    "flickr30k": "grounding.data.readers.Flickr30k",
    "jsonl": "grounding.data.readers.JsonLines",
    "mdetr": "grounding.data.readers.Mdetr",
    "owlvit": "grounding.regions.owl.Owl",
    "shapes": "grounding.regions.shapes.ShapeExtractor",
    "imported": "grounding.regions.imported.source.ImportedRegions",
    "default": "grounding.model.grounder.Grounder",
    "paper": "grounding.model.paper.PaperGrounder",
    "zero_shot": "grounding.model.grounder.ZeroShot",
    "soft": "grounding.model.targets.SoftTargets",
    "hard": "grounding.model.targets.HardTargets",
}


def _from_version_1(values: dict[str, Any]) -> dict[str, Any]:
    values["data"]["_target_"] = _VERSION_1_CLASSES[values["data"]["format"]]
    values["regions"]["_target_"] = _VERSION_1_CLASSES[values["regions"]["kind"]]
    values["candidates"]["descriptions"] = values["encoder"]["bf16"] = False
    return values | {
        "network": {"_target_": _VERSION_1_CLASSES[values["model"]["architecture"]]},
        "targets": {"_target_": _VERSION_1_CLASSES[values["model"]["labels"]]},
        "loss": {"_target_": "grounding.model.losses.SoftLabelLoss"},
        "compose": {"captions": 0, "absent": 0},
        "callbacks": {},
        "init": None,
    }


def stored_settings(values: Any, version: object, source: object) -> Settings:
    check_format_version(version, FORMAT_VERSION, source)
    try:
        return validated(Settings, _from_version_1(copy.deepcopy(values)) if version == 1 else values, source)
    except (KeyError, TypeError) as error:
        raise GroundingError(f"{source} is damaged: its settings are wrong at {error}. Restore the file.") from None
