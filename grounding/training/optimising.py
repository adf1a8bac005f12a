"""The optimiser of a run, and its schedule."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from pytorch_lightning import Trainer
from torch import nn

from grounding.errors import GroundingError
from grounding.runs.settings import Settings
from grounding.training.callbacks.budget import total_steps

_WARM_UP = 0.05

Named = Iterable[tuple[str, nn.Parameter]]


def _by_part(parameters: Named, parts: Mapping[str, float]) -> dict[str, list[nn.Parameter]]:
    """Each goes to the outermost of the submodules named in `parts` that holds it, or else under no name."""
    groups: dict[str, list[nn.Parameter]] = {part: [] for part in ("", *parts)}
    for name, value in parameters:
        groups[next((part for part in name.split(".") if part in parts), "")].append(value)
    return groups


def optimiser_for(parameters: Named, settings: Settings, trainer: Trainer) -> Any:
    """In the form that `configure_optimizers` returns."""
    own, rates = settings.optimizer, {"bert": settings.encoder.lr}
    # Only where there is one, since a stored optimiser must have the groups that it had.
    rates |= {"backbone": settings.image_encoder.lr} if settings.image_encoder.finetune else {}
    rates = dict.fromkeys(own.decays, own.lr) | rates | own.rates
    parts = _by_part(parameters, rates)
    for key, named in (("rates", own.rates), ("decays", own.decays)):
        if empty := [part for part in named if not parts[part]]:
            raise GroundingError(f"optimizer.{key}.{empty[0]} names no part of this network, such as `emissions`.")
    groups = [
        {"params": values, "lr": rates.get(part, own.lr), "weight_decay": own.decays.get(part, own.weight_decay)}
        for part, values in parts.items()
    ]
    # Lightning refuses to clip the gradients of a fused optimiser under mixed precision.
    fused = not (trainer.gradient_clip_val and "mixed" in trainer.precision)
    optimizer = torch.optim.AdamW(groups, own.lr, own.betas, weight_decay=own.weight_decay, fused=fused)
    if own.schedule == "constant":
        return optimizer
    steps = total_steps(trainer)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: max(min((step + 1) / (_WARM_UP * steps), 1 - step / steps), 0)
    )
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
