"""ODVG, gRefCOCO and large files in MDETR's form, as they are published."""

import json

import pytest

from grounding import GroundingError
from grounding.data.readers import JsonLines, Mdetr, Odvg, RefCoco
from grounding.data.readers.base import read_split
from grounding.data.sets import Coco
from grounding.evaluation.generalised import Expression, generalised_scores
from tests.support import command, own_data, read_json, refusal

CAPTION, MAN, DOG = "A man and a boy feed a dog", [10, 10, 50, 90], [60, 40, 120, 90]
PHOTO = {"height": 160, "width": 160}


def write_lines(path, *lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def read_odvg(tmp_path, **fields):
    write_lines(tmp_path / "val.jsonl", {"filename": "a.jpg", **PHOTO, **fields})
    (photo,) = Odvg(tmp_path).read("val")
    return [(one.text, [(one.words_of(own), [*map(list, own.boxes)]) for own in one.phrases]) for one in photo.captions]


def test_mmdetections_regions_may_have_several_boxes_and_several_spans(tmp_path):
    regions = [
        {"bbox": [MAN, DOG], "phrase": ["A man", "a boy"], "tokens_positive": [[0, 1], [2, 5], [10, 15]]},
        {"bbox": DOG, "phrase": "a dog", "tokens_positive": [[21, 26]]},
        {"bbox": MAN, "phrase": "a dog", "tokens_positive": [[21, 26]]},
    ]
    phrases = [("A man", [MAN, DOG]), ("a boy", [MAN, DOG]), ("a dog", [DOG, MAN])]
    assert read_odvg(tmp_path, grounding={"caption": CAPTION, "regions": regions}) == [(CAPTION, phrases)]


def test_open_groundingdinos_regions_have_no_spans(tmp_path):
    regions = [{"bbox": MAN, "phrase": "a man"}, {"bbox": DOG, "phrase": "brown puppy"}]
    lone = ("brown puppy", [("brown puppy", [DOG])])
    found = read_odvg(tmp_path, grounding={"caption": CAPTION, "regions": regions})
    assert found == [(CAPTION, [("A man", [MAN])]), lone]
    assert read_odvg(tmp_path, detection={"instances": [{"bbox": DOG, "label": 3, "category": lone[0]}]}) == [lone]


def mdetr(tmp_path, *boxes, name="a.jpg"):
    annotations = [{"image_id": 1, "bbox": box, "tokens_positive": [[0, 5]]} for box in boxes]
    images = [{"id": 1, "file_name": name, "caption": CAPTION, **PHOTO}]
    (tmp_path / "final_mixed_val.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    return Mdetr(tmp_path)


def test_a_few_bad_boxes_are_counted_and_many_stop_the_file(tmp_path):
    (photo,) = mdetr(tmp_path, [10, 10, 20, 20], [140, -600, 30, 20], [5, 5, 0, 9]).read("val")
    assert (photo.phrases[0].boxes, photo.captions[0].bad_boxes) == (((10, 10, 30, 30),), 2)
    with pytest.raises(GroundingError, match=r"9 of 10 boxes are bad.*images\[0\].*fractions"):
        mdetr(tmp_path, [10, 10, 20, 20], *[[0.1, 0.1, 0.2, 0.2]] * 9).read("val")


def test_photos_are_found_in_any_folder_unless_two_could_be_meant(tmp_path):
    for folder in ("images/VG_100K_2", "images/gqa"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "a.jpg").write_text("the same")
    reader = mdetr(tmp_path, [10, 10, 20, 20])
    assert (reader.images / reader.read("val")[0].file).is_file()
    write_lines(tmp_path / "val.jsonl", {"image": "a.jpg", "caption": "a", "phrases": [], **PHOTO})
    assert JsonLines(tmp_path).read("val")[0].file == "images/VG_100K_2/a.jpg"
    (tmp_path / "images/gqa/a.jpg").write_text("another")
    with pytest.raises(GroundingError, match="differ, and either could be"):
        Mdetr(tmp_path).read("val")


@pytest.mark.parametrize("reader", [JsonLines, Odvg, Mdetr, RefCoco, Coco])
@pytest.mark.parametrize("file", ["val.jsonl", "val.json", "region_descriptions.json"])
def test_a_file_of_another_kind_gets_the_list_of_those_that_are_read(tmp_path, reader, file):
    write_lines(tmp_path / file, {"key": "1", "noun_chunks": [[0, 8, 0.2, 0.3, 0.4, 0.7]]})
    with pytest.raises(GroundingError, match=r"These formats are read.*to ODVG"):
        read_split(reader(tmp_path), "val")


@pytest.mark.parametrize("data", ["jsonl", "odvg", "mdetr", "refcoco"])
def test_a_run_on_a_folder_of_another_kind_gets_that_list_too(tmp_path, cache, data):
    (tmp_path / "region_descriptions.json").write_text("[]")
    assert "These formats are read" in refusal("train", *own_data(cache, data, tmp_path, f"output_dir={tmp_path}/run"))


EXPRESSIONS = {"a circle": [[10, 10, 40, 40]], "two squares": [[10, 10, 40, 40], [90, 90, 30, 30]], "a yeti": []}


def published(folder, name):
    references = [
        {"image_id": 7, "split": "val", "sentences": [{"sent": text}], "ann_id": [*range(len(own))] or [-1]}
        for text, own in EXPRESSIONS.items()
    ]
    annotations = [{"id": number, "bbox": box} for number, box in enumerate(EXPRESSIONS["two squares"])]
    instances = {"images": [{"id": 7, "file_name": name, **PHOTO}], "annotations": annotations}
    (folder / "grefs(unc).json").write_text(json.dumps(references))
    (folder / "instances.json").write_text(json.dumps(instances))


def converted(folder, name):
    images = [
        {"id": text, "file_name": name, "caption": text, "dataset_name": "grefcoco", **PHOTO} for text in EXPRESSIONS
    ]
    annotations = [
        {"image_id": text, "bbox": box, "tokens_positive": [[0, 1]], "category_id": 1 if own else -1}
        for text, own in EXPRESSIONS.items()
        for box in own or [[0, 0, 0, 0], [0, 0, 0, 0]]
    ]
    (folder / "finetune_grefcoco_val.json").write_text(json.dumps({"images": images, "annotations": annotations}))


@pytest.mark.parametrize(("write", "data"), [(published, "refcoco"), (converted, "refcoco"), (converted, "mdetr")])
def test_grefcoco_has_absent_and_plural_expressions_and_its_own_metrics(tmp_path, run, scene, write, data):
    write(tmp_path, scene.name)
    (photo,) = {"refcoco": RefCoco, "mdetr": Mdetr}[data](tmp_path).read("val")
    assert [(len(one.boxes), one.absent) for one in photo.phrases] == [(1, False), (2, False), (0, True)]
    own = [f"data={data}", f"data.root={tmp_path}", f"data.images={scene.parent}", f"output_dir={tmp_path}/run"]
    assert "N-acc" in command("evaluate", f"checkpoint={run}/checkpoints/best.ckpt", "split=val", *own)
    assert read_json(tmp_path / "run/metrics.json")["val"]["generalised"]["no_target_accuracy"] in (0, 1)


def test_grefcocos_metrics_count_as_its_evaluator_does():
    # Their IoU is 0.506, and their generalised IoU is 0.47.
    square, shifted = (0, 0, 100, 100), (18, 18, 118, 118)
    verdicts = [
        (Expression([MAN, DOG], [DOG, MAN]), True),
        (Expression([MAN], [DOG, MAN]), False),
        (Expression([MAN, MAN], [DOG, MAN]), False),
        (Expression([MAN, DOG], [MAN]), False),
        (Expression([shifted], [square]), False),
        (Expression([], [MAN]), False),
        (Expression([], []), True),
        (Expression([MAN], []), False),
    ]
    assert [one.is_exact for one, _ in verdicts] == [verdict for _, verdict in verdicts]
    scores = generalised_scores([one for one, _ in verdicts])
    assert scores == {"precision": 2 / 8, "no_target_accuracy": 1 / 2, "target_accuracy": 5 / 6}


def test_a_run_says_how_many_boxes_it_left_out_each_time(tmp_path, cache, scenes):
    for split in ("train", "val"):
        regions = [{"bbox": box, "phrase": "A man"} for box in (MAN, [500, 500, 600, 600])]
        line = {"filename": f"{split}-0.jpg", **PHOTO, "grounding": {"caption": CAPTION, "regions": regions}}
        write_lines(tmp_path / f"{split}.jsonl", line)
    more = ("regions=shapes", "test=false", f"data.images={scenes}")
    said = command("train", *own_data(cache, "odvg", tmp_path, *more), f"output_dir={tmp_path}/run")
    assert "train: 1 bad boxes are left out" in said and "val: 1 bad boxes are left out" in said
    scored = command("score", tmp_path / "run/val_predictions.json", "--root", tmp_path, "--split", "val", "--json")
    assert json.loads(scored)["phrases"] == 1
