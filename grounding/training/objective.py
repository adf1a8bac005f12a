"""What one network is trained on: the loss of the settings, and the terms that teach absence."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from grounding.data.collating import LabelledBatch
from grounding.model.loss import Loss
from grounding.model.ours.nowhere import given, less_the_gone, nowhere_loss, with_nowhere
from grounding.model.ours.presence import presence_head, presence_logits, presence_loss
from grounding.model.ours.roles import role_loss
from grounding.model.targets import TargetRule, targets_for


class Objective:
    """One batch, made ready once for all the members of an ensemble.

    Args:
        reasons: whether absent phrases stay in their chains. The `loss` still sees only those that have a box.
        sees_absence: whether the data has absent phrases. A batch with none would then tip the balance of presence.
        learns_roles: whether to train what tells a denial or a description. Only composed captions mark those.
    """

    def __init__(
        self, item: LabelledBatch, rule: TargetRule, loss: Loss, reasons: bool, sees_absence: bool, learns_roles: bool
    ) -> None:
        self.item, self.loss, self.sees_absence, self.learns_roles = item, loss, sees_absence, learns_roles
        captions, is_hit = item.batch.captions, item.is_hit
        self.rows = (is_hit | (item.facts.absent & torch.isin(captions, captions[is_hit]) & reasons)).nonzero()[:, 0]
        self.chained = item.select(self.rows)
        self.batch, self.gold = self.chained.trainable() if reasons else (self.chained.batch, self.chained.gold)
        self.targets = targets_for(rule, self.gold.iou, self.batch.candidates.mask) if len(self.rows) else None

    def __call__(self, network: nn.Module) -> dict[str, Tensor]:
        """The named terms. There are none if nothing can be learnt from."""
        presence, (absent, describes, _) = presence_logits(network, self.item.batch), self.item.facts
        terms, more = ({}, {}) if self.targets is None else self._of_chains(network, presence.detach(), self.targets)
        # A thing that one person lacks may well be elsewhere in the photo.
        known = ~(absent & describes)
        if presence_head(network) and (absent[known].any() or not self.sees_absence):
            more["presence"] = presence_loss(presence[known], absent[known])
        return (
            terms | more | ({"total": sum(more.values(), terms.get("total", presence.new_zeros(())))} if more else {})
        )

    def _of_chains(
        self, network: nn.Module, presence: Tensor, targets: Tensor
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """The terms of the `loss`, and those to add to its total."""
        chained, (absent, describes, denied), more = self.chained.batch, self.chained.facts, {}
        scores = network(chained)
        if scores.denied is not None or absent.any():
            # A model that cannot doubt would find an absent phrase infinitely surprising.
            whole = with_nowhere(chained, scores, presence[self.rows].clamp(-20, 20), denied)
            more["nowhere"] = nowhere_loss(chained, whole, absent)
            if scores.denied is not None and self.learns_roles:
                more["roles"] = role_loss(chained, scores, describes, denied)
            scores = less_the_gone(chained, given(chained, scores, whole, absent), absent)
        found = self.loss(self.batch, scores, self.gold, targets)
        return dict(found) if isinstance(found, Mapping) else {"total": found}, more
