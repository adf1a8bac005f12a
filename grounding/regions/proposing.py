"""The one way from a photo and its captions to candidates. Training caches its result, and prediction does not."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor

from grounding.regions.candidates import CandidateRule, choose_candidates, encode_queries, every_region, used_regions
from grounding.regions.colours import colour_cues, colour_table
from grounding.regions.protocols import CaptionDetector, Detector, Extractor
from grounding.regions.store import Regions
from grounding.regions.tiling import Size, Tiled, View, whole_and_strips
from grounding.structures.batch import Candidates
from grounding.structures.records import Photo


class Seen:
    """One photo's picture and regions. Each is fetched when it is first needed, which may be never."""

    def __init__(self, picture: Callable[[], Image.Image], regions: Callable[[], Regions]) -> None:
        self.picture, self._regions = picture, regions

    @cached_property
    def regions(self) -> Regions:
        return self._regions()

    @cached_property
    def colours(self) -> Tensor:
        return colour_table(self.picture())


class Evidence(NamedTuple):
    """What the source says of some phrases. `queries` and `vocabulary` are as `choose_candidates` takes them."""

    phrases: Sequence[str]
    regions: Regions
    queries: Tensor | None = None
    vocabulary: Tensor | None = None
    colours: Tensor | None = None


class Proposer:
    """Gives each phrase its candidates, from any of the sources in `protocols`.

    Args:
        head_words: the commonest of the training phrases, whose best boxes every phrase shares.
    """

    def __init__(self, source: Any, rule: CandidateRule, head_words: Sequence[str]) -> None:
        self.source, self.rule, self.head_words = source, rule, head_words
        self.detector = source if isinstance(source, Detector) else None
        self.reads_captions = isinstance(source, CaptionDetector)
        self.ranks = self.detector is not None or self.reads_captions
        self.extractor: Extractor = Tiled(source) if self.detector else source

    def views(self, size: Size) -> list[View]:
        """Those that `extractor` joins."""
        return whole_and_strips(size) if self.detector else [View((0, 0, *size))]

    def propose(self, seen: Seen, photo: Photo) -> tuple[Tensor, Candidates]:
        """The features of the regions that are used, and the candidates of each of the photo's phrases."""
        return self.choose(self.look(seen, photo))

    def expect(self, phrases: Sequence[str]) -> None:
        """A detector embeds many phrases faster together, and remembers them."""
        if self.detector:
            encode_queries(phrases, self.detector, self.rule.descriptions)

    @torch.no_grad()
    def look(self, seen: Seen, photo: Photo) -> list[Evidence]:
        """The half that runs the source."""
        if not self.ranks:
            return [Evidence(photo.queries, seen.regions)]
        colours = seen.colours if self.rule.colours else None
        if self.detector:
            queries = encode_queries(photo.queries, self.detector, self.rule.descriptions)
            return [Evidence(photo.queries, seen.regions, queries, self._vocabulary, colours)]
        picture, found = seen.picture(), []
        for caption in photo.captions:
            regions, own = self.source.ground(picture, caption.text, [phrase.span for phrase in caption.phrases])
            # The caption's own phrases stand for the head words, and a phrase for its head and its description.
            texts = list(map(caption.words_of, caption.phrases))
            found.append(Evidence(texts, regions, own[:, None].expand(-1, 3, -1), own, colours))
        return found

    def choose(self, evidence: Sequence[Evidence]) -> tuple[Tensor, Candidates]:
        """The half that is arithmetic alone, which threads can share."""
        features, chosen = zip(*map(self._chosen, evidence), strict=True)
        return torch.cat(features), Candidates.joined(chosen, list(map(len, features)))

    def _chosen(self, evidence: Evidence) -> tuple[Tensor, Candidates]:
        phrases, regions, queries, vocabulary, colours = evidence
        if queries is None or vocabulary is None:
            return regions.features, every_region(regions, len(phrases))
        chosen = choose_candidates(regions, queries, vocabulary, self.rule)
        if colours is not None:
            chosen = chosen._replace(cues=torch.cat([chosen.cues, colour_cues(colours, chosen.boxes, phrases)], 2))
        return used_regions(regions.features, chosen)

    @cached_property
    def _vocabulary(self) -> Tensor:
        return self.source.queries(self.head_words)
