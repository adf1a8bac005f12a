"""What fixing one box does for the rest of its caption."""

from collections.abc import Iterator, Sequence

from grounding.data.collating import collate
from grounding.evaluation.recall import hits
from grounding.model.ours.answering import answer
from grounding.model.ours.ranking import Ranking
from grounding.prediction.pins import with_pins
from grounding.runs.checkpoint import Checkpoint
from grounding.runs.parts import decoding_of
from grounding.runs.settings import Settings
from grounding.structures.records import Photo
from grounding.training import GroundingDataModule


def _hits(photo: Photo, rankings: Sequence[Ranking]) -> list[bool]:
    return hits(photo.phrases, [one.in_pixels(photo.width, photo.height).boxes for one in rankings], "merged")[1]


def effect(checkpoint: Checkpoint, settings: Settings) -> Iterator[str]:
    """In each caption of val that has a wrong phrase, the first such is pinned to its gold box."""
    data = GroundingDataModule(settings, ["val"], checkpoint.card)
    data.prepare()
    split = data.splits["val"]
    network, decoding, others = checkpoint.card.build(checkpoint.weights).eval(), decoding_of(settings), []
    for encoded in map(split.__getitem__, range(len(split))):
        photo, batch = encoded.photo, collate([encoded])
        before, captions = _hits(photo, answer(network, batch, decoding)), batch.captions.tolist()
        wrong = {captions[row]: row for row in reversed(range(len(before))) if not before[row]}
        if not wrong:
            continue
        pins = {row: photo.phrases[row].accepted("merged")[0] for row in wrong.values()}
        pinned, columns = with_pins(encoded, split.preparer.seen(photo).regions, pins)
        after = _hits(photo, answer(network, collate([pinned]), decoding, columns))
        others += [(before[row], after[row]) for row, own in enumerate(captions) if wrong.get(own, row) != row]
    free, pinned_share = (100 * sum(column) / len(others) for column in zip(*others, strict=True))
    yield (
        f"Merged-box Recall@1 of the {len(others):,} other phrases: {free:.1f}, and {pinned_share:.1f} with the pin; "
        f"{others.count((False, True))} mended and {others.count((True, False))} spoilt"
    )
