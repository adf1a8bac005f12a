"""Pretrained models, by hub name or from a folder. What is already on disk is used with no network."""

import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from grounding.errors import GroundingError, first_line
from grounding.files import digest, stamp

# With telemetry on, the hub client goes online even to load a model that is on disk.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def fetch(name: str, loader: Callable[..., Any], **options: Any) -> Any:
    """Call a `from_pretrained`, on the local copy if there is one."""
    # Each hub client and weight format has error types of its own, so all are caught.
    try:
        return loader(name, local_files_only=True, **options)
    except Exception as error:
        if Path(name).is_dir():
            raise GroundingError(
                f"Cannot load a model from the folder {name}: {first_line(error)} "
                "It needs the model and its tokenizer, as `save_pretrained` writes them."
            ) from None
    try:
        return loader(name, **options)
    except Exception as error:
        raise GroundingError(
            f"Cannot download the model {name!r}: {first_line(error)}\nCheck the name and the network, or give a local "
            "folder in its place: encoder.name=FOLDER or regions.model=FOLDER (--encoder or --detector to predict)."
        ) from None


def load_tokenizer(name: str) -> Any:
    from transformers import AutoTokenizer

    def with_vocabulary(name: str, **options: Any) -> Any:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False, **options)
        # Without its files a tokenizer still loads, and turns every word into [UNK].
        if len(tokenizer) <= len(tokenizer.all_special_tokens):
            raise OSError("its tokenizer has no vocabulary.")
        return tokenizer

    return fetch(name, with_vocabulary)


@functools.cache
def _content_hash(path: Path, *stamp: int) -> str:
    """By content, so that a copied folder keeps its caches. The stamp is here to key the memo."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(name: str) -> str:
    """A text that changes when the model's weights do, for keying what is computed from them."""
    if Path(name).is_dir():
        files = sorted(path for path in Path(name).iterdir() if path.is_file() and not path.name.startswith("."))
        return digest([(path.name, _content_hash(path, *stamp(path))) for path in files])
    from huggingface_hub import hf_hub_download

    revision = Path(fetch(name, hf_hub_download, filename="config.json")).parent.name
    return f"{name}@{revision}"


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
