"""The file of a chunker. Since version 2 it may also hold a linker, which reads the same encoder."""

from pathlib import Path
from typing import NamedTuple

from grounding.io.weight_files import SHIPPED, read_weights, weights_bytes
from grounding.text.chunker import Chunker
from grounding.text.linker import Linker

FORMAT_VERSION = 2
SHIPPED_CHUNKER = SHIPPED / "chunker.safetensors"
_LINKER = "linker."


class ChunkerFile(NamedTuple):
    encoder: str
    revision: str | None
    chunker: Chunker
    linker: Linker | None = None

    def as_bytes(self) -> bytes:
        description = {"format_version": FORMAT_VERSION, "encoder": self.encoder, "revision": self.revision}
        linker = self.linker.state_dict(prefix=_LINKER) if self.linker else {}
        return weights_bytes("chunker", description, self.chunker.state_dict() | linker)

    @classmethod
    def load(cls, path: Path) -> "ChunkerFile":
        description, weights = read_weights(path, "chunker", FORMAT_VERSION)
        own = {name.removeprefix(_LINKER): weights.pop(name) for name in list(weights) if name.startswith(_LINKER)}
        chunker, linker = Chunker(size := len(weights["weights"])), Linker(size).eval() if own else None
        chunker.load_state_dict(weights)
        if linker:
            linker.load_state_dict(own)
        return cls(description["encoder"], description.get("revision"), chunker, linker)
