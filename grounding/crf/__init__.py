"""A batched linear-chain CRF with the soft-label loss. It needs torch and nothing else of this package."""

from grounding.crf.chain import ChainCRF
from grounding.crf.loss import soft_label_loss

__all__ = ["ChainCRF", "soft_label_loss"]
