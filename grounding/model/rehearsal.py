"""Learning without forgetting: a loss that holds a fine-tuned network to the scores that it started with."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from grounding.model.extensions.presence import presence_head
from grounding.structures.batch import Batch, Scores

# Against the loss on the new data.
_WEIGHT = 10.0


def rehearsal_loss(network: nn.Module, start: nn.Module, batch: Batch) -> Tensor:
    """The KL from the start's boxes, pairs of boxes, roles and presence to the network's, for each phrase."""
    with torch.no_grad():
        before = start.eval()(batch)
    now = network(batch)
    total = _divergence(before.emissions, now.emissions)
    if now.transitions is not None:
        total = total + _divergence(_pairs(batch, before), _pairs(batch, now))
    if "roles" in now.extras:
        follows, (old, new) = batch.follows(), (scores.extras["roles"] for scores in (before, now))
        total = total + _binary_divergence(old.denied, new.denied) + (old.links - new.links).abs().sum()
        total = total + _binary_divergence(old.describes[follows], new.describes[follows])
    if (old_head := presence_head(start)) and (new_head := presence_head(network)):
        total = total + _binary_divergence(old_head(batch).detach(), new_head(batch))
    return _WEIGHT * total / len(batch.captions)


def _pairs(batch: Batch, scores: Scores) -> Tensor:
    """[E, K * K] logits of each edge's pairs of boxes."""
    assert scores.transitions is not None
    emissions = scores.emissions
    return (emissions[batch.edges(), :, None] + scores.transitions + emissions[batch.children(), None]).flatten(1)


def _divergence(before: Tensor, now: Tensor) -> Tensor:
    """Summed over rows of logits, which are -inf in padding."""
    old, new = (logits.clamp_min(-1e4).log_softmax(1) for logits in (before, now))
    return functional.kl_div(new, old, reduction="sum", log_target=True)


def _binary_divergence(before: Tensor, now: Tensor) -> Tensor:
    return _divergence(*(functional.pad(logits[:, None], (0, 1)) for logits in (before, now)))
