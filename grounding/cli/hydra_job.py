"""What a command needs to know of the Hydra job that it runs as."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.errors import CompactHydraException
from hydra.types import RunMode
from omegaconf import DictConfig

from grounding.cli.console import console
from grounding.errors import StoppedError
from grounding.io.files import user_path
from grounding.runs.configuration import named_keys


@contextmanager
def job() -> Iterator[None]:
    """The console of one job. In a sweep, its error fails this job alone, and Hydra reports it again at the end."""
    try:
        with console(sys.stdout):
            yield
    except SystemExit as stop:
        if not in_sweep() or isinstance(stop.__context__, KeyboardInterrupt | StoppedError):
            raise
        print(message := f"Job {job_number()} failed. {stop.code}", file=sys.stderr)
        raise CompactHydraException(message) from None


def overridden_keys() -> list[str]:
    return named_keys(HydraConfig.get().overrides.task)


def job_number() -> int:
    return HydraConfig.get().job.num


def in_sweep() -> bool:
    return HydraConfig.get().mode == RunMode.MULTIRUN


def output_folder(config: DictConfig) -> Path:
    """The run's own folder, or this job's folder inside the sweep's."""
    return Path(HydraConfig.get().runtime.output_dir) if in_sweep() else user_path(str(config.output_dir))
