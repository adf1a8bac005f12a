"""Several runs in one plot."""

import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from grounding.errors import GroundingError, listed
from grounding.evaluation.entrants import Entrant, varying_keys
from grounding.evaluation.recall import PROTOCOLS
from grounding.runs.folder import RunFolder

Rows = Mapping[str, Sequence[Entrant]]


def figure_bytes(figure: Figure, path: Path) -> bytes:
    """In the format that the name of `path` asks for."""
    format, content = path.suffix[1:].lower(), io.BytesIO()
    if format not in figure.canvas.get_supported_filetypes():
        raise GroundingError(f"Cannot tell a picture format from the name {path}. End it in .png, .svg or .pdf.")
    figure.savefig(content, format=format)
    return content.getvalue()


def _drawn(axes: Any, lines: Mapping[str, Any], path: Path, across: str, up: str) -> bytes:
    for text in axes.legend(list(lines.values()), list(lines), fontsize=8).get_texts():
        text.set_parse_math(False)
    axes.set_xlabel(across, parse_math=False)
    axes.set_ylabel(up, parse_math=False)
    axes.grid(alpha=0.25)
    return figure_bytes(axes.figure, path)


def _axes() -> Any:
    return Figure((6.4, 4), dpi=130, layout="constrained").subplots()


def plot_curves(rows: Rows, metric: str, path: Path) -> bytes:
    """A line for each run, in one colour for each row."""
    axes, lines, logged = _axes(), {}, set[str]()
    for number, (name, entrants) in enumerate(rows.items()):
        for curves in (RunFolder(entrant.path).read_curves() for entrant in entrants):
            logged |= curves.keys()
            if metric in curves:
                (lines[name],) = axes.plot(*zip(*curves[metric], strict=True), ".-", color=f"C{number}", alpha=0.8)
    if not lines:
        raise GroundingError(f"No run has logged {metric}. They have: {listed(sorted(logged), 30) or 'nothing'}.")
    return _drawn(axes, lines, path, "step", metric)


def plot_against(rows: Rows, key: str, protocol: str, split: str, path: Path) -> bytes:
    """Recall@1 over the values of one setting, with a line for each choice of the others and a dot for each run."""
    entrants = [entrant for own in rows.values() for entrant in own if entrant.settings]
    if key not in (keys := varying_keys(entrants)):
        raise GroundingError(f"The runs do not differ in {key}. They differ in: {listed(keys) or 'nothing'}.")
    series: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for entrant in entrants:
        name = " ".join(f"{other}={entrant.settings.get(other)}" for other in keys if other != key) or "all runs"
        recall = entrant.tally.hits[PROTOCOLS.index(protocol)].sum() / entrant.tally.phrases.sum()
        series[name][entrant.settings[key]].append(100 * recall)
    axes, lines = _axes(), {}
    for number, (name, points) in enumerate(series.items()):
        (lines[name],) = axes.plot(list(points), [np.mean(own) for own in points.values()], "o-", color=f"C{number}")
        for value, own in points.items():
            axes.plot([value] * len(own), own, ".", color=f"C{number}", alpha=0.4)
    return _drawn(axes, lines, path, key, f"{split} {protocol}-box Recall@1, %")
