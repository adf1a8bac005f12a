"""A linear layer for frozen features, whose channels differ in scale a thousandfold."""

from typing import Any

import torch
from torch import Tensor, nn


class StandardisedLinear(nn.Linear):
    """Reads each input channel less its mean, over its spread. `calibrate` measures both, once, before training."""

    mean: Tensor
    spread: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("spread", torch.ones(inputs))

    def forward(self, input: Tensor) -> Tensor:
        # Centred in float32, since half precision would lose a small spread around a large mean.
        centred = input.to(torch.float32, copy=True).sub_(self.mean)
        return nn.functional.linear(centred, self.weight / self.spread, self.bias)

    def measure(self, input: Tensor) -> None:
        spread, self.mean = torch.std_mean(input.float().flatten(0, -2), 0, correction=0)
        # The floor keeps a channel that hardly varied in the sample from exploding later.
        self.spread = spread + (0.1 * spread.mean() if spread.any() else 1)


@torch.no_grad()
def calibrate(model: nn.Module, *sample: Any) -> None:
    """Run `model` on a sample of training data, so that each standardised layer that runs measures its input."""
    layers = [layer for layer in model.modules() if isinstance(layer, StandardisedLinear)]
    if layers:
        hooks = [layer.register_forward_pre_hook(lambda layer, inputs: layer.measure(*inputs)) for layer in layers]
        model(*sample)
        for hook in hooks:
            hook.remove()
