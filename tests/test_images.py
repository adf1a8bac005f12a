import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from grounding import GroundingError
from grounding.images import read_image, read_size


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


def test_exif_rotation_is_applied(tmp_path):
    image, exif = Image.new("RGB", (40, 20)), Image.Exif()
    image.paste("white", (0, 0, 20, 20))
    exif[0x0112] = 6
    image.save(tmp_path / "turned.jpg", exif=exif)
    upright = read_image(tmp_path / "turned.jpg")
    assert upright.size == read_size(tmp_path / "turned.jpg") == (20, 40)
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
