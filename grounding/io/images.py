"""Photos, read as a viewer shows them. Pillow decodes, since torchvision has deprecated its own decoders."""

import contextlib
import io
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from grounding.errors import GroundingError, first_line
from grounding.io import limits
from grounding.io.files import user_path

with contextlib.suppress(ImportError):
    import pillow_heif

    pillow_heif.register_heif_opener()

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".heic", ".heif", ".avif")
_QUARTER_TURNS = (5, 6, 7, 8)
_CHANNELS = ((), (1,), (3,), (4,))

# A path, a PIL image, an array or a tensor of pixels, or the bytes of a file, perhaps still in the open file.
ImageLike = Any


def image_id(name: object) -> str:
    """The id that a number or a file name stands for."""
    text = str(name).strip()
    # HEIF and AVIF suffixes stay in the id, as they do in stored results.
    return text.rpartition(".")[0] if text.lower().endswith(SUFFIXES[:8]) else text


@contextlib.contextmanager
def _opened(source: Path | bytes) -> Iterator[Image.Image]:
    name = source if isinstance(source, Path) else "in memory"
    file: Path | IO[bytes] = source if isinstance(source, Path) else io.BytesIO(source)
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file) as image:
            limits.check(image.width * image.height, limits.IMAGE_PIXELS, "pixels", f"The image {name}")
            yield image
    except FileNotFoundError:
        raise GroundingError(f"The image {name} does not exist. Check its path.") from None
    except Image.DecompressionBombError:
        raise GroundingError(f"The image {name} is too large: the limit is {limits.IMAGE_PIXELS:,} pixels.") from None
    except Image.UnidentifiedImageError:
        raise GroundingError(
            f'Cannot read the image {name}: it is not a photo in a known format. HEIC needs pip install ".[heic]", '
            "and a video must be saved as frames."
        ) from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise GroundingError(f"Cannot read the image {name}: {first_line(error)}. Replace the file.") from None


def _eight_bit(values: np.ndarray) -> np.ndarray:
    """Wide numbers do not say what white is. We take the first usual scale that holds them, or else their top."""
    if values.dtype == np.uint8:
        return values
    if values.dtype == np.uint16:
        return (values >> 8).astype(np.uint8)
    values = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
    # Resampling overshoots the scale a little.
    black, top = min(values.min(), 0), values.max()
    white = next((scale for scale in (1, 255, 65535) if scale / 8 < top <= 1.2 * scale), top)
    black = black if black < -0.2 * white else 0
    return ((values - black) * 255 / max(white - black, 1e-30)).round().clip(0, 255).astype(np.uint8)


def as_shown(image: Image.Image) -> Image.Image:
    """Upright 8-bit RGB, with white behind anything transparent."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips wide grey at 255.
        values = np.asarray(image)
        image = Image.fromarray(_eight_bit(values.astype(values.dtype.newbyteorder("="))))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def read_image(source: Path | bytes) -> Image.Image:
    with _opened(source) as image:
        return as_shown(image)


def read_size(path: Path) -> tuple[int, int]:
    """The upright width and height."""
    with _opened(path) as image:
        if image.format == "TIFF":
            # Pillow turns a TIFF itself, and its releases differ in when the size shows that.
            return as_shown(image).size
        turned = image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
        return (image.height, image.width) if turned else image.size


def read_orientation(path: Path) -> int:
    """Its EXIF tag: 1 is upright, 2 to 4 are flips and the half turn, and 5 to 8 exchange width and height."""
    with _opened(path) as image:
        return image.getexif().get(ExifTags.Base.Orientation, 1)


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def _from_pixels(pixels: Any) -> Image.Image:
    if hasattr(pixels, "detach"):
        pixels = pixels.detach().cpu()
        pixels = pixels.float() if pixels.is_floating_point() else pixels
    values = np.asarray(pixels)
    if values.ndim == 4 and len(values) == 1:
        values = values[0]
    if values.ndim == 3 and values.shape[2] not in (1, 3, 4):
        values = values.transpose(1, 2, 0)
    if values.size == 0 or values.dtype.kind not in "biuf" or values.ndim < 2 or values.shape[2:] not in _CHANNELS:
        raise GroundingError(
            f"An array of {values.dtype} and shape {list(pixels.shape)} is not one photo. "
            "Give H x W, H x W x C or C x H x W numbers, in RGB order, where C is 1, 3 or 4."
        )
    return as_shown(Image.fromarray(_eight_bit(values[:, :, 0] if values.shape[2:] == (1,) else values)))


def image_source(image: ImageLike) -> Path | bytes | Image.Image:
    """A file that is still to be decoded, by its path or its content, or else the photo as it is shown."""
    if isinstance(image, str | os.PathLike):
        return user_path(image)
    if isinstance(image, Image.Image):
        try:
            return as_shown(image)
        except (OSError, ValueError) as error:
            raise GroundingError(f"Cannot read the image: {first_line(error)}. Replace the file.") from None
    if hasattr(image, "shape") and not isinstance(image, memoryview):
        return _from_pixels(image)
    if isinstance(image, io.TextIOBase):
        raise GroundingError('The image file is open as text. Open it with "rb".')
    if hasattr(image, "read"):
        # From its start, as Pillow reads it, so that one open file can be asked about twice.
        with contextlib.suppress(AttributeError, OSError):
            image.seek(0)
        image = image.read()
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    raise GroundingError(
        f"A {type(image).__name__} is not a photo. Give a path, a PIL image, an array, a tensor, bytes or an open file."
    )


def load_image(image: ImageLike) -> Image.Image:
    source = image_source(image)
    return source if isinstance(source, Image.Image) else read_image(source)


def thumbnail(path: Path, side: int) -> bytes:
    """As a JPEG."""
    image = read_image(path)
    image.thumbnail((side, side))
    return image_bytes(image, Path("thumbnail.jpg"))


def image_bytes(picture: Image.Image, path: Path) -> bytes:
    """In the format that the name of `path` asks for."""
    content = io.BytesIO()
    format = Image.registered_extensions().get(path.suffix.lower())
    if format not in Image.SAVE:
        raise GroundingError(f"Cannot tell a picture format from the name {path}. End it in .png or .jpg.")
    picture.save(content, format)
    return content.getvalue()
