"""Reference limits of one column: normal theory on a straightened scale, held between ranks.

Every function here works on the upper tail of increasing, distinct `values` with their `counts`.
The lower tail is the upper tail of their negatives. A limit is a vector, one for each of `RATES`.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.special import exprel, ndtr, ndtri, stdtrit
from scipy.stats import nct

from skposs._calibration.conformal import TIE_BREAK
from skposs._calibration.ranks import log_rank_bound, score_at_rank
from skposs._calibration.scale import tolerance_scale
from skposs._data.wild import wild_rows
from skposs._typing import Array
from skposs.distributions import Tabulated

# From 1 down to 1e-8. They are round numbers, so that the usual cuts need no interpolation.
RATES = np.r_[1, np.outer(0.1 ** np.arange(1, 9), np.arange(9.5, 0.9, -0.5)).ravel()].round(12)
# Straightening may undo a lognormal whose logarithm has up to this standard deviation.
MOST_LOG_STD = 1.5
# A short tail is pulled in only for skewness beyond this many standard errors.
SHORT_TAIL_SKEW = 3.0
# Values with no negative among them are a positive quantity from this many standard errors of
# skewness, if zero is no farther below them than this many times their range.
POSITIVE_SKEW, POSITIVE_REACH = 0.5, 3.0
# Cornish and Fisher's expansion has 1/8 here, but a sample's kurtosis runs low in heavy tails.
KURTOSIS_GAIN = 0.38
# Their term would narrow the body, so there it keeps the value that it has at this normal score.
BODY_SCORE = 1.96
# The allowance for a heavy tail stops at a kurtosis of e times the Gaussian one.
MOST_LOG_KURTOSIS = 1.0
# The confidence in the kurtosis that keeps a promise on average.
AVERAGE_CONFIDENCE = 0.8
# An interval's spread and ranks take this share of the confidence's normal score, since the
# allowance for kurtosis adds to them, and an error at one end is often made up at the other.
TWO_SIDED_SHARE = 0.45
# Ranks overrule a wider model once they are this many standard errors surer than was asked.
SURE_MARGIN = 1.0
# From this rank or this rate inwards, a limit must reach those surer bounds too.
INNER_RANK, INNER_RATE = 60.0, 0.25
# The noncentral t is slow past this many rows, where its margin shrinks as their root.
NONCENTRAL_ROWS = 5000
# Limits stop here, so that the distance between two of them is finite.
FARTHEST_LIMIT = 1e307


@dataclass(frozen=True, eq=False)
class Terms:
    """What the limits must hold to."""

    side: str  # "both", "upper" or "lower"
    confidence: float | None  # None for a rate that holds on average
    widening: float = 1.0  # the growth in spread that dependent rows call for
    room: Array | None = None  # standard deviations that each rate keeps for an unseen group

    @property
    def tails(self) -> int:
        """The number of tails that share a rate."""
        return 2 if self.side == "both" else 1

    @property
    def shared_confidence(self) -> float | None:
        """The confidence of the spread, and of the ranks that a limit must reach."""
        if self.confidence is None or self.tails == 1 or self.confidence < 0.5:
            return self.confidence
        return float(ndtr(TWO_SIDED_SHARE * ndtri(self.confidence)))

    @property
    def sure_confidence(self) -> float:
        """The confidence from which ranks need no help from the model."""
        return float(ndtr(ndtri(self.confidence or AVERAGE_CONFIDENCE) + SURE_MARGIN))


def guarded_limits(values: Array, counts: Array, terms: Terms) -> Tabulated:
    """Return the distribution whose cuts are limits that follow the column's shape."""
    sound = ~wild_rows(values[None], counts)
    # An interval's end is a one-sided limit too, and in a small sample it may be the tighter one.
    both = {terms.side: terms, "both": replace(terms, side="both")}.values()
    lower = upper = None
    if terms.side != "upper":
        lower = np.max([_lower_limit(values, counts, sound, each) for each in both], axis=0)
    if terms.side != "lower":
        upper = np.min([_upper_limit(values, counts, sound, each) for each in both], axis=0)
    return Tabulated.of_limits(RATES, lower, upper)


def gaussian_limits(mean: float, std: float, n: float, terms: Terms) -> Tabulated:
    """Return the distribution whose cuts are the limits of normal theory."""
    reach = std * terms.widening * _normal_factors(n, terms.tails, terms.confidence)
    lower = None if terms.side == "upper" else mean - reach
    return Tabulated.of_limits(RATES, lower, None if terms.side == "lower" else mean + reach)


def conformal_limits(values: Array, counts: Array, terms: Terms) -> Tabulated:
    """Return the conformal p-value of each tail, times the number of tails: order statistics."""
    n = counts.sum()
    below, above = np.cumsum(counts), np.cumsum(counts[::-1])[::-1]
    # At each value the p-value steps: just below it, on it, and just above it.
    from_below = np.column_stack([below - counts, below, below]).ravel()
    from_above = np.column_stack([above, above, above - counts]).ravel()
    ranks = {"lower": from_below, "upper": from_above, "both": np.minimum(from_below, from_above)}
    log_rates = np.minimum(log_rank_bound(ranks[terms.side] + 1, n, None) + np.log(terms.tails), 0)
    if terms.widening > 1:
        values = _spread_out(values, counts, terms.widening)
    # Values beyond the sample have one p-value, yet the farther must rank lower.
    decays = TIE_BREAK * (terms.side != "upper"), TIE_BREAK * (terms.side != "lower")
    return Tabulated(np.repeat(values, 3), log_rates, decays)


def _spread_out(values: Array, counts: Array, factor: float) -> Array:
    """Move values away from their median; those below it by ratios, if they are positive."""
    median = score_at_rank(values, counts, counts.sum() / 2)
    spread = median + factor * (values - median)
    if median > 0 and is_positive(values, counts):
        spread[values < median] = median * (values[values < median] / median) ** factor
    return spread


def _upper_limit(values: Array, counts: Array, sound: Array, terms: Terms) -> Array:
    """Fit the model to the `sound` values, and hold its limit between the ranks of all."""
    body, body_counts = values[sound], counts[sound]
    model = _model_limit(body, body_counts, terms) + _rounding(body, body_counts)
    return _held_by_ranks(model, values, counts, sound, terms)


def _lower_limit(values: Array, counts: Array, sound: Array, terms: Terms) -> Array:
    """Mirror `_upper_limit`, but model a positive quantity by its logarithm."""
    body, body_counts = values[sound], counts[sound]
    mirrored = -values[::-1], counts[::-1], sound[::-1]
    if not is_positive(body, body_counts):
        return -_upper_limit(*mirrored, terms)
    logs, log_counts = np.log(body[body > 0]), body_counts[body > 0]
    model = np.exp(-_model_limit(-logs[::-1], log_counts[::-1], terms))
    return -_held_by_ranks(-np.maximum(model - _rounding(body, body_counts), 0), *mirrored, terms)


def _rounding(values: Array, counts: Array) -> float:
    """Return the standard deviation by which counts or rounded readings are off; 0 without ties."""
    tied = len(values) > 1 and counts.max() >= 2
    return float(np.diff(values).min() / np.sqrt(12)) if tied else 0.0


def _model_limit(values: Array, counts: Array, terms: Terms) -> Array:
    """Return the model's limit. A pile at the far end, as at a detection limit, has no shape."""
    if not _has_pile(counts):
        return _straightened_limit(values, counts, terms)
    limit = _straightened_limit(values[1:], counts[1:], terms)
    # The other rows have the whole rate to themselves.
    rates = RATES * (counts.sum() / counts[1:].sum())
    return np.interp(-np.log(rates), -np.log(RATES), limit)


def _has_pile(counts: Array) -> bool:
    """Tell whether the least value has far more rows than the next, with a shape left above."""
    return len(counts) > 3 and counts[0] > counts[1] + np.sqrt(counts.sum())


def _straightened_limit(values: Array, counts: Array, terms: Terms) -> Array:
    """Return the limit of normal theory on the straightened scale, with room for a heavy tail.

    The room is the kurtosis term of Cornish and Fisher's (1937) expansion of a quantile. Past the
    largest value the scale goes on along its tangent, since no row supports its curvature there.
    """
    if len(values) == 1:
        return np.full(len(RATES), values[0])
    n, span = max(counts.sum(), 2.0), values[-1] - values[0]
    unit = (values - values[0]) / span
    bend = _bend(unit, counts)
    mean, std, _, kurtosis = _shape(_straightened(unit, bend), counts)

    # The standard error of log kurtosis is sqrt(8 / 3n) for a Gaussian, and more for a sample
    # that only looks Gaussian once it is straightened.
    plain_mean, plain_std, _, plain_kurtosis = _shape(unit, counts)
    error = np.sqrt(8 / (3 * n) * plain_kurtosis)
    margin = ndtri(terms.confidence or AVERAGE_CONFIDENCE) * error
    heaviness = np.clip(np.log(kurtosis) + margin, 0, MOST_LOG_KURTOSIS)
    z = np.maximum(_normal_scores(terms.tails), BODY_SCORE)
    factors = _normal_factors(n, terms.tails, terms.shared_confidence)
    factors = factors + KURTOSIS_GAIN * heaviness * (z**3 - 3 * z)
    factors = np.maximum(factors, terms.widening * factors)

    reach = mean + std * factors
    within = np.expm1(bend * np.clip(reach, 0, 1)) / np.expm1(bend)
    limit = within + np.maximum(reach - 1, 0) / exprel(-bend)
    if terms.room is not None:
        limit = np.maximum(limit, plain_mean + plain_std * terms.room)
    return values[0] + span * limit


def _bend(unit: Array, counts: Array) -> float:
    """Return the slightest bend that leaves no skew to the right, and not much to the left."""
    if len(unit) < 3:
        return 1e-9
    expected_range = -2 * ndtri(1 / (2 * max(counts.sum(), 2)))
    bends = np.linspace(-1, 1, 24) * MOST_LOG_STD * expected_range
    skews = _shape(_straightened(unit, bends[:, None]), counts)[2]  # they fall as the bend grows
    least, most = np.interp([0, SHORT_TAIL_SKEW], -skews, bends)
    return float(np.clip(0, least, most)) or 1e-9


def _straightened(unit: Array, bend: Array | float) -> Array:
    """Map [0, 1] onto itself by a shifted logarithm: straight near 0, mirrored below it."""
    return np.log1p(unit * np.expm1(bend)) / bend


def _shape(values: Array, counts: Array) -> tuple[Array, Array, Array, Array]:
    """Return mean, standard deviation, skewness in standard errors, and kurtosis over normal."""
    n, shares = max(counts.sum(), 2.0), counts / counts.sum()
    mean = values @ shares
    deviations = values - mean[..., None]
    squares = deviations**2
    variance = squares @ shares
    skew_error = np.sqrt(6 * max(n - 2, 1) / (n + 1) / (n + 3))
    return (
        mean,
        np.sqrt(variance * n / (n - 1)),
        (squares * deviations) @ shares / variance**1.5 / skew_error,
        squares**2 @ shares / variance**2 / (3 * (n - 1) / (n + 1)),
    )


def is_positive(values: Array, counts: Array) -> bool:
    """Tell whether the values look like a quantity that cannot be negative, and is near zero."""
    span = values[-1] - values[0]
    if not 0 <= values[0] < POSITIVE_REACH * span:
        return False
    return bool(values[0] == 0 or _shape(values / span, counts)[2] > POSITIVE_SKEW)


def _held_by_ranks(model: Array, values: Array, counts: Array, sound: Array, terms: Terms) -> Array:
    """Keep the `model`'s limit between two bounds that hold for any distribution.

    The interval between the i-th values from both ends misses as much as lies beyond the 2i-th
    from one end (Wilks, 1941), hence the division of ranks by the number of tails.
    """
    held = np.minimum(model, _ceiling(values, counts, terms))
    return np.maximum.accumulate(np.maximum(held, _floor(values, counts, sound, terms)))


def _ceiling(values: Array, counts: Array, terms: Terms) -> Array:
    """Return the order statistics that no limit need pass; infinity where rows are too few."""
    if terms.widening > 1:  # dependent rows may have missed a part of the range
        return np.full(len(RATES), np.inf)
    ranks = _ranks_within(float(counts.sum()), terms.sure_confidence) / terms.tails
    return np.where(ranks < 1, np.inf, _at_ranks(ranks, values, counts))


def _floor(values: Array, counts: Array, sound: Array, terms: Terms) -> Array:
    """Return the order statistics that a limit must reach."""
    n, last_sound = float(counts.sum()), np.flatnonzero(sound)[-1]
    ranks = _ranks_within(n, terms.shared_confidence)
    if terms.confidence:
        # Inner ranks are many and must all hold at once, and they are cheap to be sure of.
        sure = _ranks_within(n, terms.sure_confidence)
        inner = np.maximum(sure / INNER_RANK, RATES / INNER_RATE).clip(max=1) ** 2
        ranks = ranks + inner * (sure - ranks)
    # A value stands for the middle of its rank, but no rate may deny the rows that were seen.
    ranks = np.minimum(ranks / terms.tails + 0.5, RATES * (n + 1))
    floor = _at_ranks(ranks, np.minimum(values, values[last_sound]), counts)
    return floor if sound[-1] else np.maximum(floor, _wild_floor(ranks, values, counts, last_sound))


def _wild_floor(ranks: Array, values: Array, counts: Array, last_sound: int) -> Array:
    """Jump to the wild values once a rank is theirs, and pass them on a tail like Cauchy's."""
    distances = _at_ranks(ranks, values, counts) - values[last_sound]
    rate_of_top = RATES[ranks >= min(counts[-1], 1)].min(initial=1)
    with np.errstate(over="ignore"):
        distances = np.minimum(distances * np.maximum(rate_of_top / RATES, 1), FARTHEST_LIMIT)
    reached = ranks < counts[last_sound + 1 :].sum()
    return np.where(reached, values[last_sound] + distances, -np.inf)


def _at_ranks(ranks: Array, values: Array, counts: Array) -> Array:
    """Return the value that is so many rows from the top, interpolating between neighbours."""
    last = np.cumsum(counts[::-1])
    first = last - np.maximum(counts[::-1] - 1, 0)
    return np.interp(ranks, np.column_stack([first, last]).ravel(), np.repeat(values[::-1], 2))


@lru_cache(maxsize=256)
def _ranks_within(n: float, confidence: float | None) -> Array:
    """Return, for each rate, the rank among n rows whose bound it is."""
    ranks = np.geomspace(0.1, n, 64)
    bounds = log_rank_bound(ranks, n, confidence)
    return np.exp(np.interp(np.log(RATES), bounds, np.log(ranks), left=-np.inf))


@lru_cache(maxsize=256)
def _normal_factors(n: float, tails: int, confidence: float | None) -> Array:
    """Return, for each rate, how many standard deviations normal theory adds to the mean."""
    z = _normal_scores(tails)
    if confidence is None:
        return -stdtrit(n - 1, ndtr(-z)) * np.sqrt(1 + 1 / n)
    if tails == 2:
        return z * tolerance_scale(n, 1, confidence)
    rows = min(n, NONCENTRAL_ROWS)
    exact = nct.ppf(confidence, rows - 1, z * np.sqrt(rows)) / np.sqrt(rows)
    return z + (exact - z) * np.sqrt(rows / n)


def _normal_scores(tails: int) -> Array:
    # One tail has no score at the rate 1, so that rate takes the place of 0.999.
    return -ndtri(np.minimum(RATES / tails, 0.999))
