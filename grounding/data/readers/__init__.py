"""One reader a format."""

from grounding.data.readers.base import FolderReader, Reader
from grounding.data.readers.flickr30k import Flickr30k
from grounding.data.readers.jsonl import JsonLines
from grounding.data.readers.mdetr import Mdetr
from grounding.data.readers.odvg import Odvg
from grounding.data.readers.refcoco import RefCoco
from grounding.structures.records import Caption, Photo, Phrase

__all__ = [
    "Caption",
    "Flickr30k",
    "FolderReader",
    "JsonLines",
    "Mdetr",
    "Odvg",
    "Photo",
    "Phrase",
    "Reader",
    "RefCoco",
]
