"""How long a command takes from a cold start, with its models on disk."""

import resource
import statistics
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from time import perf_counter

_CHECKOUT = Path(__file__).resolve().parents[1]
_CAPTION = "A man in a red hat throws a ball to his dog"
_ROUNDS = 3
_COMMANDS = ("predict", "evaluate", "prepare", "score", "compare", "report", "demo", "export", "cache")


def _seconds(script: str, *arguments: object) -> tuple[float, float]:
    """Of the processor, and by the clock."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), perf_counter()
    subprocess.run([sys.executable, _CHECKOUT / script, *map(str, arguments)], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, perf_counter() - start


def _medians(commands: Mapping[str, Sequence[object]]) -> list[list[float]]:
    """They take turns, after a warm-up that fetches the models and fills the disk's cache."""
    rounds = [[_seconds(script, *arguments) for script, arguments in commands.items()] for _ in range(_ROUNDS + 1)]
    return [list(map(statistics.median, zip(*own, strict=True))) for own in zip(*rounds[1:], strict=True)]


def speed(photo: Path) -> Iterator[str]:
    ours, plain = _medians(dict.fromkeys(("scripts/predict.py", "benchmarks/plain_prediction.py"), (photo, _CAPTION)))
    for clock, own, other in zip(("processor seconds", "seconds"), ours, plain, strict=True):
        yield f"A cold predict.py: {own:.1f} {clock} against {other:.1f}: {own / other:.2f} times"
    scripts = ["train.py", *(f"scripts/{name}.py" for name in _COMMANDS)]
    waits = {script: _seconds(script, "--help")[1] for script in scripts}
    yield "Seconds for --help: " + ", ".join(f"{Path(script).stem} {wait:.1f}" for script, wait in waits.items())
