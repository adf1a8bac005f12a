"""Real captions in which one object, person or colour is exchanged for one that could be there, and is not."""

import re
from collections import defaultdict
from collections.abc import Iterator

from grounding.data.synthetic.absence import noun_of
from grounding.data.synthetic.contrasting import Contrasts
from grounding.data.synthetic.wordings import Writer, moved
from grounding.structures.records import Caption, Photo, Phrase, Role
from grounding.text.english import colours_in, head_word, words_of

# Two people may well give one thing these two colours.
_CLOSE = [
    {*pair.split("/")}
    for pair in [
        "black/grey",
        "grey/white",
        "white/tan",
        "tan/brown",
        "tan/yellow",
        "brown/black",
        "brown/red",
        "brown/orange",
        "red/orange",
        "red/pink",
        "orange/yellow",
        "pink/purple",
        "purple/blue",
        "blue/black",
        "blue/grey",
    ]
]


def _slot(phrase: Phrase, words: str) -> tuple[object, ...]:
    """Phrases of one type and number can stand in for each other."""
    return phrase.types, noun_of(words) == head_word(words)


class Falsifier:
    def __init__(self, contrasts: Contrasts) -> None:
        self.contrasts, self.absence = contrasts, contrasts.absence
        # Each noun's colours as often as they are said, so that a false colour is as likely as a true one.
        self.colours: defaultdict[str, list[str]] = defaultdict(list)
        for words in (words for photo in contrasts.photos for words in photo.phrase_texts):
            self.colours[noun_of(words)] += sorted(colours_in(words))

    def sentences(self, photo: Photo, count: int, writer: Writer) -> Iterator[Caption]:
        captions = [caption for caption in photo.captions if len(caption.boxed) > 1]
        for caption in writer.chance.sample(captions, min(count, len(captions))):
            coloured = [one for one in caption.boxed if len(colours_in(caption.words_of(one))) == 1]
            recolours = coloured and writer.chance.random() < 0.5
            old = writer.chance.choice(coloured if recolours else caption.boxed)
            words = caption.words_of(old)
            options = self._recoloured(words, photo, writer) if recolours else self._others(old, words, photo, writer)
            if new := next(options, None):
                yield _exchanged(caption, old, new, writer.held_out)

    def _recoloured(self, words: str, photo: Photo, writer: Writer) -> Iterator[str]:
        (own,), noun = colours_in(words), noun_of(words)
        said = colours_in(" ".join(one for one in photo.phrase_texts if noun_of(one) == noun))
        for colour in writer.chance.choices(self.colours[noun], k=10):
            new = re.sub(rf"\b{own.replace('grey', 'gr[ae]y')}\b", colour, words, flags=re.IGNORECASE)
            if self.absence.differs_in_colour(new, photo) and all({colour, one} not in _CLOSE for one in said):
                yield new

    def _others(self, old: Phrase, words: str, photo: Photo, writer: Writer) -> Iterator[str]:
        """From the captions of similar photos."""
        for other in self.contrasts.similar(photo, writer):
            named = zip(other.phrases, other.phrase_texts, strict=True)
            if fitting := [new for one, new in named if one.boxes and _slot(one, new) == _slot(old, words)]:
                new = writer.chance.choice(fitting)
                if words_of(new) and self.absence.holds(new, photo):
                    yield (new[0].upper() if words[0].isupper() else new[0].lower()) + new[1:]


def unboxed_phrases(photo: Photo) -> list[Caption]:
    """Each alone. Real captions name much that no box outlines, and such a phrase must not be doubted for that."""
    named = zip(photo.phrases, photo.phrase_texts, strict=True)
    texts = {words.lower() for one, words in named if not one.scored and one.types and "notvisual" not in one.types}
    return [Caption(0, text, (Phrase((0, len(text)), role=Role(unboxed=True)),)) for text in sorted(texts)]


def _exchanged(caption: Caption, old: Phrase, new: str, is_checked: bool) -> Caption:
    (start, end), growth = old.span, len(new) - len(caption.words_of(old))
    phrases = [
        *(one for one in caption.boxed if one.span[1] <= start),
        Phrase((start, end + growth), types=old.types, absent=True),
        *(moved(one, growth) for one in caption.boxed if one.span[0] >= end),
    ]
    # In training, the types shape the tree. In a check, they name the rows of the results.
    if is_checked:
        phrases = [one._replace(types=("beside an absent one",)) for one in phrases]
    return Caption(0, caption.text[:start] + new + caption.text[end:], tuple(phrases))
