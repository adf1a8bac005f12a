from torch import Tensor, nn

from grounding.model import Batch


class Offset(nn.Module):
    """The words between two phrases say where the second box lies from the first. τ falls with the miss."""

    def __init__(self, context_size: int) -> None:
        super().__init__()
        self.read = nn.Linear(context_size, 3)

    def forward(self, batch: Batch, fused: Tensor, contexts: Tensor, edges: Tensor) -> Tensor:
        centres = batch.candidates.boxes.unflatten(2, (2, 2)).mean(2)
        steps = centres[batch.children(), None] - centres[edges, :, None]  # [edges, previous, next, 2]
        expected, strength = self.read(contexts)[:, None, None].split([2, 1], 3)
        return -((steps - expected).square() * strength.exp()).sum(3)
