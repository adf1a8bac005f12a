"""Stored settings may come from anyone. Without consent they import nothing foreign, and choose no path to write."""

import importlib
import inspect
import logging
import re
from collections.abc import Iterator, Sequence
from typing import Any

from grounding.errors import GroundingError
from grounding.runs.settings import GROUNDER, PARTS, Settings

log = logging.getLogger(__name__)

LIGHTNING = ("trainer", "callbacks")
# What makes a class of ours fit for each group, so that stored settings cannot construct just any.
_METHODS = {
    "data": ("read",),
    "regions": ("extract", "fill"),
    "network": ("forward",),
    "emissions": ("forward",),
    "transitions": ("forward",),
    "targets": ("__call__",),
    "loss": ("__call__",),
}
_LIGHTNING_OWN = re.compile(r"pytorch_lightning\.(callbacks|profilers)\.[A-Z]\w+")
# Any other text that a constructor is handed might be a path.
_NEVER_A_PATH = frozenset(
    """profiler deterministic gradient_clip_algorithm max_time val_check_interval monitor mode
    logging_interval annealing_strategy duration interval""".split()  # noqa: SIM905
)


def _leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, (*path, key))
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(inner, path)
    else:
        yield path, value


def _is_our_part(target: str, group: str) -> bool:
    module, _, name = target.rpartition(".")
    if not re.fullmatch(r"grounding\.(data|regions|model)(\.\w+)*", module):
        return False
    if (group, target) == ("network", GROUNDER):
        return True
    try:
        found = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError):
        return False
    ours = inspect.isclass(found) and found.__module__.startswith("grounding.")
    return ours and any(method in vars(base) for base in found.__mro__ for method in _METHODS[group])


def _risks(settings: Settings, groups: Sequence[str]) -> list[tuple[tuple[str, ...], str]]:
    """The key and the value of each foreign class, and of each text that no schema of ours has checked."""
    plain = settings.plain()
    found: list[tuple[tuple[str, ...], str]] = []
    for group in groups:
        own = getattr(settings, group)
        if group in PARTS and not _is_our_part(own.target, group):
            found.append(((group, "_target_"), own.target))
        for key in own if group == "callbacks" else own.model_extra:
            for path, value in _leaves(plain[group][key], (group, key)):
                if path[-1] == "_target_":
                    is_safe = group in LIGHTNING and bool(_LIGHTNING_OWN.fullmatch(str(value)))
                else:
                    is_safe = not isinstance(value, str) or (group in LIGHTNING and path[-1] in _NEVER_A_PATH)
                found += [] if is_safe else [(path, str(value))]
    for name in settings.mix if "data" in groups else ():
        found += [(("mix", name, *path[1:]), value) for path, value in _risks(settings.of_set(name), ["data"])]
    return found


def outside_classes(settings: Settings) -> list[str]:
    """Nothing outside this package is imported to find them."""
    return list(dict.fromkeys(value for path, value in _risks(settings, PARTS + LIGHTNING) if path[-1] == "_target_"))


def admitted(stored: Settings, trust: bool, source: object, needed: Sequence[str]) -> Settings:
    """Settings that are safe to act on. A risk in a `needed` group is refused, and one for Lightning is left out."""
    if trust:
        return stored
    if risks := _risks(stored, needed):
        named = ", ".join(f"{'.'.join(path)}={value:.200}" for path, value in risks)
        raise GroundingError(
            f"{source} has {named}. Following that could run code from outside this package, or write anywhere. "
            "If you trust it, add trust=true (--trust for predict, report and demo; trust=True in Python)."
        )
    values = stored.plain()
    for (group, key, *_), _ in _risks(stored, LIGHTNING):
        values[group].pop(key, None)
    # A file may point to a cache that is already on this machine, and cannot start one.
    if stored.cache_dir and not any(stored.cache.glob("regions/*/store.json")):
        log.debug("%s holds no cache, so the user's cache folder takes its place.", stored.cache)
        values["cache_dir"] = None
    return Settings.model_validate(values)
