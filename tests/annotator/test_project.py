"""The page's store, its label files and its learning, without a browser."""

import json
import shutil
import sqlite3

import pytest

from grounding import GroundingError, Predictor
from grounding.annotator.assistant import MODEL, Assistant
from grounding.annotator.documents import Document, Mark, Sentence
from grounding.annotator.exporting import Snapshot
from grounding.annotator.importing import add_photo, follow_the_folder, import_path
from grounding.annotator.project import StaleError, UnwritableError
from grounding.annotator.workspace import opened
from grounding.data.readers import JsonLines
from grounding.data.sets import Coco, Yolo
from grounding.io.images import image_bytes
from tests.prediction.paint import painted
from tests.support import REPOSITORY, read_json, refusal

BOX = (1, 2, 30, 40)


def content(seed, tmp_path):
    return image_bytes(painted(seed)[0], tmp_path / "any.png")


@pytest.fixture
def project(tmp_path):
    """Photos 1 to 6, and the classes 1 and 2."""
    with opened(tmp_path / "labels") as project:
        for seed in range(6):
            add_photo(project, f"{seed}.png", content(seed, tmp_path))
        project.add_class("Dog")
        project.add_class("cat")
        yield project


def confirm(project, *photos, label=1):
    classes = [one.id for one in project.classes()]
    for photo in photos:
        project.save(photo, Document(boxes=[Mark(label=label, box=BOX)], classes=classes), confirm=True)


def exported(project):
    """The classes by id, and (image, class) for each box."""
    Snapshot(project).write_label_files()
    coco = read_json(project.folder / "coco.json")
    boxes = [(one["image_id"], one["category_id"]) for one in coco["annotations"]]
    assert [one["id"] for one in coco["images"]] == [image for image, _ in boxes]
    return {one["id"]: one["name"] for one in coco["categories"]}, boxes


def test_only_what_was_confirmed_is_exported(project):
    confirm(project, 2)
    for photo in (1, 2):
        project.save(photo, Document(boxes=[Mark(label=2, box=BOX)], classes=[1, 2]), confirm=False)
    assert exported(project) == ({1: "Dog", 2: "cat"}, [(2, 1)])
    assert project.counts() == {"left": 6, "done": 0}


def test_a_new_class_shrinks_no_export_and_joins_them_once_every_photo_is_checked_for_it(project):
    confirm(project, 1, 2), exported(project)
    assert project.add_class(" dog ") == 1 and project.counts()["done"] == 2
    yeti = project.add_class("yeti")
    confirm(project, 2, label=yeti)
    Snapshot(project).write_label_files()
    coco = read_json(project.folder / "coco.json")
    assert (len(coco["images"]), len(coco["categories"]), project.counts()["done"]) == (2, 2, 1)
    assert len(list(Snapshot(project).write_folder("yolo").glob("labels/*.txt"))) == 2
    (first,) = JsonLines(project.folder).read("train")
    assert [caption.text for caption in first.captions] == ["Dog", "cat"]
    project.declare_absent([yeti])
    assert exported(project) == ({1: "Dog", 2: "cat", 3: "yeti"}, [(1, 1), (2, 3)])


def test_a_lone_photo_is_not_val_and_class_numbers_outlast_a_removal(project):
    confirm(project, 1, label=2)
    project.remove_class(1)
    exported(project)
    folder = Snapshot(project).write_folder("yolo")
    assert (project.folder / "val.jsonl").read_text() == (folder / "val.txt").read_text() == ""
    assert (folder / "labels/0.txt").read_text().startswith("1 ")


def test_names_that_differ_only_in_case_are_two_photos(tmp_path):
    (tmp_path / "labels/photos").mkdir(parents=True)
    for seed, name in enumerate(("a.png", "a.PNG")):
        (tmp_path / "labels/photos" / name).write_bytes(content(seed, tmp_path))
    with opened(tmp_path / "labels") as project:
        assert project.counts()["left"] == len(list(project.photo_folder.iterdir()))


def test_only_the_sentences_that_were_seen_are_confirmed(project):
    sentences = [Sentence(caption="seen"), Sentence(caption="unseen"), Sentence(caption="waiting", stale=True)]
    project.save(1, Document(sentences=sentences, classes=[1, 2]), True, seen=["seen", "waiting"])
    assert (project.photo(1).confirmed.sentences, project.photo(1).draft.sentences) == (sentences[:1], sentences)


def test_no_other_job_replaces_the_pages_labels(project, paint_model):
    confirm(project, 1), exported(project)
    asked = ["predict", project.photo_folder, "red, blue", "--checkpoint", paint_model, "--trust", "--overwrite"]
    assert "belongs to another job (the labelling page)" in refusal(*asked, "--coco", project.folder / "coco.json")


def test_ids_and_sides_stay_as_classes_and_photos_come_and_go(project):
    confirm(project, 3, 4, 5, label=2)
    project.rename_class(2, "Kitten")
    project.remove_class(1)
    project.remove_photo(3)
    confirm(project, 1, label=2)
    assert exported(project) == ({2: "Kitten"}, [(1, 2), (4, 2), (5, 2)])
    assert [photo.file for photo in JsonLines(project.folder).read("val")] == ["photos/3.png"]
    assert [photo.file for photo in Yolo(Snapshot(project).write_folder("yolo")).labelled("val")] == ["images/3.png"]
    with pytest.raises(GroundingError, match="already a class"):
        project.rename_class(project.add_class("bird"), "kitten")


def test_photos_are_known_by_their_content(project, tmp_path):
    confirm(project, 1)
    project.remove_photo(1)
    other = project.photo(add_photo(project, "../0.png", content(99, tmp_path)))
    assert (other.name, other.confirmed) == ("0-2.png", None)
    assert add_photo(project, "again.png", content(0, tmp_path)) == 1 and exported(project)[1] == [(1, 1)]
    with pytest.raises(GroundingError, match=r"notes\.jpg"):
        add_photo(project, "notes.jpg", b"text")
    assert len(list(project.photo_folder.iterdir())) == 7


def test_a_file_that_was_replaced_by_hand_inherits_no_boxes_and_a_renamed_one_keeps_them(tmp_path):
    with opened(tmp_path / "labels") as project:
        project.add_class("dog")
        confirm(project, *(add_photo(project, f"{seed}.png", content(seed, tmp_path)) for seed in range(2)))
    (project.photo_folder / "0.png").write_bytes(content(99, tmp_path))
    (project.photo_folder / "1.png").rename(project.photo_folder / "new.png")
    with opened(project.folder) as project:
        assert [photo.name for photo in project.confirmed()] == ["new.png"]
        assert [photo.name for photo in project.listed("left", 9)] == ["0.png"]


def test_a_label_file_that_was_edited_is_kept_and_the_others_follow_the_project(project):
    confirm(project, 1), exported(project)
    (project.folder / "coco.json").write_text("mine")
    confirm(project, 2)
    with pytest.raises(GroundingError, match=r"coco\.json"):
        exported(project)
    assert (project.folder / "coco.json").read_text() == "mine" and "1.png" in (
        project.folder / "val.jsonl"
    ).read_text()


def test_a_tab_that_has_not_seen_anothers_change_is_refused(project):
    project.save(1, Document(classes=[1]), False, 0, "one")
    project.save(1, Document(classes=[1]), False, 0, "one")
    with pytest.raises(StaleError):
        project.save(1, Document(classes=[2]), True, 0, "two")
    assert project.photo(1).draft.classes == [1] and not project.confirmed()


def test_a_full_disk_refuses_the_whole_change(project):
    many = Document(boxes=[Mark(label=1, box=BOX)] * 2000, classes=[1, 2])
    project.rows("PRAGMA max_page_count = 1")
    with pytest.raises(UnwritableError, match="full"):
        project.save(1, many, confirm=True)
    assert project.counts()["done"] == 0
    project.rows("PRAGMA max_page_count = 10000")
    project.save(1, many, confirm=True)
    assert project.counts()["done"] == 1


@pytest.mark.parametrize("given", ["coco.json", "yolo", "yolo/data.yaml"])
def test_an_imported_set_counts_as_checked_and_only_what_is_mended_changes(project, tmp_path, given):
    confirm(project, 1, 2, 3, label=2)
    exported(project), Snapshot(project).write_folder("yolo")
    with opened(tmp_path / "review") as review:
        assert import_path(review, project.folder / given).startswith("Imported 3 of 3 photos.")
        assert [one.name for one in review.classes()] == ["Dog", "cat"]
        for photo in review.confirmed():
            (mark,) = photo.confirmed.boxes
            assert (mark.label, mark.box) == (2, pytest.approx(BOX, abs=0.01))
        confirm(review, 2)
        assert exported(review)[1] == [(1, 2), (2, 1), (3, 2)]
        review.rename_class(1, "Hound"), review.remove_photo(1)
        said = import_path(review, project.folder / given)
        assert "Imported 0 of 3" in said and "1 stay removed" in said and "2 were already here" in said
        assert [one.name for one in review.classes()] == ["Hound", "cat"] and review.counts()["done"] == 2
    assert len(Coco(project.folder / "coco.json").labelled("train")) == 3


def test_it_learns_what_names_cannot_tell_and_the_model_can_be_taken_away(project, paint_model):
    assistant = Assistant(project, Predictor(paint_model, trust=True))
    assert assistant.suggest(project.photo(6), project.classes()) == []
    for photo in range(1, 6):
        gold = painted(photo - 1)[1]
        marks = [Mark(label=label, box=box) for label, colour in ((1, "red"), (2, "blue")) for box in gold[colour]]
        project.save(photo, Document(boxes=marks, classes=[1, 2]), confirm=True)
    assert assistant.learn() and not assistant.learn() and assistant.look_ahead()
    (project.folder / MODEL).write_text("mine")
    with pytest.raises(GroundingError, match="not written by this program"):
        assistant.save()
    (project.folder / MODEL).unlink()
    assistant.save()
    suggested, red = assistant.suggestions(project.photo(6), project.classes()), sorted(painted(5)[1]["red"])
    assert sorted(tuple(map(round, mark.box)) for mark in suggested if mark.label == 1) == red
    taken_away = Predictor(project.folder / MODEL, trust=True).detect(painted(5)[0], ["Dog", "cat"])
    assert [one.box for one in taken_away] == [mark.box for mark in suggested]
    (last,) = project.fact("history")
    assert last["after"] > last["before"]


def test_version_ones_labels_become_classes_and_its_unsaved_corrections_drafts(tmp_path):
    folder = shutil.copytree(REPOSITORY / "tests/fixtures/version-2/labels", tmp_path / "labels")
    answers = read_json(folder / "answers.json")
    questions = answers["questions"]["val-0.jpg"]
    labels = [one | {"is_label": True, "text": one["head"]} for one in questions[0]["phrases"]]
    questions[:] = [questions[0] | {"caption": "circle, yeti", "phrases": labels}, questions[0] | {"saved": False}]
    questions.append(questions[1] | {"caption": "cirlce", "phrases": [labels[0] | {"text": "cirlce"}]})
    earlier = (folder / "coco.json").read_text()
    (folder / "answers.json").write_text(json.dumps(answers))
    with opened(folder) as project:
        assert exported(project) == ({1: "circle", 2: "yeti"}, [(1, 1)])
        photo = project.photo(1)
        assert not photo.confirmed.sentences and photo.draft.sentences[0].pins == {0: BOX, 1: None}
    assert read_json(folder / "answers.json") == answers
    assert (folder / "before-migration/coco.json").read_text() == earlier


def test_a_folder_of_other_labels_or_in_use_or_of_a_newer_page_is_left_alone(project, tmp_path):
    with pytest.raises(GroundingError, match="Another process"), opened(project.folder):
        pass
    (tmp_path / "train.jsonl").write_text("mine")
    with pytest.raises(GroundingError, match=r"train\.jsonl"), opened(tmp_path):
        pass
    sqlite3.connect(tmp_path / "project.sqlite").execute("PRAGMA user_version = 99")
    with pytest.raises(GroundingError, match="Upgrade"), opened(tmp_path):
        pass
    assert (tmp_path / "train.jsonl").read_text() == "mine"


def test_undoing_they_have_none_takes_no_photo_out_of_the_exports(project):
    confirm(project, 1, 2)
    before = exported(project)
    pairs = project.declare_absent([project.add_class("yeti")])
    assert "yeti" in exported(project)[0].values()
    project.undo_absent(pairs)
    assert exported(project) == before


def test_a_photo_that_was_checked_for_no_class_does_not_turn_the_others_into_background(project):
    project.save(1, Document(), confirm=True)
    confirm(project, 2, 3)
    assert exported(project) == ({1: "Dog", 2: "cat"}, [(2, 1), (3, 1)])
    assert "not checked for its classes: 0.png" in Snapshot(project).left_out("coco")


def test_a_search_that_failed_ahead_is_not_taken_for_one_that_found_nothing(project, paint_model, monkeypatch):
    def refuse(*_):
        raise GroundingError("It cannot tell them apart.")

    assistant = Assistant(project, Predictor(paint_model, trust=True))
    monkeypatch.setattr(Predictor, "detect", refuse)
    assert [assistant.look_ahead() for _ in range(7)] == [True] * 6 + [False]
    with pytest.raises(GroundingError, match="apart"):
        assistant.suggest(project.photo(1), project.classes())


def test_a_confirmed_photo_whose_file_has_gone_is_named(project, caplog):
    confirm(project, 1)
    project.path(project.photo(1)).unlink()
    follow_the_folder(project)
    assert "leave the exports: 0.png" in caplog.text


def test_a_class_is_known_by_its_id_and_the_model_is_there_at_the_next_start(project, paint_model):
    def suggested(assistant):
        return sorted(
            (one.label, *map(round, one.box)) for one in assistant.suggest(project.photo(6), project.classes())
        )

    for photo in range(1, 6):
        marks = [Mark(label=1, box=box) for box in painted(photo - 1)[1]["red"]]
        project.save(photo, Document(boxes=marks, classes=[1, 2]), confirm=True)
    first, wanted = (
        Assistant(project, Predictor(paint_model, trust=True)),
        sorted((1, *box) for box in painted(5)[1]["red"]),
    )
    assert not first.learn(is_stopped=lambda: True) and first.unlearnt() == ["Dog"]
    assert first.learn() and first.unlearnt() == []
    first.save()
    later = Assistant(project, Predictor(paint_model, trust=True))
    assert not later.is_behind and suggested(later) == wanted
    project.rename_class(1, "bird"), project.rename_class(2, "Dog")
    assert suggested(later) == wanted
    later.save()
    taken_away = Predictor(project.folder / MODEL, trust=True)
    assert len(taken_away.detect(painted(5)[0], ["bird"])) == 3
    with pytest.warns(UserWarning, match="and not yeti"):
        taken_away.detect(painted(5)[0], ["bird", "yeti"])


def test_a_coco_sets_own_fields_survive_and_a_mask_goes_with_its_box_only_until_that_moves(tmp_path):
    (tmp_path / "set").mkdir()
    painted(0)[0].save(tmp_path / "set/a.png")
    mask = {"segmentation": [[1, 2, 30, 2, 30, 40]], "area": 551, "attributes": {"occluded": True}}
    boxes = [{"id": number, "image_id": 1, "category_id": 1, "bbox": [number, 2, 29, 38], **mask} for number in (1, 2)]
    images = [{"id": 1, "file_name": "a.png", "width": 120, "height": 120, "license": 4}]
    categories = [{"id": 1, "name": "dog"}]
    (tmp_path / "set/a.json").write_text(json.dumps({"images": images, "annotations": boxes, "categories": categories}))
    with opened(tmp_path / "labels") as project:
        import_path(project, tmp_path / "set")
        document = project.photo(1).confirmed
        document.boxes[1].box = (50, 50, 60, 60)
        project.save(1, document, confirm=True)
        Snapshot(project).write_label_files()
    written = read_json(project.folder / "coco.json")
    kept, moved = written["annotations"]
    assert written["images"][0]["license"] == 4 and mask.items() <= kept.items()
    assert (moved["segmentation"], moved["area"], moved["attributes"]) == ([], 100, mask["attributes"])
