"""Every setting of a run: its name, its type, its default and its meaning. The files in configs/ change a few each."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from platformdirs import user_cache_path
from pydantic import BaseModel, BeforeValidator, Field, model_validator
from pydantic import NonNegativeFloat as Weight
from pydantic import NonNegativeInt as Count
from pydantic import PositiveFloat as Rate
from pydantic import PositiveInt as Size

from grounding.errors import GroundingError
from grounding.io import limits
from grounding.io.files import user_path, validated

Fraction = Annotated[float, Field(ge=0, lt=1)]
# The groups whose `_target_` names a class.
PARTS = ("data", "regions", "network", "emissions", "transitions", "targets", "loss")
# The keys of `data` that say how any set is loaded.
LOADING = ("batch_size", "batch_unit", "workers", "unboxed_in_chain")
GROUNDER = "grounding.model.network.build_grounder"
TARGET_RULES = {"soft": "grounding.model.targets.SoftTargets", "hard": "grounding.model.targets.HardTargets"}
READERS = {
    "scenes": "grounding.data.scenes.Scenes",
    "flickr30k": "grounding.data.readers.Flickr30k",
    "jsonl": "grounding.data.readers.JsonLines",
    "odvg": "grounding.data.readers.Odvg",
    "mdetr": "grounding.data.readers.Mdetr",
    "refcoco": "grounding.data.readers.RefCoco",
    "coco": "grounding.data.sets.Coco",
    "yolo": "grounding.data.sets.Yolo",
    "voc": "grounding.data.sets.Voc",
}


class _Group(BaseModel, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False):
    pass


class Part(_Group, extra="allow"):
    """A class, and its own settings: any key that is not declared here. Its constructor checks those."""

    # The declared keys that a class gets if its constructor names them.
    offered: ClassVar[tuple[str, ...]] = ()
    target: str = Field("", alias="_target_")


class Network(Part):
    target: str = Field(GROUNDER, alias="_target_")


class Loss(Part):
    target: str = Field("grounding.model.loss.SoftLabelLoss", alias="_target_")


class _DataSet(Part):
    root: str | None = None
    images: str | None = None  # null: where the format keeps them
    splits: str | None = None  # the folder of split lists; null: where the format keeps them
    name: str | None = None  # which of a folder's files, for mdetr, refcoco and coco: flickr_mergedGT, refcoco+, 2017


class Data(_DataSet):
    offered = ("root", "images", "splits", "name", "scenes")
    scenes: dict[Literal["train", "val", "test"], Size] | None = None  # how many to draw, for data=scenes
    prompts: dict[str, str] | None = None  # for detection: the words for a class, as in {RBC: red blood cell}
    batch_size: Size = 16
    batch_unit: Literal["images", "captions"] = "images"  # an image comes with all its captions
    workers: Count = 0  # loader processes; 0: one thread reads ahead
    unboxed_in_chain: bool = False  # evaluate with the phrases that have no box in the chain too

    @property
    def is_own(self) -> bool:
        """Whether it is in a form that users bring their own annotations in."""
        return self.target == READERS["jsonl"] or self.target not in READERS.values()


_Synthetic = Literal["captions", "absent", "logic", "owners", "swaps", "actions", "relations"]


class Mixed(_DataSet):
    """A further data set, which is read as `data` is."""

    format: str | None = None  # a short name for _target_
    compose: dict[_Synthetic, Count] = {}  # in place of the run's

    @model_validator(mode="after")
    def _has_reader(self) -> Self:
        if not (self.target or self.format in READERS):
            raise ValueError(f"format must be one of {', '.join(READERS)}")
        return self


class Regions(Part):
    offered = ("model", "keep", "int8", "source", "skip_damaged", "count")
    model: str = "google/owlvit-base-patch32"  # the detector: a hub name or a folder
    keep: Size | None = None  # boxes to store for an image; null: all 576, at 0.9 MB an image
    int8: bool = False  # on an x86 CPU, round the detector to 8 bits, which is faster; it has a store of its own
    source: str | None = None  # for regions=imported: a file, a folder or a glob
    skip_damaged: bool = False  # pass over imported rows that are cut short, in place of stopping
    count: Annotated[int, Field(gt=0, le=limits.CANDIDATES)] | None = None  # how many boxes, for regions=anchors


class Candidates(_Group):
    """How a detector's boxes are thinned. Other regions are all candidates."""

    per_phrase: Count = 16  # the best for the phrase itself
    shared: Count = 9  # the best for any of the head words
    nms: Annotated[float, Field(gt=0, le=1)] = 0.7
    groups: bool = True  # add boxes around several detections, and the whole image
    descriptions: bool = True  # look for "a boy in a hat" as "a boy", with features for where "a hat" is
    colours: bool = False  # add features for the colours inside each box, which needs the image files
    head_words: Size = 300

    @model_validator(mode="after")
    def _in_range(self) -> Self:
        if not 0 < self.per_phrase + self.shared <= limits.CANDIDATES:
            raise ValueError(f"per_phrase and shared must add up to between 1 and {limits.CANDIDATES:,}")
        return self


class Compose(_Group):
    """Synthetic training captions for each photo, made from the data's own boxes."""

    captions: Count = 0  # at most this many that tell look-alikes apart: by side, order, size or what they wear
    absent: Count = 0  # phrases that the photo does not show, from which presence is learnt
    logic: Count = 0  # about this many that negate something, are untrue, or name another one; for model.reasons
    owners: Count = 0  # at most this many like "the woman's hat" and "she wears a hat"
    swaps: Count = 0  # at most this many of its own captions, with one object, person or colour made false
    actions: Count = 0  # at most this many that pick somebody out by what its own captions say that they do
    relations: Count = 0  # at most this many like "the man nearest the door" and "the two dogs on the right"


class Encoder(_Group):
    name: str = "google-bert/bert-base-uncased"  # a hub name or a folder
    finetune: bool = False
    lr: Rate = 2e-5  # when fine-tuned
    bf16: bool = False  # encode in bfloat16 where the hardware can: faster, with slightly different states


class ImageEncoder(_Group):
    """A backbone whose map is pooled in each candidate box."""

    name: str | None = None  # a hub name or a folder; null: use the regions' own features
    size: Annotated[int, Field(ge=32, le=1024)] = 224  # the side in pixels at which it sees a photo
    beside: bool = False  # keep the regions' own features beside the pooled ones
    finetune: bool = False
    lr: Rate = 1e-5  # when fine-tuned


class Model(_Group):
    encoders: Literal["default", "paper"] = "default"  # of phrases and regions: model/text.py and model/regions.py
    width: Annotated[int, Field(gt=0, multiple_of=4)] = 128
    dropout: Fraction = 0.2
    attention_layers: Count = 1  # among one phrase's candidates, in our ε
    reads_caption: bool = False  # each phrase attends to the rest of its caption
    labels: Literal["soft", "hard"] | None = "soft"  # a short name for targets._target_
    chain: bool = True  # false: no τ
    tree: bool = False  # τ ties a phrase to the one that it depends on, and not to the one before it
    context: Literal["none", "m", "mlr", "mlrg"] = "mlr"  # the text that τ reads
    regression: bool = True
    regression_weight: Weight = 10
    regression_beta: Weight = 0.1  # the offset error at which smooth L1 turns from square to linear
    regressed: Literal["hits", "best", "targets"] = "hits"  # which candidates learn offsets; targets: those with q > 0
    decoder: Literal["viterbi", "smoothing"] = "viterbi"
    # The rest are the extensions.
    null_label: bool = True  # a phrase may be absent from the photo
    present_prior: Annotated[float, Field(gt=0, lt=1)] = 0.5  # that a phrase is there, before the photo is seen
    absent_below: Fraction = 0.19  # a phrase that is less likely to be there is decoded as null, and moves no other
    reasons: bool = False  # learn negation, descriptions and order, from compose.logic and compose.captions
    relations: bool = False  # learn "nearest to", "left of" and "the two on the right", from compose.relations
    entities: bool = True  # in prediction, resolve pronouns and number the mentions of one thing alike
    instances: bool = True  # also find each single thing that a phrase names
    voting: bool = True  # average the decoded box with its near-duplicates, by marginal
    voting_iou: Annotated[float, Field(gt=0, le=0.5)] = 0.5  # lower: boxes that overlap this much join the average too
    voting_weight: Weight = 0  # of a loss on that average, which teaches the candidates to vote well
    members: Size = 1  # networks that train side by side, and answer with their mean scores

    @model_validator(mode="after")
    def _can_negate(self) -> Self:
        if self.reasons and not self.null_label:
            raise ValueError("reasons needs model.null_label=true, since a negated phrase takes that label")
        return self


class Optimizer(_Group):
    lr: Rate = 2e-3
    rates: dict[str, Weight] = {}  # in place of lr, for parts of the network, as in +optimizer.rates.counting=1e-2
    betas: tuple[Fraction, Fraction] = (0.9, 0.98)
    weight_decay: Weight = 0.1
    decays: dict[str, Weight] = {}  # in place of weight_decay, for parts, as in +optimizer.decays.presence=2
    schedule: Literal["linear", "constant"] = "linear"  # linear: warm up, then fall to zero


def _wandb_mode(mode: object) -> object:
    return {"dryrun": "offline", "run": "online"}.get(str(mode), mode)


class Logger(_Group):
    """configs/logger/wandb.yaml takes those that have no default here from the WANDB_* variables."""

    mode: Annotated[Literal["offline", "online", "disabled"], BeforeValidator(_wandb_mode)]
    project: str
    entity: str | None
    name: str | None
    group: str | None  # null: none, or in a sweep its folder's name
    id: str | None  # null: a new one
    tags: list[str] | None = None  # for example [ablation,small]; null: WANDB_TAGS
    examples: Count = 4  # images logged at each validation
    keep_checkpoint: bool = False  # online, upload best.ckpt as an artifact


class Trainer(BaseModel, extra="allow"):
    """Arguments of Lightning's Trainer. It checks most of them itself, but these only once it is training."""

    accelerator: str = "auto"
    devices: int | str | list[int] = 1
    num_nodes: Size = 1
    strategy: str = "auto"
    # The modes that convert the weights would convert the boxes too.
    precision: Literal["32-true", "32", 32, "bf16-mixed", "16-mixed"] = "32-true"
    max_epochs: int = 4
    max_steps: int = -1
    gradient_clip_val: Weight | None = None
    accumulate_grad_batches: Size = 1
    limit_train_batches: Size | Rate = 1.0
    limit_val_batches: Count | Weight = 1.0
    check_val_every_n_epoch: Size | None = 1
    num_sanity_val_steps: int = 0
    log_every_n_steps: Size = 10
    enable_progress_bar: bool = True

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if 0 in (self.max_epochs, self.max_steps) or max(self.max_epochs, self.max_steps) < 0:
            raise ValueError("max_epochs or max_steps must be above 0, with -1 for no limit on the other")
        if any(launcher in self.strategy for launcher in ("spawn", "fork", "notebook")):
            raise ValueError("the strategy must start its processes as commands: use auto or ddp")
        for key in _SET_BY_THE_RUN.keys() & {
            key for key, value in (self.model_extra or {}).items() if value is not None
        }:
            raise ValueError(f"{key} cannot be set: {_SET_BY_THE_RUN[key]}")
        return self


_SET_BY_THE_RUN = {
    "fast_dev_run": "it writes no run folder. For a quick trial use trainer.max_steps=1",
    "callbacks": "add one with +callbacks.NAME._target_=CLASS",
    "default_root_dir": "it is the run folder, output_dir",
    "logger": "W&B is under logger.*, and a CSV log is always written",
    "enable_checkpointing": "a run always keeps best.ckpt and last.ckpt",
    "use_distributed_sampler": "the loaders share out the data themselves",
}


class Settings(_Group):
    task: Literal["grounding", "detection"] = "grounding"  # train the grounder on captions, or learn a set's classes
    data: Data
    mix: dict[Annotated[str, Field(pattern=r"^[A-Za-z][\w-]*$")], Mixed] = {}
    regions: Regions
    candidates: Candidates
    compose: Compose
    encoder: Encoder
    image_encoder: ImageEncoder = ImageEncoder()
    model: Model
    network: Network
    emissions: Part
    transitions: Part
    targets: Part
    loss: Loss
    optimizer: Optimizer
    logger: Logger
    trainer: Trainer
    callbacks: dict[str, dict[str, Any] | None] = {}
    protocol: Literal["merged", "any"] = "merged"  # what q aims at, and whose val Recall@1 picks the best checkpoint
    effort: Literal["fast", "normal", "thorough"] = "normal"  # for detection: how much test-time augmentation
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    test: bool = True  # false leaves the test split alone
    init: str | None = None  # a checkpoint, or shipped, whose model and weights the run starts from
    rehearsal: Count = 24  # with init and no compose.*: questions for each photo, whose answers are to stay
    chunker: str | None = None  # reads the scored captions, for model.reasons or model.tree; null: the shipped one
    cache_dir: str | None = None  # null: the user's cache folder
    revisions: dict[str, str] = {}  # the commit of each hub model, by its name. A run fills in those that it uses.

    @model_validator(mode="after")
    def _labels_agree(self) -> Self:
        """The class is the setting, and `model.labels` follows it."""
        self.targets.target = self.targets.target or TARGET_RULES[self.model.labels or "soft"]
        rule = self.targets.target
        self.model.labels = "soft" if rule == TARGET_RULES["soft"] else "hard" if rule == TARGET_RULES["hard"] else None
        return self

    @property
    def cache(self) -> Path:
        return user_path(self.cache_dir) if self.cache_dir else default_cache()

    def of_set(self, name: str) -> "Settings":
        """As if the set of `mix` that has this name were the run's only data."""
        values = self.plain()
        own = values["mix"][name]
        own["_target_"] = own["_target_"] or READERS[own["format"]]
        compose, loading = values["compose"] | own.pop("compose"), {key: values["data"][key] for key in LOADING}
        del own["format"]
        values |= {"data": loading | own, "compose": compose, "mix": {}}
        return validated(Settings, values, f"Settings of mix.{name}")

    @property
    def composes_logic(self) -> bool:
        return any(own.compose.logic for own in (self, *map(self.of_set, self.mix)))

    @property
    def rehearses(self) -> bool:
        """Synthetic captions teach those answers afresh, so a run that has any does not."""
        composes = any(any(own.compose.model_dump().values()) for own in (self, *map(self.of_set, self.mix)))
        return bool(self.init and self.rehearsal) and not composes

    def plain(self) -> dict[str, Any]:
        """As containers that YAML and a weights-only checkpoint can hold."""
        return self.model_dump(mode="json", by_alias=True)

    def flat(self) -> dict[str, Any]:
        return flattened(self.plain())


def defaults(group: type[BaseModel] = Settings) -> dict[str, Any]:
    """Of the keys that have one."""
    values: dict[str, Any] = {}
    for name, field in group.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            values[name] = defaults(field.annotation)
        elif not field.is_required():
            values[field.alias or name] = list(field.default) if isinstance(field.default, tuple) else field.default
    return values


def check_effort(effort: str) -> str:
    if effort not in ("fast", "normal", "thorough"):
        raise GroundingError(f"The effort must be fast, normal or thorough, and is {effort!r}.")
    return effort


def default_cache() -> Path:
    return user_cache_path("grounding")


def flattened(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """By the dotted names that overrides use."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
