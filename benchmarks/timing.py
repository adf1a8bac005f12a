"""Clocks and memory gauges."""

import os
import statistics
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from time import perf_counter, sleep
from typing import NamedTuple

import torch

from grounding.errors import GroundingError


def race(contenders: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Median seconds of each, after a warm-up. They take turns, so that a drifting machine treats all alike."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, work in contenders.items():
            start = perf_counter()
            work()
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            times[name].append(perf_counter() - start)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def peak_tensor_bytes(work: Callable[[], object]) -> int:
    """The most that the tensors allocated by `work` took at one time."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")
    with torch.profiler.profile(profile_memory=True) as profile:
        work()
    events = profile.profiler.kineto_results.events()  # type: ignore[union-attr]
    held = peak = 0
    for event in sorted((event for event in events if event.name() == "[memory]"), key=lambda event: event.start_ns()):
        held += event.nbytes()
        peak = max(peak, held)
    return peak


class Watched(NamedTuple):
    """A training command's seconds until it reported its first epoch, and its peak bytes that no file backs."""

    first_epoch: float
    memory: int


def watch_training(overrides: Sequence[str]) -> Watched:
    """Run training in a process of its own, as a user would."""
    import psutil

    command = [sys.executable, "-u", "-c", "from grounding.cli.train import main; main()", *overrides]
    start, peak = perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.PIPE, text=True)

    def sample() -> None:
        nonlocal peak
        while process.poll() is None:
            try:
                usages = [one.memory_info() for one in (process, *process.children(recursive=True))]
            except psutil.Error:
                continue
            peak = max(peak, sum(usage.rss - getattr(usage, "shared", 0) for usage in usages))
            sleep(0.25)

    sampler = threading.Thread(target=sample)
    sampler.start()
    reports = [perf_counter() - start for line in process.stdout if line.startswith("Epoch 1")]
    sampler.join()
    if process.returncode or not reports:
        raise GroundingError("The training run of the benchmark failed; its message is above.")
    return Watched(reports[0], peak)
