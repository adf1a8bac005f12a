"""Pretrained models, by hub name or from a folder. What is already on disk is used with no network."""

import functools
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from grounding.errors import GroundingError, first_line, listed
from grounding.io.files import digest, stamp

# With telemetry on, the hub client goes online even to load a model that is on disk.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# Otherwise transformers downloads and runs code from the hub for a model on a GPU. This covers a user's own parts too.
os.environ.setdefault("USE_HUB_KERNELS", "NO")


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
        at = f" at revision {options['revision']}" if options.get("revision") else ""
        raise GroundingError(
            f"Cannot download the model {name!r}{at}: {first_line(error)}\nCheck the name and the network, or give a "
            "folder in its place: encoder.name=, regions.model= or image_encoder.name=FOLDER (to predict, --encoder, "
            "--detector, --image-encoder or --segmenter)."
        ) from None


@contextmanager
def _quietly() -> Iterator[None]:
    """Without transformers' table of the weights that a model does not use, or its bar for loading them."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    # Its own switch for bars would also hide the hub's, which show a download.
    bars, logging._tqdm_active = logging._tqdm_active, False
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging._tqdm_active = bars


def load_config(name: str, revision: str | None = None) -> Any:
    from transformers import AutoConfig

    return fetch(name, AutoConfig.from_pretrained, revision=revision, trust_remote_code=False)


def load_model(name: str, model_class: Any, revision: str | None = None) -> Any:
    """In float32. transformers would fill any weights that the files lack with random numbers; that is refused."""
    options = {"revision": revision, "output_loading_info": True, "trust_remote_code": False, "use_kernels": False}
    with _quietly():
        model, report = fetch(name, model_class.from_pretrained, **options)
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise GroundingError(
            f"The model {name} lacks {len(missing)} of the weights of a {type(model).__name__}: {listed(missing, 3)}. "
            "Name a whole pretrained model of that kind."
        )
    return model.float()


def load_tokenizer(name: str, revision: str | None = None) -> Any:
    from transformers import AutoTokenizer

    def with_vocabulary(name: str, **options: Any) -> Any:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False, **options)
        # Without its files a tokenizer still loads, and turns every word into [UNK].
        if len(tokenizer) <= len(tokenizer.all_special_tokens):
            raise OSError("its tokenizer has no vocabulary.")
        return tokenizer

    return fetch(name, with_vocabulary, revision=revision)


@functools.lru_cache(256)
def _content_hash(path: Path, *stamp: int) -> str:
    """By content, so that a copied folder keeps its caches. The stamp is here to key the memo."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def revision_of(name: str, revision: str | None = None) -> str | None:
    """The hub commit that `revision` stands for, which by default is that of the local copy. A folder has none."""
    from huggingface_hub import hf_hub_download

    if Path(name).is_dir():
        return None
    return Path(fetch(name, hf_hub_download, filename="config.json", revision=revision)).parent.name


def fingerprint(name: str, revision: str | None = None) -> str:
    """A text that changes when the model's weights do, for keying what is computed from them."""
    if commit := revision_of(name, revision):
        return f"{name}@{commit}"
    files = sorted(path for path in Path(name).iterdir() if path.is_file() and not path.name.startswith("."))
    return digest([(path.name, _content_hash(path, *stamp(path))) for path in files])
