from torch import Tensor


class Tempered:
    """A softmax of IoU over the candidates that hit."""

    def __init__(self, temperature: float = 0.1) -> None:
        self.temperature = temperature

    def __call__(self, iou: Tensor) -> Tensor:
        return (iou / self.temperature).masked_fill(iou < 0.5, -float("inf")).softmax(1)
