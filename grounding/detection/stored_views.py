"""The regions of each view of a set's photos, kept in the region store."""

from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from grounding.data.readers.base import collection_of
from grounding.data.sets import LabelledSet
from grounding.detection.views import AugmentedRegions, views_for
from grounding.io.cache import Tensors
from grounding.io.images import read_image, read_size
from grounding.regions.extraction import locate_images
from grounding.regions.protocols import Extractor
from grounding.regions.store import Regions, RegionStore
from grounding.regions.tiling import View, extract_views
from grounding.structures.objects import AnnotatedPhoto


class StoredViews:
    """Extracts the views that the store lacks. All efforts share the entries, and an interrupted fill goes on."""

    def __init__(
        self, source: LabelledSet, photos: Sequence[AnnotatedPhoto], extractor: Extractor, effort: str, cache_dir: Path
    ) -> None:
        self.extractor, self.effort, self.store = extractor, effort, RegionStore(cache_dir, extractor.settings)
        self.paths = [source.images / photo.file for photo in photos]
        files = {photo.file: photo.file for photo in photos}
        keys = locate_images(self.store, source.images, files, collection_of(source))
        self.keys, self.sizes = [keys[photo.file] for photo in photos], list(map(read_size, self.paths))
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

    def __call__(self, number: int) -> AugmentedRegions:
        size, views = self.sizes[number], views_for(self.sizes[number], self.effort)

        def regions(view: View) -> Regions:
            def extracted() -> Tensors:
                return self.extractor.extract([view.of(read_image(self.paths[number]))])[0].tensors()

            return Regions(**self.store.read_or_make(view.key(self.keys[number], size), extracted))

        return AugmentedRegions.of(size, views, list(map(regions, views)))
