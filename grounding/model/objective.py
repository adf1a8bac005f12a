"""What a network is trained on: from a batch and its gold boxes to the named terms of the loss."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from grounding.model.extensions.null_label import NullLabelTraining
from grounding.model.loss import Loss
from grounding.model.model import Model
from grounding.model.rehearsal import rehearsal_loss
from grounding.model.targets import TargetRule, targets_for
from grounding.structures.batch import LabelledBatch


class Objective(NamedTuple):
    targets: TargetRule
    loss: Loss
    null_label: NullLabelTraining | None = None

    def __call__(self, model: Model, item: LabelledBatch, start: Model | None = None) -> dict[str, Tensor]:
        """There are no terms if nothing can be learnt from. `start` gives the answers to any rehearsed phrases."""
        item = replace(item, batch=model.encoded(item.batch))
        if start is None or not (rehearsed := item.facts.rehearsed).any():
            return self._of_gold(model, item)
        batch, others = item.batch.select(rehearsed.nonzero()[:, 0]), (~rehearsed).nonzero()[:, 0]
        kept = torch.stack(
            [rehearsal_loss(own, old, batch) for own, old in zip(model.members, start.members, strict=True)]
        ).mean()
        terms = self._of_gold(model, item.select(others)) if len(others) else {}
        return terms | {"rehearsal": kept, "total": terms.get("total", 0) + kept}

    def _of_gold(self, model: Model, item: LabelledBatch) -> dict[str, Tensor]:
        """Each member of an ensemble has its own loss."""
        batch, gold = item.trainable()
        targets = targets_for(self.targets, gold, batch.candidates) if len(gold.iou) else None

        def terms_of(member: nn.Module) -> dict[str, Tensor]:
            if self.null_label:
                scores, more = self.null_label(member, item)
            else:
                scores, more = None if targets is None else member(batch), {}
            found = {} if scores is None or targets is None else self.loss(batch, scores, gold, targets)
            terms = dict(found) if isinstance(found, Mapping) else {"total": found}
            for name, term in more.items():
                terms |= {name: term, "total": terms.get("total", 0) + term}
            return terms

        each = list(map(terms_of, model.members))
        return {name: torch.stack([terms[name] for terms in each]).mean() for name in each[0]}
