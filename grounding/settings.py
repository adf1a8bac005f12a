"""The shape of a run's settings. The values, and what each means, are in configs/."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from platformdirs import user_cache_path
from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from grounding import limits

Fraction = Annotated[float, Field(ge=0, lt=1)]


class _Group(BaseModel, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False):
    pass


class Data(_Group):
    format: Literal["scenes", "flickr30k", "jsonl", "mdetr"]
    root: str | None = None
    images: str | None = None
    splits: str | None = None
    scenes: dict[Literal["train", "val", "test"], PositiveInt] | None = None
    batch_size: PositiveInt
    batch_unit: Literal["images", "captions"]
    workers: NonNegativeInt
    unboxed_in_chain: bool

    @model_validator(mode="after")
    def _has_root(self) -> Self:
        if self.format != "scenes" and self.root is None:
            raise ValueError(f"data={self.format} needs data.root=FOLDER")
        if self.format == "scenes" and (self.root or not self.scenes):
            raise ValueError("the scenes are generated, and have no data.root: add data=flickr30k, jsonl or mdetr")
        return self


class Regions(_Group):
    kind: Literal["owlvit", "shapes", "imported"]
    model: str
    keep: PositiveInt | None
    int8: bool
    source: str | None
    skip_damaged: bool

    @model_validator(mode="after")
    def _has_source(self) -> Self:
        if self.kind == "imported" and self.source is None:
            raise ValueError("regions=imported needs regions.source=FILE, FOLDER or GLOB")
        if self.kind != "imported" and self.source:
            raise ValueError("regions.source needs regions=imported")
        if self.kind != "owlvit" and (self.keep or self.int8):
            raise ValueError("regions.keep and regions.int8 need regions=owlvit")
        return self


class Candidates(_Group):
    per_phrase: NonNegativeInt
    shared: NonNegativeInt
    nms: Annotated[float, Field(gt=0, le=1)]
    groups: bool
    head_words: PositiveInt

    @model_validator(mode="after")
    def _in_range(self) -> Self:
        if not 0 < self.per_phrase + self.shared <= limits.CANDIDATES:
            raise ValueError(f"per_phrase and shared must add up to between 1 and {limits.CANDIDATES:,}")
        return self


class Encoder(_Group):
    name: str
    finetune: bool
    lr: PositiveFloat


class Model(_Group):
    architecture: Literal["default", "paper", "zero_shot"]
    width: Annotated[int, Field(gt=0, multiple_of=4)]
    dropout: Fraction
    attention_layers: NonNegativeInt
    chain: bool
    context: Literal["none", "m", "mlr", "mlrg"]
    regression: bool
    labels: Literal["soft", "hard"]
    regression_weight: NonNegativeFloat
    regression_beta: NonNegativeFloat
    decoder: Literal["viterbi", "smoothing"]
    voting: bool


class Optimizer(_Group):
    lr: PositiveFloat
    betas: tuple[Fraction, Fraction]
    weight_decay: NonNegativeFloat
    schedule: Literal["linear", "constant"]


class Logger(_Group):
    mode: Literal["offline", "online", "disabled"]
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
    regions: Regions
    candidates: Candidates
    encoder: Encoder
    model: Model
    optimizer: Optimizer
    logger: Logger
    trainer: Trainer
    protocol: Literal["merged", "any"]
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    test: bool
    cache_dir: str | None

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.model.architecture == "zero_shot" and self.regions.kind != "owlvit":
            raise ValueError("zero_shot scores the detector's logit, so it needs regions=owlvit")
        if self.model.architecture == "paper" and self.model.attention_layers:
            raise ValueError("model=paper has no attention layers")
        return self

    @property
    def cache(self) -> Path:
        return Path(self.cache_dir).expanduser() if self.cache_dir else user_cache_path("grounding")

    @property
    def trains(self) -> bool:
        return self.model.architecture != "zero_shot"

    @property
    def split_names(self) -> list[str]:
        return [name for name, used in (("train", self.trains), ("val", True), ("test", self.test)) if used]

    @property
    def frozen_states(self) -> bool:
        """Whether the model reads BERT states that were computed beforehand."""
        return self.trains and not self.encoder.finetune

    def plain(self) -> dict[str, Any]:
        """As containers that YAML and a weights-only checkpoint can hold."""
        return self.model_dump(mode="json")
