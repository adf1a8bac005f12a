"""Whether probabilities mean what they say."""

import numpy as np
from numpy.typing import ArrayLike

BINS = 10


def calibration_error(probabilities: ArrayLike, outcomes: ArrayLike, weights: ArrayLike = 1.0) -> float:
    """The mean gap between the probability and the share of true outcomes, within bins of equal width.

    >>> calibration_error([0.75] * 4, [True, True, False, False])
    0.25
    """
    probabilities, outcomes, weights = np.broadcast_arrays(probabilities, outcomes, weights)
    bins = np.minimum((probabilities * BINS).astype(int), BINS - 1)
    error = np.abs(np.bincount(bins, (probabilities - outcomes) * weights)).sum() / weights.sum()
    # A probability's last bits depend on the batch that it was in, and results must not.
    return round(float(error), 4)
