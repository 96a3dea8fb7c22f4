"""From healthy rows to an alarm: the small mixture, a score, its calibration, and any widening."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from skposs._alarms.alarm import Alarm
from skposs._alarms.cells import FITTED_ROWS, FLAT, cross_fit_cells, fit_cells
from skposs._alarms.dependence import Dependence
from skposs._alarms.featurewise import Featurewise, paper_method
from skposs._alarms.marginals import fit_marginals
from skposs._calibration.conformal import Conformal, conformalize
from skposs._calibration.curve import Curve, falling, knots
from skposs._calibration.estimate import Estimate
from skposs._calibration.guard import room_for_unseen_group
from skposs._calibration.parametric import Scored, check_model
from skposs._calibration.ranks import log_tail_bound
from skposs._calibration.rarity import Rarity, fit_rarity
from skposs._data.rows import Rows
from skposs._data.splits import halves
from skposs._data.weighted import weighted_quantile
from skposs._data.wild import wild_rows
from skposs._mixture.completion import completed, observed_share
from skposs._mixture.model import Mixture
from skposs._typing import Array
from skposs.distributions import Tabulated

# On a wide table, this share of the false alarms goes to the one column that is farthest out.
SINGLE_COLUMN_SHARE = 0.1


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

    @property
    def conformal(self) -> bool:
        """Whether half of the rows are kept out of the fit, to rank new ones."""
        return self.method == "conformal"


def fit_alarm(
    rows: Rows,
    estimate_components: Callable[[Rows], Estimate],
    promise: Promise,
    dependence: Dependence | None,
) -> Alarm:
    """Fit the small mixture, and give it or a sharper score the possibilities that it can keep."""
    fitted, held = halves(rows) if promise.conformal else (rows, rows)
    estimate = estimate_components(fitted)
    # A new row is scored at its own value, whatever ties the training rows had.
    columns = rows.columns.exact
    rows, fitted, held = (replace(each, columns=columns) for each in (rows, fitted, held))
    widening = np.ones(len(columns.center))
    if dependence is not None:
        widening[columns.redundant] = np.sqrt(1 + dependence.growth.max())
        widening[columns.kept] = np.sqrt(1 + dependence.growth)
    if promise.method in ("box", "trapezoid"):
        paper = paper_method(promise.method, estimate, columns, promise.confidence_level, widening)
        return Alarm([paper], Rarity.of_laws(columns), estimate)

    guarded = promise.guard or promise.conformal
    rarity = fit_rarity(rows, promise.confidence) if guarded else Rarity.of_laws(columns)
    # One component's marginals are order statistics, for which no row need be held out.
    ranked = rows if len(estimate.counts) == 1 else held
    marginals = fit_marginals(
        ranked, promise.conformal, promise.confidence, promise.guard, widening
    )
    alarm = Alarm([], rarity, estimate, marginals)
    rare = np.isin(columns.kept, rarity.flags[rarity.rare])
    if rare.all():
        return replace(alarm, misfit=promise.guard)

    fitted = _completed(fitted, estimate)
    if len(rare) == 1 and guarded:
        feature = int(columns.kept[0])
        marginal = alarm.marginal(columns, feature, "both")
        if isinstance(marginal, Tabulated):
            parts = [Featurewise([feature], [marginal])]
            misfit = promise.guard and check_model(estimate, fitted).rejected(_evidence(dependence))
            return replace(alarm, parts=parts, misfit=misfit)
    held = _completed(held, estimate, unseen=True) if promise.conformal else fitted
    return _with_score(alarm, fitted, held, rare, promise, dependence)


def _with_score(
    alarm: Alarm,
    fitted: Rows,
    held: Rows,
    rare: Array,
    promise: Promise,
    dependence: Dependence | None,
) -> Alarm:
    """Score rows by the small mixture where that will do, and otherwise by cells."""
    estimate = explained = alarm.estimate
    wide = estimate.diagonal
    plain = estimate.widened(np.diag(FLAT * rare)) if wide else estimate
    check = check_model(plain, fitted if promise.guard else None)
    misfit = check.rejected(_evidence(dependence))
    unexamined = dependence is not None and not dependence.examined_all
    by_cells = promise.guard and (misfit or rare.any() or wide or unexamined)
    # Many cells would trace the very path that dependent rows happened to take.
    many = promise.any_count and dependence is None
    parts: list[Scored | Conformal]
    if promise.conformal:
        score = fit_cells(fitted, rare, estimate.mixture, many) if by_cells and not wide else None
        parts = [conformalize(plain, held, score)]
    elif not by_cells:
        parts = [check.calibrated(promise.confidence)]
    else:
        # Among very many columns one wild value barely moves a distance, so each is watched too.
        share = SINGLE_COLUMN_SHARE if wide else 0.0
        parts = [_calibrated_cells(estimate, fitted, rare, many, promise, 1 - share)]
        parts += [check.calibrated(promise.confidence, share)] if wide else []
    if by_cells:
        explained = _for_explaining(estimate, fitted)
    if dependence is not None:
        parts = [replace(part, score=part.score.widened(dependence.extra)) for part in parts]
        explained = explained.widened(dependence.extra)
    kept = None if explained is estimate else explained
    return replace(alarm, parts=parts, explained=kept, misfit=misfit)


def _calibrated_cells(
    estimate: Estimate,
    rows: Rows,
    rare: Array,
    many: bool,
    promise: Promise,
    share: float,
) -> Scored:
    """Return the possibility of the cells' score, which spends this `share` of the false alarms."""
    score, held_out = cross_fit_cells(rows, rare, estimate.mixture, many)
    typical = float(weighted_quantile(*held_out, 0.5))
    grid = knots(typical + 1)
    bound = log_tail_bound(grid, *held_out, promise.confidence, centered=True) - np.log(share)
    if estimate.may_lack_a_group:
        room = room_for_unseen_group(grid, typical**2, estimate.total, promise.confidence)
        bound = np.maximum(bound, room)
    return Scored(score, Curve(typical + 1, falling(bound)))


def _evidence(dependence: Dependence | None) -> float:
    return 1.0 if dependence is None else dependence.evidence


def _for_explaining(estimate: Estimate, rows: Rows) -> Estimate:
    """Return the small mixture; refitted as cells if it lacks correlations or has wild rows."""
    sample = rows.sample(FITTED_ROWS, np.random.default_rng(0))
    if not estimate.diagonal and not wild_rows(sample.block.Z, sample.counts).any():
        return estimate
    mixture = fit_cells(sample, np.zeros(rows.n_features, bool), estimate.mixture, False).mixture
    counts = np.full(len(mixture.weights), estimate.total)
    return replace(estimate, mixture=mixture, counts=counts, purity=np.ones(len(counts)))


def _completed(rows: Rows, estimate: Estimate, *, unseen: bool = False) -> Rows:
    """Fill the holes by a draw, and count the rows for only what was observed of them.

    With its holes, a training row would score too low to stand for a whole new one. Draws lack the
    estimate's error, so they are widened by it; twice for rows that the estimate has not seen.
    """
    if not rows.has_holes:
        return rows
    mixture, m = estimate.mixture, estimate.covariance_rows[:, None, None]
    d = 1 if estimate.diagonal else mixture.n_features
    inflation = (m / np.maximum(m - d - 2, m / 3)) ** (2 if unseen else 1)
    wider = Mixture.gaussian(mixture.weights, mixture.means, mixture.covariances * inflation)
    filled = completed(rows, wider)
    return replace(filled, weights=filled.counts * observed_share(rows))
