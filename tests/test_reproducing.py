import pytest

from benchmarks.paper_table import CONTEXTS, MODELS, SMOOTHED
from tests.support import command, read_json, refusal


@pytest.mark.slow
def test_one_command_writes_the_papers_table_and_trains_nothing_twice(tiny, tmp_path):
    arguments = ["reproduce", tmp_path, *tiny, "test=false", "--seeds", 1, "--context-seeds", 1]
    assert command(*arguments).count(", seed 0") == len(MODELS | CONTEXTS)
    table = (tmp_path / "val_table.md").read_text(encoding="utf-8")
    rows = {line.split("|")[1].split(")")[-1].strip(): line for line in table.splitlines() if line.startswith("|")}
    assert {*MODELS, *CONTEXTS, SMOOTHED, "candidates that hit"} <= set(rows)
    for name in MODELS:
        recall = read_json(tmp_path / name / "0/metrics.json")["val"]["merged"]["recall@1"]["all"]
        assert f"{100 * recall:.2f}" in rows[name]
    assert "\\begin{tabular}" in (tmp_path / "val_table.tex").read_text(encoding="utf-8")
    assert ", seed 0" not in command(*arguments)
    assert "optimizer.lr" in refusal(*arguments, "optimizer.lr=0.5")
