"""Our own JSON Lines as a detection set. Each caption must be the name of a class."""

from functools import cached_property

from grounding.data.readers.base import read_split
from grounding.data.readers.jsonl import JsonLines
from grounding.data.sets.base import Contents, LabelledSet
from grounding.data.sets.splits import SPLITS, Entry, PhotoList
from grounding.errors import GroundingError
from grounding.structures.objects import AnnotatedPhoto


class JsonClasses(LabelledSet):
    def __init__(self, reader: JsonLines) -> None:
        super().__init__(reader.root, reader.images)
        self.reader, self._photos = reader, dict[object, AnnotatedPhoto]()

    def _scan(self) -> Contents:
        files = {split: path for split in SPLITS if (path := self.reader.find(split)) and path.read_bytes().strip()}
        lists = {split: PhotoList(str(path), []) for split, path in files.items()}
        for split, path in files.items():
            for photo in read_split(self.reader, split):
                for caption in (one for one in photo.captions if not one.is_lone_phrase):
                    raise GroundingError(
                        f"{path} has the sentence {caption.text!r:.60}, and task=detection learns classes alone. "
                        "Take it out, or train the grounder with task=grounding."
                    )
                self._photos[source := f"{path}, {photo.file}"] = AnnotatedPhoto.of(photo)
                lists[split].entries.append(Entry(self.images / photo.file, source))
        names = dict.fromkeys(name for photo in self._photos.values() for name in photo.checked)
        return Contents({name: name for name in names}, {name: number for number, name in enumerate(names)}, lists)

    @cached_property
    def _splits(self) -> dict[str, list[Entry]]:
        """As the files give them. No split of this format includes another, so there is nothing to reconcile."""
        return {
            split: sorted(own.entries, key=lambda entry: entry.photo.as_posix())
            for split, own in self.contents.lists.items()
        }

    def labelled(self, split: str) -> list[AnnotatedPhoto]:
        """Each photo is checked for just the classes that it has lines for."""
        return [self._photos[entry.source] for entry in self._entries(split)]
