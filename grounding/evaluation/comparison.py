"""Which differences between runs are real: means over seeds, and paired bootstrap intervals."""

import itertools
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from tabulate import tabulate

from grounding.evaluation.entrants import Entrant
from grounding.evaluation.intervals import interval, resampled_recalls
from grounding.evaluation.recall import PROTOCOLS


def compare(
    rows: Mapping[str, Sequence[Entrant]], split: str, notes: Sequence[str] = (), pairs: Sequence[tuple[str, str]] = ()
) -> dict[str, Any]:
    """Recall@1 of each row, and the differences of `pairs`, or else of every two rows. Values are fractions."""
    tallies = {name: [entrant.tally for entrant in own] for name, own in rows.items()}
    phrases = next(iter(tallies.values()))[0].phrases
    resampled = dict(zip(rows, resampled_recalls(list(tallies.values())), strict=True))
    # [runs, protocols]
    recalls = {name: np.array([one.hits.sum(1) for one in own]) / phrases.sum() for name, own in tallies.items()}

    def summary(values: np.ndarray) -> dict[str, float | None]:
        return {"mean": float(values.mean()), "std": float(values.std(ddof=1)) if len(values) > 1 else None}

    def difference(later: str, earlier: str, column: int) -> dict[str, Any]:
        mean = recalls[later][:, column].mean() - recalls[earlier][:, column].mean()
        return {"difference": float(mean), "interval": interval(resampled[later][column] - resampled[earlier][column])}

    return {
        "split": split,
        "images": len(phrases),
        "phrases": int(phrases.sum()),
        "settings": [
            {"name": name, "runs": [str(entrant.path) for entrant in own]}
            | {protocol: summary(recalls[name][:, column]) for column, protocol in enumerate(PROTOCOLS)}
            for name, own in rows.items()
        ],
        "differences": [
            {"setting": later, "baseline": earlier}
            | {protocol: difference(later, earlier, column) for column, protocol in enumerate(PROTOCOLS)}
            for later, earlier in pairs or [pair[::-1] for pair in itertools.combinations(rows, 2)]
        ],
        "notes": list(notes),
    }


def table_in(style: str, rows: list[list[str]], header: list[str]) -> str:
    """`style` is "markdown" or "latex"."""
    if style != "latex":
        rows = [[re.sub(r"([\\|<*`\[])", r"\\\1", row[0]), *row[1:]] for row in rows]
    return tabulate(rows, header, "latex_booktabs" if style == "latex" else "github", disable_numparse=True)


def bounded(difference: float, interval: Sequence[float], mark_zero: bool) -> str:
    low, high = interval
    return f"{100 * difference:+.2f} ({100 * low:+.2f}, {100 * high:+.2f})" + " *" * (mark_zero and low <= 0 <= high)


def as_tables(comparison: Mapping[str, Any], style: str, mark_zero: bool = False) -> str:
    """In percent."""
    latex, table = style == "latex", partial(table_in, style)

    def mean(values: Mapping[str, Any]) -> str:
        return f"{100 * values['mean']:.2f}" + ("" if values["std"] is None else f" ± {100 * values['std']:.2f}")

    numbers = {setting["name"]: number for number, setting in enumerate(comparison["settings"], 1)}
    columns = [f"{protocol}-box" for protocol in PROTOCOLS]
    note = (
        f"Recall@1 on {comparison['split']} ({comparison['images']:,} images, {comparison['phrases']:,} phrases): "
        "mean and standard deviation, and differences with 95% paired bootstrap intervals over images and runs."
    )
    settings = [
        [f"({numbers[one['name']]}) {one['name']}", str(len(one["runs"])), *(mean(one[name]) for name in PROTOCOLS)]
        for one in comparison["settings"]
    ]
    differences = [
        [
            f"({numbers[one['setting']]}) - ({numbers[one['baseline']]})",
            *(bounded(**one[name], mark_zero=mark_zero) for name in PROTOCOLS),
        ]
        for one in comparison["differences"]
    ]
    remarks = [("% " if latex else "") + " ".join(line.split()) for line in (note, *comparison["notes"])]
    parts = [*remarks, table(settings, ["setting", "runs", *columns])]
    if differences:
        parts.append(table(differences, ["difference", *columns]))
    text = "\n\n".join(parts)
    return text.replace("±", r"$\pm$") if latex else text
