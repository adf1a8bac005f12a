"""OWL-ViT's image encoder in 8-bit integers. Only an x86 CPU has the kernels for it."""

import math
import platform
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from grounding.errors import GroundingError

# It names the store, so raise it when the features change.
ROUNDING_VERSION = 1
# Without VNNI, the CPU adds pairs of 8-bit products in 16 bits. Seven-bit weights keep that from saturating.
_WEIGHT_RANGE = 63
_INPUT_RANGE = 127
_INPUT_ZERO = 128
_MIXED_CHANNELS = 32
_QUICK_GELU = 1.702


def has_int8_kernels(device: torch.device) -> bool:
    return device.type == "cpu" and platform.machine().lower() in ("x86_64", "amd64")


def _hadamard(size: int) -> Tensor:
    """The rotation that spreads each of `size` channels evenly over them all. `size` is a power of two."""
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(_hadamard(size // 2), torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / math.sqrt(2))


class Int8Linear:
    """A frozen linear map, rounded with a scale for each token and each output.

    A few channels of a ViT are large, and would take up the whole integer range. So the channels of the input and of
    the weight are both rotated in blocks first, which leaves their product as it was.
    """

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self.rotation = _hadamard(math.gcd(weight.shape[1], _MIXED_CHANNELS))
        weight, self.bias = self._rotated(weight), bias
        self.scales = weight.abs().amax(1).clamp_min(1e-12) / _WEIGHT_RANGE
        rounded = (weight / self.scales[:, None]).round()
        self.weight = torch.ops.onednn.qlinear_prepack(rounded.to(torch.int8), None)
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        # These cancel the inputs' zero point, which is quicker than leaving that to the kernel.
        self.offsets = -_INPUT_ZERO * rounded.sum(1) * self.scales

    def _rotated(self, rows: Tensor) -> Tensor:
        blocks = rows.reshape(-1, len(self.rotation))
        # The rotation is symmetric, and oneDNN multiplies so narrow a matrix twice as fast.
        return torch.ops.mkldnn._linear_pointwise(blocks, self.rotation, None, "none", [], "").view(rows.shape)

    def __call__(self, tokens: Tensor) -> Tensor:
        tokens = self._rotated(tokens)
        step = tokens.amax(-1, keepdim=True).maximum(-tokens.amin(-1, keepdim=True)).clamp_min(1e-12) / _INPUT_RANGE
        # The conversion truncates, so half a step makes it round. It is several times quicker by way of int16.
        rounded = tokens.mul_(1 / step).add_(_INPUT_ZERO + 0.5).to(torch.int16).to(torch.uint8)
        weight = (self.weight, self.scales, self.zeros, self.offsets)
        product = torch.ops.onednn.qlinear_pointwise(rounded, 1.0, 0, *weight, 1.0, 0, torch.float32, "none", [], "")
        return torch.addcmul(self.bias, product, step, out=product)


class Int8Layer(nn.Module):
    """Stands in for a layer of the encoder. Attention itself and the residual stream stay in float32."""

    def __init__(self, exact: Any) -> None:
        super().__init__()
        attention, mlp = exact.self_attn, exact.mlp
        self.heads, self.norms = attention.num_heads, nn.ModuleList([exact.layer_norm1, exact.layer_norm2])
        parts = (attention.q_proj, attention.k_proj, attention.v_proj)
        self.project = Int8Linear(torch.cat([part.weight for part in parts]), torch.cat([part.bias for part in parts]))
        self.merge = Int8Linear(attention.out_proj.weight, attention.out_proj.bias)
        # Quick GELU is silu(cx) / c, which is one operation once c has moved into the weights on each side.
        self.widen = Int8Linear(mlp.fc1.weight * _QUICK_GELU, mlp.fc1.bias * _QUICK_GELU)
        self.narrow = Int8Linear(mlp.fc2.weight / _QUICK_GELU, mlp.fc2.bias)

    def forward(self, tokens: Tensor, *_: Any, **__: Any) -> Tensor:
        query, key, value = self.project(self.norms[0](tokens)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = self.merge(attended).add_(tokens)
        return self.narrow(functional.silu(self.widen(self.norms[1](tokens)), inplace=True)).add_(tokens)


class Patches(nn.Module):
    """The patch convolution as one matrix product, which is quicker. In int8 it would quadruple the error."""

    def __init__(self, exact: nn.Conv2d) -> None:
        super().__init__()
        self.weight, self.side = exact.weight, exact.kernel_size[0]

    def forward(self, pixels: Tensor) -> Tensor:
        patches = pixels.unfold(2, self.side, self.side).unfold(3, self.side, self.side).movedim(1, 3).flatten(3)
        return functional.linear(patches, self.weight.flatten(1)).movedim(3, 1)


@torch.no_grad()
def quantise(vision_model: Any) -> None:
    """Replace the layers of an OWL-ViT's image encoder."""
    if (activation := vision_model.config.hidden_act) != "quick_gelu":
        raise GroundingError(f"regions.int8 needs a detector with quick_gelu, not {activation}. Leave it off.")
    vision_model.embeddings.patch_embedding = Patches(vision_model.embeddings.patch_embedding)
    vision_model.encoder.layers = nn.ModuleList(map(Int8Layer, vision_model.encoder.layers))
