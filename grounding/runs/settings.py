"""The shape of a run's settings. The defaults, and what each key means, are in configs/ and nowhere else."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from platformdirs import user_cache_path
from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from grounding.io import limits
from grounding.io.files import user_path, validated

Fraction = Annotated[float, Field(ge=0, lt=1)]
PARTS = ("data", "regions", "network", "targets", "loss")
# The keys of `data` that say how any set is loaded.
LOADING = ("batch_size", "batch_unit", "workers", "unboxed_in_chain")


class _Group(BaseModel, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False):
    pass


class Part(_Group, extra="allow"):
    """A class, and its own settings: any key that is not declared here. Its constructor checks those."""

    # The declared keys that a class gets if its constructor names them.
    offered: ClassVar[tuple[str, ...]] = ()
    target: str = Field(alias="_target_")


class _DataSet(Part):
    format: str | None = None
    root: str | None = None
    images: str | None = None
    splits: str | None = None
    name: str | None = None


class Data(_DataSet):
    offered = ("root", "images", "splits", "name", "scenes")
    scenes: dict[Literal["train", "val", "test"], PositiveInt] | None = None
    prompts: dict[str, str] | None
    batch_size: PositiveInt
    batch_unit: Literal["images", "captions"]
    workers: NonNegativeInt
    unboxed_in_chain: bool

    @property
    def is_own(self) -> bool:
        """Whether it is in a form that users bring their own annotations in."""
        return self.format in ("jsonl", None)


class Regions(Part):
    offered = ("model", "keep", "int8", "source", "skip_damaged")
    kind: str | None
    model: str
    keep: PositiveInt | None
    int8: bool
    source: str | None
    skip_damaged: bool


class Candidates(_Group):
    per_phrase: NonNegativeInt
    shared: NonNegativeInt
    nms: Annotated[float, Field(gt=0, le=1)]
    groups: bool
    descriptions: bool
    colours: bool
    head_words: PositiveInt

    @model_validator(mode="after")
    def _in_range(self) -> Self:
        if not 0 < self.per_phrase + self.shared <= limits.CANDIDATES:
            raise ValueError(f"per_phrase and shared must add up to between 1 and {limits.CANDIDATES:,}")
        return self


class Compose(_Group):
    captions: NonNegativeInt
    absent: NonNegativeInt
    logic: NonNegativeInt


class Mixed(_DataSet):
    """A further data set, which is read as `data` is. `compose` has the keys in which it differs from the run's."""

    compose: dict[Literal["captions", "absent", "logic"], NonNegativeInt] = {}


class Encoder(_Group):
    name: str
    finetune: bool
    lr: PositiveFloat
    bf16: bool


class Model(_Group):
    architecture: str | None
    width: Annotated[int, Field(gt=0, multiple_of=4)]
    dropout: Fraction
    attention_layers: NonNegativeInt
    chain: bool
    context: Literal["none", "m", "mlr", "mlrg"]
    regression: bool
    labels: str | None
    regression_weight: NonNegativeFloat
    regression_beta: NonNegativeFloat
    regressed: Literal["hits", "best", "targets"]
    decoder: Literal["viterbi", "smoothing"]
    voting: bool
    voting_iou: Annotated[float, Field(gt=0, le=0.5)]
    voting_weight: NonNegativeFloat
    members: PositiveInt
    reads_caption: bool
    instances: bool
    reasons: bool
    absent_below: Fraction
    pin_inertia: NonNegativeFloat


class Optimizer(_Group):
    lr: PositiveFloat
    rates: dict[str, NonNegativeFloat]
    betas: tuple[Fraction, Fraction]
    weight_decay: NonNegativeFloat
    schedule: Literal["linear", "constant"]


def _wandb_mode(mode: object) -> object:
    return {"dryrun": "offline", "run": "online"}.get(str(mode), mode)


class Logger(_Group):
    mode: Annotated[Literal["offline", "online", "disabled"], BeforeValidator(_wandb_mode)]
    project: str
    entity: str | None
    name: str | None
    group: str | None
    tags: list[str] | None
    id: str | None
    examples: NonNegativeInt
    keep_checkpoint: bool


class Trainer(BaseModel, extra="allow"):
    """Lightning checks most of its own arguments, but these only once it is training."""

    # The modes that convert the weights would convert the boxes too.
    precision: Literal["32-true", "32", 32, "bf16-mixed", "16-mixed"]
    devices: int | str | list[int]
    num_nodes: PositiveInt
    strategy: str
    max_epochs: int
    max_steps: int
    accumulate_grad_batches: PositiveInt
    limit_train_batches: PositiveInt | PositiveFloat
    limit_val_batches: NonNegativeInt | NonNegativeFloat
    check_val_every_n_epoch: PositiveInt | None
    num_sanity_val_steps: int
    log_every_n_steps: PositiveInt

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if 0 in (self.max_epochs, self.max_steps) or max(self.max_epochs, self.max_steps) < 0:
            raise ValueError("max_epochs or max_steps must be above 0, with -1 for no limit on the other")
        if any(launcher in self.strategy for launcher in ("spawn", "fork", "notebook")):
            raise ValueError("the strategy must start its processes as commands: use auto or ddp")
        if (self.model_extra or {}).get("fast_dev_run"):
            raise ValueError("fast_dev_run writes no run folder; for a quick trial use trainer.max_steps=1")
        return self


class Settings(_Group):
    data: Data
    mix: dict[Annotated[str, Field(pattern=r"^[A-Za-z][\w-]*$")], Mixed]
    regions: Regions
    candidates: Candidates
    compose: Compose
    encoder: Encoder
    model: Model
    network: Part
    targets: Part
    loss: Part
    optimizer: Optimizer
    logger: Logger
    trainer: Trainer
    callbacks: dict[str, dict[str, Any] | None]
    protocol: Literal["merged", "any"]
    effort: Literal["fast", "normal", "thorough"]
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    test: bool
    init: str | None
    cache_dir: str | None

    @property
    def cache(self) -> Path:
        return user_path(self.cache_dir) if self.cache_dir else default_cache()

    def of_set(self, name: str) -> "Settings":
        """As if the set of `mix` that has this name were the run's only data."""
        values = self.plain()
        own = values["mix"][name]
        compose, loading = values["compose"] | own.pop("compose"), {key: values["data"][key] for key in LOADING}
        values |= {"data": loading | {"prompts": None} | own, "compose": compose, "mix": {}}
        return validated(Settings, values, f"Settings of mix.{name}")

    @property
    def composes_logic(self) -> bool:
        return any(own.compose.logic for own in (self, *map(self.of_set, self.mix)))

    def plain(self) -> dict[str, Any]:
        """As containers that YAML and a weights-only checkpoint can hold."""
        return self.model_dump(mode="json", by_alias=True)

    def flat(self) -> dict[str, Any]:
        """By the dotted names that overrides use."""
        return _flat(self.plain())


def default_cache() -> Path:
    return user_cache_path("grounding")


def _flat(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
