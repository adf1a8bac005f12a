"""From Hydra's composed config to checked settings."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from grounding.errors import GroundingError, first_line
from grounding.io.files import user_path, validated
from grounding.runs.settings import LOADING, PARTS, TARGET_RULES, Settings, defaults

if TYPE_CHECKING:
    from grounding.runs.checkpoint import Checkpoint

log = logging.getLogger(__name__)

_PACKAGE = Path(__file__).resolve().parents[1]
# Inside the package in a wheel, and beside it in a checkout.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
ConfigStore.instance().store("settings", defaults())
# `wandb agent` names its sweep in this variable, and waits to hear from the run.
OmegaConf.register_new_resolver(
    "wandb_default_mode", lambda: "online" if os.environ.get("WANDB_SWEEP_ID") else "offline", replace=True
)

_COMMAND_KEYS = ("output_dir", "resume", "checkpoint", "split", "trust")
_MODEL_PARTS = ("network", "emissions", "transitions", "targets", "loss")
# What init= takes from its checkpoint: all that shapes the network and its inputs, and how it was trained.
_INHERITED = ("regions", "candidates", "encoder", "image_encoder", "model", *_MODEL_PARTS, "protocol", "revisions")


def _plain(config: DictConfig) -> dict[str, Any]:
    try:
        values: Any = OmegaConf.to_container(config, resolve=True)
    except OmegaConfBaseException as error:
        raise GroundingError(f"Settings: {first_line(error)}") from None
    values["mix"] = {name: own for name, own in (values.get("mix") or {}).items() if own is not None}
    return {key: value for key, value in values.items() if key not in _COMMAND_KEYS}


def _checked(values: dict[str, Any], typed: Sequence[str] = ()) -> Settings:
    """Validate, and make paths absolute so that the run can be resumed or evaluated from any folder."""
    settings = validated(Settings, values, "Settings")
    if "model.labels" in typed and (labels := values["model"]["labels"]) != settings.model.labels:
        raise GroundingError(f"Settings: model.labels={labels} is not {settings.targets.target}. Give one of them.")
    paths: list[tuple[Any, str]] = [
        (data, key) for data in (settings.data, *settings.mix.values()) for key in ("root", "images", "splits")
    ]
    paths += [(settings.regions, "source"), (settings, "cache_dir"), (settings, "chunker")]
    names = [(settings.encoder, "name"), (settings.image_encoder, "name"), (settings.regions, "model")]
    paths += [(group, key) for group, key in names if user_path(getattr(group, key) or "").is_dir()]
    if settings.init != "shipped":
        paths.append((settings, "init"))
    for group, key in paths:
        if value := getattr(group, key):
            setattr(group, key, os.path.abspath(user_path(value)))  # noqa: PTH100  (links stay as typed)
    return settings


def path_override(key: str, path: Path | str) -> str:
    """KEY=PATH, quoted for Hydra whatever the path holds."""
    return f"{key}={QuotedString(str(path), Quote.single).with_quotes()}"


def named_keys(overrides: Sequence[str]) -> list[str]:
    """The keys and groups that these overrides set or remove."""
    return [override.key_or_group for override in OverridesParser.create().parse_overrides(list(overrides))]


def settings_of(config: DictConfig, keys: Sequence[str] = ()) -> "tuple[Settings, Checkpoint | None]":
    """The settings, and the checkpoint of `init`, whose model replaces the config's but for the named `keys`."""
    if config.task == "detection" and config.init is None:
        if "init" in keys:
            raise GroundingError("Settings: task=detection needs init. To train the grounder, add task=grounding.")
        config.init = "shipped"
    settings = _checked(_plain(config), keys)
    if settings.init is None:
        return settings, None
    # Imported late, so that a misspelt setting is answered before torch loads.
    from grounding.runs.checkpoint import checkpoint_path, load_checkpoint

    start = load_checkpoint(checkpoint_path(settings.init), config.trust)
    trained = start.card.settings.plain()
    return overridden(_checked(settings.plain() | {key: trained[key] for key in _INHERITED}), config, keys), start


def compose_settings(*overrides: str, in_sweep: bool = False) -> Settings:
    """The settings that `python train.py` would have with these overrides, for use from Python."""
    with hydra.initialize_config_dir(str(CONFIGS), version_base="1.3"):
        settings, _ = settings_of(hydra.compose("train", list(overrides)), keys := named_keys(overrides))
    from grounding.runs.usage import check_used

    check_used(settings, keys, in_sweep=in_sweep)
    return settings


def overridden(saved: Settings, config: DictConfig, keys: Sequence[str]) -> Settings:
    """Saved settings, with these keys or groups taken from `config`."""
    if "protocol" not in keys:
        # Other keys may refer to it, as early stopping does.
        config.protocol = saved.protocol
    values, given = saved.plain(), _plain(config)
    if saved.cache_dir and "cache_dir" not in keys and not saved.cache.parent.is_dir():
        log.warning("%s is not on this machine, so the user's cache folder takes its place.", saved.cache)
        values["cache_dir"] = None
    for key in {"experiment", "model"}.intersection(keys):
        raise GroundingError(f"{key}= cannot change a model that exists. Override single keys, such as model.decoder.")
    taken = [key for key in keys if key not in (*PARTS, "trainer", "logger")]
    given["targets"]["_target_"] = given["targets"]["_target_"] or TARGET_RULES.get(given["model"]["labels"], "")
    for part in _MODEL_PARTS:
        is_named = {part, f"{part}._target_", "model.labels" if part == "targets" else part}.intersection(keys)
        # The old class's own settings mean nothing to a new one.
        taken += [part] if is_named and given[part]["_target_"] != values[part]["_target_"] else []
    # Naming a group brings only what that group decides, and nothing if the run already has that choice.
    if "trainer" in keys:
        taken += [f"trainer.{key}" for key in ("accelerator", "devices", "num_nodes", "strategy", "precision")]
    if "data" in keys and given["data"]["_target_"] != saved.data.target:
        values |= {"task": given["task"], "data": given["data"] | {key: values["data"][key] for key in LOADING}}
    if "regions" in keys:
        chosen, stored = given["regions"], values["regions"]
        # Plain regions=owlvit does not undo a folder that stands in for its model.
        stands_in = chosen["model"] == defaults()["regions"]["model"] and Path(stored["model"]).is_absolute()
        is_same = chosen["_target_"] == stored["_target_"] and (chosen["model"] == stored["model"] or stands_in)
        taken += [] if is_same else ["regions"]
    for key in taken:
        _copy(key, given, values)
    return _checked(values, keys)


def _copy(key: str, source: dict[str, Any], target: dict[str, Any]) -> None:
    first, _, rest = key.partition(".")
    if first not in source:
        # Hydra's own keys, or one that ~KEY removed.
        target.pop(first, None)
    elif rest and isinstance(source[first], dict) and isinstance(target.get(first), dict):
        _copy(rest, source[first], target[first])
    else:
        target[first] = source[first]
