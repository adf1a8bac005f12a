"""What a checkpoint says about its model, and how the model is rebuilt from it. Loading runs no code from the file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from grounding.batch import InputSizes
from grounding.errors import GroundingError, check_format_version, first_line
from grounding.files import validated
from grounding.model.grounder import Grounder, ZeroShot
from grounding.model.text import Bert
from grounding.regions.candidates import CandidateRule
from grounding.settings import Settings
from grounding.weight_files import read_weights, write_weights

FORMAT_VERSION = 1
KEY = "grounding"


class Blueprint(NamedTuple):
    """All that is needed, beside the weights, to use a model anywhere."""

    settings: Settings
    sizes: InputSizes
    head_words: list[str]

    def plain(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "settings": self.settings.plain(),
            "sizes": self.sizes._asdict(),
            "head_words": self.head_words,
        }

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any], source: Path) -> "Blueprint":
        check_format_version(plain.get("format_version"), FORMAT_VERSION, f"The checkpoint {source}")
        return cls(validated(Settings, plain["settings"], source), InputSizes(**plain["sizes"]), plain["head_words"])

    def build(self, weights: Mapping[str, Tensor] | None = None) -> nn.Module:
        settings = self.settings
        if not settings.trains:
            return ZeroShot()
        shape = settings.model.model_dump(
            exclude={"labels", "regression_weight", "regression_beta", "decoder", "voting"}
        )
        model = Grounder(self.sizes, **shape, bert=Bert(settings.encoder.name) if settings.encoder.finetune else None)
        if weights is not None:
            try:
                model.load_state_dict(weights)
            except RuntimeError as error:
                detail = str(error).splitlines()[-1].strip()[:200]
                raise GroundingError(f"The checkpoint does not fit these model settings: {detail}") from None
        return model

    def check_regions(self, kind: str) -> None:
        if kind != (trained := self.settings.regions.kind):
            raise GroundingError(f"The checkpoint was trained on regions={trained}, and cannot read regions={kind}.")

    def check_sizes(self, sizes: InputSizes) -> None:
        for name, trained, given in zip(
            ("text encoder", "regions", "cues", "detector"), self.sizes, sizes, strict=True
        ):
            if trained != given:
                raise GroundingError(
                    f"The checkpoint was trained with {name} of size {trained}, and was given {given}. "
                    "Use the regions and the encoder that it was trained with."
                )


def candidate_rule(settings: Settings) -> CandidateRule:
    return CandidateRule(**settings.candidates.model_dump(exclude={"head_words"}))


def read_checkpoint(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise GroundingError(f"The checkpoint {path} is not a file. A run keeps its own as checkpoints/best.ckpt.")
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    # A damaged archive raises nearly anything.
    except Exception as error:
        reason = "it holds more than plain data" if "eights only" in str(error) else first_line(error)
        raise GroundingError(f"{path} is damaged or is not a checkpoint of this program: {reason}") from None
    if not isinstance(content, dict) or KEY not in content:
        raise GroundingError(f"{path} is not a checkpoint of this program.")
    check_format_version(content[KEY].get("format_version"), FORMAT_VERSION, f"The checkpoint {path}")
    return content


def load_checkpoint(path: Path) -> tuple[Blueprint, dict[str, Tensor]]:
    """Read a run's checkpoint, or what `export_weights` made of one."""
    if path.suffix == ".safetensors":
        description, weights = read_weights(path, "grounder", FORMAT_VERSION)
        return Blueprint.from_plain(description, path), weights
    content = read_checkpoint(path)
    weights = {name.removeprefix("model."): tensor for name, tensor in content["state_dict"].items()}
    return Blueprint.from_plain(content[KEY], path), weights


def export_weights(checkpoint: Path, output: Path) -> None:
    """Write a model for sharing: its weights and blueprint, less the folders and accounts of whoever trained it."""
    blueprint, weights = load_checkpoint(checkpoint)
    settings = blueprint.settings
    settings.cache_dir = settings.data.images = settings.data.splits = None
    settings.data.root = settings.data.root and "data"
    settings.regions.source = settings.regions.source and "features"
    for group, key in ((settings.encoder, "name"), (settings.regions, "model")):
        if (folder := Path(getattr(group, key))).is_absolute():
            setattr(group, key, folder.name)
    settings.logger = settings.logger.model_copy(update=dict.fromkeys(("entity", "name", "group", "tags", "id")))
    write_weights(output, "grounder", blueprint.plain(), weights)
