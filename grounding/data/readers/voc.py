"""The reader of Pascal VOC: its own layout, and Roboflow's folder for each split."""

import io
from functools import cached_property, partial
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element

from grounding.data.class_lists import class_name
from grounding.data.readers.class_sets import ClassSet, checked_box, photos_in, spellings, warn_of
from grounding.errors import GroundingError, listed
from grounding.io.files import numbered_lines
from grounding.io.images import image_id, read_size
from grounding.io.xml import number_in, parse_xml
from grounding.structures.labels import LabelledPhoto, Thing

_REMEDY = "Mend the file."


def _parsed(path: Path) -> Element:
    return parse_xml(path.read_bytes(), path, _REMEDY)


def _name(item: Element, path: Path) -> str:
    return class_name(item.findtext("name"), path)


class Voc(ClassSet):
    """The numbers are taken as they are, as x1, y1, x2, y2. A thing marked difficult is ignored."""

    @cached_property
    def _home(self) -> Path:
        """The folder that holds Annotations, which the official archive puts two folders down."""
        found = [path.parent for depth in ("", "*/", "*/*/") for path in self.root.glob(f"{depth}[Aa]nnotations")]
        if len(found) > 1 and found[0] != self.root:
            raise GroundingError(f"Both {found[0]} and {found[1]} hold a set. Give one of them as data.root.")
        return found[0] if found else self.root

    def _files(self, split: str) -> list[Path]:
        every = [path for pattern in ("[Aa]nnotations/[!.]*.xml", "[!.]*.xml") for path in self._home.glob(pattern)]
        for name in (*spellings(split), *["trainval", "default"] * (split == "train")):
            if (path := self._home / f"ImageSets/Main/{name}.txt").is_file():
                known = {one.stem: one for one in every}
                names = dict.fromkeys(image_id(line) for _, line in numbered_lines(io.BytesIO(path.read_bytes()), path))
                if missing := [one for one in names if one not in known]:
                    raise GroundingError(f"{path} lists {len(missing)} photos with no XML file: {listed(missing, 3)}.")
                return [known[one] for one in names]
            if files := list(self._home.glob(f"{name}/**/[!.]*.xml")):
                return files
        return every if split == "train" and not self._files("val") else []

    def has(self, split: str) -> bool:
        return bool(self._files(split))

    @cached_property
    def classes(self) -> dict[str, str]:
        """VOC has no list of them, so they are in alphabetical order."""
        files = {path for split in ("train", "val", "test") for path in self._files(split)}
        return {
            name: name
            for name in sorted({_name(one, path) for path in files for one in _parsed(path).findall("object")})
        }

    def _photos(self, split: str) -> list[LabelledPhoto]:
        files = self._files(split)
        folders = [
            self.images,
            *(self._home / name for name in ("JPEGImages", "images")),
            *{one.parent for one in files},
        ]
        photos = {path.stem: path for folder in reversed(folders) for path in photos_in(folder)}
        labelled, strays = [], []
        for path in files:
            root = _parsed(path)
            if photo := photos.get(path.stem) or photos.get(
                PureWindowsPath(root.findtext("filename", "").strip()).stem
            ):
                labelled.append(self._labelled(root, path, photo))
            else:
                strays.append(path.name)
        if not labelled:
            raise GroundingError(
                f"The photos of {self._home} are not in JPEGImages. Point data.images at their folder."
            )
        warn_of(strays, "XML files have no photo, and are left out")
        return labelled

    def _labelled(self, root: Element, path: Path, photo: Path) -> LabelledPhoto:
        number = partial(number_in, source=path, remedy=_REMEDY)
        size = (number(root, "size/width"), number(root, "size/height")) if root.find("size") is not None else (0, 0)
        size, things = size if min(size) > 0 else read_size(photo), []
        for item in root.findall("object"):
            box = checked_box(
                [number(item, f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax")], size, str(path)
            )
            things.append(
                Thing(_name(item, path), box, item.findtext("difficult", "").strip().lower() in ("1", "true"))
            )
        return self._photo(photo, size, things)
