"""The guard: as the model loses credit, the answer moves to one that rests on ranks alone."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri

from skposs._calibration.estimate import Estimate
from skposs._calibration.misfit import MOST_TESTED_ROWS
from skposs._calibration.ranks import fit_tail, score_at_rank, weight_at_least
from skposs._typing import Array

# A heavy tail is hard to detect and cheap to allow for, so it fades in between these p-values.
# Past `WEAK_TEST_ROWS` rows the tests gain power, and both shrink with the root of the rows.
TAIL_EVIDENCE = (0.5, 0.25)
WEAK_TEST_ROWS = 200
# Rates above `TAIL_RATE` are dear to widen, and less sensitive to misfit: they wait for these.
BODY_EVIDENCE = (0.03, 0.005)
TAIL_RATE = 0.03
# No alarm is set at rates above this, so those are cheap to widen too.
CORE_SHARE = 0.3
# Components that share this much of their rows describe a shape, not groups. Such a fit absorbs
# the evidence against it and says little about its own tails.
OVERLAP = (0.005, 0.03)
# The quantile of the last rank's uncertainty that is about its mean.
AVERAGE_LEVEL = 0.65
# Standard errors added for the many inner ranks, whose bounds must all hold at once.
JOINT_MARGIN = 0.6
# The power law's index: no lighter than a Gaussian's far tail, no heavier than a Cauchy's.
TAIL_INDEX = (0.02, 1.0)
# Room is kept for an unseen group with this share of the rows, about this many spreads away.
UNSEEN_SHARE = 0.02
UNSEEN_REACH = 12.0


@dataclass(frozen=True)
class Doubt:
    """How far, from 0 to 1, the ranks replace the model at extreme rates and at the usual ones."""

    tail: float = 1.0
    body: float = 1.0

    @classmethod
    def about(cls, estimate: Estimate, log_p_value: float) -> "Doubt":
        """Weigh the tests of misfit and the overlap of the components."""
        overlap = _ramp(1 - estimate.purity.min(), *OVERLAP)
        power = np.log(np.clip(estimate.total, WEAK_TEST_ROWS, MOST_TESTED_ROWS) / WEAK_TEST_ROWS)
        tail = _ramp(log_p_value + power / 2, *np.log(TAIL_EVIDENCE))
        body = _ramp(log_p_value, *np.log(BODY_EVIDENCE))
        return cls(max(tail, overlap), max(body, overlap))


def guarded(
    grid: Array, model: Array, scores: Array, weights: Array, doubt: Doubt, confidence: float | None
) -> Array:
    """Raise the `model`'s log-possibility on `grid` towards what held-out `scores` support."""
    wanted = ndtri(confidence or AVERAGE_LEVEL)
    n, counts = weights.sum(), weight_at_least(weights)
    # The probability beyond the i-th largest of n scores is Beta(i, n + 1 - i), for any rows.
    joint = wanted + (JOINT_MARGIN * (1 - 1 / np.sqrt(counts + 1e-9)).clip(0) if confidence else 0)
    bounds = betaincinv(counts, n + 1 - counts, ndtr(joint))
    bounds = bounds.clip(
        1e-300, np.where(counts > CORE_SHARE * n, 1, TAIL_RATE ** (1 - doubt.body))
    )
    ranked = np.interp(grid, scores, np.log(bounds))
    # Past the last whole row a power law takes over.
    last = max(score_at_rank(scores, weights, 1), 1e-9)
    index = _tail_index(scores, weights, wanted)
    tail = np.interp(last, grid, ranked) - np.log(np.maximum(grid / last, 1)) / index
    ranked = np.where(grid > last, tail, ranked)
    # However good the model looks, it may not deny rows that were seen.
    with np.errstate(divide="ignore"):
        seen = np.log(np.append(counts, 0)[np.searchsorted(scores, grid)] / (n + 1))
    model = np.maximum(model, seen)
    return model + doubt.tail * np.maximum(ranked - model, 0)


def misses_small_groups(n: float, confidence: float | None) -> bool:
    """Tell whether a small group is absent from too many samples of n rows."""
    return (1 - UNSEEN_SHARE) ** n > 1 - (confidence or 0.95)


def room_for_unseen_group(grid: Array, n: float, d: int, confidence: float | None) -> Array:
    """Return the log-possibility that is owed to a small group which n rows may have missed."""
    share = UNSEEN_SHARE if confidence else UNSEEN_SHARE * (1 - UNSEEN_SHARE) ** n
    return np.log(share) - np.maximum(grid**2 - d, 0) / (2 * UNSEEN_REACH**2)


def _tail_index(scores: Array, weights: Array, normal_score: float) -> float:
    """Return Hill's estimate from the top sqrt(n) scores, raised by its error."""
    _, count, excess = fit_tail(np.log(scores + 1e-9), weights)
    count = max(count, 1)
    # The bound at the last row has spent part of the confidence already.
    margin = 1 + 0.6 * max(normal_score, 0) / np.sqrt(count)
    return float(np.clip(excess / count * margin, *TAIL_INDEX))


def _ramp(value: float, start: float, end: float) -> float:
    return float(np.clip((value - start) / (end - start), 0, 1))
