"""Photos, read as a viewer shows them. Pillow decodes, since torchvision has deprecated its own decoders."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from grounding import limits
from grounding.errors import GroundingError, first_line

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff")
_QUARTER_TURNS = (5, 6, 7, 8)


def image_id(name: object) -> str:
    """The id that a number or a file name stands for."""
    text = str(name).strip()
    return text.rpartition(".")[0] if text.lower().endswith(SUFFIXES) else text


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            limits.check(image.width * image.height, limits.IMAGE_PIXELS, "pixels", path)
            yield image
    except FileNotFoundError:
        raise GroundingError(f"The image {path} does not exist. Check its path.") from None
    except Image.DecompressionBombError:
        raise GroundingError(f"{path} is too large: the limit is {limits.IMAGE_PIXELS:,} pixels.") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise GroundingError(f"Cannot read the image {path}: {first_line(error)}. Replace the file.") from None


def as_shown(image: Image.Image) -> Image.Image:
    """Upright 8-bit RGB, with white behind anything transparent."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        # Pillow's own conversion clips 16-bit grey at 255.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def read_image(path: Path) -> Image.Image:
    with _opened(path) as image:
        return as_shown(image)


def read_size(path: Path) -> tuple[int, int]:
    """The upright width and height."""
    with _opened(path) as image:
        turned = image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
        return (image.height, image.width) if turned else image.size
