"""Results as tables for people to read."""

from collections.abc import Mapping
from typing import Any

from tabulate import tabulate

from grounding.evaluation.recall import PROTOCOLS, Results

Table = tuple[list[str], list[list[Any]]]

_INSTANCE_ROWS = {
    "f1": "instance F1",
    "several_f1": "instance F1, phrases with several boxes",
    "calibration_error": "instance calibration error",
}
_PRESENCE_ROWS = {
    "auroc": "presence AUROC",
    "balanced_accuracy": "presence balanced accuracy",
    "calibration_error": "presence calibration error",
}
_GENERALISED_ROWS = {
    "precision": "gRefCOCO Pr@(F1=1, IoU>=0.5)",
    "no_target_accuracy": "gRefCOCO N-acc",
    "target_accuracy": "gRefCOCO T-acc",
}


def by_type(results: Results, counts: Mapping[str, int], scale: int = 100) -> Table:
    """In percent by default, with a row for each phrase type."""
    columns = [(protocol, measure) for protocol in PROTOCOLS for measure in results[protocol]]
    header = ["type", "phrases", *(f"{protocol} {measure.replace('recall', 'R')}" for protocol, measure in columns)]
    rows = [
        [name, count, *(scale * results[protocol][measure][name] for protocol, measure in columns)]
        for name, count in counts.items()
    ]
    return header, rows


def by_group(analysis: Mapping[str, Any]) -> Table:
    rows = [
        [group, values["phrases"], *(100 * values[protocol] for protocol in PROTOCOLS)]
        for group, values in analysis["recall@1"].items()
    ]
    return ["group", "phrases", *(f"{protocol} R@1" for protocol in PROTOCOLS)], rows


def by_miss(analysis: Mapping[str, Any]) -> Table:
    misses = analysis["misses"]
    rows = [[kind, *(misses[protocol][kind] for protocol in PROTOCOLS)] for kind in misses["merged"]]
    return ["entity hit instead", *(f"{protocol} misses" for protocol in PROTOCOLS)], rows


def beyond_recall(results: Results) -> Table:
    rows = [[_INSTANCE_ROWS[measure], 100 * by_type["all"]] for measure, by_type in results["instances"].items()]
    presence = results.get("presence", {})
    rows += [[name, 100 * presence[measure]] for measure, name in _PRESENCE_ROWS.items() if measure in presence]
    rows += [[_GENERALISED_ROWS[measure], 100 * value] for measure, value in results.get("generalised", {}).items()]
    return ["measure", "percent"], rows


def by_class(detection: Mapping[str, Any]) -> list[Table]:
    """Less the sizes and the classes that have no gold box."""
    figures = {
        name.replace("_", " ").replace("ap", "AP"): value for name, value in detection.items() if name != "by_class"
    }
    return [
        ([header, unit], [[name, 100 * value] for name, value in values.items() if value is not None])
        for header, unit, values in (("measure", "percent", figures), ("class", "AP", detection["by_class"]))
    ]


def all_of(results: Results, analysis: Mapping[str, Any]) -> list[Table]:
    if "detection" in results:
        return by_class(results["detection"])
    # Results of format version 1 have recall alone.
    more = [beyond_recall(results)] if "instances" in results else []
    return [by_type(results, analysis["phrases_by_type"]), *more, by_group(analysis), by_miss(analysis)]


def as_text(table: Table) -> str:
    header, rows = table
    return tabulate(rows, [name.replace(" ", "\n", 1) for name in header], floatfmt=".2f", disable_numparse=[0])
