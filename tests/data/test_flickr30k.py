import shutil
import zipfile
from collections import Counter
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grounding import GroundingError
from grounding.data.listing import chained, list_split
from grounding.data.readers import Flickr30k
from grounding.data.readers.base import read_split
from grounding.data.readers.flickr30k import parse_sentence
from tests.support import write_entities

SENTENCES = (
    "[/EN#1/animals a dog] chases [/EN#2/animals/other a dog] .\n[/EN#0/notvisual It] sees [/EN#3/scene a park]\n"
)
OBJECTS = [([1], (1, 2, 30, 40)), ([1, 2], (50, 50, 90, 90)), ([3], None)]


def read(root):
    return read_split(Flickr30k(root), "val")


@pytest.fixture
def root(tmp_path):
    return write_entities(tmp_path / "data", SENTENCES, OBJECTS, name="8251604257")


def test_spans_come_from_the_marks_and_a_box_goes_to_every_chain_named(root):
    (photo,) = read(root)
    first, second = photo.captions
    assert (photo.id, first.text) == ("8251604257", "a dog chases a dog .")
    assert tuple(phrase[:3] for phrase in first.phrases) == (
        ((0, 5), ((1, 2, 30, 40), (50, 50, 90, 90)), ("animals",)),
        ((13, 18), ((50, 50, 90, 90),), ("animals", "other")),
    )
    assert len(second.phrases) == 2 and second.boxed == []


words = st.lists(st.text("abé-'“.,#/0", min_size=1, max_size=5), min_size=1, max_size=3).map(" ".join)


@given(st.lists(st.tuples(words, st.booleans()), min_size=1, max_size=6), st.sampled_from([" ", "  ", "\t", "\xa0"]))
def test_parsing_recovers_any_marked_sentence(parts, space):
    line = " ".join(f"[/EN#{n}/other {text}]" if marked else text for n, (text, marked) in enumerate(parts))
    caption = parse_sentence(line.replace(" ", space), 0, {}, "here")
    assert caption.text == " ".join(text for text, _ in parts)
    starts = [sum(len(text) + 1 for text, _ in parts[:n]) for n in range(len(parts))]
    expected = [(start, start + len(text)) for start, (text, marked) in zip(starts, parts, strict=True) if marked]
    assert [phrase.span for phrase in caption.phrases] == expected


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: "\n" + text.replace("\n", "  \n\n"),
        str.rstrip,
    ],
)
def test_files_as_editors_save_them(root, resave):
    clean = read(root)
    for path in [*root.rglob("*.txt"), *root.rglob("*.xml")]:
        path.write_bytes(resave(path.read_text()).encode())
    assert read(root) == clean


def test_a_split_list_may_name_files(root):
    (root / "val.txt").write_text("8251604257.jpg\n")
    assert read(root)[0].id == "8251604257"


@pytest.mark.parametrize("layout", ["zip", "zip with a folder", "folder"])
def test_zipped_or_unzipped_anywhere(root, layout):
    clean = read(root)
    for name in ("Sentences", "Annotations"):
        shutil.move(root / name, root / "annotations" / name)
    if layout != "folder":
        base = root / "annotations" if layout == "zip" else root
        with zipfile.ZipFile(root / "annotations.zip", "w") as archive:
            for path in (root / "annotations").rglob("*.*"):
                archive.write(path, path.relative_to(base))
        shutil.rmtree(root / "annotations")
    assert read(root) == clean


def test_a_changed_annotation_is_read_again(root, tmp_path):
    def listed(unboxed=False):
        return list_split(Flickr30k(root), "val", tmp_path, unboxed)

    fresh = listed()
    with mock.patch.object(Flickr30k, "read", side_effect=AssertionError):
        assert listed() == fresh
    assert (fresh.photos[0].unpack(), fresh.boxed_phrases, fresh.head_words) == (chained(read(root)[0]), 2, ["dog"])
    write_entities(root, SENTENCES.replace("dog", "cat"), OBJECTS, name="8251604257")
    assert listed().photos[0].unpack().captions[0].text == "a cat chases a cat ."
    write_entities(root, SENTENCES.replace("dog", "cat"), OBJECTS[:1], name="8251604257")
    assert [len(listed(unboxed).photos[0].unpack().captions[0].phrases) for unboxed in (False, True)] == [1, 2]


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("Sentences/8251604257.txt", b"A dog chases a dog .", "plain Flickr30k captions.*BryanPlummer"),
        ("Sentences/8251604257.txt", b"\n[/EN#1/animals a dog runs", r"8251604257\.txt, line 2.*mark is broken"),
        ("Sentences/8251604257.txt", "[/EN#1/animals a café]".encode("cp1252"), "Save it as UTF-8"),
        ("Sentences/8251604257.txt", b"[/EN#1/animals a dog] " * 601, "601 phrases.*limit is 600"),
        ("Sentences/8251604257.txt", b"[/EN#1/animals a dog]" + b" go" * 2000, "2,002 words"),
        ("Annotations/8251604257.xml", b"<annotation><size>", r"8251604257\.xml is not valid XML"),
        ("Annotations/8251604257.xml", b"<annotation/>", "<size/width> must be a number"),
        ("val.txt", b"8251604257\n7\n8", r"2 of the split's images: Sentences/7\.txt, Sentences/8\.txt"),
        ("val.txt", b"8251604257\n8251604257.jpg", "lines 1 and 2"),
        ("val.txt", b"", "no phrase with a box"),
    ],
    ids=range(10),
)
def test_bad_files_are_named(root, file, content, message):
    (root / file).write_bytes(content)
    with pytest.raises(GroundingError, match=message):
        read(root)


def test_the_plain_flickr30k_download_is_recognised(tmp_path):
    (tmp_path / "results_20130124.token").write_text("1.jpg#0\tA dog .")
    with pytest.raises(GroundingError, match=r"plain Flickr30k captions.*BryanPlummer"):
        read(tmp_path)


def test_an_archive_member_that_unpacks_too_large_is_refused(tmp_path):
    (tmp_path / "val.txt").write_text("1")
    with zipfile.ZipFile(tmp_path / "annotations.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("Sentences/1.txt", b" " * 5_000_000)
    with pytest.raises(GroundingError, match="5,000,000 bytes"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("split", "total", "by_type"),
    [
        ("train", 427_226, None),
        ("val", 14_433, [5813, 2335, 541, 523, 338, 155, 1533, 3284]),
        ("test", 14_481, [5656, 2306, 523, 518, 400, 162, 1619, 3374]),
    ],
)
@pytest.mark.slow
def test_the_real_counts(flickr, split, total, by_type):
    photos = Flickr30k(flickr).read(split)
    phrases = [phrase for photo in photos for caption in photo.captions for phrase in caption.boxed]
    assert len(phrases) == total
    if by_type:
        names = ["people", "clothing", "bodyparts", "animals", "vehicles", "instruments", "scene", "other"]
        assert Counter(name for phrase in phrases for name in phrase.types) == dict(zip(names, by_type, strict=True))
