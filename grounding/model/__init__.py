"""The network, its targets, its loss and its decoders. The names below are what a part of your own needs."""

from grounding.model.chains import Chains
from grounding.model.grounder import Grounder
from grounding.model.losses import SoftLabelLoss
from grounding.model.phrases import span_means
from grounding.structures.batch import Batch, Gold, InputSizes, Scores

__all__ = ["Batch", "Chains", "Gold", "Grounder", "InputSizes", "Scores", "SoftLabelLoss", "span_means"]
