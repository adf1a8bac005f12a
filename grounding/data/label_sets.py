"""A set of labels, whatever form it came in, and the stored views of its photos."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from tqdm import tqdm

from grounding.data.readers.base import Reader, collection_of, read_split
from grounding.data.readers.class_sets import ClassSet
from grounding.data.readers.jsonl import JsonLines
from grounding.errors import GroundingError
from grounding.io.cache import Tensors
from grounding.io.images import read_image, read_size
from grounding.regions.efforts import Viewed, views_for
from grounding.regions.extraction import locate_images
from grounding.regions.protocols import Extractor
from grounding.regions.store import Regions, RegionStore
from grounding.regions.tiling import Size, View, extract_views
from grounding.structures.english import names_a_class
from grounding.structures.labels import LabelledPhoto


class JsonLabels(ClassSet):
    """JSON Lines in which every caption is a label."""

    def __init__(self, reader: JsonLines) -> None:
        super().__init__(reader.root, reader.images)
        self.reader = reader

    def has(self, split: str) -> bool:
        return bool((path := self.reader.find(split)) and path.read_bytes().strip())

    def _photos(self, split: str) -> list[LabelledPhoto]:
        return list(map(LabelledPhoto.of, self.reader.read(split)))

    @cached_property
    def classes(self) -> dict[str, str]:
        splits = filter(self.has, ("train", "val", "test"))
        return {name: name for split in splits for photo in self._photos(split) for name in photo.checked}


def as_labels(reader: Reader, split: str) -> ClassSet | None:
    """None if that split has sentences."""
    if not isinstance(reader, JsonLines):
        return reader if isinstance(reader, ClassSet) else None
    captions = [caption for photo in read_split(reader, split) for caption in photo.captions]
    only_labels = all(caption.is_lone_phrase and names_a_class(caption.text) for caption in captions)
    return JsonLabels(reader) if only_labels else None


class StoredViews:
    """Extracts the views that the store lacks. All efforts share the entries, and an interrupted fill goes on."""

    def __init__(
        self, source: ClassSet, photos: Sequence[LabelledPhoto], extractor: Extractor, effort: str, cache_dir: Path
    ) -> None:
        self.extractor, self.effort, self.store = extractor, effort, RegionStore(cache_dir, extractor.settings)
        self.paths = [source.images / photo.file for photo in photos]
        files = {photo.file: photo.file for photo in photos}
        keys = locate_images(self.store, source.images, files, collection_of(source))
        self.keys, self.sizes = [keys[photo.file] for photo in photos], list(map(_size_of, self.paths, photos))
        stored = self.store.stored()
        missing = [
            (path, key, size, views)
            for path, key, size in zip(self.paths, self.keys, self.sizes, strict=True)
            if (views := [view for view in views_for(size, effort) if view.key(key, size) not in stored])
        ]
        for path, key, size, views in tqdm(missing, "Extracting regions", unit="image", disable=not missing):
            picture = read_image(path)
            for view, regions in zip(views, extract_views(extractor, [(picture, one) for one in views]), strict=True):
                self.store.write(view.key(key, size), regions.tensors())

    def __call__(self, number: int) -> Viewed:
        size, views = self.sizes[number], views_for(self.sizes[number], self.effort)

        def regions(view: View) -> Regions:
            def extracted() -> Tensors:
                return self.extractor.extract([view.of(read_image(self.paths[number]))])[0].tensors()

            return Regions(**self.store.read_or_make(view.key(self.keys[number], size), extracted))

        return Viewed.of(size, views, list(map(regions, views)))


def _size_of(path: Path, photo: LabelledPhoto) -> Size:
    if (size := read_size(path)) == (photo.height, photo.width) != (photo.width, photo.height):
        raise GroundingError(
            f"{path} is shown as {size[0]} x {size[1]}, and was labelled as {size[1]} x {size[0]}. Its boxes seem to "
            "ignore its EXIF rotation. Remove that tag from the photo, or label it upright."
        )
    return size
