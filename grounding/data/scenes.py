"""Seeded drawings of shapes, written out as a Flickr30k Entities folder.

Each caption relates two shapes: "a red circle left of a blue square". Both have a look-alike elsewhere in the scene,
and only the named pair stands in that relation, side by side. So no phrase can be grounded alone.
"""

import io
import itertools
import random
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from PIL import Image, ImageDraw

from grounding.data.readers.base import IMAGE_FOLDER
from grounding.data.readers.flickr30k import Flickr30k
from grounding.io.files import digest, write_whole
from grounding.regions.shapes import GRID

SIDE = 160
_VERSION = 1
_COLOURS = {"red": (220, 40, 40), "green": (40, 160, 60), "blue": (40, 80, 220), "yellow": (225, 190, 20)}
_SHAPES = ("circle", "square", "triangle")
# The step, in grid cells, from the first shape to the second; and the words for it, forwards and backwards.
_RELATIONS = {(1, 0): ("left of", "right of"), (0, 1): ("above", "below")}
_PAIRS = 2

Cell = tuple[int, int]
Look = tuple[str, str]


class Scenes(Flickr30k):
    """The reader of the scenes, which it draws into the cache first. `scenes` counts each split's images."""

    note = (
        "The data is synthetic: drawn shapes, each with a look-alike that only the caption's relation rules out. "
        "Its scores say nothing about photos."
    )

    def __init__(
        self, scenes: Mapping[str, int], cache_dir: Path, images: str | None = None, splits: str | None = None
    ) -> None:
        super().__init__(write_scenes(cache_dir, scenes), images, splits)


def write_scenes(cache_dir: Path, counts: Mapping[Any, int]) -> Path:
    """Make sure that the scenes exist, with `counts[split]` images in each split, and give their folder."""
    root = cache_dir / "scenes" / digest([_VERSION, dict(counts)])
    folders = (IMAGE_FOLDER, "Annotations", "Sentences")
    whole = set.intersection(*({path.stem for path in (root / folder).glob("*")} for folder in folders))
    for split, count in counts.items():
        names = [f"{split}-{number}" for number in range(count)]
        for name in names:
            if name not in whole:
                _write_scene(root, name)
        listed = root / f"{split}.txt"
        if not listed.is_file() or listed.read_bytes().split() != [name.encode() for name in names]:
            write_whole(listed, "\n".join(names) + "\n")
    return root


def _arrange(chance: random.Random) -> tuple[dict[Cell, Look], list[tuple[Cell, Cell, Cell]]]:
    """What each used cell shows, and the related pairs as (first, second, step)."""
    cells = list(itertools.product(range(GRID), range(GRID)))
    while True:
        looks = chance.sample(list(itertools.product(_COLOURS, _SHAPES)), 2 * _PAIRS)
        pairs = []
        for step in chance.choices(list(_RELATIONS), k=_PAIRS):
            column, row = chance.randrange(GRID - step[0]), chance.randrange(GRID - step[1])
            pairs.append(((column, row), (column + step[0], row + step[1]), step))
        named = [cell for first, second, _ in pairs for cell in (first, second)]
        if len(set(named)) < len(named):
            continue
        twins = chance.sample([cell for cell in cells if cell not in named], len(named))
        scene = dict(zip(named + twins, looks * 2, strict=True))
        if all(_pairs_in_line(scene, scene[first], scene[second], step) == 1 for first, second, step in pairs):
            return scene, pairs


def _pairs_in_line(scene: Mapping[Cell, Look], first: Look, second: Look, step: Cell) -> int:
    return sum(
        scene.get((column + distance * step[0], row + distance * step[1])) == second
        for (column, row), look in scene.items()
        if look == first
        for distance in range(1, GRID)
    )


def _write_scene(root: Path, name: str) -> None:
    chance = random.Random(name)
    scene, pairs = _arrange(chance)
    picture = Image.new("RGB", (SIDE, SIDE), "white")
    annotation = Element("annotation")
    _add_numbers(SubElement(annotation, "size"), width=SIDE, height=SIDE)
    marks = {}
    for chain, (cell, (colour, shape)) in enumerate(scene.items(), 1):
        room = SIDE // GRID
        side = chance.randint(room // 2, room * 3 // 4)
        left, top = (index * room + chance.randint(3, room - side - 3) for index in cell)
        _draw(ImageDraw.Draw(picture), shape, _COLOURS[colour], left, top, side - 1)
        item = SubElement(annotation, "object")
        _add_numbers(item, name=chain)
        _add_numbers(SubElement(item, "bndbox"), xmin=left, ymin=top, xmax=left + side, ymax=top + side)
        marks[cell] = f"[/EN#{chain}/{shape} a {colour} {shape}]"

    lines = []
    for first, second, step in pairs:
        forwards, backwards = _RELATIONS[step]
        lines += [f"{marks[first]} {forwards} {marks[second]}", f"{marks[second]} {backwards} {marks[first]}"]
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=95, subsampling=0)
    write_whole(root / IMAGE_FOLDER / f"{name}.jpg", encoded.getvalue())
    write_whole(root / "Annotations" / f"{name}.xml", tostring(annotation))
    write_whole(root / "Sentences" / f"{name}.txt", "\n".join(lines) + "\n")


def _add_numbers(parent: Element, **numbers: int) -> None:
    for tag, number in numbers.items():
        SubElement(parent, tag).text = str(number)


def _draw(pen: ImageDraw.ImageDraw, shape: str, colour: tuple[int, int, int], left: int, top: int, side: int) -> None:
    right, bottom = left + side, top + side
    if shape == "circle":
        pen.ellipse((left, top, right, bottom), colour)
    elif shape == "square":
        pen.rectangle((left, top, right, bottom), colour)
    else:
        pen.polygon([(left, bottom), (right, bottom), (left + side / 2, top)], colour)
