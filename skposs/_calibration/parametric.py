"""The tolerance and predictive methods, from an estimate to a score and its curve."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from skposs._calibration.curve import Curve, falling, knots
from skposs._calibration.estimate import Estimate
from skposs._calibration.guard import guarded, room_for_unseen_group
from skposs._calibration.misfit import MISFIT_LEVEL, log_misfit_p_value
from skposs._calibration.overlap import equivalent_radii
from skposs._calibration.predictive import mixture_predictive
from skposs._calibration.ranks import log_share_seen, log_tail_bound
from skposs._calibration.scale import scale_quantiles
from skposs._calibration.scores import Depth, LargestDeviation, Score, collect_scores
from skposs._calibration.tails import log_hotelling_tail
from skposs._calibration.tolerance import gaussian_tolerance, mixture_tolerance
from skposs._data.block import Block
from skposs._data.rows import Rows
from skposs._data.training import MERGED_ROWS
from skposs._data.weighted import weighted_quantile
from skposs._saving.records import saved_as
from skposs._typing import Array

# The score widens each component to this normal quantile of its need, so that a cut spends its
# room where the doubt is. It is fixed, so that cuts are nested across confidence levels.
SCORE_WIDENING = 1.5
# Simulated points a component: as a rule, and for a large table with a model of few means.
POINTS = (1024, 4096)
SMALL_MODEL = 64
# A huge model gets fewer, so that the multiplications take seconds at most.
FEWEST_POINTS, MOST_WORK = 64, 1e11
# The simulation is about as precise as this many rows for each point; no band may claim more.
ROWS_PER_POINT = 8


@saved_as("scored")
@dataclass(frozen=True, eq=False)
class Scored:
    """Log-possibility as a falling function of a score."""

    score: Score
    curve: Curve

    def __call__(self, block: Block) -> Array:
        return self.curve(self.score(block))


# From a confidence level, or None for the average, to the log tail at each of the curve's knots.
Tails = Callable[[float | None], Array]


@dataclass(frozen=True, eq=False)
class ModelCheck:
    """An estimate's score, the tails that it has if the model is true, and what the rows say."""

    estimate: Estimate
    score: Score
    unit: float  # a typical score
    tails: Tails
    held_out: tuple[Array, Array] | None  # the rows' scores, increasing, and their weights
    log_p_value: float = 0.0

    def rejected(self, evidence: float = 1.0) -> bool:
        """Tell whether the rows contradict the model, if they are worth this share of as many."""
        return bool(evidence * self.log_p_value < np.log(MISFIT_LEVEL))

    def calibrated(self, confidence: float | None, share: float = 1.0) -> Scored:
        """Return the possibility that keeps the promise; without a `confidence`, on average.

        It spends only this `share` of the false alarms.
        """
        estimate, grid = self.estimate, knots(self.unit)
        promised = falling(self.tails(confidence) - np.log(share))
        if self.held_out is not None:
            ranked = log_tail_bound(grid, *self.held_out, confidence) - np.log(share)
            # However good the model looks, it may not deny rows that were seen.
            promised = np.maximum(promised, log_share_seen(grid, *self.held_out) - np.log(share))
            promised = guarded(promised, ranked, estimate, self.log_p_value)
            if estimate.may_lack_a_group:
                typical = float(weighted_quantile(*self.held_out, 0.5)) ** 2
                room = room_for_unseen_group(grid, typical, estimate.total, confidence)
                promised = np.maximum(promised, room)
        return Scored(self.score, Curve(self.unit, falling(promised)))


def check_model(estimate: Estimate, rows: Rows | None) -> ModelCheck:
    """Test the estimate against its complete training `rows`. Without those there is no guard."""
    k, d = estimate.mixture.means.shape
    unit = np.sqrt(d) + 1
    grid = knots(unit)
    score: Score
    tails: Tails
    if estimate.diagonal:
        estimate = estimate.merged()
        score, tails = LargestDeviation.of(estimate), partial(_featurewise_tails, grid, estimate)
    elif k == 1:
        score, tails = Depth(estimate.mixture), partial(_gaussian_tails, grid, estimate, d)
    else:
        score, tails = _mixture_score(grid, estimate)
    if rows is None:
        return ModelCheck(estimate, score, unit, tails, None)

    held_out = _held_out_scores(score, estimate, rows)
    if estimate.diagonal and k > 1:  # groups that were merged into one Gaussian need no test
        return ModelCheck(estimate, score, unit, tails, held_out, -np.inf)
    expected = _if_independent(tails(None), d) if estimate.diagonal else tails(None)
    log_p_value = log_misfit_p_value(estimate, rows, Curve(unit, falling(expected)), *held_out)
    return ModelCheck(estimate, score, unit, tails, held_out, log_p_value)


def _held_out_scores(score: Score, estimate: Estimate, rows: Rows) -> tuple[Array, Array]:
    if len(rows) > MERGED_ROWS and isinstance(score, Depth):  # they will be binned anyway
        score = Depth(replace(score.mixture, rough=True))
        estimate = replace(estimate, mixture=replace(estimate.mixture, rough=True))
    return collect_scores(rows, partial(score.held_out, estimate))


def _gaussian_tails(grid: Array, estimate: Estimate, d: int, confidence: float | None) -> Array:
    n = float(estimate.effective_rows[0])
    if confidence is None:
        return log_hotelling_tail(grid, n, d)
    return gaussian_tolerance(grid, n, d, confidence)


def _featurewise_tails(grid: Array, estimate: Estimate, confidence: float | None) -> Array:
    """Join the columns by Bonferroni's rule, which holds for any correlations."""
    d = estimate.mixture.n_features
    each = None if confidence is None else 1 - (1 - confidence) / d
    return np.log(d) + _gaussian_tails(grid, estimate, 1, each)


def _if_independent(log_sum_of_tails: Array, d: int) -> Array:
    """Turn Bonferroni's bound into the chance that any of d independent columns is as far out."""
    exact = np.log1p(-((1 - np.exp(log_sum_of_tails.clip(-30, np.log(d))) / d) ** d))
    return np.where(log_sum_of_tails > -30, exact, log_sum_of_tails)


def _mixture_score(grid: Array, estimate: Estimate) -> tuple[Depth, Tails]:
    """Widen each component for its own rows, and find the radii that stand for each depth."""
    mixture, d = estimate.mixture, estimate.mixture.n_features
    many = estimate.counts.max() > ROWS_PER_POINT * POINTS[0] and mixture.means.size <= SMALL_MODEL
    affordable = np.clip(MOST_WORK / mixture.means.size**2, FEWEST_POINTS, POINTS[bool(many)])
    n_points = 2 * int(affordable / 2)  # they come in opposite pairs
    rows = np.minimum(estimate.effective_rows, ROWS_PER_POINT * n_points)
    widening = scale_quantiles(rows, d, SCORE_WIDENING)[:, None]
    score = Depth(
        replace(
            mixture,
            covariances=mixture.covariances * widening[..., None] ** 2,
            whiteners=mixture.whiteners / widening[..., None],
        )
    )
    depths, radii = equivalent_radii(score, n_points, grid[-1])
    radii *= widening

    def tails(confidence: float | None) -> Array:
        if confidence is None:
            found = mixture_predictive(radii, estimate.counts, rows, d)
        else:
            found = mixture_tolerance(radii, estimate.counts, rows, d, confidence)
        # Gaussian tails are straight lines in the squared depth.
        return np.interp(grid**2, depths**2, found, left=0)

    return score, tails
