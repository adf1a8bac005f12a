from torch import nn

from grounding.model import Batch, InputSizes, Scores, span_means


class Bilinear(nn.Module):
    """ε is a dot product of the phrase and the region. There is no τ."""

    def __init__(self, sizes: InputSizes, rank: int = 32) -> None:
        super().__init__()
        self.words, self.regions = nn.Linear(sizes.text, rank), nn.Linear(sizes.features, rank)

    def forward(self, batch: Batch) -> Scores:
        phrases = self.words(span_means(batch.text.states.float(), batch.text.spans))
        regions = self.regions(batch.features.float())[batch.candidates.members[:, :, 0]]
        emissions = (regions * phrases[:, None]).sum(2)
        return Scores(emissions.masked_fill(~batch.candidates.mask, -float("inf")))
