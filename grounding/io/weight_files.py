"""Weights for sharing: a safetensors file whose header describes the model."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from torch import Tensor

from grounding.errors import GroundingError, check_format_version
from grounding.io.checksums import is_intact, sealed

SHIPPED = Path(__file__).parents[1] / "weights"


def weights_bytes(kind: str, description: Mapping[str, Any], weights: Mapping[str, Tensor]) -> bytes:
    return sealed(weights, {kind: json.dumps(description)})


def read_weights(path: Path, kind: str, supported: int) -> tuple[dict[str, Any], dict[str, Tensor]]:
    try:
        if not is_intact(path.read_bytes()):
            raise GroundingError(f"{path} is damaged: its checksum is wrong. Copy or export it again.")
        with safe_open(path, "pt") as file:
            description = json.loads((file.metadata() or {})[kind])
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118  (not a dict)
    except (SafetensorError, KeyError, ValueError, OSError):
        raise GroundingError(f"{path} is missing, damaged, or not a {kind} of this program.") from None
    check_format_version(description.get("format_version"), supported, f"The {kind} {path}")
    return description, weights
