"""Linear layers in 8-bit integers, for faster extraction on an x86 CPU."""

import platform

import torch
from torch import Tensor, nn

from grounding.errors import GroundingError

# Without VNNI, the CPU adds pairs of 8-bit products in 16 bits. Seven-bit weights keep that from saturating.
_WEIGHT_RANGE = 63
_INPUT_RANGE = 127
_INPUT_ZERO = 128


class Int8Linear(nn.Module):
    """A frozen linear layer over [images, tokens, channels], with a scale for each token and each output.

    A few channels of a ViT are large for every token, and would take up the whole integer range. So each image's mean
    token goes through the layer in float32, and only the differences from it are rounded.
    """

    def __init__(self, exact: nn.Linear) -> None:
        super().__init__()
        self.exact = exact
        weight = exact.weight.detach()
        self.scales = weight.abs().amax(1).clamp_min(1e-12) / _WEIGHT_RANGE
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        self.packed = torch.ops.onednn.qlinear_prepack((weight / self.scales[:, None]).round().to(torch.int8), None)

    def forward(self, tokens: Tensor) -> Tensor:
        mean = tokens.mean(1, keepdim=True)
        centred = tokens - mean
        step = centred.amax(2, keepdim=True).maximum(-centred.amin(2, keepdim=True)).clamp_min(1e-12) / _INPUT_RANGE
        # The conversion truncates, so half a step makes it round.
        rounded = centred.mul_(1 / step).add_(_INPUT_ZERO + 0.5).to(torch.uint8)
        product = torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, _INPUT_ZERO, self.packed, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self.exact(mean), product, step, out=product)


def quantise(network: nn.Module) -> None:
    """Replace every linear layer under `network`."""
    if platform.machine().lower() not in ("x86_64", "amd64") or next(network.parameters()).device.type != "cpu":
        raise GroundingError("regions.int8 runs on an x86 CPU only. Leave it off, or set trainer.accelerator=cpu.")
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear):
                setattr(parent, name, Int8Linear(child))
