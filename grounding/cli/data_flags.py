"""The flags that name a split's annotations, for the commands that score prediction files."""

import argparse
from typing import TYPE_CHECKING, Any

from grounding.io.files import user_path

if TYPE_CHECKING:
    from grounding.structures.records import Photo


def add_data_flags(parser: argparse.ArgumentParser, required: bool) -> None:
    parser.add_argument("--root", type=user_path, required=required, help="the data folder")
    parser.add_argument("--splits", type=user_path, help="the folder of split files (default: the data folder)")
    parser.add_argument("--name", help="which of a folder's MDETR or RefCOCO files, as in data.name")


def annotations_for(arguments: argparse.Namespace) -> "list[Photo]":
    """In the format whose split file is there. No image is opened."""
    from grounding.data.readers import Flickr30k, JsonLines, Mdetr, Odvg, RefCoco
    from grounding.data.readers.base import read_split
    from grounding.data.readers.odvg import is_odvg

    place, split = {"root": arguments.root, "splits": arguments.splits}, arguments.split
    lines, expressions = JsonLines(**place), RefCoco(**place, name=arguments.name)
    if (path := lines.find(split)) and is_odvg(path):
        lines = Odvg(**place)
    lines.open_images = False
    # Unless told otherwise, a file in MDETR's form says itself whether it holds expressions.
    expressions.expressions, expressions.usual_name = False, "refcoco" if expressions.published else Mdetr.usual_name
    others = [expressions]
    readers: list[Any] = others if arguments.name else [Flickr30k(**place), lines, *others]
    return read_split(next((reader for reader in readers if reader.find(split)), readers[0]), split)
