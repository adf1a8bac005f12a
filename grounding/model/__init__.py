"""The paper's model: its network, targets, loss and decoders. Our additions are in `ours/`.

The names below are what a part of your own needs.
"""

from grounding.model.chains import Chains
from grounding.model.loss import PaperLoss
from grounding.model.ours.grounder import Grounder
from grounding.model.ours.loss import SoftLabelLoss
from grounding.model.spans import span_means
from grounding.structures.batch import Batch, Gold, InputSizes, Scores

__all__ = ["Batch", "Chains", "Gold", "Grounder", "InputSizes", "PaperLoss", "Scores", "SoftLabelLoss", "span_means"]
