"""The model. grounder.py shows the whole method, and the names below are what a part of your own needs."""

from grounding.model.chains import Chains
from grounding.model.grounder import Grounder
from grounding.model.loss import PaperLoss, SoftLabelLoss
from grounding.structures.batch import Batch, Candidates, Gold, InputSizes, Scores
from grounding.text.spans import span_means

__all__ = [
    "Batch",
    "Candidates",
    "Chains",
    "Gold",
    "Grounder",
    "InputSizes",
    "PaperLoss",
    "Scores",
    "SoftLabelLoss",
    "span_means",
]
