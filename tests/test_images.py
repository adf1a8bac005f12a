import io
import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image

from grounding import GroundingError
from grounding.io.images import load_image, read_image, read_size


@pytest.mark.parametrize(
    ("image", "name", "shown"),
    [
        (Image.new("L", (4, 2), 90), "grey.png", (90, 90, 90)),
        (Image.new("CMYK", (4, 2), (0, 255, 255, 0)), "cmyk.jpg", (255, 0, 0)),
        (Image.new("RGBA", (4, 2), (0, 0, 0, 0)), "clear.png", (255, 255, 255)),
        (Image.new("RGBA", (4, 2), (0, 0, 255, 255)), "opaque.png", (0, 0, 255)),
        (Image.new("RGB", (4, 2), (0, 255, 0)).convert("P"), "palette.gif", (0, 255, 0)),
        (Image.fromarray(np.full((2, 4), 100 * 257, np.uint16)), "deep.png", (100, 100, 100)),
    ],
)
def test_colours_are_as_a_viewer_shows_them(tmp_path, image, name, shown):
    image.save(tmp_path / name)
    assert read_image(tmp_path / name).getpixel((0, 0)) == pytest.approx(shown, abs=2)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_exif_rotation_is_applied(tmp_path, suffix):
    image, exif = Image.new("RGB", (40, 20)), Image.Exif()
    image.paste("white", (0, 0, 20, 20))
    exif[0x0112] = 6
    image.save(path := tmp_path / f"turned.{suffix}", exif=exif)
    upright = read_image(path)
    assert upright.size == read_size(path) == (20, 40)
    assert upright.getpixel((10, 5))[0] > 250 and upright.getpixel((10, 35))[0] < 5


def test_a_truncated_image_is_named(tmp_path):
    Image.effect_noise((200, 200), 50).save(tmp_path / "cut.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:3000])
    with pytest.raises(GroundingError, match=r"cut\.jpg.*truncated"):
        read_image(tmp_path / "cut.jpg")


@pytest.mark.parametrize("side", [13_000, 100_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    (tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))
    with pytest.raises(GroundingError, match="150,000,000"):
        read_image(tmp_path / "huge.png")


RAMP = np.arange(0, 256, 5).repeat(4).reshape(-1, 4)


@pytest.mark.parametrize(
    "values",
    [
        RAMP / np.float32(255),
        RAMP.astype("f4"),
        RAMP.astype("i4"),
        RAMP.astype("i4") * 257,
        RAMP.astype("i4") * 2**23,
        RAMP.astype("f4") / 127.5 - 1,
    ],
    ids=["float to 1", "float to 255", "int to 255", "int to 65535", "int to 2^31", "float from -1"],
)
def test_wide_tiffs_are_not_read_as_black(tmp_path, values):
    Image.fromarray(values.astype("f4") if values.dtype.kind == "f" else values).save(tmp_path / "wide.tif")
    assert np.array_equal(np.asarray(read_image(tmp_path / "wide.tif"))[:, :, 0], RAMP)


def test_a_photo_in_memory_is_the_photo_in_its_file(scenes):
    path = scenes / "flickr30k-images/val-0.jpg"
    wanted = np.array(read_image(path))
    tensor = torch.from_numpy(wanted).permute(2, 0, 1)
    with path.open("rb") as file:
        forms = [
            str(path),
            Image.open(path),
            wanted,
            wanted / 255,
            tensor,
            tensor[None] / 255,
            path.read_bytes(),
            file,
            file,
        ]
        for form in forms:
            assert np.array_equal(np.asarray(load_image(form)), wanted)


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (np.zeros((5, 6, 7)), "not one photo"),
        (np.zeros(3), "not one photo"),
        (None, "NoneType"),
        (b"text", "known format"),
        (io.StringIO(), '"rb"'),
        ("~photo.jpg", "~photo.jpg does not exist"),
    ],
    ids=range(6),
)
def test_what_is_not_a_photo_is_named(form, message):
    with pytest.raises(GroundingError, match=message):
        load_image(form)


def test_heic_is_read_or_its_extra_is_named(tmp_path, monkeypatch):
    pytest.importorskip("pillow_heif")
    Image.new("RGB", (64, 32), (200, 30, 30)).save(tmp_path / "phone.heic")
    assert read_image(tmp_path / "phone.heic").getpixel((5, 5)) == pytest.approx((200, 30, 30), abs=6)
    monkeypatch.delitem(Image.OPEN, "HEIF")
    monkeypatch.setattr(Image, "ID", [name for name in Image.ID if name != "HEIF"])
    with pytest.raises(GroundingError, match=r"\[heic\]"):
        read_image(tmp_path / "phone.heic")
