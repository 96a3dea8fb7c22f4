"""The guard: a model that the rows do not reject may still hide a tail or a small group."""

import numpy as np

from skposs._calibration.estimate import Estimate
from skposs._typing import Array

# A heavy tail is hard to detect and cheap to allow for, so it fades in between these p-values.
TAIL_EVIDENCE = (0.5, 0.25)
# Rates between these are dear to widen and little moved by a tail, so they wait for this p-value.
USUAL_RATES, CLEAR_EVIDENCE = (0.03, 0.3), 0.03
# Components that share this much of their rows describe a shape, not groups. Such a fit absorbs
# the evidence against it and says little about its own tails.
OVERLAP = 0.015
# Room is kept for an unseen group with this share of the rows, about this many spreads away.
UNSEEN_SHARE = 0.02
UNSEEN_REACH = 12.0


def guarded(model: Array, ranked: Array, estimate: Estimate, log_p_value: float) -> Array:
    """Raise the `model`'s log-possibilities towards the `ranked` ones, as evidence asks."""
    if log_p_value < np.log(CLEAR_EVIDENCE) or estimate.purity.min() < 1 - OVERLAP:
        return np.maximum(model, ranked)
    low, high = np.log(USUAL_RATES)
    ranked = np.where(ranked > high, ranked, np.minimum(ranked, low))
    evidence = np.interp(-log_p_value, -np.log(TAIL_EVIDENCE), (0, 1))
    return model + evidence * np.maximum(ranked - model, 0)


def misses_small_groups(n: float, confidence: float | None) -> bool:
    """Tell whether a small group is absent from too many samples of n rows."""
    return (1 - UNSEEN_SHARE) ** n > 1 - (confidence or 0.95)


def room_for_unseen_group(grid: Array, typical: float, n: float, confidence: float | None) -> Array:
    """Return the log-possibility that is owed to a small group which n rows may have missed.

    `typical` is the squared radius of an ordinary row.
    """
    share = UNSEEN_SHARE if confidence else UNSEEN_SHARE * (1 - UNSEEN_SHARE) ** n
    return np.log(share) - np.maximum(grid**2 - typical, 0) / (2 * UNSEEN_REACH**2)
