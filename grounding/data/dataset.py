"""A prepared split as a torch dataset, by photo or by caption."""

from collections.abc import Sequence

from torch.utils.data import Dataset

from grounding.data.encoding import EncodedPhoto
from grounding.data.listing import PackedPhoto
from grounding.data.preparing import Preparer
from grounding.regions.candidates import used_regions
from grounding.structures.batch import Candidates, Text


class PreparedSplit(Dataset[EncodedPhoto]):
    """It holds keys and no open file, so loader workers read what they need themselves."""

    def __init__(self, packed: Sequence[PackedPhoto], preparer: Preparer) -> None:
        self.packed, self.preparer = [photo for photo in packed if photo.text_key], preparer

    def __len__(self) -> int:
        return len(self.packed)

    def __getitem__(self, index: int) -> EncodedPhoto:
        return self.preparer.load(self.packed[index])


class SingleCaptions(Dataset[EncodedPhoto]):
    """Each caption on its own, for batches that count captions as the paper's do."""

    def __init__(self, split: PreparedSplit) -> None:
        self.split = split
        counts = (len(photo.unpack().captions) for photo in split.packed)
        self.places = [(row, index) for row, count in enumerate(counts) for index in range(count)]

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, place: int) -> EncodedPhoto:
        row, index = self.places[place]
        photo, text, features, candidates, image = self.split[row]
        first_phrase = sum(len(caption.phrases) for caption in photo.captions[:index])
        first, last = (sum(len(one.sentences) or 1 for one in photo.captions[:end]) for end in (index, index + 1))
        first_token, counts = int(text.counts[:first].sum()), text.counts[first:last]
        phrases = slice(first_phrase, first_phrase + len(photo.captions[index].phrases))
        tokens = slice(first_token, first_token + int(counts.sum()))
        return EncodedPhoto(
            photo._replace(captions=photo.captions[index : index + 1]),
            Text(text.tokens[tokens], text.states[tokens], counts, text.spans[phrases] - first_token),
            *used_regions(features, Candidates(*(part[phrases] for part in candidates))),
            image,
        )
