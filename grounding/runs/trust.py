"""Stored settings name classes, and importing a class runs its code. So those of other packages need consent."""

import importlib
import inspect
import re
from collections.abc import Iterator, Sequence
from typing import Any

from grounding.errors import GroundingError
from grounding.runs.settings import PARTS, Settings

# What makes a class of ours fit for each group, so that stored settings cannot construct just any.
_METHODS = {
    "data": ("read",),
    "regions": ("extract", "fill"),
    "network": ("forward",),
    "targets": ("__call__",),
    "loss": ("__call__",),
}
_LIGHTNING_OWN = re.compile(r"pytorch_lightning\.(callbacks|profilers)\.[A-Z]\w+")


def _targets(value: Any) -> Iterator[str]:
    if isinstance(value, dict) and "_target_" in value:
        yield str(value["_target_"])
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _targets(inner)


def _is_our_part(target: str, group: str) -> bool:
    module, _, name = target.rpartition(".")
    if not re.fullmatch(r"grounding\.(data|regions|model)(\.\w+)*", module):
        return False
    try:
        found = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError):
        return False
    ours = inspect.isclass(found) and found.__module__.startswith("grounding.")
    return ours and any(method in vars(base) for base in found.__mro__ for method in _METHODS[group])


def outside_classes(settings: Settings, groups: Sequence[str] | None = None) -> list[str]:
    """In these groups, or in all. Nothing outside this package is imported to find them."""
    found = []
    for group, values in settings.plain().items():
        if groups and group not in groups:
            continue
        targets = list(_targets(values))
        if group in PARTS:
            found += targets[1:] if _is_our_part(targets[0], group) else targets
        else:
            found += [target for target in targets if not _LIGHTNING_OWN.fullmatch(target)]
    return list(dict.fromkeys(found))


def check_trust(settings: Settings, trust: bool, source: object, groups: Sequence[str] | None = None) -> None:
    if not trust and (classes := outside_classes(settings, groups)):
        raise GroundingError(
            f"{source} names {', '.join(classes)}, from outside this package, and opening it would run that code. "
            "If you trust it, add trust=true (--trust for predict, report and demo; trust=True in Python)."
        )
