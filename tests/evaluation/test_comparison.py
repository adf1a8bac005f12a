import json

import pytest

from grounding.run_folder import RunFolder
from tests.support import command, refusal


@pytest.fixture
def fake(run, tmp_path):
    def write(name, hits, seed=0, chain=True):
        settings, folder = RunFolder(run).read_settings(), RunFolder(tmp_path / name)
        settings.seed, settings.model.chain = seed, chain
        folder.write_settings(settings)
        verdicts = ["hit" if hit else "neither" for hit in hits]
        phrases = [{"span": [0, 1], "gold": [], "merged": verdict, "any": "hit"} for verdict in verdicts]
        photos = [{"id": str(n), "captions": [{"phrases": [phrase] * 5}]} for n, phrase in enumerate(phrases)]
        folder.outcomes("val").write_text(json.dumps(photos))
        return folder.path

    return write


def test_seeds_are_pooled_and_the_interval_is_paired_over_images(fake):
    runs = [
        fake("a", [n < 190 for n in range(400)], chain=False),
        fake("b", [n < 210 for n in range(400)], chain=False, seed=1),
        fake("c", [n < 240 for n in range(400)]),
    ]
    comparison = json.loads(command("compare", *runs, "--json"))
    without, chained = comparison["settings"]
    assert (without["name"], chained["name"]) == ("model.chain=False", "model.chain=True")
    assert without["merged"] == pytest.approx({"mean": 0.5, "std": 0.05 / 2**0.5})
    (difference,) = comparison["differences"]
    # The images differ by 1 (30 of them), 0.5 (20) or 0, so the standard error of the mean is 0.0139.
    assert difference["merged"]["difference"] == pytest.approx(0.1)
    assert difference["merged"]["interval"] == pytest.approx([0.1 - 0.0273, 0.1 + 0.0273], abs=0.003)
    assert difference["any"]["interval"] == [0, 0]
    assert "50.00 ± 3.54" in command("compare", *runs)
    assert r"50.00 $\pm$ 3.54" in command("compare", *runs, "--latex")


def test_runs_on_other_images_are_not_paired(fake):
    assert "cannot be paired" in refusal("compare", fake("a", [True] * 3), fake("b", [True] * 4))
