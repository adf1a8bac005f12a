"""Warnings of what a caption says and the model could not use."""

import warnings
from collections.abc import Sequence

from grounding.model.ranking import Ranking
from grounding.structures.records import Photo
from grounding.text.english import writing_in


def warn_of_what_is_ignored(photo: Photo, rankings: Sequence[Ranking]) -> None:
    captions = (caption for caption in photo.captions for _ in caption.phrases)
    doubted = (one for one, ranking in zip(captions, rankings, strict=True) if ranking.doubtful_negation)
    # In a paragraph, a negation that is lost says little about which thing is meant.
    for text in dict.fromkeys(one.text for one in doubted if len(one.sentences) < 2):
        warnings.warn(
            f"{' '.join(text.split())!r:.80} seems to negate something, which the model has ignored. It can negate "
            'a thing, as in "the man without a hat".',
            stacklevel=2,
        )
    for caption in photo.captions:
        if writing := writing_in(caption.text):
            warnings.warn(
                f"The model cannot read signs or numbers, so it has ignored the text {', '.join(writing):.80}. "
                "A box and its `present` say nothing of what is written there.",
                stacklevel=2,
            )
