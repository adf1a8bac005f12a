"""When do soft labels and the chain help? The paper's table on several kinds of region, and one plot.

python -m benchmarks.soft_labels OUTPUT data=flickr30k data.root=DIR [OVERRIDE...]

Run it again to go on, or in several processes to share the runs. The last to finish writes table.md and plot.png.
"""

import argparse
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from benchmarks.paper_table import MODELS
from benchmarks.reproducing import hit_counts, train_once
from grounding.cli.console import console
from grounding.evaluation.comparison import compare, table_in
from grounding.evaluation.entrants import Entrant, read_entrants
from grounding.evaluation.intervals import Tally
from grounding.evaluation.plots import figure_bytes
from grounding.io.own_files import write_own
from grounding.runs.folder import RunFolder
from grounding.training import GroundingDataModule

_UNCHAINED = ("HL", "HL-all", "SL")
_ALL = (*_UNCHAINED, "HL-CCRF", "SL-CCRF")
_PAIRS = [("SL", "HL"), ("SL", "HL-all"), ("SL-CCRF", "HL-CCRF"), ("HL-CCRF", "HL"), ("SL-CCRF", "SL")]
# Each run keeps its final weights, so nothing is chosen on either split, and the two can be scored together.
_SPLITS = ("val", "test")


class Kind(NamedTuple):
    """A kind of region: its name in the table, its overrides, and the models that are trained on it."""

    title: str
    overrides: str
    models: Sequence[str]


_ANCHORS, _POOLED = "regions=anchors image_encoder.name={backbone}", "{detector} image_encoder.name={backbone}"
KINDS = {
    "anchors": Kind("100 anchors, pooled", _ANCHORS, _ALL),
    "tokens": Kind("Detector's boxes, its tokens", "{detector}", _ALL),
    "pooled": Kind("Detector's boxes, pooled", _POOLED, _ALL),
    "few-anchors": Kind("30 anchors, pooled", f"{_ANCHORS} regions.count=30", _UNCHAINED),
    "no-nms": Kind("Detector's boxes with no NMS, its tokens", "{detector} candidates.nms=1", _UNCHAINED),
}


def _entrant(run: Path) -> Entrant:
    first, *_ = each = [read_entrants([run], split)[0] for split in _SPLITS]
    return first._replace(
        tally=Tally(*(np.concatenate(part, -1) for part in zip(*(one.tally for one in each), strict=True)))
    )


def measured(runs: Mapping[str, Sequence[Path]]) -> dict[str, Any]:
    """`compare`'s figures for one kind of region, with its ceiling and the hits of a phrase that has any."""
    data = GroundingDataModule(RunFolder(runs["SL"][0]).read_settings())
    data.prepare()
    hits = np.concatenate([own for split in _SPLITS for own in hit_counts(data, split).values()])
    rows = {name: list(map(_entrant, own)) for name, own in runs.items()}
    pairs = [pair for pair in _PAIRS if rows.keys() >= set(pair)]
    return compare(rows, " and ".join(_SPLITS), pairs=pairs) | {
        "ceiling": (hits > 0).mean(),
        "hits": hits[hits > 0].mean(),
    }


def _differences(figures: Mapping[str, Any]) -> dict[tuple[str, str], np.ndarray]:
    """In points: each one's value, and the two ends of its interval."""
    return {
        (one["setting"], one["baseline"]): 100 * np.array([one["merged"]["difference"], *one["merged"]["interval"]])
        for one in figures["differences"]
    }


def tables(by_kind: Mapping[str, Mapping[str, Any]]) -> str:
    means, gains, first = [], [], next(iter(by_kind.values()))
    for title, figures in by_kind.items():
        recalls = {one["name"]: f"{100 * one['merged']['mean']:.1f}" for one in figures["settings"]}
        found = {pair: "{:+.1f} ({:+.1f}, {:+.1f})".format(*values) for pair, values in _differences(figures).items()}
        regions = [f"{100 * figures['ceiling']:.1f}", f"{figures['hits']:.1f}"]
        means.append([title, *regions, *(recalls.get(name, "") for name in _ALL)])
        gains.append([title, *(found.get(pair, "") for pair in _PAIRS)])
    return "\n\n".join(
        [
            f"Merged-box Recall@1 on {first['split']} ({first['images']:,} images, {first['phrases']:,} phrases).",
            table_in("markdown", means, ["Regions", "Ceiling", "Hits", *_ALL]),
            table_in("markdown", gains, ["Difference, with its 95% interval", *map(" − ".join, _PAIRS)]),
        ]
    )


def plot(by_kind: Mapping[str, Mapping[str, Any]], path: Path) -> bytes:
    """The gains of soft labels and of the chain, with the kinds of region that overlap least at the top."""
    titles = sorted(by_kind, key=lambda title: by_kind[title]["hits"])
    figure = Figure((9, 1.2 + 0.5 * len(titles)), dpi=130, layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, heading, pairs in zip(panels, ("Soft labels", "The chain"), (_PAIRS[:2], _PAIRS[3:]), strict=True):
        for shift, pair in zip((-0.13, 0.13), pairs, strict=True):
            rows = [(row, _differences(by_kind[title]).get(pair)) for row, title in enumerate(titles)]
            if drawn := [(row + shift, *values) for row, values in rows if values is not None]:
                height, gain, low, high = np.array(drawn).T
                axes.errorbar(gain, height, xerr=[gain - low, high - gain], fmt="o", label=" − ".join(pair))
        axes.axvline(0, color="grey", linewidth=1)
        axes.set(title=heading, xlabel="Points of merged-box Recall@1")
        axes.grid(axis="x", alpha=0.25)
        if axes.containers:
            axes.legend(fontsize=8, loc="lower right")
    panels[0].set_yticks(range(len(titles)), [f"{title}\n{by_kind[title]['hits']:.1f} hits" for title in titles])
    panels[0].invert_yaxis()
    return figure_bytes(figure, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output", type=Path, help="the folder for the runs, the table and the plot")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="as train.py takes them")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--backbone", default="facebook/dinov2-small")
    parser.add_argument("--detector", default="regions=owlvit regions.int8=true", help="its overrides")
    arguments = parser.parse_intermixed_args()
    schedule = [f"trainer.{key}={arguments.epochs}" for key in ("max_epochs", "check_val_every_n_epoch")]

    with console(sys.stdout):
        runs: dict[str, dict[str, list[Path]]] = {}
        for key in arguments.kinds:
            title, typed, models = KINDS[key]
            overrides = [*arguments.overrides, *schedule, *typed.format_map(vars(arguments)).split()]
            for seed in range(arguments.seeds):
                for name in models:
                    train_once(arguments.output / key, name, seed, [*overrides, *MODELS[name].split()])
                    runs.setdefault(title, {}).setdefault(name, []).append(arguments.output / key / name / str(seed))
        if all(RunFolder(path).metrics.exists() for kind in runs.values() for own in kind.values() for path in own):
            by_kind, picture = {title: measured(own) for title, own in runs.items()}, arguments.output / "plot.png"
            write_own(arguments.output / "table.md", (text := tables(by_kind)) + "\n", "soft_labels")
            write_own(picture, plot(by_kind, picture), "soft_labels")
            print(text)


if __name__ == "__main__":
    main()
