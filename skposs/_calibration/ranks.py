"""What held-out scores say of a new one, with no model: its rank, a bound on that, and a tail."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import betaincinv, ndtri

from skposs._data.weighted import distinct_values, weighted_quantile
from skposs._saving.records import saved_as
from skposs._typing import Array

# Past this many distinct scores, neighbours are merged; that raises a p-value by 1% at most
# for a million rows.
MOST_KNOTS = 2048
# The excess of one made-up row, which keeps a tail fitted to a few tied scores from being a cliff.
PRIOR_EXCESS = 0.5
# A row whose excess is this many typical ones is no part of the tail, or it would be all of it.
LARGEST_EXCESS = 8.0
# A power law's index: no lighter than a Gaussian's far tail, no heavier than a Cauchy's.
TAIL_INDEX = (0.04, 2.0)
# The share of the confidence's normal score that the index is raised by; its anchor has the rest.
TAIL_MARGIN = 0.6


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
    scores: Array,
    weights: Array | None = None,
    *,
    tail: Literal["past", "top"] | None = None,
    earliest_tail: float = -np.inf,
) -> Ranks:
    """Rank finite held-out `scores` (n,), whose `weights` are counts and may be fractions.

    Without a `tail` no possibility is below 1 / (1 + total). The tail is exponential in the
    score, so pass the logarithm of a distance to get a power law. "past" starts it at the largest
    whole row, or at `earliest_tail`, and leaves every rank as it is. "top" replaces the rows that
    it was fitted to, so that a stray one matters less, and allows for the error of its scale.
    """
    weights = np.ones(len(scores)) if weights is None else weights
    scores, weights = distinct_values(scores[weights > 0], weights[weights > 0])
    if tail is None or not len(scores):
        return Ranks(*_thinned(scores, weights))
    threshold, count, excess = fit_tail(scores, weights)
    scale = (excess + PRIOR_EXCESS) / (count + 1)
    if tail == "past":
        start = max(score_at_rank(scores, weights, 1), earliest_tail)
        return Ranks(*_thinned(scores, weights), start, 1.0, scale)
    body = scores <= threshold
    return Ranks(
        *_thinned(scores[body], weights[body]), threshold, 1 + count, scale, 0.5 / (1 + count)
    )


def log_rank_bound(ranks: Array | float, n: float, confidence: float | None) -> Array:
    """Return the log of a bound on the chance of passing the `ranks`-th largest of n scores.

    For rows of any distribution that chance is Beta(rank, n + 1 - rank) (Wilks, 1941). The bound
    is its quantile at `confidence`, or its mean if that is None. Ranks need not be whole.
    """
    ranks = np.clip(ranks, 1e-9, n + 1 - 1e-9)
    if confidence is None:
        return np.log(ranks / (n + 1))
    return np.log(np.maximum(betaincinv(ranks, n + 1 - ranks, confidence), 1e-300))


def log_share_seen(grid: Array, scores: Array, weights: Array) -> Array:
    """Return the log share of the rows, a new one counted in, that reach each point of `grid`."""
    counts = np.append(weight_at_least(weights), 0)
    with np.errstate(divide="ignore"):
        return np.log(counts[np.searchsorted(scores, grid)] / (weights.sum() + 1))


def log_tail_bound(
    grid: Array, radii: Array, weights: Array, confidence: float | None, *, centered: bool = False
) -> Array:
    """Bound the log chance of passing each radius of `grid`, from increasing held-out `radii`.

    Each radius gets the bound of its rank. The top ranks are too noisy to lean on one by one, so
    one power law in the squared radius takes their place and goes on past them. If `centered`, the
    radii have no natural zero, and the law starts from a typical one.
    """
    n = weights.sum()
    # Rows at one radius are passed together, so the bound there is that of the last of them.
    bounds = log_rank_bound(weight_at_least(weights), n, confidence)
    out = np.interp(grid, radii, bounds, left=0.0)
    typical = max(n / 2, 2 * _tail_rank(n))  # of few rows, the median would lie in the tail
    origin = score_at_rank(radii, weights, typical) ** 2 if centered and typical <= n else 0.0
    logs, grid_logs = (np.log(np.maximum(each**2 - origin, 1e-9)) for each in (radii, grid))
    threshold, count, excess = fit_tail(logs, weights)
    count = max(count, 1)
    margin = 1 + TAIL_MARGIN * max(ndtri(confidence or 0.5), 0) / np.sqrt(count)
    index = np.clip(excess / count * margin, *TAIL_INDEX)
    first = min(int(np.searchsorted(logs, threshold, "right")), len(logs) - 1)
    far = grid > radii[first]
    out[far] = bounds[first] - (grid_logs[far] - logs[first]) / index
    return np.maximum(out, log_share_seen(grid, radii, weights))


def fit_tail(scores: Array, weights: Array) -> tuple[float, float, float]:
    """Return the score below the top sqrt(n) + 1 rows, the weight above it and its total excess.

    The mean excess is the scale of an exponential tail; on logarithms, it is Hill's estimate.
    """
    threshold = score_at_rank(scores, weights, _tail_rank(weights.sum()))
    above = scores > threshold
    if not above.any():
        return threshold, 0.0, 0.0
    excess, weights = scores[above] - threshold, weights[above]
    weights = weights * (excess <= LARGEST_EXCESS * weighted_quantile(excess, weights, 0.5))
    return threshold, float(weights.sum()), float(weights @ excess)


def _tail_rank(n: float) -> float:
    return np.floor(np.sqrt(n) + 1e-9) + 2


def weight_at_least(weights: Array) -> Array:
    """Return the weight at or above each of some increasing scores."""
    return np.cumsum(weights[::-1])[::-1]


def score_at_rank(scores: Array, weights: Array, rank: float) -> float:
    """Return the largest of the increasing `scores` with a weight of `rank` at or above it."""
    return float(scores[max(int((weight_at_least(weights) >= rank - 1e-9).sum()) - 1, 0)])


def _thinned(scores: Array, weights: Array) -> tuple[Array, Array]:
    """Return at most `MOST_KNOTS` scores and the weight at or above each, rounding scores up."""
    at_least = np.append(weight_at_least(weights), 0.0)
    if len(scores) <= MOST_KNOTS:
        return scores, at_least
    steps = np.log1p(at_least[:-1])
    groups = (steps * ((MOST_KNOTS - 1) / steps[0])).astype(int)
    last = np.flatnonzero(np.diff(groups, append=-1))
    return scores[last], at_least[np.r_[0, last + 1]]
