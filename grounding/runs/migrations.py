"""Every released format of run folders and checkpoints is turned into today's here, once, as it is read."""

import copy
import math
import re
from collections.abc import Mapping
from typing import Any

from grounding.errors import GroundingError, check_format_version
from grounding.io.files import validated
from grounding.runs.settings import READERS, TARGET_RULES, Settings

FORMAT_VERSION = 5

_REGIONS = {
    "owlvit": "grounding.regions.owl.Owl",
    "shapes": "grounding.regions.shapes.ShapeExtractor",
    "imported": "grounding.regions.imported.source.ImportedRegions",
}
_NETWORKS = {"default": "Grounder", "paper": "PaperGrounder", "zero_shot": "ZeroShot"}
_SETS = ("Coco", "Yolo", "Voc")
_MOVED = {
    "grounding.model.losses.SoftLabelLoss": "grounding.model.loss.SoftLabelLoss",
    "grounding.model.ours.loss.SoftLabelLoss": "grounding.model.loss.SoftLabelLoss",
    **{f"grounding.data.readers.{name}": READERS[name.lower()] for name in _SETS},
    **{f"grounding.data.readers.{name.lower()}.{name}": READERS[name.lower()] for name in _SETS},
    **{f"grounding.detection.sets.{name}": READERS[name.lower()] for name in _SETS},
    **{f"grounding.detection.sets.{name.lower()}.{name}": READERS[name.lower()] for name in _SETS},
}
# What held before a key existed, where that is not its default.
_BEFORE_THEY_EXISTED = {"candidates": {"descriptions": False}, "model": {"instances": False, "absent_below": 0.0}}


def _from_version_1(values: dict[str, Any]) -> None:
    """It had short names only."""
    values["data"]["_target_"] = READERS[values["data"]["format"]]
    values["regions"]["_target_"] = _REGIONS[values["regions"]["kind"]]
    values["network"] = {"_target_": "grounding.model." + _NETWORKS[values["model"]["architecture"]]}
    values |= {"targets": {"_target_": TARGET_RULES[values["model"]["labels"]]}, "loss": {}, "callbacks": {}}


def _follow_moved_classes(values: dict[str, Any]) -> None:
    for part in (values["data"], values["loss"], *values.get("mix", {}).values()):
        if part.get("_target_") in _MOVED:
            part["_target_"] = _MOVED[part["_target_"]]


def _from_version_3(values: dict[str, Any], learnt_classes: bool) -> None:
    """Version 2 differs from it only in the keys that it lacks and in where its classes were."""
    for group, earlier in (_BEFORE_THEY_EXISTED | {"compose": {}}).items():
        values[group] = earlier | values.get(group, {})
    model, trainer = values["model"], values["trainer"]
    for part in (values["network"], values["loss"]):
        if str(part.get("_target_")).startswith("grounding."):
            model |= {key: part.pop(key) for key in list(part) if key in model}

    network = values["network"]["_target_"]
    name = network.rpartition(".")[2] if network.startswith("grounding.") else None
    emissions, transitions = ("Bilinear", "Additive") if name == "PaperGrounder" else ("Gated", "Geometric")
    values["emissions"] = {"_target_": f"grounding.model.emissions.{emissions}Emissions"}
    values["transitions"] = {"_target_": f"grounding.model.transitions.{transitions}Transitions"}
    if name in _NETWORKS.values():
        values["network"]["_target_"] = (
            f"grounding.model.network.{'ZeroShot' if name == 'ZeroShot' else 'build_grounder'}"
        )
    if name in ("PaperGrounder", "ZeroShot"):
        model |= {
            "encoders": "paper",
            "attention_layers": 0,
            "reads_caption": False,
            "instances": False,
            "reasons": False,
        }

    is_class_set = values["data"]["_target_"].startswith("grounding.data.sets.") and values.get("init")
    is_jsonl = values["data"]["_target_"] == READERS["jsonl"]
    values["task"] = "detection" if is_class_set or (is_jsonl and learnt_classes) else "grounding"
    callbacks = trainer.get("callbacks") or []
    if isinstance(callbacks, dict):
        callbacks = [callbacks] if "_target_" in callbacks else list(callbacks.values())
    values["callbacks"] |= {f"of_trainer_{number}": one for number, one in enumerate(callbacks)}
    gone = "data.format regions.kind model.architecture model.pin_inertia trainer.callbacks trainer.default_root_dir"
    for key in (*gone.split(), "trainer.enable_checkpointing", "trainer.use_distributed_sampler"):
        values[key.partition(".")[0]].pop(key.partition(".")[2], None)


def stored_settings(values: Any, version: object, source: object, learnt_classes: bool = False) -> Settings:
    """As plain data: nothing in them is resolved or imported. Before version 4, the task was not among them."""
    check_format_version(version, FORMAT_VERSION, source)
    try:
        values = copy.deepcopy(values)
        if version == 1:
            _from_version_1(values)
        if version in (1, 2, 3, 4):
            _follow_moved_classes(values)
        if version in (1, 2, 3):
            _from_version_3(values, learnt_classes)
        if version in (1, 2, 3, 4):
            values["model"]["entities"] = values["model"].get("encoders") != "paper"
            values["rehearsal"] = 0
        return validated(Settings, values, source)
    except (KeyError, TypeError, AttributeError) as error:
        raise GroundingError(f"{source} is damaged: its settings are wrong at {error}. Restore the file.") from None


def stored_card(card: Mapping[str, Any], source: object) -> dict[str, Any]:
    """The fields of `ModelCard`."""
    fields, version = dict(card), card.get("format_version")
    lessons = fields.pop("lessons", [])
    settings = stored_settings(card.get("settings"), version, source, bool(lessons) and not card.get("chain_labels"))
    if version in (1, 2, 3):
        # The networks of version 2 answered every label.
        fields.setdefault("chain_labels", settings.data.is_own)
        fields["probes"] = [one | {"prompts": [_prompt(words) for _, words in one["classes"]]} for one in lessons]
    del fields["format_version"]
    return fields | {"settings": settings}


def _prompt(words: str) -> str:
    """What the detector was asked in version 3, which the probes of that version correct."""
    first, *rest = words.replace("-", " ").replace("_", " ").split() or [""]
    if rest and first.lower() in ("every", "each", "all"):
        return _prompt(" ".join(rest))
    articles = "a an the this these those his her its their my your our some another"
    return " ".join(["a photo of" if rest and first.lower() in articles.split() else "a photo of a", first, *rest])


def stored_weights(weights: dict[str, Any], version: int, prefix: str = "") -> dict[str, Any]:
    """Before version 5, a lone network was no member, and any network behind an image encoder was its `network`.

    A presence head then weighed all the candidates alike.
    """
    if version >= 5:
        return weights
    has_image_encoder = any(name.startswith(f"{prefix}image_encoder.project.") for name in weights)
    moved = {}
    for name, weight in weights.items():
        if name.startswith(prefix) and not (has_image_encoder and name.startswith(f"{prefix}image_encoder.")):
            name = name.removeprefix(f"{prefix}network." if has_image_encoder else prefix)
            name = prefix + (name if re.match(r"members\.\d", name) else f"members.0.{name}")
        moved[name] = weight
        if name.endswith(".presence.cues.spread"):
            moved[name.replace("cues.spread", "sharpness")] = weight.new_zeros(())
    return moved


def stored_checkpoint(content: dict[str, Any], version: int) -> dict[str, Any]:
    """All that Lightning saved. Version 1 saved only at the end of an epoch."""
    content["state_dict"] = stored_weights(content["state_dict"], version, "model.")
    if version == 1:
        content["progress"] = {
            "steps": content["global_step"],
            "epochs": content["epoch"] + 1,
            "batches": 0,
            "ended": False,
        }
    return content


def best_score_of_version_1(last: Mapping[str, Any]) -> float:
    """It kept that in the last checkpoint, and not in the best."""
    return last.get("callbacks", {}).get("KeepBestAndLast", {}).get("best", -math.inf)
