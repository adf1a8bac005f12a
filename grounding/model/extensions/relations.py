"""Landmarks: which of its kind is the nearest to another thing, the farthest, or the first to one side of it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from grounding.model.extensions.counting import distinct_peers, log_evidence, sameness
from grounding.model.grounder import Vectors
from grounding.structures.batch import Batch, Scores
from grounding.structures.boxes import centres_and_sides

# The nearest and the farthest; then the first to the left, above, to the right and below.
RELATIONS = 6


def _distances(boxes: Tensor, landmarks: Tensor) -> Tensor:
    """[E, K, K], between their edges and between their centres. The first alone is 0 for all that touch."""
    centres, sides = (part.mT[..., None] for part in centres_and_sides(boxes))
    other_centres, other_sides = (part.mT[:, :, None] for part in centres_and_sides(landmarks))
    shifts = (centres - other_centres).abs()
    gaps = (shifts - (sides + other_sides) / 2).clamp_min(0)
    return torch.hypot(*gaps.unbind(1)) + torch.hypot(*shifts.unbind(1))


@torch.no_grad()
def relation_chances(boxes: Tensor, chances: Tensor, landmarks: Tensor) -> Tensor:
    """[E, RELATIONS, K, K]: the chance that a candidate is of its kind, and that no other beats it to a landmark.

    Args:
        boxes, chances: [E, K, 4] candidates of each edge's parent, and the [E, K] chance that each is of its kind.
        landmarks: [E, K, 4] candidates of its child.
    """
    others, rows = distinct_peers(boxes, chances)
    # [E, K, M]. A sum of these over some peers is the log of the chance that none of them is there.
    is_missing = (1 - others).clamp_min(1e-4).log()

    def of_peers(values: Tensor) -> Tensor:
        return values.gather(1, rows[:, :, None].expand(-1, -1, values.shape[2]))

    is_no_landmark, distances = 1 - sameness(boxes, landmarks), _distances(boxes, landmarks)
    is_rival = of_peers(is_no_landmark)
    is_nearer = of_peers(distances)[:, None] < distances[:, :, None]
    none_nearer = (is_missing[:, :, None] @ (is_nearer * is_rival[:, None]))[:, :, 0]
    unbeaten = [none_nearer.exp(), (is_missing @ is_rival - none_nearer).exp()]

    centres, other_centres = (centres_and_sides(own)[0] for own in (boxes, landmarks))
    for sign, axis in ((1, 0), (1, 1), (-1, 0), (-1, 1)):
        places = sign * centres[:, :, axis, None]
        is_before = places < sign * other_centres[:, None, :, axis]
        none_between = (is_missing * (places < of_peers(places).mT)) @ (of_peers(is_before) * is_rival)
        unbeaten.append(none_between.exp() * is_before)
    return torch.stack(unbeaten, 1) * (chances[:, :, None] * is_no_landmark)[:, None]


class RelationHead(nn.Module):
    """The words of an edge weigh each relation, and τ gains the log chance that it holds.

    Plain distance would drag both boxes towards any stray candidate. A rank among the likely things cannot.
    """

    def __init__(self, context_size: int, width: int) -> None:
        super().__init__()
        # A constant input stands beside the context, so that no context at all is a case like the others.
        self.weights = nn.Sequential(nn.Linear(context_size + 1, width), nn.GELU(), nn.Linear(width, RELATIONS))

    def forward(self, scores: Scores, batch: Batch, vectors: Vectors) -> Scores:
        assert scores.transitions is not None
        boxes, edges = batch.candidates.boxes, batch.edges()
        peers = scores.extras["counts"].peers.detach().sigmoid() * batch.candidates.mask
        evidence = log_evidence(relation_chances(boxes[edges], peers[edges], boxes[batch.children()]))
        weights = functional.softplus(self.weights(functional.pad(vectors.contexts, (0, 1), value=1.0)).float() - 4)
        return scores._replace(transitions=scores.transitions + (weights[:, :, None, None] * evidence).sum(1))
