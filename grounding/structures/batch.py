"""The tensors that pass from the data to the model. Phrases and tokens are packed end to end, not padded."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol, Self

import torch
from torch import Tensor

from grounding.structures.boxes import HIT_IOU
from grounding.structures.records import Photo


class InputSizes(NamedTuple):
    """The H, D, C and Q of the shapes below, and the channels of `Images.values`."""

    text: int
    features: int
    cues: int
    queries: int
    images: int = 0


class Candidates(NamedTuple):
    """The K boxes that each of P phrases chooses among.

    Attributes:
        boxes: [P, K, 4] in the unit frame.
        members: [P, K, 2] rows of the region features: a group's strongest and weakest member, or one region twice.
        mask: [P, K], False in padding.
        cues: [P, K, C] of what the detector says, as `regions.cues` names it. C is 0 without a detector.
        queries: [P, Q], the detector's embedding of the phrase. Q is 0 without a detector.
    """

    boxes: Tensor
    members: Tensor
    mask: Tensor
    cues: Tensor
    queries: Tensor

    def of(self, phrases: Tensor) -> "Candidates":
        return Candidates(*(part.index_select(0, phrases) for part in self))

    def widened(self, width: int) -> "Candidates":
        """Padded to `width` candidates a phrase."""
        if (missing := width - self.mask.shape[1]) == 0:
            return self
        padded = [torch.cat([part, part.new_zeros(len(part), missing, *part.shape[2:])], 1) for part in self[:4]]
        return Candidates._make([*padded, self.queries])

    @staticmethod
    def joined(parts: Sequence["Candidates"], regions: Sequence[int]) -> "Candidates":
        """One after another, as their features are, of which each part has its count of `regions`."""
        if len(parts) == 1:
            return parts[0]
        width, starts = max(part.mask.shape[1] for part in parts), itertools.accumulate(regions, initial=0)
        moved = (part.widened(width) for part in parts)
        moved = (part._replace(members=part.members + start) for part, start in zip(moved, starts, strict=False))
        return Candidates(*map(torch.cat, zip(*moved, strict=True)))


class Text(NamedTuple):
    """N word pieces of C captions.

    Attributes:
        tokens: [N] ids.
        states: [N, H] from the frozen encoder. H is 0 when they were not computed beforehand.
        counts: [C] word pieces in each caption.
        spans: [P, 2], each phrase's [start, end) among the N.
    """

    tokens: Tensor
    states: Tensor
    counts: Tensor
    spans: Tensor


class Images(NamedTuple):
    """What an image encoder reads of I photos.

    Attributes:
        values: [I, channels, side, side], the frozen backbone's maps, or the pixels if it is fine-tuned.
        of_captions: [C], the photo of each caption.
    """

    values: Tensor
    of_captions: Tensor


class Coreference(NamedTuple):
    """What the text says of who is who among P phrases, as the fields of `Mention` do.

    Attributes:
        antecedents: [P], with -1 for a phrase that finds its own box.
        rivals: [R, 2], a phrase and a later one that names another thing.
        said_absent, is_presumed: [P].
    """

    antecedents: Tensor
    rivals: Tensor
    said_absent: Tensor
    is_presumed: Tensor


class Batch(NamedTuple):
    """All that the model sees. It holds no gold box and no phrase type.

    Attributes:
        features: [R, D], the regions that the candidates are made of.
        captions: [P] ascending, the caption of each phrase. Each sentence of a paragraph counts as one.
        parts: [P], whether a phrase is a later part of a marked expression, and so describes its parent.
        tree: [P], the earlier phrase of its caption that each depends on, or -1. Without it, the captions are chains.
        coreference: if the text says anything of it.
    """

    text: Text
    features: Tensor
    candidates: Candidates
    captions: Tensor
    parts: Tensor
    images: Images | None = None
    tree: Tensor | None = None
    coreference: Coreference | None = None

    def to(self, device: torch.device | str, non_blocking: bool = False) -> "Batch":
        def moved(tensor: Tensor) -> Tensor:
            return tensor.to(device, non_blocking=non_blocking)

        text, candidates = Text(*map(moved, self.text)), Candidates(*map(moved, self.candidates))
        return Batch(
            *(text, moved(self.features), candidates, moved(self.captions), moved(self.parts)),
            self.images and Images(*map(moved, self.images)),
            None if self.tree is None else moved(self.tree),
            self.coreference and Coreference(*map(moved, self.coreference)),
        )

    def select(self, phrases: Tensor) -> "Batch":
        """With only these ascending rows of the phrases. One whose parent is left out takes the nearest ancestor."""
        return self._replace(
            text=self.text._replace(spans=self.text.spans[phrases]),
            candidates=self.candidates.of(phrases),
            captions=self.captions[phrases],
            parts=self.parts[phrases],
            tree=None if self.tree is None else _pruned(self.tree, phrases),
            coreference=None,
        )

    def parents(self) -> Tensor:
        """[P], the phrase that τ ties each to, or -1. In a chain, it is the one before."""
        if self.tree is not None:
            return self.tree
        return (torch.arange(len(self.captions), device=self.captions.device) - 1).where(self.positions() > 0, -1)

    def edges(self) -> Tensor:
        """[E], the earlier phrase of each edge."""
        return self.parents()[self.follows()]

    def children(self) -> Tensor:
        """[E] ascending, the later phrase of each edge. In a chain, it is `edges() + 1`."""
        return self.follows().nonzero()[:, 0]

    def follows(self) -> Tensor:
        """[P], whether a phrase has a parent."""
        return self.parents() >= 0

    def positions(self) -> Tensor:
        """[P] place of each phrase in its chain."""
        first = torch.searchsorted(self.captions, self.captions)
        return torch.arange(len(self.captions), device=first.device) - first


def _pruned(parents: Tensor, rows: Tensor) -> Tensor:
    # The extra last entry is what the -1 of a root picks.
    numbers = parents.new_full((len(parents) + 1,), -1).index_copy(0, rows, torch.arange(len(rows), device=rows.device))
    ancestors = parents[rows]
    while (is_gone := (ancestors >= 0) & (numbers[ancestors] < 0)).any():
        ancestors = parents[ancestors].where(is_gone, ancestors)
    return numbers[ancestors]


class Gold(NamedTuple):
    """What the loss sees. Boxes are in the unit frame.

    Attributes:
        iou: [P, K] overlap of each candidate with the nearest box that the protocol accepts, and 0 in padding.
        boxes: [P, K, 4], that box.
        instance_iou, instance_boxes: the same for the nearest of the phrase's single boxes, whatever the protocol.
        several: [P], whether the phrase names more than one thing.
        peer_iou: [P, K] overlap with the nearest thing of the phrase's kind. All 0 where those are not known.
        number: [P], how many boxes the phrase has.
    """

    iou: Tensor
    boxes: Tensor
    instance_iou: Tensor
    instance_boxes: Tensor
    several: Tensor
    peer_iou: Tensor
    number: Tensor


class Facts(NamedTuple):
    """[P] each: `Phrase.absent`, and the flags of `Role` that have these names."""

    absent: Tensor
    describes: Tensor
    denied: Tensor
    rehearsed: Tensor


@dataclass
class LabelledBatch:
    """A batch of all the phrases of some photos, with what is known of them beside it."""

    batch: Batch
    gold: Gold
    facts: Facts
    photos: list[Photo]

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Self:
        gold, facts = ([part.to(device, non_blocking=non_blocking) for part in own] for own in (self.gold, self.facts))
        return replace(self, batch=self.batch.to(device, non_blocking), gold=Gold(*gold), facts=Facts(*facts))

    def pin_memory(self) -> Self:
        batch = self.batch._replace(
            features=self.batch.features.pin_memory(),
            text=self.batch.text._replace(states=self.batch.text.states.pin_memory()),
        )
        return replace(self, batch=batch)

    @property
    def is_hit(self) -> Tensor:
        """[P], whether some candidate hits the phrase."""
        return self.gold.iou.amax(1) >= HIT_IOU

    def select(self, rows: Tensor) -> Self:
        """As `Batch.select` does."""
        gold, facts = ([part.index_select(0, rows) for part in own] for own in (self.gold, self.facts))
        return replace(self, batch=self.batch.select(rows), gold=Gold(*gold), facts=Facts(*facts))

    def trainable(self) -> tuple[Batch, Gold]:
        """Phrases that no candidate hits leave the chain."""
        kept = self.select(self.is_hit.nonzero()[:, 0])
        return kept.batch, kept.gold


class Extra(Protocol):
    """The scores that one extension adds: a named tuple of tensors that have a row for each phrase."""

    def loss_terms(self, batch: Batch, gold: Gold, regression_weight: float, beta: float) -> dict[str, Tensor]: ...


class Scores(NamedTuple):
    """What a network gives. All but the emissions are optional.

    Attributes:
        emissions: [P, K] ε, -inf in padding.
        transitions: [E, K, K] τ from `Batch.edges` to `Batch.children`, as [previous, next].
        offsets: [P, K, 4] that refine each candidate.
        extras: an `Extra` under the name of each extension that has added one.
        presence: [P] logits that the photo shows each phrase. `Model` fills it in, for the null label.
    """

    emissions: Tensor
    transitions: Tensor | None = None
    offsets: Tensor | None = None
    extras: Mapping[str, Any] = MappingProxyType({})
    presence: Tensor | None = None

    def with_extra(self, name: str, extra: Extra) -> "Scores":
        return self._replace(extras={**self.extras, name: extra})

    def of(self, phrases: Tensor) -> "Scores":
        """These rows of all that has one for each phrase. τ is left out."""
        extras = {
            name: extra._make(None if part is None else part[phrases] for part in extra)
            for name, extra in self.extras.items()
        }
        return Scores(self.emissions[phrases], None, None if self.offsets is None else self.offsets[phrases], extras)
