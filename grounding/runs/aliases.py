"""Every other spelling of a setting, typed or stored, is translated here. What comes out is what a run uses."""

import copy
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from grounding.errors import GroundingError

_PACKAGE = Path(__file__).resolve().parents[1]
# Inside the package in a wheel, and beside it in a checkout.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
BUILTIN: dict[str, dict[str, str]] = yaml.safe_load((CONFIGS / "builtin.yaml").read_bytes())["builtin"]

# Each picks a part's class from `BUILTIN`. The class is the setting, and its short name follows it.
SHORT_NAMES = {
    "data.format": "data",
    "regions.kind": "regions",
    "model.architecture": "network",
    "model.labels": "targets",
}
MOVED_CLASSES = {
    "grounding.model.grounder.Grounder": "grounding.model.ours.grounder.Grounder",
    "grounding.model.grounder.ZeroShot": "grounding.model.ours.grounder.ZeroShot",
    "grounding.model.paper.PaperGrounder": "grounding.model.network.PaperGrounder",
    "grounding.model.losses.SoftLabelLoss": "grounding.model.ours.loss.SoftLabelLoss",
}
# A stored run or a user's own model file may be older than these keys. It then means what held before they existed.
_BEFORE_THEY_EXISTED: dict[str, dict[str, Any]] = {
    "candidates": {"descriptions": False, "colours": False},
    "data": {"prompts": None},
    "compose": {"captions": 0, "absent": 0, "logic": 0},
    "encoder": {"bf16": False},
    "model": {
        "members": 1,
        "reads_caption": False,
        "instances": False,
        "reasons": False,
        "absent_below": 0.0,
        "pin_inertia": 0.0,
        "voting_weight": 0.0,
        "voting_iou": 0.5,
        "regressed": "hits",
    },
    "optimizer": {"rates": {}},
}
_ONLY_IN_THE_DEFAULT_NETWORK = {"attention_layers": 0, "reads_caption": False, "instances": False, "reasons": False}


def translated(values: dict[str, Any], typed: Collection[str] = ()) -> dict[str, Any]:
    """Where spellings disagree one of them wins, unless the user has just `typed` the one that would be lost."""
    values = copy.deepcopy(values)
    values.setdefault("effort", "normal")
    values["mix"] = {
        name: _with_reader(name, own) for name, own in (values.get("mix") or {}).items() if own is not None
    }
    for group, earlier in _BEFORE_THEY_EXISTED.items():
        values[group] = earlier | values.get(group, {})
    for part in (*SHORT_NAMES.values(), "loss"):
        values[part]["_target_"] = MOVED_CLASSES.get(values[part]["_target_"], values[part]["_target_"])
    for key, part in SHORT_NAMES.items():
        _name_the_class(values, key, part, typed)

    model = values["model"]
    for part in ("network", "loss"):
        if str(values[part]["_target_"]).startswith("grounding."):
            for key in [key for key in values[part] if key in model]:
                value = values[part].pop(key)
                if f"model.{key}" in typed and model[key] != value:
                    raise GroundingError(f"Settings: {part}.{key} and model.{key} are one setting. Give it once.")
                model[key] = value
    if model["architecture"] in ("paper", "zero_shot"):
        for key, off in _ONLY_IN_THE_DEFAULT_NETWORK.items():
            if model[key] and f"model.{key}" in typed:
                raise GroundingError(f"Settings: the {model['architecture']} network has no model.{key}. Leave it out.")
            model[key] = off
    # It is always the run folder.
    values["trainer"].pop("default_root_dir", None)
    return values


def _with_reader(name: str, mixed: Any) -> dict[str, Any]:
    if not isinstance(mixed, dict) or not (mixed.get("_target_") or mixed.get("format") in BUILTIN["data"]):
        raise GroundingError(f"Settings: +mix.{name}.format must be one of {', '.join(BUILTIN['data'])}.")
    return mixed | {"_target_": mixed.get("_target_") or BUILTIN["data"][mixed["format"]]}


def _name_the_class(values: dict[str, Any], key: str, part: str, typed: Collection[str]) -> None:
    (group, field), target = key.split("."), values[part]["_target_"]
    if BUILTIN[part].get(values[group][field], target) != target:
        name = next((name for name, ours in BUILTIN[part].items() if ours == target), None)
        if name and key in typed:
            raise GroundingError(f"Settings: {key}={values[group][field]} is not {part}._target_={target}. Give one.")
        values[group][field] = name
