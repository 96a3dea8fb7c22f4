"""Where a new score ranks among held-out ones: the conformal p-value, with an optional tail."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from skposs._data.weighted import distinct_values
from skposs._saving.records import saved_as
from skposs._typing import Array

# Past this many distinct scores, neighbours are merged; that raises a p-value by 1% at most
# for a million rows.
MOST_KNOTS = 2048
# The excess of one made-up row, which keeps a tail fitted to a few tied scores from being a cliff.
PRIOR_EXCESS = 0.5


@saved_as("ranks")
@dataclass(frozen=True, eq=False)
class Ranks:
    """Held-out scores, large where a row is strange. Build one with `rank_scores`."""

    scores: Array  # (m,), increasing
    at_least: Array  # (m + 1,): the weight at or above each score, then 0
    tail_start: float = np.inf
    tail_weight: float = 1.0  # what decays past `tail_start`: the new row, and rows it replaces
    tail_scale: float = 1.0
    tail_doubt: float = 0.0  # the relative variance of 1 / tail_scale; it makes the tail heavier

    @property
    def total(self) -> float:
        """The weight of all held-out rows."""
        return float(self.at_least[0]) + self.tail_weight - 1

    def log_possibility(self, scores: Array) -> Array:
        """Return log((1 + weight at least as extreme) / (1 + total)), in the shape of `scores`."""
        weight = self.at_least[np.searchsorted(self.scores, scores)]
        out = np.asarray(np.log(weight + self.tail_weight))
        far = scores > self.tail_start
        if far.any():
            excess = (scores[far] - self.tail_start) / self.tail_scale
            if self.tail_doubt:
                excess = np.log1p(self.tail_doubt * excess) / self.tail_doubt
            tail = np.log(self.tail_weight) - excess
            with np.errstate(divide="ignore"):
                out[far] = np.logaddexp(np.log(weight[far]), tail)
        return np.minimum(out - np.log1p(self.total), 0.0)


def rank_scores(
    scores: Array, weights: Array | None = None, *, tail: Literal["past", "top"] | None = None
) -> Ranks:
    """Rank finite held-out `scores` (n,), whose `weights` are counts and may be fractions.

    Without a `tail` no possibility is below 1 / (1 + total). The tail is exponential in the
    score, so pass the logarithm of a distance to get a power law; it is fitted to the top
    sqrt(total) + 1 rows. "past" starts it at the largest whole row and leaves every rank as it
    is. "top" replaces the rows that it was fitted to, so that a stray one matters less.
    """
    weights = np.ones(len(scores)) if weights is None else weights
    scores, weights = distinct_values(scores[weights > 0], weights[weights > 0])
    if tail is None or not len(scores):
        return Ranks(*_thinned(scores, weights))
    threshold, count, excess = top_excess(scores, weights, np.sqrt(weights.sum()) + 1)
    scale = (excess + PRIOR_EXCESS) / (count + 1)
    if tail == "past":
        return Ranks(*_thinned(scores, weights), score_at_rank(scores, weights, 1), 1.0, scale)
    body = scores <= threshold
    return Ranks(*_thinned(scores[body], weights[body]), threshold, 1 + count, scale)


def weight_at_least(weights: Array) -> Array:
    """Return the weight at or above each of some increasing scores."""
    return np.cumsum(weights[::-1])[::-1]


def score_at_rank(scores: Array, weights: Array, rank: float) -> float:
    """Return the largest of the increasing `scores` with a weight of `rank` at or above it."""
    return float(scores[max(int((weight_at_least(weights) >= rank - 1e-9).sum()) - 1, 0)])


def top_excess(scores: Array, weights: Array, rank: float) -> tuple[float, float, float]:
    """Return the score just below the top `rank` rows, the weight above it and its total excess."""
    threshold = score_at_rank(scores, weights, np.floor(rank + 1e-9) + 1)
    above = scores > threshold
    return (
        threshold,
        float(weights[above].sum()),
        float(weights[above] @ (scores[above] - threshold)),
    )


def _thinned(scores: Array, weights: Array) -> tuple[Array, Array]:
    """Return at most `MOST_KNOTS` scores and the weight at or above each, rounding scores up."""
    at_least = np.append(weight_at_least(weights), 0.0)
    if len(scores) <= MOST_KNOTS:
        return scores, at_least
    steps = np.log1p(at_least[:-1])
    groups = (steps * ((MOST_KNOTS - 1) / steps[0])).astype(int)
    last = np.flatnonzero(np.diff(groups, append=-1))
    return scores[last], at_least[np.r_[0, last + 1]]
