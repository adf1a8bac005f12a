"""Safetensors content that notices its own damage. The checksum is in the header, so any reader still opens it."""

import re
from collections.abc import Mapping

import xxhash
from safetensors.torch import save
from torch import Tensor

_FIELD = re.compile(rb'"xxh3":"([0-9a-f]{16})"')


def _checksum(content: bytes, field: re.Match[bytes]) -> bytes:
    """Of everything but the checksum's own digits."""
    hashed = xxhash.xxh3_64(content[: field.start(1)])
    hashed.update(memoryview(content)[field.end(1) :])
    return hashed.hexdigest().encode()


def _field(content: bytes) -> re.Match[bytes] | None:
    header_end = 8 + int.from_bytes(content[:8], "little")
    return _FIELD.search(content, 0, min(header_end, len(content)))


def sealed(tensors: Mapping[str, Tensor], metadata: Mapping[str, str] | None = None) -> bytes:
    plain = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    content = save(plain, {**(metadata or {}), "xxh3": "0" * 16})
    field = _field(content)
    assert field is not None
    return content[: field.start(1)] + _checksum(content, field) + content[field.end(1) :]


def is_intact(content: bytes) -> bool:
    """Content from before checksums were written has none, and passes."""
    field = _field(content)
    return field is None or field[1] == _checksum(content, field)
