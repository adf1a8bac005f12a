"""What a command needs to know of the Hydra job that it runs as."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import CompactHydraException
from hydra.types import RunMode
from omegaconf import DictConfig

from grounding.cli.console import console
from grounding.errors import StoppedError
from grounding.io.files import user_path
from grounding.runs.configuration import CONFIGS, named_keys


def hydra_command(config_name: str) -> Callable[[Callable[[DictConfig], object]], Callable[..., Any]]:
    """`hydra.main`, with a quick --help. Hydra's own takes seconds, since it copies all the configs for each group."""

    def decorate(task: Callable[[DictConfig], object]) -> Callable[..., Any]:
        run = hydra.main(str(CONFIGS), config_name, version_base="1.3")(task)

        @wraps(run)
        def main(*config: DictConfig) -> Any:
            if sys.argv[1:] in (["--help"], ["-h"]):
                print(f"{sys.modules[task.__module__].__doc__}\n\nChoose from these groups, as in group=option:\n")
                for group in sorted(filter(Path.is_dir, CONFIGS.iterdir())):
                    if options := sorted(path.stem for path in group.glob("*.yaml")):
                        print(f"{group.name}: {', '.join(options)}")
                print("\nOverride any of these keys, as in model.chain=false. --hydra-help lists Hydra's flags.\n")
                sys.argv[1:] = ["--cfg", "job"]
            return run(*config)

        return main

    return decorate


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
