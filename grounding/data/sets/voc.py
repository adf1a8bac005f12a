"""Pascal VOC: the devkit's layout, and XML files that lie beside their photos."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element, tostring

from grounding.data.sets.base import Contents, LabelledSet, Parsed, lines_of
from grounding.data.sets.class_lists import class_name
from grounding.data.sets.splits import Entry, PhotoList, by_folder, split_named
from grounding.errors import GroundingError, listed
from grounding.io.files import read_limited
from grounding.io.images import image_id, is_photo, read_size
from grounding.io.xml import number_in, parse_xml
from grounding.structures.objects import Annotation, drawn_box

_REMEDY = "Mend the file."
_PHOTO_FOLDERS = ("JPEGImages", "images")
# These list train, and may include val.
_WIDER_LISTS = ("trainval", "default")


def _root_of(path: Path) -> Element:
    return parse_xml(read_limited(path), path, _REMEDY)


class Voc(LabelledSet):
    """The numbers are taken as they are, as x1, y1, x2, y2. An object marked difficult is ignored."""

    @cached_property
    def _home(self) -> Path:
        """The folder that holds Annotations, which the official archive puts two folders down."""
        if self.root.name.lower() == "annotations":
            return self.root.parent
        inside = (
            path.parent for depth in ("", "*/", "*/*/") for path in sorted(self.root.glob(f"{depth}[Aa]nnotations"))
        )
        found = [
            path for path in inside if not split_named(path.name) and not any(map(path.is_relative_to, self.skipped))
        ]
        if len(found) > 1 and found[0] != self.root:
            raise GroundingError(f"Both {found[0]} and {found[1]} hold a set. Give one of them as data.root.")
        return found[0] if found else self.root

    @cached_property
    def _xml_files(self) -> list[Path]:
        files = [path for path in self.files if path.suffix.lower() == ".xml"]
        return [path for path in files if re.search(rb"<annotation[\s>/]|^\s*$", read_limited(path))]

    def evidence(self) -> Path | None:
        return None if self.named else next(iter(self._xml_files), None)

    def _id_and_folders(self, path: Path) -> tuple[Path, list[Path]]:
        """An XML file's id is its path under Annotations, and its photo has that id under JPEGImages."""
        inside = (one for one in path.parents if one.name.lower() == "annotations" and one.is_relative_to(self._home))
        folder = next(inside, None)
        homes = (
            [folder.parent / name for name in (*_PHOTO_FOLDERS, "")]
            if folder
            else [self._home / name for name in _PHOTO_FOLDERS]
        )
        folder = folder or self._home
        return path.relative_to(folder).with_suffix(""), [self.images] if self.images != self.root else [folder, *homes]

    def _photo_of(self, path: Path, root: Element) -> Path | None:
        """By its id, or else by the name that the file itself gives."""
        (name, folders), given = self._id_and_folders(path), PureWindowsPath(root.findtext("filename", "").strip())
        for own in (name, name.parent / image_id(given.name)) if given.name else (name,):
            for folder in folders:
                photos = list(filter(is_photo, self.siblings(folder / own)))
                photos = [photo for photo in photos if photo.name == given.name] or photos
                if len(photos) > 1:
                    raise GroundingError(
                        f"{path} could describe {photos[0]} or {photos[1]}. Name one in its <filename>."
                    )
                if photos:
                    return photos[0]
        return None

    def _list_files(self) -> dict[str, list[Path]]:
        """By split. The devkit's lists for single classes, as cat_val.txt, serve where a split has no list."""
        folder = self.list_folder or self._home / "ImageSets/Main"
        plain, by_class = defaultdict[str, list[Path]](list), defaultdict[str, list[Path]](list)
        for path in (path for path in sorted(folder.glob("[!.]*")) if path.suffix.lower() == ".txt"):
            of_class, _, name = path.stem.lower().rpartition("_")
            if split := "wider" if name in _WIDER_LISTS else split_named(name):
                (by_class if of_class else plain)[split].append(path)
        files = {**by_class, **plain}
        if (wider := files.pop("wider", None)) and not {"train", "val"} <= files.keys():
            files["val" if "train" in files else "train"] = wider
        if self.list_folder and not files:
            raise GroundingError(f"data.splits={folder} holds no list, such as train.txt or val.txt.")
        return files

    def _scan(self) -> Contents:
        entries, names = {}, set()
        for path in self._xml_files:
            if photo := self._photo_of(path, root := _root_of(path)):
                entries[self._id_and_folders(path)[0].as_posix(), path] = Entry(photo, path)
                names |= {class_name(item.findtext("name"), path) for item in root.findall("object")}
        if self._xml_files and not entries:
            raise GroundingError(
                f"The photos of {self._home} are not in JPEGImages. Point data.images at their folder."
            )
        files, known = self._list_files(), {name: entry for (name, _), entry in entries.items()}
        if files and len(known) < len(entries):
            raise GroundingError(f"Two XML files of {self._home} have one name, so its lists cannot tell them apart.")
        lists, faults = {} if files else by_folder(entries.values(), self._home), {}
        for split, paths in files.items():
            # A list for one class has 1, 0 or -1 after each id.
            rows = [line.replace("\\", "/") for path in paths for _, line in lines_of(path)]
            ids = [image_id(row if image_id(row) in known else re.sub(r"\s+(-1|0|1)$", "", row)) for row in rows]
            lists[split] = PhotoList(str(paths[0]), [known[one] for one in ids if one in known])
            if missing := [one for one in ids if one not in known]:
                faults[split] = (
                    f"{paths[0]} lists {len(missing)} ids with no XML file or no photo: {listed(missing, 3)}."
                )
        if files and "train" not in lists:
            scored = {entry for own in lists.values() for entry in own.entries}
            lists["train"] = PhotoList(str(self._home), [one for one in entries.values() if one not in scored])
        # VOC has no list of classes, so they are in alphabetical order.
        numbers = {name: number for number, name in enumerate(sorted(names))}
        return Contents(
            {name: name for name in numbers}, numbers, lists, [p for own in files.values() for p in own], faults
        )

    def _parse(self, entries: Sequence[Entry]) -> list[Parsed]:
        return [_parsed(photo, Path(str(source)), self.keeps_records) for photo, source in entries]


def _parsed(photo: Path, path: Path, keeps_records: bool) -> Parsed:
    def record(element: Element) -> str:
        return tostring(element, "unicode") if keeps_records else ""

    root, number, annotations = _root_of(path), partial(number_in, source=path, remedy=_REMEDY), []
    size = (number(root, "size/width"), number(root, "size/height")) if root.find("size") is not None else (0, 0)
    size = size if min(size) > 0 else read_size(photo)
    for item in root.findall("object"):
        box = drawn_box([number(item, f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax")], size, str(path))
        difficult = item.findtext("difficult", "").strip().lower() in ("1", "true")
        annotations.append(Annotation(class_name(item.findtext("name"), path), box, difficult, record=record(item)))
        root.remove(item)
    return Parsed(size, annotations, record=record(root))
