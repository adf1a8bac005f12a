"""Random sets in each layout are read as they were written, and survive a round trip through the page."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grounding.annotator.exporting import Snapshot
from grounding.annotator.importing import import_path
from grounding.annotator.workspace import opened
from grounding.data.sets import open_set
from grounding.io.images import read_image
from tests.detection.layouts import LAYOUTS

# One name may stand in several splits, and in several folders of one.
NAMES = ["0001.png", "a b.png", "Photo.PNG", "v1.2.png", "été.png", "north/0001.png", "south/0001.png"]
CLASSES = ["K", "k", "no", "01", "top hat", "a<b & c", "señal"]


@st.composite
def sets(draw):
    classes = draw(st.lists(st.sampled_from(CLASSES), min_size=1, max_size=4, unique=True))
    corner, side = st.integers(2, 14), st.integers(2, 15)
    box = st.builds(lambda x, y, width, height: (x, y, x + width, y + height), corner, corner, side, side)
    boxes = st.tuples(st.integers(0, len(classes) - 1), box, st.integers(0, 1))
    photos = []
    for split in ("train", *draw(st.sets(st.sampled_from(["val", "test"])).map(sorted))):
        for name in draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=4, unique=True)):
            is_first = not photos or photos[-1]["split"] != split
            own = draw(st.lists(boxes, min_size=is_first, max_size=3, unique_by=lambda one: one[:2]))
            size = draw(st.tuples(st.integers(30, 60), st.integers(30, 60)))
            photos.append({"split": split, "name": name, "size": size, "colour": (len(photos), 0, 0), "boxes": own})
    return photos, classes


def contents(data):
    """By each photo's colour, which tells what file it really is: its split, its name and its boxes."""
    return {
        read_image(data.images / photo.file).getpixel((0, 0)): (
            split,
            Path(photo.file).name,
            sorted((one.label, tuple(round(x, 2) for x in one.box), one.ignored) for one in photo.annotations),
        )
        for split in filter(data.has, ("train", "val", "test"))
        for photo in data.labelled(split)
    }


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.__name__)
@settings(max_examples=15)
@given(drawn=sets())
def test_what_was_written_is_read_and_survives_the_page(layout, drawn):
    (photos, classes), kind = drawn, layout.__name__.partition("_")[0]
    wanted = {
        photo["colour"]: (
            photo["split"],
            Path(photo["name"]).name,
            sorted((classes[label], box, bool(ignored) and kind != "yolo") for label, box, ignored in photo["boxes"]),
        )
        for photo in photos
    }
    with tempfile.TemporaryDirectory() as folder:
        layout(root := Path(folder, "set"), photos, classes)
        assert contents(data := open_set(root)) == wanted
        with opened(Path(folder, "labels")) as project:
            import_path(project, root)
            assert project.counts() == {"left": 0, "done": len(photos)}
            again = open_set(Snapshot(project).write_folder(kind))
        assert contents(again) == wanted and again.contents.numbers == data.contents.numbers
