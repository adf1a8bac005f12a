"""COCO, YOLO and VOC, in the layouts that their tools write."""

import json
import zlib

import pytest
from PIL import Image

from grounding import GroundingError
from grounding.data.sets import Coco, Voc, Yolo
from grounding.data.sets.class_lists import read_classes
from grounding.structures.objects import Annotation

BOX = (20, 10, 60, 50)
ROW = "1 0.2 0.3 0.2 0.4\n"


def write(root, files):
    for name, content in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            # Each differs from the others, or it would count as their copy.
            Image.new("RGB", (200, 100), zlib.crc32(name.encode()) >> 8).save(path)
        else:
            path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return root


def coco(file="a.jpg", **changes):
    return {
        "images": [{"id": 5, "file_name": file, "width": 200, "height": 100}],
        "annotations": [{"id": 0, "image_id": 5, "category_id": 7, "bbox": [20, 10, 40, 40]}],
        "categories": [{"id": 3, "name": "Cat"}, {"id": 7, "name": "Dog"}],
    } | changes


def voc(name="Dog", more="", size="<size><width>200</width><height>100</height></size>"):
    corners = "".join(f"<{tag}>{x}</{tag}>" for tag, x in zip(("xmin", "ymin", "xmax", "ymax"), BOX, strict=True))
    return f"<annotation>{size}<object><name>{name}</name>{more}<bndbox>{corners}</bndbox></object></annotation>"


NAMES = "names: [Cat, Dog]\n"
ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)) + "names: *a9"
LAYOUTS = {
    "custom names beside COCO's folders": (
        Coco,
        "val",
        {"annotations/custom_val.json": coco(), "val2017/a.jpg": None, "train2017/a.jpg": None},
    ),
    "a polygon with no box": (
        Coco,
        "train",
        {
            "x.json": coco(annotations=[{"image_id": 5, "category_id": 7, "segmentation": [[20, 10, 60, 50, 30, 20]]}]),
            "a.jpg": None,
        },
    ),
    "upper case, a repeated row and a notebook's copies": (
        Yolo,
        "train",
        {
            "classes.txt": "Cat\nDog",
            "images/A.JPG": None,
            "labels/A.TXT": ROW * 2,
            "images/.ipynb_checkpoints/A.JPG": None,
        },
    ),
    "a tracker's rows": (
        Yolo,
        "train",
        {"classes.txt": "Cat\nDog", "a.png": None, "a.txt": ROW.replace("\n", " 0.9 7")},
    ),
    "no val, and another YAML file": (
        Yolo,
        "train",
        {"set.yaml": f"train: .\nval: null\n{NAMES}", "environment.yml": "name: x", "a.png": None, "a.txt": ROW},
    ),
    "corners in the order drawn": (
        Voc,
        "train",
        {
            "a.XML": voc()
            .replace("xmin", "x")
            .replace("xmax", "xmin")
            .replace("<x>", "<xmax>")
            .replace("</x>", "</xmax>"),
            "a.jpg": None,
        },
    ),
    "COCO's own": (
        Coco,
        "val",
        {"annotations/instances_val2017.json": coco(), "annotations/captions_val2017.json": {}, "val2017/a.jpg": None},
    ),
    "Roboflow's COCO": (Coco, "val", {"valid/_annotations.coco.json": coco(), "valid/a.jpg": None}),
    "CVAT's COCO": (Coco, "train", {"annotations/instances_default.json": coco(), "images/default/a.jpg": None}),
    "Label Studio's COCO": (
        Coco,
        "train",
        {"result.json": coco("..\\\\upload\\\\a.jpg"), "images/a.jpg": None, "notes.json": {}},
    ),
    "Roboflow's YOLO": (
        Yolo,
        "val",
        {
            "data.yaml": f"train: ../train/images\nval: ../valid/images\n{NAMES}",
            "train/images/b.jpg": None,
            "valid/images/a.jpg": None,
            "valid/labels/a.txt": ROW,
        },
    ),
    "Ultralytics' YOLO": (
        Yolo,
        "train",
        {
            "set.yaml": "path: .\ntrain: images/train\nnames:\n  1: Dog\n  0: Cat",
            "images/train/a.jpg": None,
            "labels/train/a.txt": ROW,
        },
    ),
    "a list of photos": (
        Yolo,
        "train",
        {
            "data.yaml": f"train: train.txt\n{NAMES}",
            "train.txt": "./images/a.jpg\r\n",
            "images/a.jpg": None,
            "labels/a.txt": ROW,
        },
    ),
    "Label Studio's YOLO": (
        Yolo,
        "train",
        {
            "classes.txt": "\ufeffCat\r\nDog\r\n\r\n",
            "images/a.jpg": None,
            "labels/a.txt": ROW.replace("\n", " 0.9\r\n"),
        },
    ),
    "Darknet": (
        Yolo,
        "train",
        {
            "obj.names": "Cat\nDog",
            "train.txt": "data/obj_train_data/a.jpg",
            "obj_train_data/a.jpg": None,
            "obj_train_data/a.txt": ROW,
        },
    ),
    "a polygon": (Yolo, "train", {"classes.txt": "Cat\nDog", "a.png": None, "a.txt": "1 0.1 0.1 0.3 0.2 0.2 0.5"}),
    "VOC's own": (
        Voc,
        "val",
        {
            "VOCdevkit/VOC2007/Annotations/a.xml": voc(),
            "VOCdevkit/VOC2007/JPEGImages/a.jpg": None,
            "VOCdevkit/VOC2007/ImageSets/Main/val.txt": "a\n",
        },
    ),
    "Roboflow's VOC": (Voc, "val", {"valid/a.xml": voc(), "valid/a.jpg": None}),
    "LabelImg's VOC": (Voc, "train", {"a.xml": voc(size=""), "a.jpg": None}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_box(tmp_path, layout):
    kind, split, files = LAYOUTS[layout]
    reader = kind(write(tmp_path, files))
    (photo,) = reader.labelled(split)
    assert (reader.images / photo.file).is_file() and (photo.width, photo.height) == (200, 100)
    assert [(thing.label, thing.box) for thing in photo.annotations] == [("Dog", pytest.approx(BOX))]
    assert list(reader.classes) == ["Cat", "Dog"][kind is Voc :]
    assert not reader.has("test") and reader.has("val") == (split == "val")


def test_cocos_stand_in_category_repeated_names_and_crowds(tmp_path):
    categories = [{"id": 0, "name": "pets", "supercategory": "none"}]
    categories += [
        {"id": number, "name": name, "supercategory": "pets"} for number, name in ((7, "Dog"), (8, "Dog"), (9, "Cat"))
    ]
    crowd = {"image_id": 5, "category_id": 8, "bbox": [0, 0, 90, 90], "iscrowd": 1, "area": 12}
    content = coco(categories=categories, annotations=[*coco()["annotations"], crowd])
    reader = Coco(write(tmp_path, {"train.json": content, "a.jpg": None}))
    assert list(reader.classes) == ["Dog", "Cat"]
    assert reader.labelled("train")[0].annotations == (
        Annotation("Dog", BOX),
        Annotation("Dog", (0, 0, 90, 90), True, 12, is_crowd=True),
    )


def test_a_photo_with_no_label_file_is_background_and_a_stray_label_file_is_named(tmp_path, caplog):
    files = {
        "classes.txt": "Cat\nDog",
        "images/a.jpg": None,
        "images/b.jpg": None,
        "labels/a.txt": ROW,
        "labels/c.txt": ROW,
    }
    assert [len(photo.annotations) for photo in Yolo(write(tmp_path, files)).labelled("train")] == [1, 0]
    assert "c.txt" in caplog.text and "b.jpg" in caplog.text


def test_a_difficult_thing_is_ignored_and_a_part_is_no_thing(tmp_path):
    more = "<difficult>1</difficult><part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>"
    reader = Voc(write(tmp_path, {"a.xml": voc(more=more), "a.jpg": None}))
    assert reader.labelled("train")[0].annotations == (Annotation("Dog", BOX, ignored=True),)


@pytest.mark.parametrize(
    ("kind", "files", "message"),
    [
        (Yolo, {"a.txt": "2 0.5 0.5 0.1 0.1"}, r"a\.txt, line 1 has class 2"),
        (Yolo, {"a.txt": "1 40 30 40 40"}, "fractions of the photo"),
        (Yolo, {"a.txt": "1 0,5 0,5 0,1 0,1"}, "must be numbers"),
        (Yolo, {"a.txt": "1 0.5 0.5"}, "width and height"),
        (Yolo, {"data.yaml": f"train: gone\n{NAMES}"}, "gone as its train split, which does not exist"),
        (Coco, {"train.json": coco("gone.jpg")}, r"gone\.jpg.*data\.images"),
        (Coco, {"train.json": coco(categories=[])}, "category 7"),
        (Coco, {"train2014.json": coco(), "train2017.json": coco()}, r"data\.name"),
        (Coco, {"val.json": coco()}, "no train split.*It has val"),
        (Voc, {"a.xml": voc().replace(">60<", ">nan<")}, "xmax> must be a number"),
        (Voc, {"a.xml": voc(more=" " * 5 * 2**20)}, r"a\.xml is too large"),
        (Voc, {"a.xml": voc(), "a.png": None}, r"could describe .*a\.jpg or .*a\.png"),
        (Yolo, {"a.txt": ROW, "a.png": None}, r"could describe .*a\.jpg or .*a\.png"),
        (Yolo, {"a.txt": "0 0.5 0.5 0.2 0.2 0.91 1"}, "a confidence and a track id"),
        (Yolo, {"a.txt": "0 0.5 0.5 0.2 0.2 0.45 0.45 2 0.55 0.55 2"}, "kpt_shape"),
        (Yolo, {"data.yaml": f"path: /elsewhere/v2\ntrain: .\n{NAMES}"}, "/elsewhere/v2, which does not exist"),
        (Yolo, {"data.yaml": f"train: day/t.txt\n{NAMES}", "day/t.txt": "./a.jpg"}, r"missing: .*day/a\.jpg"),
        (Yolo, {"data.yaml": ALIASES}, "aliases"),
        (Yolo, {"b.jpg": None, "c.jpg": None, "train.txt": "a.jpg\nb.jpg", "val.txt": "b.jpg\nc.jpg"}, "contradict"),
        (Voc, {"a.xml": voc(name="")}, "no name"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, kind, files, message):
    with pytest.raises(GroundingError, match=message):
        kind(write(tmp_path, {"classes.txt": "Cat\nDog", "a.jpg": None} | files)).labelled("train")


def test_a_list_of_classes_keeps_its_order_its_spelling_and_its_prompts(tmp_path):
    write(tmp_path, {"a.yaml": "names: [no, 01, RBC]\nprompts:\n  RBC: red blood cell", "a.json": coco()})
    assert read_classes(tmp_path / "a.yaml") == {"no": "no", "01": "01", "RBC": "red blood cell"}
    assert list(read_classes(tmp_path / "a.json")) == ["Cat", "Dog"]


def test_a_classes_name_has_plain_spaces_and_is_never_empty(tmp_path):
    (tmp_path / "classes.txt").write_text("red\xa0ball \n", encoding="utf-8")
    assert list(read_classes(tmp_path / "classes.txt")) == ["red ball"]
    (tmp_path / "coco.json").write_text('{"categories": [{"id": 1, "name": null}]}')
    with pytest.raises(GroundingError, match="no name"):
        read_classes(tmp_path / "coco.json")


def files_by_split(reader):
    return {
        split: [one.file for one in reader.labelled(split)] for split in ("train", "val", "test") if reader.has(split)
    }


VOC_PHOTOS = {f"{name}.{suffix}": content for name in "ab" for suffix, content in (("xml", voc()), ("jpg", None))}
YOLO_PHOTOS = {"classes.txt": "Cat\nDog", "a.jpg": None, "a.txt": ROW, "b.jpg": None, "b.txt": ROW}


@pytest.mark.parametrize(
    ("kind", "lists", "scored"),
    [
        (Voc, {"ImageSets/Main/trainval.txt": "a\nb", "ImageSets/Main/val.txt": "b"}, "val"),
        (Voc, {"ImageSets/Main/test.txt": "b"}, "test"),
        (Voc, {"ImageSets/Main/Dog_train.txt": "a  1", "ImageSets/Main/Dog_val.txt": "b -1"}, "val"),
        (Yolo, {"train.txt": "a.jpg\nb.jpg", "val.txt": "b.jpg"}, "val"),
        (Yolo, {"data.yaml": f"Train: .\nValidation: v.txt\n{NAMES}", "v.txt": "./b.jpg"}, "val"),
    ],
)
def test_no_photo_is_in_two_splits(tmp_path, kind, lists, scored):
    reader = kind(write(tmp_path, (VOC_PHOTOS if kind is Voc else YOLO_PHOTOS) | lists))
    assert files_by_split(reader) == {"train": ["a.jpg"], scored: ["b.jpg"]}


def test_a_copy_of_a_val_photo_is_not_trained_on(tmp_path):
    write(tmp_path, {"classes.txt": "Cat\nDog", "train/a.jpg": None, "val/b.jpg": None, "val/b.txt": ROW})
    (tmp_path / "train/copy.jpg").write_bytes((tmp_path / "val/b.jpg").read_bytes())
    assert files_by_split(reader := Yolo(tmp_path))["train"] == ["train/a.jpg"] and "copy.jpg" in reader.notes[0]


@pytest.mark.parametrize("kind", [Voc, Yolo])
def test_a_folder_of_lists_is_honoured(tmp_path, kind):
    write(tmp_path / "set", VOC_PHOTOS if kind is Voc else YOLO_PHOTOS)
    write(tmp_path / "lists", {"train.txt": "b.jpg"})
    assert files_by_split(kind(tmp_path / "set", None, tmp_path / "lists")) == {"train": ["b.jpg"]}


def test_a_path_that_leaves_the_set_means_that_other_folder(tmp_path):
    files = {"v2/data.yaml": f"train: ../v1/images\n{NAMES}", "v1/images/old.jpg": None, "v2/images/new.jpg": None}
    assert files_by_split(Yolo(write(tmp_path, files) / "v2")) == {"train": ["../v1/images/old.jpg"]}


def test_a_linked_folder_is_followed_and_classes_need_no_names(tmp_path):
    write(tmp_path, {"set/data.yaml": "train: .\nnc: 2", "far/a.jpg": None, "far/a.txt": ROW})
    (tmp_path / "set/linked").symlink_to(tmp_path / "far")
    assert [one.label for one in Yolo(tmp_path / "set").labelled("train")[0].annotations] == ["class_1"]


def test_folders_name_their_splits_loosely_only_beside_each_other(tmp_path):
    for folders, splits in ((["train_data", "val_data"], [1, 1]), (["beakers", "test_tubes"], [2])):
        files = {f"{one}/a.{kind}": content for one in folders for kind, content in (("jpg", None), ("txt", ROW))}
        reader = Yolo(write(tmp_path / folders[0], files | {"classes.txt": "Cat\nDog"}))
        assert [len(reader.labelled(one)) for one in ("train", "val", "test") if reader.has(one)] == splits


def test_the_folder_of_its_annotations_gives_the_split_of_a_photo_that_is_elsewhere(tmp_path):
    photos = write(tmp_path / "photos", {"train/a.jpg": None, "val/b.jpg": None})
    root = write(tmp_path / "set", {"Annotations/train/a.xml": voc(), "Annotations/val/b.xml": voc()})
    assert [photo.file for photo in Voc(root, photos).labelled("train")] == ["train/a.jpg"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"val.json": coco(images=[{"id": 5, "file_name": "b/a.jpg", "width": 90, "height": 90}])}, "another shape"),
        ({"train.json": coco(), "val.json": coco("val/a.jpg")}, "val/a.jpg, .* stands for a.jpg"),
        ({"val.json": coco(), "val2014/a.jpg": None, "val2017/a.jpg": None}, "val2014 and .*val2017"),
    ],
)
def test_a_coco_file_never_takes_another_photo_of_the_same_name(tmp_path, files, message):
    with pytest.raises(GroundingError, match=message):
        Coco(write(tmp_path, files | {"images/a.jpg": None})).labelled("val")
