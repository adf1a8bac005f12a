"""The CRF as one would first write it."""

import torch
from torch import Tensor


def _expected_score(emissions: Tensor, transitions: Tensor, targets: Tensor) -> Tensor:
    pairs = (targets[:, :-1, None, :] @ transitions @ targets[:, 1:, :, None]).sum((1, 2, 3))
    return pairs + (targets * emissions - targets.xlogy(targets)).sum((1, 2))


def batched_loss(emissions: Tensor, transitions: Tensor, targets: Tensor, lengths: Tensor | None = None) -> Tensor:
    active = (
        None
        if lengths is None
        else (torch.arange(targets.shape[1], device=lengths.device) < lengths[:, None])[..., None]
    )
    alpha = emissions[:, 0]
    for position, (edge, emission) in enumerate(zip(transitions.unbind(1), emissions.unbind(1)[1:], strict=True), 1):
        extended = (alpha[:, :, None] + edge).logsumexp(1) + emission
        alpha = extended if active is None else extended.where(active[:, position], alpha)
    return alpha.logsumexp(1) - _expected_score(emissions, transitions, targets if active is None else targets * active)


def torch_struct_loss(emissions: Tensor, transitions: Tensor, targets: Tensor) -> Tensor:
    from torch_struct import LinearChain

    first = torch.nn.functional.pad(emissions[:, :1, :, None], (0, 0, 0, 0, 0, transitions.shape[1] - 1))
    edges = (transitions + emissions[:, 1:, None, :] + first).mT.contiguous()
    return LinearChain().sum(edges) - _expected_score(emissions, transitions, targets)
