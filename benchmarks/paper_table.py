"""The paper's table: its variants, the differences that its claims rest on, and where soft labels gain."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from grounding.evaluation.comparison import as_tables, bounded, compare, table_in
from grounding.evaluation.entrants import read_entrants
from grounding.evaluation.intervals import Tally, interval, resampled_recalls
from grounding.runs.folder import RunFolder

# In the authors' code, hard labels also mean that only the best candidate is regressed. "-all" regresses every hit.
MODELS = {
    "HL": "experiment=hl",
    "HL-all": "experiment=hl model.regressed=hits",
    "SL": "experiment=sl",
    "HL-CCRF": "experiment=hl_ccrf model.context=none",
    "HL-CCRF-all": "experiment=hl_ccrf model.context=none model.regressed=hits",
    "SL-CCRF": "experiment=sl_ccrf model.context=none",
}
CONTEXTS = {
    f"SL-CCRF-{context.upper()}": f"experiment=sl_ccrf model.context={context}" for context in ("m", "mlr", "mlrg")
}
SMOOTHED = "SL-CCRF-smoothing"
_SOFT_LESS_HARD = [("SL", "HL"), ("SL-CCRF", "HL-CCRF"), ("SL", "HL-all"), ("SL-CCRF", "HL-CCRF-all")]
_DIFFERENCES = [
    *_SOFT_LESS_HARD,
    *[("HL-all", "HL"), ("HL-CCRF-all", "HL-CCRF"), ("HL-CCRF", "HL"), ("SL-CCRF", "SL")],
    *[(name, "SL-CCRF") for name in (*CONTEXTS, SMOOTHED)],
]
_HITS = {"0": (0, 0), "1": (1, 1), "2 to 3": (2, 3), "4 to 6": (4, 6), "7 or more": (7, np.inf)}


def paper_table(
    runs: Mapping[str, Sequence[Path]], split: str, hit_counts: Mapping[str, np.ndarray], style: str
) -> str:
    """`hit_counts` has, by image id, how many candidates hit each phrase."""
    rows = {name: read_entrants(runs[name], split) for name in (*MODELS, *CONTEXTS, SMOOTHED)}
    comparison = compare(rows, split, ["An interval that includes zero is marked with *."], _DIFFERENCES)
    return f"{as_tables(comparison, style, mark_zero=True)}\n\n{_by_hits(runs, split, hit_counts, style)}"


def _by_hits(runs: Mapping[str, Sequence[Path]], split: str, hit_counts: Mapping[str, np.ndarray], style: str) -> str:
    """The gain of soft labels in merged-box Recall@1, among the phrases with so many candidates that hit."""

    def verdicts(run: Path) -> list[np.ndarray]:
        photos = {photo["id"]: photo["captions"] for photo in RunFolder(run).read_outcomes(split)}
        return [
            np.array([one["merged"] == "hit" for own in photos[name] for one in own["phrases"]]) for name in hit_counts
        ]

    found, rows = {name: list(map(verdicts, runs[name])) for name in MODELS}, []
    for label, (fewest, most) in _HITS.items():
        chosen = [(fewest <= counts) & (counts <= most) for counts in hit_counts.values()]
        phrases = np.array([own.sum() for own in chosen])
        if not phrases.any():
            continue
        tallies = {
            name: [
                Tally(phrases, np.array([[hit[own].sum() for hit, own in zip(run, chosen, strict=True)]]))
                for run in found[name]
            ]
            for name in found
        }
        means = {name: np.mean([run.hits.sum() for run in own]) / phrases.sum() for name, own in tallies.items()}
        resampled = dict(zip(tallies, resampled_recalls(list(tallies.values())), strict=True))
        gains = [
            bounded(means[soft] - means[hard], interval(resampled[soft][0] - resampled[hard][0]), mark_zero=True)
            for soft, hard in _SOFT_LESS_HARD
        ]
        rows.append([label, str(phrases.sum()), *gains])
    return table_in(style, rows, ["candidates that hit", "phrases", *map(" - ".join, _SOFT_LESS_HARD)])
