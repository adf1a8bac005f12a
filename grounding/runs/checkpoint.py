"""What a checkpoint says about its model, and how the model is rebuilt from it. Reading one runs no code from it."""

import io
import logging
import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from grounding.errors import GroundingError, check_format_version, first_line, listed
from grounding.io.files import user_path
from grounding.io.weight_files import SHIPPED, read_weights, weights_bytes
from grounding.model.model import Model
from grounding.runs.migrations import FORMAT_VERSION, stored_card, stored_checkpoint, stored_weights
from grounding.runs.parts import build_model
from grounding.runs.settings import PARTS, Settings
from grounding.runs.trust import admitted
from grounding.structures.batch import InputSizes

log = logging.getLogger(__name__)

KEY = "grounding"
SHIPPED_GROUNDER = SHIPPED / "grounder.safetensors"


def _load(network: nn.Module, weights: Mapping[str, Tensor]) -> None:
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        detail = str(error).splitlines()[-1].strip()[:200]
        raise GroundingError(f"The checkpoint does not fit these model settings: {detail}") from None


def take_weights(network: nn.Module, weights: Mapping[str, Tensor], quiet: bool = False) -> None:
    """Start from a checkpoint. Parts that it lacks, such as a presence head, stay new; unused ones are dropped."""
    own = network.state_dict()
    if own.keys().isdisjoint(weights):
        raise GroundingError("The checkpoint does not fit these model settings: leave the network alone.")
    _load(network, {name: weights.get(name, new) for name, new in own.items()})
    for names, fate in ((own.keys() - weights.keys(), "start anew"), (weights.keys() - own.keys(), "are dropped")):
        if names and not quiet:
            modules = sorted({re.sub(r"members\.\d+\.|\.[^.]+$", "", name) for name in names})
            log.info("These weights %s: %s", fate, listed(modules, 30))


class ModelCard(NamedTuple):
    """All that is needed, beside the weights, to use a model anywhere.

    Attributes:
        presence: whether it was trained with absent phrases.
        code: the digest of the code that trained it, as in provenance.json.
        probes: what it has learnt about classes, as the plain data that `grounding.detection` reads.
        chain_labels: its network was trained on a user's own labels, so it answers the labels that no probe has.
        whole_expressions: it was trained on expressions that are one phrase each, as RefCOCO's are.
        anchors: the boxes of `regions=anchors`, in the unit frame.
    """

    settings: Settings
    sizes: InputSizes
    head_words: list[str]
    presence: bool = False
    code: str | None = None
    probes: Sequence[dict[str, Any]] = ()
    chain_labels: bool = False
    whole_expressions: bool = False
    anchors: Sequence[Sequence[float]] = ()

    @property
    def classes(self) -> list[str]:
        return [name for probe in self.probes for name, _ in probe["classes"]]

    def plain(self) -> dict[str, Any]:
        fields = self._asdict() | {"settings": self.settings.plain(), "sizes": self.sizes._asdict()}
        return {"format_version": FORMAT_VERSION, **fields, "probes": list(self.probes), "anchors": list(self.anchors)}

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any], source: Path) -> "ModelCard":
        try:
            fields = stored_card(plain, f"The checkpoint {source}")
            return cls(sizes=InputSizes(**fields.pop("sizes")), **fields)
        except (KeyError, TypeError, ValueError) as error:
            raise GroundingError(f"The checkpoint {source} is damaged at {first_line(error)}. Restore it.") from None

    def build(self, weights: Mapping[str, Tensor] | None = None) -> Model:
        network = build_model(self.settings, self.sizes, self.presence)
        if weights is not None:
            _load(network, weights)
        return network

    def check_regions(self, settings: Settings) -> None:
        trained, given = self.settings.regions, settings.regions
        if trained.target != given.target:
            raise GroundingError(f"The checkpoint was trained on {trained.target}, and cannot read {given.target}.")
        self._check_same(settings, "regions.model", "regions.count", "image_encoder.name")
        if self.settings.image_encoder.finetune and not settings.image_encoder.finetune:
            raise GroundingError("The checkpoint has a backbone of its own, so it needs image_encoder.finetune=true.")

    def check_encoders(self, settings: Settings) -> None:
        """For scoring. Fine-tuning may change these, since the weights then learn their new inputs."""
        self._check_same(settings, "encoder.name", "image_encoder.size")

    def _check_same(self, settings: Settings, *keys: str) -> None:
        trained_with, given = self.settings.flat(), settings.flat()
        for key in keys:
            values = (trained_with[key], given[key])
            # A folder may be a copy of the same model, which only its sizes can check.
            is_moved = all(values) and any(
                isinstance(one, str) and ("/" not in one or Path(one).is_absolute()) for one in values
            )
            if values[0] != values[1] and not is_moved:
                raise GroundingError(f"The checkpoint was trained on {key}={values[0]}, and cannot read {values[1]}.")

    def check_sizes(self, sizes: InputSizes, settings: Settings) -> None:
        if settings.image_encoder.finetune:
            # The batch then holds pixels, and the backbone's weights vouch for its map.
            sizes = sizes._replace(images=self.sizes.images)
        names = ("text encoder", "regions", "cues", "detector", "image encoder")
        for name, trained, given in zip(names, self.sizes, sizes, strict=True):
            if trained != given:
                raise GroundingError(
                    f"The checkpoint was trained with {name} of size {trained}, and was given {given}. "
                    "Use the regions and the encoder that it was trained with."
                )


class Checkpoint(NamedTuple):
    card: ModelCard
    weights: dict[str, Tensor]


def checkpoint_path(typed: str | Path) -> Path:
    """A file, or the word "shipped"."""
    return SHIPPED_GROUNDER if str(typed) == "shipped" else user_path(typed)


def read_checkpoint(path: Path) -> dict[str, Any]:
    """All that Lightning saved."""
    if not path.is_file():
        raise GroundingError(f"The checkpoint {path} is not a file. A run keeps its own as checkpoints/best.ckpt.")
    try:
        # torch writes a CRC for each tensor, and does not check it.
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():
                raise OSError("its checksum is wrong")
        content = torch.load(path, map_location="cpu", weights_only=True)
    # A damaged archive raises nearly anything.
    except Exception as error:
        reason = "it holds more than plain data" if "eights only" in str(error) else first_line(error)
        raise GroundingError(
            f"{path} is damaged or is not a checkpoint of this program: {reason}. "
            "Restore it from a copy, or use the run's other checkpoint."
        ) from None
    if not isinstance(content, dict) or KEY not in content:
        raise GroundingError(f"{path} is not a checkpoint of this program.")
    check_format_version(version := content[KEY].get("format_version"), FORMAT_VERSION, f"The checkpoint {path}")
    return stored_checkpoint(content, version)


def unpack_checkpoint(content: Mapping[str, Any], source: Path) -> Checkpoint:
    weights = {
        name.removeprefix("model."): one for name, one in content["state_dict"].items() if name.startswith("model.")
    }
    return Checkpoint(ModelCard.from_plain(content[KEY], source), weights)


def load_checkpoint(path: Path, trust: bool = False) -> Checkpoint:
    """Read a run's checkpoint, or what `exported` made of one."""
    if path.suffix == ".safetensors":
        description, weights = read_weights(path, "grounder", FORMAT_VERSION)
        checkpoint = Checkpoint(
            ModelCard.from_plain(description, path), stored_weights(weights, description["format_version"])
        )
    else:
        checkpoint = unpack_checkpoint(read_checkpoint(path), path)
    settings = admitted(checkpoint.card.settings, trust, f"The checkpoint {path}", PARTS)
    return checkpoint._replace(card=checkpoint.card._replace(settings=settings))


def checkpoint_bytes(checkpoint: Checkpoint, **more: Any) -> bytes:
    """Without Lightning, and so with no optimiser."""
    weights, content = {f"model.{name}": one for name, one in checkpoint.weights.items()}, io.BytesIO()
    torch.save({"state_dict": weights, KEY: checkpoint.card.plain(), **more}, content)
    return content.getvalue()


def exported(checkpoint: Checkpoint, output: Path) -> bytes:
    """A model for sharing: its weights and its card, less the folders and accounts of whoever trained it."""
    settings = checkpoint.card.settings.model_copy(deep=True)
    settings.cache_dir = settings.chunker = None
    for data in (settings.data, *settings.mix.values()):
        data.root, data.images, data.splits = data.root and "data", None, None
    settings.regions.source = settings.regions.source and "features"
    settings.init, settings.callbacks = settings.init and Path(settings.init).name, {}
    for group, key in ((settings.encoder, "name"), (settings.image_encoder, "name"), (settings.regions, "model")):
        if (folder := Path(getattr(group, key) or "")).is_absolute():
            setattr(group, key, folder.name)
    settings.logger = settings.logger.model_copy(update=dict.fromkeys(("entity", "name", "group", "tags", "id")))
    settings.trainer = admitted(settings, False, output, ()).trainer
    card = checkpoint.card._replace(settings=settings)
    if output.suffix == ".safetensors":
        return weights_bytes("grounder", card.plain(), checkpoint.weights)
    return checkpoint_bytes(checkpoint._replace(card=card))
