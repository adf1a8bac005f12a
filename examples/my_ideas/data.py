import csv
from pathlib import Path

from grounding.data.readers import Caption, Photo, Phrase


class Table:
    """<split>.csv, with a row for each photo: file, width, height, words, x1, y1, x2, y2."""

    def __init__(self, root: str) -> None:
        self.images = Path(root)

    def read(self, split: str) -> list[Photo]:
        photos = []
        for file, width, height, words, *box in csv.reader((self.images / f"{split}.csv").read_text().splitlines()):
            left, top, right, bottom = map(float, box)
            caption = Caption(0, words, (Phrase((0, len(words)), ((left, top, right, bottom),)),))
            photos.append(Photo(file, file, float(width), float(height), (caption,)))
        return photos
