"""What fixing one box does for the rest of its caption."""

from collections.abc import Iterator, Sequence

from grounding.data.collating import collate
from grounding.evaluation.recall import hits
from grounding.model.decoding import answer
from grounding.model.ranking import Ranking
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
    network, decoding = checkpoint.card.build(checkpoint.weights).eval(), decoding_of(settings)
    others, apart = list[tuple[bool, bool]](), list[tuple[bool, bool]]()
    for encoded in map(split.__getitem__, range(len(split))):
        photo, batch = encoded.photo, collate([encoded])
        before, captions = _hits(photo, answer(batch, network(batch), decoding)), batch.captions.tolist()
        # The chain also holds the phrases that the chunker found, which have no gold box.
        scored = [row for row, phrase in enumerate(photo.phrases) if phrase.boxes]
        wrong = {captions[row]: row for row in reversed(scored) if not before[row]}
        if not wrong:
            continue
        pins = {row: photo.phrases[row].accepted("merged")[0] for row in wrong.values()}
        pinned, columns = with_pins(encoded, split.preparer.seen(photo).regions, pins)
        batch = collate([pinned])
        after = _hits(photo, answer(batch, network(batch), decoding, columns))
        for row in scored:
            if (first := wrong.get(captions[row], row)) != row:
                others.append((before[row], after[row]))
                if not hits([photo.phrases[row]], [[pins[first]]], "merged")[1][0]:
                    apart.append(others[-1])
    yield _changes(others, "other phrases")
    # The gold sometimes gives two people one box, and a pin on one then rightly moves the other off it.
    yield _changes(apart, "whose gold box is not the pinned one")


def _changes(verdicts: Sequence[tuple[bool, bool]], which: str) -> str:
    free, pinned = (100 * sum(column) / len(verdicts) for column in zip(*verdicts, strict=True))
    return (
        f"Merged-box Recall@1 of the {len(verdicts):,} {which}: {free:.1f}, and {pinned:.1f} with the pin; "
        f"{verdicts.count((False, True))} mended and {verdicts.count((True, False))} spoilt"
    )
