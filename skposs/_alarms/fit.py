"""From healthy rows to an alarm: the small mixture, a score, its calibration, and widening."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from skposs._alarms.alarm import Alarm, column_moments
from skposs._alarms.cells import cross_fit_cells, fit_cells
from skposs._alarms.dependence import Dependence
from skposs._alarms.featurewise import Featurewise
from skposs._alarms.marginals import fit_marginals
from skposs._calibration.conformal import Conformal, conformalize
from skposs._calibration.curve import Curve, falling, knots
from skposs._calibration.estimate import Estimate
from skposs._calibration.guard import room_for_unseen_group
from skposs._calibration.parametric import Scored, calibrate
from skposs._calibration.ranks import log_tail_bound, rank_scores
from skposs._calibration.rarity import Rarity, fit_rarity
from skposs._calibration.scores import Depth, collect_scores
from skposs._data.columns import Columns
from skposs._data.rows import Rows
from skposs._data.splits import halves
from skposs._data.weighted import weighted_quantile
from skposs._typing import Array
from skposs.distributions import gaussian_box, mixture_trapezoid

# On a wide table, this share of the false alarms goes to the one column that is farthest out.
SINGLE_COLUMN_SHARE = 0.25
VARIANT = "B"


@dataclass(frozen=True)
class Promise:
    """The estimator's parameters that say what the answer must hold to."""

    method: str
    confidence_level: float
    guard: bool
    any_count: bool  # the number of components is left to the rows

    @property
    def confidence(self) -> float | None:
        """The share of samples in which the rate must hold; None if it holds on average."""
        return self.confidence_level if self.method == "tolerance" else None


def fit_alarm(
    rows: Rows,
    estimate_components: Callable[[Rows], Estimate],
    promise: Promise,
    dependence: Dependence | None,
) -> tuple[Alarm, bool]:
    """Return the alarm, and whether the rows reject the small mixture."""
    conformal = promise.method == "conformal"
    fitted, held = halves(rows) if conformal else (rows, rows)
    estimate = estimate_components(fitted)
    # A new row is scored at its own value, whatever ties the training rows had.
    columns = rows.columns.exact
    rows, fitted, held = (replace(each, columns=columns) for each in (rows, fitted, held))
    widening = np.ones(len(columns.center))
    if dependence is not None:
        widening[columns.redundant] = np.sqrt(1 + dependence.growth.max())
        widening[columns.kept] = np.sqrt(1 + dependence.growth)
    if promise.method in ("box", "trapezoid"):
        paper = _paper_method(estimate, columns, promise, widening)
        return Alarm([paper], [1], Rarity.of_laws(columns), estimate, None, None), False

    guarded = promise.guard or conformal
    rarity = fit_rarity(rows, promise.confidence) if guarded else Rarity.of_laws(columns)
    rare = np.isin(columns.kept, rarity.flags[rarity.rare])
    marginals = fit_marginals(held, conformal, promise.confidence, promise.guard, widening)
    if rare.all():
        return Alarm([], [], rarity, estimate, None, marginals), True

    plain = _ignoring(estimate, rare) if estimate.diagonal else estimate
    model, misfit = calibrate(plain, fitted if promise.guard else None, promise.confidence)
    parts: list[Scored | Conformal] = [conformalize(plain, held) if conformal else model]
    shares, explained = [1.0], estimate
    wanted = misfit or rare.any() or estimate.diagonal
    if dependence is not None:
        wanted = (
            (VARIANT == "B" and wanted)
            or VARIANT == "C"
            or rare.any()
            or estimate.diagonal
            or not dependence.complete
        )
    if promise.guard and wanted:
        sharp = _sharp(fitted, held, estimate, rare, promise)
        if estimate.diagonal:
            parts, shares = [sharp, *parts], [1 - SINGLE_COLUMN_SHARE, SINGLE_COLUMN_SHARE]
        else:
            parts = [sharp]
    if dependence is not None:
        parts = [part.widened(dependence.extra) for part in parts]
        explained = replace(
            estimate, mixture=Depth(estimate.mixture).widened(dependence.extra).mixture
        )
    return Alarm(
        parts, shares, rarity, estimate, None if explained is estimate else explained, marginals
    ), misfit


def _ignoring(estimate: Estimate, rare: Array) -> Estimate:
    return replace(estimate, mixture=Depth(estimate.mixture).widened(np.diag(1e6 * rare)).mixture)


def _sharp(
    fitted: Rows, held: Rows, estimate: Estimate, rare: Array, promise: Promise
) -> Scored | Conformal:
    """Return the possibility of the cells' score."""
    components = None if promise.any_count else estimate.mixture
    if promise.method == "conformal":
        score = fit_cells(fitted, rare, components)
        return Conformal(score, rank_scores(*collect_scores(held, score)))
    score, held_out = cross_fit_cells(fitted, rare, components)
    typical = float(weighted_quantile(*held_out, 0.5))
    grid = knots(typical + 1)
    bound = log_tail_bound(grid, *held_out, promise.confidence)
    if estimate.may_lack_a_group:
        room = room_for_unseen_group(grid, typical**2, estimate.total, promise.confidence)
        bound = np.maximum(bound, room)
    return Scored(score, Curve(typical + 1, falling(bound)))


def _paper_method(
    estimate: Estimate, columns: Columns, promise: Promise, widening: Array
) -> Featurewise:
    """Return the first paper's distribution of each column that varies."""
    features, distributions = [], []
    options = {"n_samples": estimate.total, "confidence_level": promise.confidence_level}
    for feature, factor in enumerate(widening):
        means, stds = column_moments(estimate, columns, feature)
        if stds.any():
            features.append(feature)
            distributions.append(
                gaussian_box(means[0], factor * stds[0], **options)
                if promise.method == "box"
                else mixture_trapezoid(estimate.mixture.weights, means, factor * stds, **options)
            )
    return Featurewise(features, distributions)
