"""From Hydra's composed config to checked settings."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from grounding.errors import GroundingError, first_line
from grounding.files import validated
from grounding.settings import Settings

log = logging.getLogger(__name__)

_PACKAGE = Path(__file__).resolve().parents[1]
# Inside the package in a wheel, and beside it in a checkout.
CONFIGS = str(_PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs")

_COMMAND_KEYS = ("output_dir", "resume", "checkpoint", "split")


def _plain(config: DictConfig) -> dict[str, Any]:
    try:
        values: Any = OmegaConf.to_container(config, resolve=True)
    except OmegaConfBaseException as error:
        raise GroundingError(f"Settings: {first_line(error)}") from None
    return {key: value for key, value in values.items() if key not in _COMMAND_KEYS}


def _checked(values: dict[str, Any]) -> Settings:
    """Validate, and make paths absolute so that the run can be resumed or evaluated from any folder."""
    settings = validated(Settings, values, "Settings")
    paths = [(settings.data, "root"), (settings.data, "images"), (settings.data, "splits")]
    paths += [(settings.regions, "source"), (settings, "cache_dir")]  # type: ignore[list-item]
    models = [(settings.encoder, "name"), (settings.regions, "model")]
    for group, key in paths + [
        (group, key) for group, key in models if Path(getattr(group, key)).expanduser().is_dir()
    ]:
        if value := getattr(group, key):
            setattr(group, key, os.path.abspath(Path(value).expanduser()))  # noqa: PTH100  (links stay as typed)
    return settings


def settings_of(config: DictConfig) -> Settings:
    return _checked(_plain(config))


def named_keys() -> list[str]:
    """The keys and groups that the command line overrides."""
    overrides = OverridesParser.create().parse_overrides(list(HydraConfig.get().overrides.task))
    return [override.key_or_group for override in overrides]


def overridden(saved: Settings, config: DictConfig, keys: Sequence[str]) -> Settings:
    """Saved settings, with these keys or groups taken from `config`."""
    values, given = saved.plain(), _plain(config)
    if saved.cache_dir and "cache_dir" not in keys and not saved.cache.parent.is_dir():
        log.warning("%s is not on this machine, so the user's cache folder takes its place.", saved.cache)
        values["cache_dir"] = None
    for key in keys:
        if key in ("experiment", "model"):
            raise GroundingError(
                f"{key}= cannot change a model that exists. Override single keys, such as model.decoder."
            )
    # Naming a group brings only what that group decides, and nothing if the run already has that choice.
    taken = [key for key in keys if key not in ("trainer", "data", "regions", "logger")]
    if "trainer" in keys:
        taken += [f"trainer.{key}" for key in ("accelerator", "devices", "num_nodes", "strategy", "precision")]
    if "data" in keys and given["data"]["format"] != saved.data.format:
        taken += [f"data.{key}" for key in ("format", "root", "images", "splits", "scenes")]
    if "regions" in keys and given["regions"]["kind"] != saved.regions.kind:
        taken.append("regions")
    for key in taken:
        *groups, last = key.split(".")
        source, target = given, values
        for group in groups:
            source, target = source.get(group, {}), target.get(group) or {}
        if last in source:
            target[last] = source[last]
    return _checked(values)


def job_number() -> int:
    return HydraConfig.get().job.num


def in_sweep() -> bool:
    return HydraConfig.get().mode == RunMode.MULTIRUN


def output_folder(config: DictConfig, settings: Settings) -> Path:
    """The run's own folder, or this job's folder inside the sweep's."""
    if not in_sweep():
        return Path(str(config.output_dir)).expanduser()
    if settings.trainer.strategy != "auto" or settings.trainer.devices != 1:
        raise GroundingError(
            "DDP starts each process with the whole command line, so it cannot run a sweep. Loop in the shell."
        )
    return Path(HydraConfig.get().runtime.output_dir)
