"""The package in examples/, which stands for a researcher's own."""

import json
import sys

import pytest
import torch

from grounding import GroundingError, Predictor
from grounding.data.readers import Flickr30k
from grounding.runs.folder import RunFolder
from grounding.runs.trust import outside_classes
from tests.support import SMALL_BERT, command, read_json, refusal

SWAPS = {
    "targets": ["targets._target_=my_ideas.targets.Tempered", "+targets.temperature=0.2"],
    "loss": ["loss._target_=my_ideas.loss.Confident", "+loss.weight=0.5"],
    "emissions": ["emissions._target_=my_ideas.emissions.Cosine", "+emissions.scale=5"],
    "transitions": ["transitions._target_=my_ideas.transitions.Offset"],
    "network": ["network._target_=my_ideas.network.Bilinear", "+network.rank=8"],
    "regions": ["regions._target_=my_ideas.regions.Windows", "+regions.steps=14"],
    "data": ["data._target_=my_ideas.data.Table"],
}


@pytest.fixture
def table(scenes, tmp_path):
    for split in ("train", "val", "test"):
        rows = [
            [scenes / "flickr30k-images" / photo.file, 160, 160, photo.phrase_texts[0], *photo.phrases[0].boxes[0]]
            for photo in Flickr30k(scenes).read(split)
        ]
        (tmp_path / f"{split}.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    return tmp_path


def forget_the_package():
    for name in [name for name in sys.modules if name.startswith("my_ideas")]:
        del sys.modules[name]


@pytest.mark.parametrize(
    "groups",
    [["network"], ["emissions"], ["transitions"], ["targets"], ["loss"], ["regions", "data", "network"]],
    ids="+".join,
)
def test_it_trains_evaluates_resumes_and_predicts_but_only_with_trust(tiny, run, scenes, table, groups):
    overrides = [one for group in groups for one in SWAPS[group]] + [f"data.root={table}"] * ("data" in groups)
    folder, photo = RunFolder(table / "run"), scenes / "flickr30k-images/val-0.jpg"
    tiny = [one for one in tiny if "data" not in groups or "data.scenes" not in one]
    command("train", *tiny, *overrides, "trainer.max_epochs=3", f"output_dir={folder.path}")
    assert read_json(folder.predictions("test")) != read_json(run / "test_predictions.json")
    assert ("train/loss_entropy" in folder.read_curves()) == ("loss" in groups)

    forget_the_package()
    named = SWAPS[groups[0]][0].partition("=")[2]
    for arguments in (
        ["evaluate", f"checkpoint={folder.best}"],
        ["train", f"resume={folder.path}"],
        ["train", f"init={folder.best}"],
        ["predict", photo, "[a circle]", "--checkpoint", folder.best],
    ):
        assert named in refusal(*arguments)
    with pytest.raises(GroundingError, match=named):
        Predictor(folder.best)
    command("compare", folder.path)
    assert "my_ideas" not in sys.modules

    command("evaluate", f"checkpoint={folder.best}", "trust=true", f"output_dir={table}/again")
    assert read_json(table / "again/test_predictions.json") == read_json(folder.predictions("test"))
    assert "Epoch 4" in command("train", f"resume={folder.path}", "trust=true", "trainer.max_epochs=4")
    (phrase,) = json.loads(command("predict", photo, "[a circle]", "--checkpoint", folder.best, "--trust", "--json"))[
        "phrases"
    ]
    assert phrase["box"] == list(Predictor(folder.best, trust=True).predict(photo, "[a circle]")[0].box)
    command("report", folder.path, "--trust")
    assert "data:image/jpeg" in folder.report.read_text(encoding="utf-8")


def test_a_parts_own_settings_arrive_and_a_misspelt_one_fails_at_once(tiny, tmp_path):
    command("train", *tiny, *SWAPS["network"], f"output_dir={tmp_path}/run")
    assert (
        torch.load(tmp_path / "run/checkpoints/best.ckpt")["state_dict"]["model.members.0.words.weight"].shape[0] == 8
    )
    for overrides, message in (
        ([SWAPS["loss"][0], "+loss.wieght=1"], "loss.wieght is unknown"),
        ([*SWAPS["network"], "encoder.finetune=true"], "takes `bert`"),
        (SWAPS["data"], "needs data.root"),
    ):
        assert message in refusal("train", f"encoder.name={SMALL_BERT}", *overrides, f"cache_dir={tmp_path}/cache")
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    "target",
    [
        "os.system",
        "grounding.io.files.write_whole",
        "grounding.data.listing.Path",
        "grounding.data.listing.json.loads",
        "grounding.regions.store.RegionStore",
        "grounding_evil.Loss",
    ],
)
def test_no_name_passes_for_one_of_our_parts(run, target):
    settings = RunFolder(run).read_settings()
    assert outside_classes(settings) == []
    for place in ("top", "nested", "callback", "trainer"):
        changed = settings.model_copy(deep=True)
        if place == "top":
            changed.loss.target = target
        elif place == "nested":
            changed.targets.power = [{"_target_": target}]
        elif place == "callback":
            changed.callbacks = {
                "stop": {"_target_": "pytorch_lightning.callbacks.EarlyStopping", "x": {"_target_": target}}
            }
        else:
            changed.trainer.profiler = {"_target_": target}
        assert outside_classes(changed) == [target]


def test_a_comparison_names_each_class(tiny, tmp_path):
    swept = "transitions._target_=my_ideas.transitions.Offset,grounding.model.transitions.AdditiveTransitions"
    command("train", "-m", *tiny, swept, "test=false", f"output_dir={tmp_path}")
    table = command("compare", tmp_path)
    assert (
        "Offset" in table and "AdditiveTransitions" in table and "code=" not in table and "different code" not in table
    )
