"""What a command needs to know of the Hydra job that it runs as."""

from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from grounding.io.files import user_path
from grounding.runs.configuration import named_keys


def overridden_keys() -> list[str]:
    return named_keys(HydraConfig.get().overrides.task)


def job_number() -> int:
    return HydraConfig.get().job.num


def in_sweep() -> bool:
    return HydraConfig.get().mode == RunMode.MULTIRUN


def output_folder(config: DictConfig) -> Path:
    """The run's own folder, or this job's folder inside the sweep's."""
    return Path(HydraConfig.get().runtime.output_dir) if in_sweep() else user_path(str(config.output_dir))
