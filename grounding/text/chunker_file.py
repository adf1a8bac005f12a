"""The file of a chunker. Since version 2 it may also hold a linker, and since 3 a picker. All read one encoder."""

from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from grounding.io.weight_files import SHIPPED, read_weights, weights_bytes
from grounding.text.chunker import Chunker
from grounding.text.linker import Linker
from grounding.text.picker import Picker

FORMAT_VERSION = 3
SHIPPED_CHUNKER = SHIPPED / "chunker.safetensors"


class ChunkerFile(NamedTuple):
    encoder: str
    revision: str | None
    chunker: Chunker
    linker: Linker | None = None
    picker: Picker | None = None

    def as_bytes(self) -> bytes:
        description = {"format_version": FORMAT_VERSION, "encoder": self.encoder, "revision": self.revision}
        weights = self.chunker.state_dict()
        for name in ("linker", "picker"):
            if part := getattr(self, name):
                weights |= part.state_dict(prefix=f"{name}.")
        return weights_bytes("chunker", description, weights)

    @classmethod
    def load(cls, path: Path) -> "ChunkerFile":
        description, weights = read_weights(path, "chunker", FORMAT_VERSION)
        size = len(weights["weights"])
        linker, picker = _taken(Linker, size, "linker.", weights), _taken(Picker, size, "picker.", weights)
        return cls(
            description["encoder"], description.get("revision"), _taken(Chunker, size, "", weights), linker, picker
        )


def _taken(kind: type, size: int, prefix: str, weights: dict[str, Tensor]) -> Any:
    """The part whose weights have this prefix, if any do. They are taken out."""
    own = {name.removeprefix(prefix): weights.pop(name) for name in list(weights) if name.startswith(prefix)}
    if not own:
        return None
    part = kind(size)
    part.load_state_dict(own)
    return part.eval()
