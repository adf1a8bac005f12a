"""Sizes past which input is refused before it can exhaust memory. Each is far above real use."""

from grounding.errors import GroundingError

IMAGE_PIXELS = 150_000_000
CAPTION_WORDS = 2_000
CAPTION_CHARACTERS = 20_000
CAPTION_PHRASES = 600
CANDIDATES = 1_000
ROW_BYTES = 64 * 2**20
UPLOAD_BYTES = 50_000_000
ANNOTATION_BYTES = 4 * 2**20


def check(amount: int, limit: int, unit: str, what: object) -> None:
    if amount > limit:
        raise GroundingError(f"{what} is too large: {amount:,} {unit}, where the limit is {limit:,}.")


def check_caption(text: str, phrases: int, what: object) -> None:
    check(len(text), CAPTION_CHARACTERS, "characters", what)
    check(len(text.split()), CAPTION_WORDS, "words", what)
    check(phrases, CAPTION_PHRASES, "phrases", what)
