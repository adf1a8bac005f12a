"""The Flickr30k Entities reader."""

import io
import re
import unicodedata
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from grounding.data.readers.base import IMAGE_FOLDER, FolderReader
from grounding.errors import GroundingError, listed
from grounding.io import limits
from grounding.io.files import digest, numbered_lines, read_limited, stamp
from grounding.io.images import image_id
from grounding.io.xml import number_in, parse_xml
from grounding.structures.boxes import Box
from grounding.structures.records import Caption, Photo, Phrase, type_names

_MARK = re.compile(r"\[/EN#(\d+)((?:/[^\s/\[\]]+)+) ([^\[\]]*)\]")
_BROKEN_MARK = re.compile(r"\[ ?/|EN#", re.IGNORECASE)
_PLAIN_CAPTION_FILES = ("*.token", "results.csv", "captions.txt", "dataset*.json", "flickr_annotations*.csv")
_GET_ENTITIES = "Get annotations.zip and the split lists from github.com/BryanPlummer/flickr30k_entities."
_NOT_ENTITIES = "plain Flickr30k captions, which mark no phrases and no boxes. Grounding needs Flickr30k Entities."


class Flickr30k(FolderReader):
    suffix = ".txt"
    # A Flickr id means one photo, wherever its folder is.
    collection = "flickr30k"

    def _default_images(self) -> Path:
        return self.root / IMAGE_FOLDER

    def read(self, split: str) -> list[Photo]:
        return read_photos(locate_annotations(self.root), read_split_list(self.file(split)))

    def stamp(self, split: str) -> str | None:
        return annotations_stamp(locate_annotations(self.root), read_split_list(self.file(split)))


def read_split_list(path: Path) -> list[str]:
    lines: dict[str, int] = {}
    for number, line in numbered_lines(io.BytesIO(path.read_bytes()), path):
        if (first := lines.setdefault(image_id(line), number)) != number:
            raise GroundingError(f"{path} names {line} on lines {first} and {number}. Keep one.")
    return list(lines)


def parse_sentence(line: str, number: int, boxes: Mapping[str, Sequence[Box]], place: str) -> Caption:
    """Strip the marks from a line, and keep where each phrase stood. Runs of white space become one space."""
    limits.check(len(line), 10 * limits.CAPTION_CHARACTERS, "characters", place)
    # Splitting on a pattern with three groups gives: text, (chain, types, words, text) for each mark.
    text, *rest = _MARK.split(" ".join(unicodedata.normalize("NFC", line).split()))
    phrases = []
    for chain, types, words, following in zip(*[iter(rest)] * 4, strict=True):
        if not (words := words.strip()):
            raise GroundingError(f"{place}: the phrase of chain {chain} has no words. Mend or remove its mark.")
        span = (len(text), len(text) + len(words))
        phrases.append(Phrase(span, tuple(boxes.get(chain, ())), type_names(types.split("/"))))
        text += words + following
    if _BROKEN_MARK.search(text):
        raise GroundingError(f"{place}: a phrase mark is broken in {line!r:.200}. Write it as [/EN#7/people a man].")
    limits.check_caption(text, len(phrases), place)
    return Caption(number, text, tuple(phrases))


def _parse_sentences(content: bytes, boxes: Mapping[str, Sequence[Box]], source: str) -> tuple[Caption, ...]:
    captions = tuple(
        parse_sentence(line, index, boxes, f"{source}, line {number}")
        for index, (number, line) in enumerate(numbered_lines(io.BytesIO(content), source))
    )
    if not captions:
        raise GroundingError(f"{source} is empty. Take it again from annotations.zip.")
    if not any(caption.phrases for caption in captions):
        raise GroundingError(f"{source} holds {_NOT_ENTITIES} {_GET_ENTITIES}")
    return captions


def parse_annotation(content: bytes, source: str) -> tuple[float, float, dict[str, list[Box]]]:
    """The width, the height, and each chain's boxes."""
    remedy = "Mend the file, or take it again from annotations.zip."
    root, number = parse_xml(content, source, remedy), partial(number_in, source=source, remedy=remedy)
    width, height = number(root, "size/width"), number(root, "size/height")
    if min(width, height) <= 0:
        raise GroundingError(f"{source} gives the size {width:g} x {height:g}. {remedy}")
    boxes = defaultdict(list)
    for item in root.findall("object"):
        for corners in item.findall("bndbox"):
            box = (number(corners, "xmin"), number(corners, "ymin"), number(corners, "xmax"), number(corners, "ymax"))
            chains = [(name.text or "").strip() for name in item.findall("name")]
            if box[2] < box[0] or box[3] < box[1]:
                raise GroundingError(f"{source}: the box {list(box)} has its corners swapped. {remedy}")
            if not chains or not all(chain.isdecimal() for chain in chains):
                raise GroundingError(f"{source}: the box {list(box)} needs chain numbers in <name>. {remedy}")
            for chain in chains:
                boxes[chain].append(box)
    return width, height, boxes


def locate_annotations(root: Path) -> Path:
    """The folder that holds Sentences/ and Annotations/, or else the archive."""
    if not root.is_dir():
        raise GroundingError(f"The data folder {root} does not exist. Point data.root or --root at Flickr30k Entities.")
    for folder in (root, *sorted(sentences.parent for sentences in root.glob("*/Sentences"))):
        if (folder / "Sentences").is_dir():
            return folder
    if (root / "annotations.zip").is_file():
        return root / "annotations.zip"
    for pattern in _PLAIN_CAPTION_FILES:
        for plain in [*root.glob(pattern), *root.glob(f"*/{pattern}")]:
            raise GroundingError(f"{plain} holds {_NOT_ENTITIES} {_GET_ENTITIES}")
    raise GroundingError(f"{root} holds neither annotations.zip nor Sentences/ and Annotations/. {_GET_ENTITIES}")


def _members(identifier: str) -> tuple[str, str]:
    return f"Sentences/{identifier}.txt", f"Annotations/{identifier}.xml"


def annotations_stamp(source: Path, identifiers: Sequence[str]) -> str | None:
    """A key that changes with the annotations of these images. None if a file is missing."""
    if source.is_file():
        return digest([identifiers, stamp(source)])
    try:
        return digest([(name, stamp(f"{source}/{name}")) for one in identifiers for name in _members(one)])
    except OSError:
        return None


@contextmanager
def _opened(source: Path) -> Iterator[Callable[[str], bytes | None]]:
    """A function from a member's name to its content, or to None if there is none."""
    if source.is_dir():

        def read_file(name: str) -> bytes | None:
            return read_limited(source / name) if (source / name).is_file() else None

        yield read_file
        return
    try:
        with zipfile.ZipFile(source) as archive:
            # An archive that was packed again may wrap its two folders in another.
            members = {"/".join(info.filename.split("/")[-2:]): info for info in archive.infolist()}

            def read_member(name: str) -> bytes | None:
                if name not in members:
                    return None
                limits.check(members[name].file_size, limits.ANNOTATION_BYTES, "bytes", f"{source}/{name}")
                with archive.open(members[name]) as member:
                    return member.read(limits.ANNOTATION_BYTES)

            yield read_member
    except (zipfile.BadZipFile, zlib.error) as error:
        raise GroundingError(f"{source} is damaged: {error}. {_GET_ENTITIES}") from None


def read_photos(source: Path, identifiers: Sequence[str]) -> list[Photo]:
    """Read these images' annotations from what `locate_annotations` found."""
    photos, missing = [], []
    with _opened(source) as read:
        for identifier in identifiers:
            sentence_file, box_file = _members(identifier)
            sentences, annotation = read(sentence_file), read(box_file)
            if sentences is None or annotation is None:
                missing.append(sentence_file if sentences is None else box_file)
                continue
            width, height, boxes = parse_annotation(annotation, f"{source}/{box_file}")
            captions = _parse_sentences(sentences, boxes, f"{source}/{sentence_file}")
            photos.append(Photo(identifier, f"{identifier}.jpg", width, height, captions))
    if missing:
        raise GroundingError(
            f"{source} lacks annotations for {len(missing)} of the split's images: {listed(missing)}. "
            "A split list has one image id a line; mend the list or restore the files."
        )
    return photos


def read_sentences(source: Path, identifiers: Sequence[str]) -> list[Photo]:
    """These images' captions with their marked phrases, and no boxes or sizes."""
    photos = []
    with _opened(source) as read:
        for identifier, (name, _) in zip(identifiers, map(_members, identifiers), strict=True):
            if (content := read(name)) is None:
                raise GroundingError(f"{source} lacks {name}. Mend the split list or restore the file.")
            photos.append(Photo(identifier, "", 1, 1, _parse_sentences(content, {}, f"{source}/{name}")))
    return photos
