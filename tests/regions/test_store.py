import errno
import json
import os
import shutil
from types import SimpleNamespace

import pytest
import torch
from PIL import Image

from grounding import GroundingError
from grounding.regions.extraction import extract_missing, locate_images
from grounding.regions.shapes import ShapeExtractor
from grounding.regions.store import RegionStore


class Counting(ShapeExtractor):
    batch_size, seen = 1, 0

    def extract(self, images):
        self.seen += len(images)
        return super().extract(images)


@pytest.fixture
def images(tmp_path, scenes):
    return shutil.copytree(scenes / "flickr30k-images", tmp_path / "images")


def extract(images, count):
    """The boxes of the first few images, and how many of them had to be extracted."""
    extractor = Counting()
    store, files = RegionStore(images.parent, extractor.settings), {f"val-{n}": f"val-{n}.jpg" for n in range(count)}
    keys = locate_images(store, images, files, "scenes")
    extract_missing(store, extractor, images, {keys[name]: file for name, file in files.items()})
    return [store.regions(key, 1, 1).boxes for key in keys.values()], extractor.seen


def test_a_larger_split_reuses_a_smaller_one(images):
    assert [extract(images, count)[1] for count in (2, 5, 5)] == [2, 3, 0]


def test_a_changed_image_is_extracted_again_and_its_size_does_not_matter(images):
    (before, _), _ = extract(images, 2)
    Image.open(images / "val-0.jpg").resize((480, 320)).save(images / "val-0.jpg", quality=95)
    (after, _), seen = extract(images, 2)
    assert seen == 1
    torch.testing.assert_close(after, before, atol=0.015, rtol=0)


def test_stored_regions_outlive_their_files_and_the_rest_are_listed(images):
    extract(images, 2)
    shutil.rmtree(images)
    assert extract(images, 2)[1] == 0
    with pytest.raises(GroundingError, match=r"2 of 4 images have no stored regions.*val-2\.jpg, val-3\.jpg"):
        extract(images, 4)


def test_other_settings_get_another_store(tmp_path):
    assert (
        RegionStore(tmp_path, {"kind": "a", "keep": 1}).folder != RegionStore(tmp_path, {"kind": "a", "keep": 2}).folder
    )


def test_a_newer_store_is_refused(tmp_path):
    (RegionStore(tmp_path, {"kind": "a"}).folder / "store.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(GroundingError, match=r"version 99.*Upgrade"):
        RegionStore(tmp_path, {"kind": "a"})


def test_too_little_disk_is_noticed_at_the_start(images, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=100))
    with pytest.raises(GroundingError, match=r"regions\.keep"):
        extract(images, 5)


def test_a_full_disk_leaves_no_partial_entry(images, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    extract(images, 1)
    with monkeypatch.context() as patch, pytest.raises(GroundingError, match="No space left"):
        patch.setattr(os, "fsync", full)
        extract(images, 3)
    assert not list(images.parent.rglob("*.partial"))
    assert extract(images, 3)[1] == 2


def test_every_unreadable_photo_is_named_and_the_rest_are_kept(images):
    whole = {number: (images / f"val-{number}.jpg").read_bytes() for number in (0, 3)}
    for number, content in whole.items():
        (images / f"val-{number}.jpg").write_bytes(content[:900])
    with pytest.raises(GroundingError, match=r"2 of the images .*: val-0\.jpg, val-3\.jpg\."):
        extract(images, 5)
    for number, content in whole.items():
        (images / f"val-{number}.jpg").write_bytes(content)
    assert extract(images, 5)[1] == 2


@pytest.mark.parametrize("place", ["flickr30k-images/flickr30k-images", "flickr30k_images/flickr30k_images", "photos"])
def test_images_that_lie_nearby_are_pointed_to(images, tmp_path, place):
    shutil.move(images, tmp_path / "data" / place)
    with pytest.raises(GroundingError) as error:
        extract(tmp_path / "data/flickr30k-images", 2)
    assert str(error.value).endswith(f"data.images={tmp_path}/data/{place}")
