import json
import shutil

import pytest
import yaml
from PIL import Image

from grounding.runs.folder import RunFolder
from tests.support import command, read_json, refusal


@pytest.fixture
def fake(run, tmp_path):
    def write(name, hits, seed=0, chain=True, code="abc", data="same"):
        settings, folder = RunFolder(run).read_settings(), RunFolder(tmp_path / name)
        settings.seed, settings.model.chain = seed, chain
        verdicts = ["hit" if hit else "neither" for hit in hits]
        phrases = [{"span": [0, 1], "gold": [], "merged": verdict, "any": "hit"} for verdict in verdicts]
        photos = [{"id": str(n), "captions": [{"phrases": [phrase] * 5}]} for n, phrase in enumerate(phrases)]
        folder.path.mkdir()
        folder.config.write_text(yaml.safe_dump({"format_version": 2, **settings.plain()}))
        folder.outcomes("val").write_text(json.dumps(photos))
        folder.provenance.write_text(json.dumps({"starts": [{"code": code}], "data": {"train": data}}))
        folder.metrics.write_text("{}")
        return folder.path

    return write


def first(count):
    return [n < count for n in range(400)]


def compared(*arguments):
    return json.loads(command("compare", *arguments, "--json"))


def test_the_interval_is_paired_over_images(fake):
    (difference,) = compared(fake("a", first(200), chain=False), fake("b", first(240)))["differences"]
    # A tenth of the images differ, so the standard error of the mean is 0.3 / 20.
    assert difference["merged"]["difference"] == pytest.approx(0.1)
    assert difference["merged"]["interval"] == pytest.approx([0.1 - 0.0294, 0.1 + 0.0294], abs=0.004)
    assert difference["any"]["interval"] == [0, 0]


def test_seeds_are_pooled_and_their_spread_widens_the_interval(fake):
    chained = fake("chained", first(240))
    steady = [fake(f"steady{seed}", first(200), seed, chain=False) for seed in range(3)]
    spread = [fake(f"spread{seed}", first(140 + 60 * seed), seed, chain=False) for seed in range(3)]
    without, with_chain = compared(*spread, chained)["settings"]
    assert (without["name"], with_chain["name"]) == ("model.chain=False", "model.chain=True")
    assert without["merged"] == pytest.approx({"mean": 0.5, "std": 0.15})
    narrow, wide = (compared(*runs, chained)["differences"][0]["merged"]["interval"] for runs in (steady, spread))
    # The seeds' standard error is 0.15 / √3 = 0.087.
    assert narrow[0] > 0.06 and wide == pytest.approx([0.1 - 0.17, 0.1 + 0.17], abs=0.03)
    assert "50.00 ± 15.00" in command("compare", *spread, chained)
    latex = command("compare", *spread, chained, "--latex", "--names", "SL & co_1", "SL-CCRF")
    assert r"SL \& co\_1" in latex and r"50.00 $\pm$ 15.00" in latex
    assert "each of the 2 rows" in refusal("compare", *spread, chained, "--names", "one")


def test_a_copy_and_a_run_of_other_code_are_not_pooled(fake, tmp_path):
    original = fake("a", first(200))
    comparison = compared(original, shutil.copytree(original, tmp_path / "copy"))
    assert [len(row["runs"]) for row in comparison["settings"]] == [1] and "is a copy of" in comparison["notes"][0]
    comparison = compared(original, fake("b", first(210), seed=1, code="def"))
    assert [row["name"] for row in comparison["settings"]] == ["code=abc", "code=def"]
    assert "different code" in command("compare", original, tmp_path / "b")


def test_another_checkpoint_or_other_training_data_gets_a_row_of_its_own(fake):
    edited = [fake(f"edited{seed}", first(220), seed, data="edited") for seed in (1, 2)]
    comparison = compared(fake("best", first(200)), fake("last", first(190)), *edited)
    assert [(len(row["runs"]), row["merged"]["mean"]) for row in comparison["settings"]] == [
        (1, 0.5), (1, 0.475), (2, 0.55)
    ]  # fmt: skip
    assert "settings and seed" in comparison["notes"][0] and "other data" in comparison["notes"][1]


def test_a_copy_is_not_pooled_in_a_row_of_other_training_data(fake, tmp_path):
    edited = fake("edited", first(220), data="edited")
    comparison = compared(fake("original", first(200)), edited, shutil.copytree(edited, tmp_path / "copy"))
    assert [len(row["runs"]) for row in comparison["settings"]] == [1, 1]
    assert "is a copy of" in comparison["notes"][-1]


def test_the_merged_box_file_points_to_the_any_box_one(run, scenes, tmp_path, capsys):
    merged = shutil.copy(run / "val_predictions.json", tmp_path)
    assert compared(run, merged)["notes"] == []
    (tmp_path / "val_any_predictions.json").write_text("[]")
    assert "val_any_predictions.json" in compared(run, merged)["notes"][0]
    command("score", merged, "--root", scenes, "--split", "val")
    assert "val_any_predictions.json" in capsys.readouterr().err


def test_runs_on_other_images_are_not_paired(fake):
    assert "cannot be paired" in refusal("compare", fake("a", [True] * 3), fake("b", [True] * 4))


def test_another_systems_file_is_paired_with_a_run(run, scenes, tmp_path):
    records = read_json(run / "val_predictions.json")[::-1]
    (tmp_path / "same.json").write_bytes(b"\xef\xbb\xbf" + json.dumps(records).encode())
    (tmp_path / "none.json").write_text(json.dumps([one | {"boxes": [[[0, 0, 160, 160]]] * 2} for one in records]))
    files = tmp_path / "same.json", tmp_path / "none.json"
    same, worse, _ = compared(run, *files)["differences"]
    assert same["merged"] == {"difference": 0, "interval": [0, 0]}
    assert worse["merged"]["difference"] == -read_json(run / "metrics.json")["val"]["merged"]["recall@1"]["all"] < 0
    assert compared(*files, "--root", scenes)["differences"][0]["merged"] == worse["merged"]
    assert "--root" in refusal("compare", *files)


def test_curves_and_results_are_plotted(run, fake, tmp_path):
    command("compare", run, "--plot", tmp_path / "curves.svg", "--metric", "val/loss", "--names", r"$\oops$")
    assert "val/loss" in (tmp_path / "curves.svg").read_text(encoding="utf-8")
    assert "val/merged_recall@1" in refusal("compare", run, "--plot", tmp_path / "no.png", "--metric", "val/los")
    runs = fake("a", first(200), chain=False), fake("b", first(240))
    command("compare", *runs, "--plot", tmp_path / "results.png", "--against", "model.chain")
    assert (31, 119, 180) in {
        colour for _, colour in Image.open(tmp_path / "results.png").convert("RGB").getcolors(10**6)
    }
