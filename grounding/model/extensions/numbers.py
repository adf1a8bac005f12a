"""Numbers: how many things a plural names, and whether they are the outermost, as in "the two dogs on the right"."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from grounding.model.extensions.counting import log_evidence
from grounding.model.grounder import Vectors
from grounding.structures.batch import Batch, Gold, Scores

FEWEST = 2
# The last of them stands for any larger number too.
_NUMBERS = 7
_STATED = 0.6


class Numbers(NamedTuple):
    """[P, _NUMBERS] `logits` that a plural names 2, 3, ... things, by its words alone."""

    logits: Tensor

    def loss_terms(self, batch: Batch, gold: Gold, regression_weight: float, beta: float) -> dict[str, Tensor]:
        errors = functional.cross_entropy(self.logits, (gold.number - FEWEST).clamp(0, _NUMBERS - 1), reduction="none")
        return {"numbers": (errors * gold.several).mean()}

    @property
    def is_stated(self) -> Tensor:
        """[P], whether the words leave little doubt of the number."""
        return self.logits.softmax(1)[:, :-1].amax(1) > _STATED

    def log_prior(self, most: int) -> Tensor:
        """[P, most - 1], for each number from 2 to `most`."""
        columns = torch.arange(most - FEWEST + 1, device=self.logits.device).clamp_max(_NUMBERS - 1)
        shares = self.logits.softmax(1) / torch.bincount(columns)
        return shares[:, columns].log()


class NumberHead(nn.Module):
    """A candidate is one of the n outermost if fewer than n of its kind lie beyond it. The counting head knows that."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.outputs = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, _NUMBERS + 1))

    def forward(self, scores: Scores, batch: Batch, vectors: Vectors) -> Scores:
        """With its evidence added to the logits of the instances."""
        logits, weight = self.outputs(vectors.phrases).float().split([_NUMBERS, 1], 1)
        at_most = scores.extras["counts"].beyond.cumsum(2)[:, :, FEWEST - 1 :]
        is_among = functional.pad(at_most, (0, _NUMBERS - at_most.shape[2]), value=1.0)
        evidence = log_evidence((is_among * logits.detach().softmax(1)[:, None]).sum(2))
        instances = scores.extras["instances"]
        instances = instances._replace(logits=instances.logits + functional.softplus(weight - 3) * evidence)
        return scores.with_extra("instances", instances).with_extra("numbers", Numbers(logits))
