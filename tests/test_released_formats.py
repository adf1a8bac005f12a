"""What a release stored must open in every later one. Add a folder under fixtures/ for a new version; change none."""

import json
import shutil

import pytest
import torch

from grounding import Predictor
from grounding.annotator.exporting import LABEL_FILES, Snapshot
from grounding.annotator.workspace import opened
from grounding.regions.extraction import extract_missing, locate_images
from grounding.regions.shapes import ShapeExtractor
from grounding.regions.store import Regions, RegionStore
from grounding.runs.checkpoint import ModelCard
from grounding.runs.configuration import compose_settings
from grounding.structures.batch import InputSizes
from grounding.text.chunker_file import ChunkerFile
from grounding.text.finder import PhraseFinder
from tests.prediction.paint import painted
from tests.support import REPOSITORY, command, read_json, refusal, things_in


@pytest.fixture(params=sorted((REPOSITORY / "tests/fixtures").iterdir()), ids=lambda folder: folder.name)
def stored(request, tmp_path, monkeypatch):
    """A copy of a one-epoch run on the scenes, with its data, store and exports, as the working folder."""
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))
    return tmp_path / "stored"


def first_boxes(path):
    return torch.tensor([boxes[0] for record in read_json(path) for boxes in record["boxes"]])


@pytest.mark.parametrize("checkpoint", ["run/checkpoints/best.ckpt", "grounder.safetensors"])
def test_a_checkpoint_and_a_store_give_the_boxes_that_they_gave(stored, checkpoint, monkeypatch):
    monkeypatch.setattr(ShapeExtractor, "extract", None)
    shutil.rmtree("data/flickr30k-images")
    command("evaluate", f"checkpoint={checkpoint}", "split=val", "cache_dir=cache", "output_dir=out")
    torch.testing.assert_close(
        first_boxes("out/val_predictions.json"), first_boxes("run/val_predictions.json"), atol=0.1, rtol=0
    )


def test_a_checkpoint_predicts_and_a_chunker_chunks(stored):
    assert (
        Predictor("run/checkpoints/last.ckpt").predict("data/flickr30k-images/val-0.jpg", "[a circle]")[0].text
        == "a circle"
    )
    find, text = PhraseFinder(stored / "chunker.safetensors"), "a red circle above a blue square"
    assert find([text]) == [[(0, 12), (19, 32)]]
    if ChunkerFile.load(find.file).linker:
        assert things_in("The image shows a red circle.", find) == ["a red circle"]


def test_a_run_folder_is_compared_reported_and_resumed(stored):
    (setting,) = json.loads(command("compare", "run", "--json"))["settings"]
    assert setting["merged"]["mean"] == read_json("run/metrics.json")["val"]["merged"]["recall@1"]["all"]
    command("report", "run")
    assert "data:image/jpeg" in (stored / "run/report.html").read_text(encoding="utf-8")
    assert "Epoch 2" in command("train", "resume=run", "trainer.max_epochs=2")


def test_a_newer_run_folder_is_refused(stored):
    (stored / "run/config.yaml").write_text("format_version: 99")
    assert "Upgrade" in refusal("train", "resume=run")


def test_the_recipe_for_filling_a_store_still_runs(stored):
    class WholeImage:
        batch_size, settings = 8, {"kind": "whole", "version": 1}

        def extract(self, images):
            return [Regions(torch.tensor([[0.0, 0.0, 1.0, 1.0]]), torch.ones(1, 3).half()) for _ in images]

    store, folder = RegionStore(stored / "cache", WholeImage.settings), stored / "data/flickr30k-images"
    keys = locate_images(store, folder, {"photo": "val-0.jpg"}, collection="example")
    extract_missing(store, WholeImage(), folder, {keys["photo"]: "val-0.jpg"})
    assert store.read(keys["photo"])["features"].shape == (1, 3)


@pytest.mark.parametrize(
    "kept", sorted(REPOSITORY.glob("tests/fixtures/*/labels")), ids=lambda folder: folder.parent.name
)
def test_the_pages_folder_opens_and_gives_the_labels_that_it_gave(kept, tmp_path):
    def gold_of(line):
        fields = json.loads(line)
        phrases = [[one.get(key) for key in ("span", "boxes", "absent")] for one in fields["phrases"]]
        return json.dumps(fields | {"phrases": phrases})

    def labels(folder):
        coco = read_json(folder / "coco.json")
        boxes = [(one["image_id"], one["category_id"], one["bbox"]) for one in coco["annotations"]]
        train, val = (set(map(gold_of, (folder / name).read_text().splitlines())) for name in LABEL_FILES[1:])
        return coco["images"], coco["categories"], boxes, train, val

    folder = shutil.copytree(kept, tmp_path / "labels")
    for _ in range(2):
        with opened(folder) as project:
            (sentence,) = project.confirmed()[0].confirmed.sentences
            assert sentence.pins == {0: (1, 2, 30, 40), 1: None}
            Snapshot(project).write_label_files()
        *same, train, val = labels(kept)
        # Before version 3 of this format, a lone photo was in both splits.
        assert labels(folder) == (*same, train, val - train)


@pytest.mark.parametrize(
    "file", sorted(REPOSITORY.glob("tests/fixtures/*/learnt.*")), ids=lambda file: file.parent.name
)
def test_classes_that_were_learnt_are_found_as_they_were(file):
    predictor = Predictor(file, trust=True)
    image, gold = painted(9, inset=2)
    assert sorted(tuple(map(round, one.box)) for one in predictor.detect(image, ["cherry"])) == sorted(gold["red"])


def test_the_papers_model_has_no_presence_head_which_its_stored_weights_would_lack():
    settings = compose_settings("model=paper_small", "model.null_label=true", "compose.absent=2")
    weights = ModelCard(settings, InputSizes(16, 8, 0, 0), [], presence=True).build().state_dict()
    assert weights and not any(".presence." in name for name in weights)
