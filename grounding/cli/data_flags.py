"""The flags that name a split's annotations, for the commands that score prediction files."""

import argparse
from typing import TYPE_CHECKING

from grounding.io.files import user_path

if TYPE_CHECKING:
    from grounding.structures.records import Photo


def add_data_flags(parser: argparse.ArgumentParser, required: bool) -> None:
    parser.add_argument("--root", type=user_path, required=required, help="the data folder")
    parser.add_argument("--splits", type=user_path, help="the folder of split files (default: the data folder)")
    parser.add_argument("--name", help="which of a folder's MDETR or RefCOCO files, as in data.name")


def annotations_for(arguments: argparse.Namespace) -> "list[Photo]":
    """In the format whose split file is there. No image is opened."""
    from grounding.data.readers import Flickr30k, JsonLines, Mdetr, RefCoco
    from grounding.data.readers.base import read_split

    place, split = {"root": arguments.root, "splits": arguments.splits}, arguments.split
    lines = JsonLines(**place)
    lines.open_images = False
    for reader in () if arguments.name else (Flickr30k(**place), lines):
        if reader.find(split):
            return read_split(reader, split)
    if (expressions := RefCoco(**place, name=arguments.name)).published:
        return read_split(expressions, split)
    mdetr = Mdetr(**place, name=arguments.name)
    if not arguments.name and not mdetr.find(split) and not any(mdetr.splits.glob("*_*.json")):
        return read_split(Flickr30k(**place), split)
    is_list = mdetr.file(split).read_bytes().lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[")
    return read_split(expressions if is_list else mdetr, split)
