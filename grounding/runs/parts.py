"""Building the parts that the settings name by `_target_`. Ours come through the same door as anyone's."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from hydra.utils import get_object
from torch import nn

from grounding.data.readers import Reader
from grounding.errors import GroundingError, first_line
from grounding.io import hub
from grounding.model.extensions.null_label import NullLabelTraining
from grounding.model.image_encoder import POOLED_SIZE, ImageEncoder
from grounding.model.loss import Loss
from grounding.model.model import Model
from grounding.model.network import ZeroShot
from grounding.model.objective import Objective
from grounding.model.ranking import Decoding
from grounding.model.targets import TargetRule
from grounding.regions.anchors import Anchors
from grounding.regions.backbone import FeatureMaps
from grounding.regions.candidates import CandidateRule
from grounding.regions.protocols import CaptionDetector, Detector, Importer
from grounding.runs.settings import GROUNDER, PARTS, Part, Settings
from grounding.structures.batch import InputSizes
from grounding.text.encoder import Bert, TextEncoder
from grounding.text.finder import PhraseFinder
from grounding.text.passages import PassageReader

# Beside a part's own keys, these are there for any constructor that names them.
_COLLABORATORS = {
    "data": ("cache_dir",),
    "regions": ("device", "revision", "anchors"),
    "network": ("sizes", "presence", "bert", "emissions", "transitions"),
    "emissions": ("sizes",),
    "transitions": ("sizes", "fused_size", "context_size"),
    "targets": (),
    "loss": (),
}
# And these groups may name any `model.*` key.
_OF_THE_MODEL = ("network", "emissions", "transitions", "loss")
# Setting one of these for a class that does not take it is a mistake, and this is the likely remedy.
_MUST_BE_TAKEN = {
    "data.root": "add data=flickr30k, jsonl, odvg, mdetr, refcoco, coco, yolo or voc",
    "data.name": "it needs data=mdetr, refcoco or coco",
    "data.splits": "leave it out",
    "regions.source": "it needs regions=imported",
    "regions.keep": "it needs regions=owlvit",
    "regions.int8": "it needs regions=owlvit",
    "regions.count": "it needs regions=anchors",
}
_HYDRAS_KEYS = ("_target_", "_args_", "_partial_", "_convert_", "_recursive_")


class _Signature(NamedTuple):
    named: set[str]
    required: set[str]
    takes_any: bool


def part_class(settings: Settings, group: str) -> Callable[..., Any]:
    target = getattr(settings, group).target
    try:
        found = get_object(target)
    except (ImportError, ValueError) as error:
        reason = first_line(error.__cause__ or error)
        raise GroundingError(f"Cannot import {group}._target_={target}: {reason}. Is it on PYTHONPATH?") from None
    if not callable(found):
        raise GroundingError(f"{group}._target_={target} is not a class.")
    return found


def _signature(constructor: Callable[..., Any]) -> _Signature:
    """A constructor that passes **options on to its base class also takes what that class names."""
    bases = [base for base in getattr(constructor, "__mro__", ()) if base not in (object, nn.Module)]
    chain = [vars(base)["__init__"] for base in bases if "__init__" in vars(base)]
    layers = [list(inspect.signature(function).parameters.values())[1:] for function in chain]
    if not layers and not (inspect.isclass(constructor) and issubclass(constructor, nn.Module)):
        layers = [list(inspect.signature(constructor).parameters.values())]
    named: set[str] = set()
    required: set[str] = set()
    takes_any = False
    for depth, parameters in enumerate(layers):
        plain = [one for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
        named |= {one.name for one in plain}
        required |= {one.name for one in plain if one.default is one.empty and depth == 0}
        if not (takes_any := any(one.kind is one.VAR_KEYWORD for one in parameters)):
            break
    return _Signature(named, required, takes_any)


def arguments_of(settings: Settings, group: str) -> set[str]:
    return _signature(part_class(settings, group)).named


def unread_model_keys(settings: Settings) -> set[str]:
    """Those that neither a part nor the decoding takes."""
    network = arguments_of(settings, "network")
    groups = [group for group in _OF_THE_MODEL if group in ("network", "loss", *network)]
    read = {"labels", "members", "entities", *Decoding._fields}.union(
        *(arguments_of(settings, group) for group in groups)
    )
    return settings.model.model_dump().keys() - read - ({"tree"} if settings.network.target == GROUNDER else set())


def _offered(settings: Settings, group: str) -> dict[str, Any]:
    part: Part = getattr(settings, group)
    if group in _OF_THE_MODEL:
        return settings.model.model_dump()
    return {key: value for key in part.offered if (value := getattr(part, key)) is not None}


def _is_a(constructor: object, *kinds: type) -> bool:
    return inspect.isclass(constructor) and issubclass(constructor, kinds)


def check_parts(settings: Settings) -> None:
    """Fail now, before any slow work, on a class that cannot be imported or a key that it does not take."""
    for group in PARTS:
        part, offered = getattr(settings, group), _offered(settings, group)
        signature, own = _signature(part_class(settings, group)), part.model_extra or {}
        for key in own:
            if key in offered and part.target.startswith("grounding."):
                raise GroundingError(f"Settings: {group}.{key} is spelt model.{key}.")
            if key.startswith("_") or not (key in signature.named or signature.takes_any):
                takes = ", ".join(sorted(signature.named - set(_COLLABORATORS[group]))) or "no settings"
                raise GroundingError(
                    f"Settings: {group}.{key} is unknown to {part.target}, which takes {takes}. "
                    f"~{group}.{key} removes it."
                )
        for key, value in offered.items():
            if value and key not in signature.named and (remedy := _MUST_BE_TAKEN.get(f"{group}.{key}")):
                raise GroundingError(f"Settings: {part.target} takes no {group}.{key}: {remedy}.")
        for key in sorted(signature.required - {*own, *offered, *_COLLABORATORS[group]}):
            plus = "" if key in part.offered else "+"
            raise GroundingError(f"Settings: {part.target} needs {plus}{group}.{key}=...")
    if settings.encoder.finetune and trains(settings) and "bert" not in arguments_of(settings, "network"):
        raise GroundingError(
            f"encoder.finetune needs a network that takes `bert`, and {settings.network.target} does not."
        )
    if settings.model.relations and not (settings.model.reasons and settings.model.instances):
        raise GroundingError("model.relations needs model.reasons=true and model.instances=true, which it builds on.")
    if not trains(settings) and not ranks_regions(settings):
        raise GroundingError("zero_shot scores the detector's logit, so it needs regions=owlvit or another detector.")
    if has_anchors(settings) and not settings.image_encoder.name:
        raise GroundingError("regions=anchors gives boxes alone. Add image_encoder.name=facebook/dinov2-small.")
    if settings.image_encoder.finetune and _is_a(part_class(settings, "regions"), Importer):
        raise GroundingError(
            "Imported features cannot be fine-tuned. Use image_encoder.finetune with regions=owlvit or anchors."
        )


def _instantiated(config: Any) -> Any:
    if isinstance(config, list):
        return list(map(_instantiated, config))
    if not isinstance(config, dict):
        return config
    arguments = {key: _instantiated(value) for key, value in config.items() if key not in _HYDRAS_KEYS}
    if "_target_" not in config:
        return arguments
    call = partial(get_object(config["_target_"]), *_instantiated(config.get("_args_", [])), **arguments)
    return call if config.get("_partial_") else call()


def instantiated(config: Any, name: str) -> Any:
    """As Hydra's instantiate does, but on plain data. Hydra's would also resolve any ${...} in a stored value."""
    try:
        return _instantiated(config)
    # A user's constructor may raise anything.
    except Exception as error:
        raise GroundingError(f"Cannot build {name}: {first_line(error.__cause__ or error)}") from None


def _build(settings: Settings, group: str, **collaborators: Any) -> Any:
    part: Part = getattr(settings, group)
    named, own = arguments_of(settings, group), part.model_extra or {}
    available = _offered(settings, group) | collaborators
    constructor = instantiated({"_target_": part.target, "_partial_": True, **own}, group)
    return constructor(**{key: value for key, value in available.items() if key in named and key not in own})


def build_reader(settings: Settings) -> Reader:
    return _build(settings, "data", cache_dir=settings.cache)


def build_regions(
    settings: Settings, device: torch.device | str = "cpu", anchors: Sequence[Sequence[float]] = ()
) -> Any:
    """One of the sources in `regions.protocols`."""
    return _build(
        settings, "regions", device=device, revision=settings.revisions.get(settings.regions.model), anchors=anchors
    )


def build_feature_maps(settings: Settings, device: torch.device | str = "cpu") -> FeatureMaps | None:
    name, size = settings.image_encoder.name, settings.image_encoder.size
    return FeatureMaps(name, size, settings.revisions.get(name), device) if name else None


def build_encoder(settings: Settings, device: torch.device | str = "cpu") -> TextEncoder:
    name = settings.encoder.name
    return TextEncoder(name, device, settings.encoder.bf16, settings.revisions.get(name))


def pin_revisions(settings: Settings) -> None:
    """Record the commit of each hub model that has none yet, so that the run's checkpoints always meet the same."""
    names = list(filter(None, (settings.encoder.name, settings.image_encoder.name))) * (settings.task == "grounding")
    for name in names + [settings.regions.model] * ("revision" in arguments_of(settings, "regions")):
        if revision := settings.revisions.get(name) or hub.revision_of(name):
            settings.revisions[name] = revision


def build_model(settings: Settings, sizes: InputSizes, presence: bool) -> Model:
    image_encoder = None
    if maps := build_feature_maps(settings):
        backbone = maps.backbone if settings.image_encoder.finetune else None
        beside = settings.image_encoder.beside
        image_encoder = ImageEncoder(backbone.channels if backbone else sizes.images, backbone, beside)
        sizes = sizes._replace(features=POOLED_SIZE + sizes.features * beside)
    scorers = {group: partial(_build, settings, group, sizes=sizes) for group in ("emissions", "transitions")}

    def member() -> nn.Module:
        name, is_tuned = settings.encoder.name, settings.encoder.finetune and trains(settings)
        bert = Bert(name, settings.revisions.get(name)) if is_tuned else None
        return _build(
            settings, "network", sizes=sizes, presence=presence and settings.model.null_label, bert=bert, **scorers
        )

    return Model([member() for _ in range(settings.model.members)], image_encoder, settings.model.null_label)


def build_targets(settings: Settings) -> TargetRule:
    return _build(settings, "targets")


def build_loss(settings: Settings) -> Loss:
    return _build(settings, "loss")


def build_objective(settings: Settings, targets: TargetRule, loss: Loss, has_absent_phrases: bool) -> Objective:
    if not settings.model.null_label:
        return Objective(targets, loss)
    # Fine-tuning on captions that mark no negation would teach that there are none.
    learns_roles = not settings.init or settings.composes_logic
    return Objective(targets, loss, NullLabelTraining(settings.model.reasons, has_absent_phrases, learns_roles))


def build_passage_reader(settings: Settings, find: PhraseFinder, whole_expressions: bool = False) -> PassageReader:
    return PassageReader(
        find, reads_parts(settings) and not whole_expressions, has_tree(settings), settings.model.entities
    )


def has_tree(settings: Settings) -> bool:
    """A user's own network is given chains."""
    return settings.model.tree and settings.network.target == GROUNDER


def reads_parts(settings: Settings) -> bool:
    """Whether a marked caption is read by the chunker and the linker too, as an unmarked one is."""
    return settings.model.reasons or has_tree(settings)


def has_detector(settings: Settings) -> bool:
    return _is_a(part_class(settings, "regions"), Detector)


def has_anchors(settings: Settings) -> bool:
    return _is_a(part_class(settings, "regions"), Anchors)


def ranks_regions(settings: Settings) -> bool:
    """Whether each phrase gets candidates of its own."""
    return _is_a(part_class(settings, "regions"), Detector, CaptionDetector)


def trains(settings: Settings) -> bool:
    return not _is_a(part_class(settings, "network"), ZeroShot)


def reads_frozen_states(settings: Settings) -> bool:
    """Whether the network reads BERT states that were computed beforehand."""
    return trains(settings) and not settings.encoder.finetune


def candidate_rule(settings: Settings) -> CandidateRule:
    return CandidateRule(**settings.candidates.model_dump(exclude={"head_words"}))


def decoding_of(settings: Settings) -> Decoding:
    return Decoding(**settings.model.model_dump(include=set(Decoding._fields)))
