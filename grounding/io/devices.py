"""What this machine can compute on."""

import torch


def best_device() -> torch.device:
    """CUDA if there is one. Apple's MPS is untested, so it is used only when asked for."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_fast_bf16(device: torch.device | str) -> bool:
    """Whether bfloat16 products run in hardware. Elsewhere they are emulated, and slower than float32."""
    if torch.device(device).type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.device(device).type == "cpu" and torch.cpu._is_avx512_bf16_supported()
