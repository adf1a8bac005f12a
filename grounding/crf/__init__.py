"""A batched linear-chain CRF with the soft-label loss. It needs torch and nothing else of this package."""

from grounding.crf.chain import ChainCRF
from grounding.crf.loss import soft_label_loss
from grounding.crf.tree import TreeCRF

__all__ = ["ChainCRF", "TreeCRF", "soft_label_loss"]
