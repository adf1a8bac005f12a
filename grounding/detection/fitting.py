"""Fitting a probe's two linear maps to regions whose gold boxes are known. Several folds are fitted at once."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from grounding.detection.calibration import Platt
from grounding.detection.views import AugmentedRegions
from grounding.structures.boxes import HIT_IOU, apply_offsets, encode_offsets, iou, overlaps, stacked
from grounding.structures.objects import AnnotatedPhoto

# A region that overlaps a gold box this much learns to move onto it.
_NEAR_IOU = 0.4
_HARD_SHARE = 0.1
# 0.5 would give every direction of the features the same weight, and 0 would leave the loud ones in charge.
_WHITENING = 0.35
_STEPS = 30
_GAIN_PENALTY, _BIAS_PENALTY, _CALIBRATION_PENALTY = 20.0, 0.4, 2.0


class Rows(NamedTuple):
    """A sample of R regions, for C classes.

    Attributes:
        detected: [R, C], the detector's logits.
        targets: [R, C], the IoU with a gold box of the class where that is a hit, and otherwise 0.
        weights: [R, C], how many regions each stands for. It is 0 where nothing is known of the class.
        gold, overlap: the [R, 4] nearest gold box of any class, and the [R] IoU with it.
        photos: [R], the number of each one's photo.
    """

    features: Tensor
    boxes: Tensor
    detected: Tensor
    targets: Tensor
    weights: Tensor
    gold: Tensor
    overlap: Tensor
    photos: Tensor


def sampled(
    number: int,
    photo: AnnotatedPhoto,
    augmented: AugmentedRegions,
    names: Sequence[str],
    queries: Tensor,
    most: int,
    seed: int,
) -> Rows:
    """About `most` of a photo's regions. Those near an object, or that the detector likes, are taken more often."""
    regions, frame = augmented.regions, torch.tensor([photo.width, photo.height] * 2)
    detected = regions.logits(queries).T
    gold = stacked([[one.box for one in photo.annotations]])[0] / frame
    columns = torch.tensor([names.index(one.label) for one in photo.annotations] or [0])
    ignored = torch.tensor([one.ignored for one in photo.annotations] or [False])
    overlap, inside, _ = overlaps(regions.boxes, gold)
    overlap = overlap * ~ignored

    def by_class(values: Tensor) -> Tensor:
        return torch.zeros_like(detected).scatter_reduce(1, columns.expand_as(values), values, "amax")

    best, (nearest, which) = by_class(overlap), overlap.max(1)
    known = torch.tensor([name in photo.checked for name in names]) & (
        (by_class(inside * ignored) < 0.5) | (best >= HIT_IOU)
    )
    liked = detected.amax(1)
    share = torch.where((nearest > _NEAR_IOU) | (liked > liked.quantile(1 - _HARD_SHARE)), 4.0, 1.0)
    share = (share * most / share.sum()).clamp_max(1)
    # Many views of one photo are hardly more evidence than two.
    weights = known / share[:, None] / min(len(augmented.frames), 2)
    rows = Rows(
        *(regions.features, regions.boxes, detected, best * (best >= HIT_IOU), weights, gold[which], nearest),
        torch.full_like(which, number),
    )
    taken = torch.rand(len(share), generator=torch.Generator().manual_seed(number + 100_003 * seed)) < share
    return Rows(*(part[taken] for part in rows))


class Fitter:
    """Each fit has F `folds`, given as [F, R]: the rows that each may learn from."""

    def __init__(self, rows: Rows) -> None:
        self.rows, features = rows, rows.features.float()
        self.mean = features.mean(0)
        features = features - self.mean
        variances, directions = torch.linalg.eigh(features.T @ features / len(features))
        variances = variances.clamp_min(1e-12)
        scales = (variances + 0.1 * variances.mean()) ** -_WHITENING
        self.basis = directions * scales / (scales.square() @ variances).sqrt()
        self.inputs = features @ self.basis

    def box_heads(self, folds: Tensor, penalty: float) -> Tensor:
        """[F, D + 1, 4], by ridge regression towards leaving each box where it is."""
        near = self.rows.overlap > _NEAR_IOU
        inputs = functional.pad(self.inputs[near], (0, 1), value=1.0)
        wanted, heads = encode_offsets(self.rows.boxes[near], self.rows.gold[near]), []
        for weights in folds[:, near] * self.rows.overlap[near].square():
            weighted = inputs.T * weights
            solved = torch.linalg.solve(weighted @ inputs + penalty * torch.eye(len(weighted)), weighted @ wanted)
            head = self.basis @ solved[:-1]
            heads.append(torch.cat([head, solved[-1:] - self.mean[None] @ head]))
        return torch.stack(heads)

    def box_fit(self, heads: Tensor, folds: Tensor) -> float:
        """How well each head places the boxes of the rows that it did not learn from."""
        total = 0.0
        for head, fold in zip(heads, folds, strict=True):
            own = Rows(*(part[~fold & (self.rows.overlap > _NEAR_IOU)] for part in self.rows))
            moved = apply_offsets(own.boxes, own.features.float() @ head[:-1] + head[-1])
            total += float(iou(moved[:, None], own.gold[:, None]).flatten() @ own.overlap.square())
        return total

    def corrections(self, folds: Tensor, penalties: Sequence[float]) -> Iterator[Tensor]:
        """[F, C, D + 2] for each L2 penalty on the correction. Each fit starts from the one before."""
        rows, shape = self.rows, (len(folds), self.rows.detected.shape[1])
        middle = rows.detected.mean(0)
        detected, centred = rows.detected[:, None], (rows.detected - middle)[:, None]
        counts, targets = folds.T[:, :, None] * rows.weights[:, None], rows.targets[:, None]
        # The scales give the three kinds of weight a like curvature, which L-BFGS needs.
        scales = (3.0, 0.1, 0.5)
        free = [torch.zeros(size) for size in ((self.inputs.shape[1], *shape), shape, shape)]
        for penalty in penalties:

            def loss(penalty: float = penalty) -> Tensor:
                """The sigmoid loss, whose gradient is p - q as the CRF's is. Writing that out halves the time."""
                weights, gain, bias = (scale * part for scale, part in zip(scales, free, strict=True))
                logits = (
                    (self.inputs @ weights.flatten(1))
                    .view(-1, *shape)
                    .add_(detected)
                    .addcmul_(centred, gain)
                    .add_(bias)
                )
                total = ((functional.softplus(logits) - targets * logits) * counts).sum()
                errors = logits.sigmoid_().sub_(targets).mul_(counts)
                gradients = (
                    (self.inputs.T @ errors.flatten(1)).view_as(weights),
                    (errors * centred).sum(0),
                    errors.sum(0),
                )
                for part, scale, gradient, strength in zip(
                    free, scales, gradients, (penalty, _GAIN_PENALTY, _BIAS_PENALTY), strict=True
                ):
                    total += strength / 2 * (scale * part).square().sum()
                    part.grad = scale * (gradient + strength * scale * part)
                return total

            torch.optim.LBFGS(free, max_iter=_STEPS, history_size=8, line_search_fn="strong_wolfe").step(loss)
            weights, gain, bias = (scale * part for scale, part in zip(scales, free, strict=True))
            weights = weights.movedim(0, 2) @ self.basis.T
            yield torch.cat([weights, gain[..., None], (bias - gain * middle - weights @ self.mean)[..., None]], 2)


@torch.enable_grad()
def platt_scaling(logits: Tensor, right: Tensor, prior: Platt) -> tuple[float, float]:
    """Its slope and its intercept. With few boxes they stay near the `prior`."""
    usual = torch.tensor(prior[:2])
    line = usual.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([line], max_iter=50, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        total = functional.binary_cross_entropy_with_logits(line[0] * logits + line[1], right, reduction="sum")
        total = total + _CALIBRATION_PENALTY / 2 * (line - usual).square().sum()
        total.backward()
        return total

    optimizer.step(loss)
    # A slope of zero or below would undo the order of the boxes.
    return max(line[0].item(), 0.1), line[1].item()
