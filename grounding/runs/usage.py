"""A key that a user types is used or refused. This finds those that a run would not read."""

import logging
import re
from collections.abc import Iterator, Sequence

from grounding.errors import GroundingError
from grounding.runs import parts
from grounding.runs.settings import Settings, defaults, flattened

log = logging.getLogger(__name__)

_OF_DETECTION = (
    r"task|init|effort|seed|test|cache_dir|encoder\.name|(regions|revisions|hydra)\b.*|logger(?!\.examples).*"
    r"|data(?!\.(batch_|workers|unboxed)).*|trainer(\.(accelerator|devices|num_nodes|strategy))?"
    r"|output_dir|resume|checkpoint|split|trust"
)
_OF_TRAINING = (
    r"seed|init|rehearsal|test|(optimizer|compose|callbacks|loss)\b.*|(image_)?encoder\.lr|candidates\.head_words|logger\.(?!mode).*"
    r"|model\.(dropout|regression_.*|regressed|voting_weight)"
    r"|trainer\.(max_|gradient_clip|accumulate|limit_|check_val|val_check|num_sanity|log_every).*"
)


def _never_read(settings: Settings, evaluating: bool) -> Iterator[tuple[str, str]]:
    """Patterns of keys, each with the reason."""
    if settings.task == "detection":
        yield f"(?!({_OF_DETECTION})$).*", "task=detection trains no network. For that, add task=grounding"
    else:
        yield r"effort|data\.prompts", "it is for task=detection"
    if evaluating:
        yield _OF_TRAINING, "it is for training, and evaluate.py only scores"
        if settings.logger.mode != "disabled":
            yield r"logger\.mode", "evaluate.py does not log to W&B"
    for group in ("data", "regions"):
        part = getattr(settings, group)
        for key in set(part.offered) - parts.arguments_of(settings, group):
            yield rf"{group}\.{key}\b.*", f"{part.target} does not take it"
    if settings.init:
        yield r"candidates\.head_words", "init brings its own head words"
    for name in settings.revisions.keys() - {
        settings.encoder.name,
        settings.image_encoder.name,
        settings.regions.model,
    }:
        yield re.escape(f"revisions.{name}"), "no model of this run has that name"
    if not parts.trains(settings):
        yield r"(optimizer|image_encoder)\..*", "nothing is trained"
    if not parts.ranks_regions(settings):
        yield r"candidates\..*", "with no detector, every region is a candidate"


def _switched_off(settings: Settings) -> Iterator[tuple[str, str]]:
    model = settings.model
    for keys, switch, is_on in (
        (r"model\.(context|tree)|transitions\b.*", "model.chain=true", model.chain),
        (r"model\.(regression_.*|regressed)", "model.regression=true", model.regression),
        (r"model\.voting_iou", "model.voting=true", model.voting),
        (r"model\.(absent_below|present_prior)|compose\.(absent|swaps)", "model.null_label=true", model.null_label),
        (r"rehearsal", "init, and no compose.*", settings.rehearses),
        (r"chunker", "model.reasons=true or model.tree=true", parts.reads_parts(settings)),
        (r"model\.reads_caption", "model.encoders=default", model.encoders == "default"),
        (r"encoder\.lr", "encoder.finetune=true", settings.encoder.finetune),
        (r"encoder\.bf16", "encoder.finetune=false", not settings.encoder.finetune),
        (r"image_encoder\.(?!name).*", "image_encoder.name", settings.image_encoder.name),
        (r"image_encoder\.lr", "image_encoder.finetune=true", settings.image_encoder.finetune),
        (r"image_encoder\.beside", "regions with features of their own", not parts.has_anchors(settings)),
        (r"logger\.keep_checkpoint", "logger.mode=online", settings.logger.mode == "online"),
    ):
        if not is_on:
            yield keys, f"it needs {switch}"
    for part in {"emissions", "transitions"} - parts.arguments_of(settings, "network"):
        yield rf"{part}\b.*", f"{settings.network.target} does not take `{part}`"


def check_used(
    settings: Settings,
    typed: Sequence[str],
    saved: Settings | None = None,
    evaluating: bool = False,
    in_sweep: bool = False,
) -> None:
    """A key that changes nothing passes: one that repeats its `saved` value or its default, or that switches off.

    In a sweep, a key may be meant for other jobs. So there, one that this job has switched off gets a warning.
    """
    parts.check_parts(settings)
    before, now = saved.flat() if saved else flattened(defaults()), settings.flat()
    if not saved and {"model", "experiment"}.intersection(typed):
        # Their files may have changed a default, which the typed key then changes back.
        before = {key: value for key, value in before.items() if not key.startswith("model.")}
    changed = [key for key in typed if key not in now or (now[key] and now[key] != before.get(key))]
    unnamed = [(rf"model\.{key}", "no part of this model takes it") for key in parts.unread_model_keys(settings)]
    # One command line serves our network and a stand-in for it, which takes what it likes of `model.*`.
    is_ours = "emissions" in parts.arguments_of(settings, "network")
    for rules, is_fatal in (
        (_never_read(settings, evaluating), True),
        (_switched_off(settings), not in_sweep),
        (unnamed, is_ours and not in_sweep),
    ):
        for pattern, reason in rules:
            for key in (key for key in changed if re.fullmatch(pattern, key)):
                if is_fatal:
                    raise GroundingError(f"Settings: {key} would have no effect: {reason}.")
                log.warning("Warning: %s has no effect on this run: %s.", key, reason)
