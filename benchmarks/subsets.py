"""The photos behind our figures, picked by the lists in data/subsets from a user's copy of each public data set."""

import json
from collections.abc import Sequence
from pathlib import Path

from grounding.data.readers import Flickr30k
from grounding.data.readers.flickr30k import locate_annotations, read_photos, read_split_list
from grounding.data.sets import LabelledSet, open_set
from grounding.data.sets.splits import SPLITS
from grounding.errors import GroundingError, listed
from grounding.io.files import read_json, write_whole
from grounding.io.own_files import write_own
from grounding.structures.objects import AnnotatedPhoto
from grounding.structures.records import Photo

LISTS = Path(__file__).resolve().parents[1] / "data/subsets"


def _require(missing: Sequence[str], where: object, wanted: Path) -> None:
    if missing:
        raise GroundingError(f"{where} lacks {len(missing)} of the photos of {wanted}: {listed(missing)}.")


def _existing(file: Path) -> Path:
    if not file.is_file():
        raise GroundingError(f"{file} does not exist. data/README.md says where each file comes from.")
    return file


def flickr_photos(root: Path, ids: Path, with_files: bool = True) -> list[tuple[Path, Photo]]:
    folder, photos = Flickr30k(root).images, read_photos(locate_annotations(root), read_split_list(_existing(ids)))
    _require([one.file for one in photos if with_files and not (folder / one.file).is_file()], folder, ids)
    return [(folder / one.file, one) for one in photos]


def coco_subset(root: Path, output: Path, split: str, names: str, most: int | None = None) -> Path:
    """Copy the photos of the list `names`, or its `most` first, from COCO's `split` into a set of their own."""
    wanted, folder = _existing(LISTS / f"coco/{names}.txt"), f"{split}2017"
    files, written = set(wanted.read_text().split()[:most]), output / f"annotations/instances_{folder}.json"
    if written.is_file() and {one["file_name"] for one in read_json(written)["images"]} != files:
        raise GroundingError(f"{written} has other photos than are asked for now. Choose another output folder.")
    if not written.is_file():
        whole = read_json(source := _existing(root / written.relative_to(output)))
        images = {one["id"]: one for one in whole["images"] if one["file_name"] in files}
        _require(sorted(files - {one["file_name"] for one in images.values()}), source, wanted)
        _require(sorted(name for name in files if not (root / folder / name).is_file()), root / folder, wanted)
        for name in files:
            if not (output / folder / name).exists():
                write_whole(output / folder / name, (root / folder / name).read_bytes())
        boxes = [one for one in whole["annotations"] if one["image_id"] in images]
        write_own(written, json.dumps(whole | {"images": list(images.values()), "annotations": boxes}), "subsets")
    return output


def opened(root: Path) -> LabelledSet:
    if (data := open_set(root)) is None:
        raise GroundingError(f"{root} holds no COCO, YOLO or VOC set.")
    return data


def labelled_photos(data: LabelledSet, names: Path) -> list[tuple[Path, AnnotatedPhoto]]:
    """From whichever of the set's splits they are in."""
    known = {Path(one.file).name: one for split in filter(data.has, SPLITS) for one in data.labelled(split)}
    files = _existing(names).read_text().split()
    _require([name for name in files if name not in known], data.root, names)
    return [(data.images / known[name].file, known[name]) for name in files]
