import itertools
import json
import pickle
import shutil

import pytest
from PIL import Image

from grounding import GroundingError
from grounding.data.listing import list_split
from grounding.data.readers import Flickr30k, JsonLines, Mdetr, Phrase, RefCoco
from tests.support import command, own_data, read_json

LINE = {
    "image": "a.jpg",
    "width": 200,
    "height": 100,
    "caption": "a woman greets a man",
    "phrases": [{"span": [15, 20], "boxes": [[100, 0, 150, 90]]}, {"span": [0, 7], "boxes": [[10, 20, 40, 60]]}],
}
MDETR = {
    "images": [{"id": 5, "file_name": "a.jpg", "width": "200", "height": "100", "caption": "a woman greets a man"}],
    "annotations": [
        {"image_id": 5, "bbox": [10, 20, 30, 40], "tokens_positive": [[0, 1], [2, 7]]},
        {"image_id": 5, "bbox": [100, 0, 50, 90], "tokens_positive": [[15, 20]]},
    ],
}
PHRASES = (Phrase((0, 7), ((10, 20, 40, 60),)), Phrase((15, 20), ((100, 0, 150, 90),)))


def read(folder, format, text, name=None):
    (folder / (name or f"val.{'jsonl' if format == 'jsonl' else 'json'}")).write_bytes(text.encode())
    return (JsonLines if format == "jsonl" else Mdetr)(folder, folder).read("val")


def test_both_formats_give_the_same_photo_with_a_bom_and_crlf(tmp_path):
    (photo,) = read(tmp_path, "jsonl", "\ufeff" + json.dumps(LINE) + " \r\n\r\n")
    assert photo.captions[0].phrases == PHRASES
    text = "\ufeff" + json.dumps(MDETR, indent=1).replace("\n", "\r\n")
    assert read(tmp_path, "mdetr", text, "final_flickr_separateGT_val.json") == [photo]


def test_mdetr_evaluation_spans_and_sentence_ids_are_used(tmp_path):
    entry = {**MDETR["images"][0], "sentence_id": 3, "tokens_positive_eval": [[[2, 7]]]}
    (caption,) = read(tmp_path, "mdetr", json.dumps({**MDETR, "images": [entry]}))[0].captions
    assert (caption.number, caption.phrases) == (3, (Phrase((2, 7), ((10, 20, 40, 60),)),))


def test_the_size_comes_from_the_file_when_the_line_has_none(tmp_path):
    Image.new("RGB", (300, 120)).save(tmp_path / "a.jpg")
    (photo,) = read(tmp_path, "jsonl", json.dumps({**LINE, "width": None, "height": None}))
    assert (photo.width, photo.height) == (300, 120)


@pytest.mark.parametrize(
    ("phrase", "message"),
    [
        ({"span": [15, 25]}, "covers 'a man' and is blank or outside"),
        ({"span": [0, 6]}, "covers 'a woma' and cuts a word"),
        ({"boxes": [[50, 50, 20, 20]]}, "of 'a woman' has no area"),
        ({"boxes": [[0.1, 0.1, 0.5, 0.5]]}, "of 'a woman' looks like fractions"),
        ({"boxes": [[0, 0, 90, 190]]}, "of 'a woman' lies outside the 200 x 100"),
        ({"boxes": [[0, 0, 90]]}, r"phrases\.0\.boxes\.0"),
        ({"boxes": [[0, 0, 90, float("nan")]]}, "finite"),
    ],
)
def test_a_bad_span_or_box_names_its_line_and_text(tmp_path, phrase, message):
    bad = {**LINE, "phrases": [{**LINE["phrases"][1], **phrase}]}
    with pytest.raises(GroundingError, match=rf"val\.jsonl, line 2: .*{message}"):
        read(tmp_path, "jsonl", f"{json.dumps(LINE)}\n{json.dumps(bad)}")


@pytest.mark.parametrize(
    ("change", "message"),
    [({"tokens_positive": [[15, 30]]}, r"images\[0\] \(id 5\).*covers 'a man'"), ({"image_id": 6}, "image_id 6")],
)
def test_a_bad_mdetr_annotation_is_named(tmp_path, change, message):
    with pytest.raises(GroundingError, match=message):
        read(tmp_path, "mdetr", json.dumps({**MDETR, "annotations": [{**MDETR["annotations"][0], **change}]}))


def as_jsonl(photos):
    lines = [
        {"image": photo.file, "caption": caption.text, "phrases": [phrase._asdict() for phrase in caption.phrases]}
        for photo in photos
        for caption in photo.captions
    ]
    return "\n".join(map(json.dumps, lines))


def as_mdetr(photos):
    content = {"images": [], "annotations": []}
    captions = [(photo, caption) for photo in photos for caption in photo.captions]
    for number, (photo, caption) in enumerate(captions):
        size = {"width": str(photo.width), "height": str(photo.height)}
        content["images"].append({"id": number, "file_name": photo.file, "caption": caption.text, **size})
        for span, ((x1, y1, x2, y2),), *_ in caption.phrases:
            content["annotations"].append(
                {"image_id": number, "bbox": [x1, y1, x2 - x1, y2 - y1], "tokens_positive": [span]}
            )
    return json.dumps(content)


@pytest.mark.parametrize(("format", "suffix", "convert"), [("jsonl", "jsonl", as_jsonl), ("mdetr", "json", as_mdetr)])
def test_training_gives_what_the_entities_layout_gives(tmp_path, cache, scenes, run, format, suffix, convert):
    for split in ("train", "val", "test"):
        (tmp_path / f"{split}.{suffix}").write_text(convert(Flickr30k(scenes).read(split)))
    same = [
        "regions=shapes",
        "model.attention_layers=0",
        "trainer.max_epochs=3",
        f"data.images={scenes}/flickr30k-images",
    ]
    command("train", *own_data(cache, format, tmp_path, *same), f"output_dir={tmp_path}/run")
    predictions = tmp_path / "run/test_predictions.json"
    assert read_json(predictions) == read_json(run / "test_predictions.json")

    command("evaluate", f"checkpoint={tmp_path}/run/checkpoints/best.ckpt", f"output_dir={tmp_path}/again")
    scored = json.loads(command("score", predictions, "--root", tmp_path, "--split", "test", "--json"))
    assert scored["any"]["recall@5"] == read_json(tmp_path / "again/metrics.json")["test"]["any"]["recall@5"]


def test_types_have_one_spelling(tmp_path):
    line = {**LINE, "phrases": [{**LINE["phrases"][0], "types": [" People.", "people", "ｏｔｈｅｒ"]}]}
    assert read(tmp_path, "jsonl", json.dumps(line))[0].captions[0].phrases[0].types == ("people", "other")


def test_spans_shifted_by_decomposed_accents_are_explained(tmp_path):
    with pytest.raises(GroundingError, match="NFD"):
        read(tmp_path, "jsonl", json.dumps({**LINE, "caption": "a woman gre\u0301ets a man"}))


def test_an_absent_phrase_is_not_an_unboxed_one(tmp_path):
    line = {**LINE, "phrases": [{"span": [0, 7], "absent": True}, {"span": [15, 20], "boxes": []}]}
    (photo,) = read(tmp_path, "jsonl", json.dumps(line))
    assert [(phrase.absent, phrase.scored) for phrase in photo.phrases] == [(True, True), (False, False)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"height": None}, "both width and height"),
        ({"width": 4000, "phrases": [{"span": [0, 7], "boxes": [[0, 150, 90, 290]]}]}, "outside the 4000 x 100"),
        ({"phrases": [{"span": [0, 7], "boxes": [[0, 0, 9, 9]], "absent": True}]}, "cannot have boxes"),
        ({"phrases": [{"span": [0, 7], "box": [0, 0, 9, 9]}]}, "needs boxes"),
    ],
)
def test_a_line_that_contradicts_itself_is_refused(tmp_path, change, message):
    with pytest.raises(GroundingError, match=message):
        read(tmp_path, "jsonl", json.dumps(LINE | change))


def test_mdetrs_own_folder_is_read_as_it_unpacks(tmp_path):
    merged = {**MDETR, "annotations": MDETR["annotations"][:1]}
    entry = MDETR["images"][0] | {"file_name": "COCO_train2014_000000000001.jpg", "dataset_name": "refcoco+"}
    files = {"final_flickr_separateGT_val": MDETR, "final_flickr_mergedGT_val": merged}
    files |= {
        f"finetune_{name}": merged | {"images": [entry]}
        for name in ("refcoco_val", "refcoco+_val", "refcoco+_testA", "refcoco+_testB")
    }
    for name, content in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    for image in ("val/a.jpg", f"train2014/{entry['file_name']}"):
        (tmp_path / image).parent.mkdir()
        (tmp_path / image).touch()

    reader = Mdetr(tmp_path)
    (photo,) = reader.read("val")
    assert (reader.images / photo.file, photo.id, tuple(photo.phrases)) == (tmp_path / "val/a.jpg", "a", PHRASES)
    assert len(Mdetr(tmp_path, name="flickr_mergedGT").read("val")[0].phrases) == 1
    for reader in (Mdetr(tmp_path, name="refcoco+"), RefCoco(tmp_path, name="refcoco+")):
        (photo,) = reader.read("testB")
        assert photo.file.startswith("train2014/") and photo.phrase_texts == ["a woman greets a man"]
        assert reader.test_splits == ["testA", "testB"]
    assert RefCoco(tmp_path).file("val").name == "finetune_refcoco_val.json"
    with pytest.raises(GroundingError, match=r"no file for the split val of refcocog.*finetune_refcoco_val"):
        RefCoco(tmp_path, name="refcocog").read("val")


def test_a_plain_list_of_expressions_is_trained_and_scored_on_its_own_splits(cache, scenes, tmp_path):
    photos = iter(Flickr30k(scenes).read("train"))
    for split in ("train", "val", "testA", "testB"):
        entries = []
        for photo in itertools.islice(photos, 4):
            name = f"COCO_train2014_{int(photo.id[6:]):012}"
            shutil.copy(scenes / "flickr30k-images" / photo.file, tmp_path / f"{name}.jpg")
            for number, caption in enumerate(photo.captions):
                x1, y1, x2, y2 = caption.phrases[0].boxes[0]
                fields = {"sents": caption.text, "bbox": [x1, y1, x2 - x1, y2 - y1], "height": 160, "width": 160}
                entries.append({"img_id": f"{name}_{number}", **fields})
        (tmp_path / f"{split}.json").write_bytes(
            b"\xef\xbb\xbf" + json.dumps(entries, indent=1).replace("\n", "\r\n").encode()
        )
    assert RefCoco(tmp_path).read("testB")[-1].phrases[-1] == Phrase((0, len(caption.text)), ((x1, y1, x2, y2),))

    command("train", *own_data(cache, "refcoco", tmp_path, "regions=shapes"), f"output_dir={tmp_path}/run")
    metrics = read_json(tmp_path / "run/metrics.json")
    assert {split: results["phrases"] for split, results in metrics.items()} == {"val": 16, "testA": 16, "testB": 16}
    scored = command("score", tmp_path / "run/testA_predictions.json", "--root", tmp_path, "--split", "testA", "--json")
    assert json.loads(scored)["merged"]["recall@5"] == metrics["testA"]["merged"]["recall@5"]


def test_refcoco_is_read_as_its_authors_publish_it(tmp_path):
    image = {"id": 7, "file_name": "COCO_train2014_000000000007.jpg", "width": 640, "height": 480}
    instances = {"images": [image], "annotations": [{"id": 3, "image_id": 7, "bbox": [4, 20, 60, 90]}]}
    for folder, splitter in (("refcoco", "unc"), ("refcoco", "google"), ("refcoco+", "unc")):
        said = [{"sent": f"{folder} {splitter}", "raw": "", "tokens": []}]
        references = [{"image_id": 7, "ann_id": 3, "split": split, "sentences": said} for split in ("testA", "testB")]
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / f"refs({splitter}).p").write_bytes(pickle.dumps(references, 0))
        (tmp_path / folder / "instances.json").write_text(json.dumps(instances))
    for root, name, text in (
        ("", None, "refcoco unc"),
        ("", "refcoco+", "refcoco+ unc"),
        ("refcoco", "google", "refcoco google"),
    ):
        reader = RefCoco(tmp_path / root, name=name)
        (photo,) = reader.read("testA")
        assert (photo.file, photo.phrase_texts, photo.phrases[0].boxes) == (
            image["file_name"],
            [text],
            ((4, 20, 64, 110),),
        )
        assert reader.test_splits == ["testA", "testB"]
    with pytest.raises(GroundingError, match=r"no split val\. It has testA, testB"):
        reader.read("val")
    reader.published.write_bytes(pickle.dumps([print]))
    with pytest.raises(GroundingError, match="only plain data"):
        RefCoco(tmp_path / "refcoco", name="google").read("testA")


def test_mdetrs_file_is_parsed_once_until_it_changes(tmp_path, monkeypatch):
    (path := tmp_path / "data/val.json").parent.mkdir()
    path.write_text(json.dumps(MDETR))
    first = list_split(Mdetr(path.parent), "val", tmp_path / "cache")
    with monkeypatch.context() as patch:
        patch.delattr(Mdetr, "read")
        assert list_split(Mdetr(path.parent), "val", tmp_path / "cache") == first
    path.write_text(json.dumps(MDETR | {"annotations": MDETR["annotations"][:1]}))
    assert list_split(Mdetr(path.parent), "val", tmp_path / "cache").identity != first.identity
