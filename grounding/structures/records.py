"""What every reader produces."""

import itertools
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from grounding.structures.boxes import Box, enclosing

Span = tuple[int, int]
NO_PARENT = -1


class Role(NamedTuple):
    """What a synthetic caption knows of a phrase, beyond its boxes.

    Attributes:
        any_one: it means one of its boxes, whichever, as "a boy" does among several.
        describes: it says which one the phrase before it means, as "a hat" does in "the boy with a hat". It is then
            `absent` if that one has none, whatever else the photo shows.
        denied: the caption says that that one has none, as in "the boy without a hat".
        peers: all the things of its kind, among which it is picked out.
        unboxed: the photo shows it, though it has no box, as "the street" often has none.
        rehearsed: its answer is whatever the model gave before it was fine-tuned.
    """

    any_one: bool = False
    describes: bool = False
    denied: bool = False
    peers: tuple[Box, ...] = ()
    unboxed: bool = False
    rehearsed: bool = False


class Mention(NamedTuple):
    """What the text around a phrase says of it. Other phrases are given by their numbers in the caption.

    Attributes:
        words: what to look for, if not its own text: "a man" for "he", and "hat" for "the man's hat".
        parent: the earlier phrase that it depends on, or NO_PARENT. None: the one before it.
        marked: if it is the thing that a marked expression is about, the span of the whole expression.
        is_part: it comes after that thing, inside the expression.
        said_absent: the text says that the photo has no such thing, as in "there are no dogs".
        antecedent: for a pronoun or a bare "the man", the phrase whose answer it takes.
        rivals: the phrases that it is not, as "another man" is not "a man".
    """

    words: str | None = None
    parent: int | None = None
    marked: Span | None = None
    is_part: bool = False
    is_pronoun: bool = False
    said_absent: bool = False
    antecedent: int | None = None
    rivals: tuple[int, ...] = ()


class Phrase(NamedTuple):
    """A marked stretch of a caption.

    Attributes:
        span: [start, end) in the caption's characters.
        boxes: the gold boxes in the photo's annotated frame. Empty when there is nothing to point at.
        absent: the photo is known not to show it. Having no box says less than that.
    """

    span: Span
    boxes: tuple[Box, ...] = ()
    types: tuple[str, ...] = ()
    absent: bool = False
    role: Role = Role()
    mention: Mention = Mention()

    @property
    def is_presumed(self) -> bool:
        """Whether it has an antecedent and is looked for by its own noun, so that the photo may overrule that."""
        return self.mention.antecedent is not None and self.mention.words is None

    def with_role(self, **fields: Any) -> "Phrase":
        return self._replace(role=self.role._replace(**fields))

    def with_mention(self, **fields: Any) -> "Phrase":
        return self._replace(mention=self.mention._replace(**fields))

    def accepted(self, protocol: str) -> Sequence[Box]:
        """The boxes that count as right: the one around them all (`merged`), or each (`any`)."""
        return [enclosing(self.boxes)] if protocol == "merged" and self.names_several else self.boxes

    @property
    def names_several(self) -> bool:
        return len(self.boxes) > 1 and not self.role.any_one

    @property
    def scored(self) -> bool:
        return bool(self.boxes) or self.absent or self.role.unboxed


class Caption(NamedTuple):
    """A text about a photo, with its phrases in reading order.

    Attributes:
        sentences: the spans that the network reads apart, each with some phrase. By default it reads all.
        bad_boxes: how many of its boxes the reader has left out.
    """

    number: int
    text: str
    phrases: tuple[Phrase, ...]
    sentences: tuple[Span, ...] = ()
    bad_boxes: int = 0

    @property
    def boxed(self) -> list[Phrase]:
        return [phrase for phrase in self.phrases if phrase.boxes]

    def holds(self, number: int) -> bool:
        """Whether the photo shows that phrase as the phrases after it describe it."""
        later = (phrase for phrase in self.phrases[number + 1 :] if phrase.scored)
        said = itertools.takewhile(lambda phrase: phrase.role.describes, later)
        return not self.phrases[number].absent and all(phrase.absent == phrase.role.denied for phrase in said)

    @property
    def is_lone_phrase(self) -> bool:
        return [self.words_of(phrase) for phrase in self.phrases] == [self.text.strip()]

    def words_of(self, phrase: Phrase) -> str:
        return self.text[phrase.span[0] : phrase.span[1]]


class Photo(NamedTuple):
    """An image with its captions. `width` and `height` are the frame of the boxes, whatever the file's size."""

    id: str
    file: str
    width: float
    height: float
    captions: tuple[Caption, ...]

    @property
    def phrases(self) -> list[Phrase]:
        return [phrase for caption in self.captions for phrase in caption.phrases]

    def as_marked(self) -> "Photo":
        """With the span that the annotations give each phrase, where its chain holds only the first part."""
        captions = (
            caption._replace(
                phrases=tuple(one._replace(span=one.mention.marked or one.span) for one in caption.phrases)
            )
            for caption in self.captions
        )
        return self._replace(captions=tuple(captions))

    @property
    def phrase_texts(self) -> list[str]:
        return [caption.words_of(phrase) for caption in self.captions for phrase in caption.phrases]

    @property
    def queries(self) -> list[str]:
        """What a detector is asked for each phrase."""
        return [phrase.mention.words or text for phrase, text in zip(self.phrases, self.phrase_texts, strict=True)]


def type_names(typed: Iterable[str]) -> tuple[str, ...]:
    """Each type once, in one spelling, so that "People " and "people" share a row of the results."""
    names = (unicodedata.normalize("NFKC", name).lower().strip(" \t.") for name in typed)
    return tuple(dict.fromkeys(filter(None, names)))
