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
from skposs._calibration.parametric import ModelCheck, Scored, check_model
from skposs._calibration.ranks import log_tail_bound
from skposs._calibration.rarity import Rarity, fit_rarity
from skposs._data.rows import Rows
from skposs._data.splits import halves
from skposs._data.weighted import weighted_quantile
from skposs._data.wild import wild_rows
from skposs._mixture.completion import completed, completed_at_low_rank, observed_share
from skposs._mixture.model import Mixture
from skposs._typing import Array
from skposs.distributions import Tabulated

# Where a distance is blunt to one column's fault, among very many columns or after widening for
# dependence, this share of the false alarms goes to the column that is farthest out.
SINGLE_COLUMN_SHARE = 0.1
# Among dependent rows such a column's variance counts this many times, for drift it has not shown.
HIDDEN_DRIFT = 2.0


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

    @property
    def by_ranks(self) -> bool:
        """Whether the rows have a say beside the model."""
        return self.guard or self.conformal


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
    widening = np.ones(len(columns.center)) if dependence is None else dependence.widening(columns)

    rarity = Rarity.of_laws(columns)
    if promise.method in ("box", "trapezoid"):
        paper = paper_method(promise.method, estimate, columns, promise.confidence_level, widening)
        alarm = Alarm([paper], rarity, estimate)
    else:
        rarity = fit_rarity(rows, promise.confidence) if promise.by_ranks else rarity
        # One component's marginals are order statistics, for which no row need be held out.
        ranked = rows if len(estimate.counts) == 1 else held
        terms = promise.conformal, promise.confidence, promise.guard
        alarm = Alarm([], rarity, estimate, fit_marginals(ranked, *terms, widening))
        if rows.has_holes:
            fitted, held = _completed(fitted, held, estimate, promise.conformal)
        alarm = _with_parts(alarm, fitted, held, promise, dependence)
    if dependence is None:
        return alarm
    return replace(alarm, explained=(alarm.explained or estimate).widened(dependence.extra))


def _with_parts(
    alarm: Alarm, fitted: Rows, held: Rows, promise: Promise, dependence: Dependence | None
) -> Alarm:
    """Test the small mixture against complete rows, and choose what scores new ones."""
    estimate, columns = alarm.estimate, fitted.columns
    rare = np.isin(columns.kept, alarm.rarity.flags[alarm.rarity.rare])
    if rare.all():  # the rule for rare values is all there is
        return replace(alarm, misfit=promise.guard)
    wide = estimate.diagonal
    plain = estimate.widened(np.diag(FLAT * rare)) if wide and rare.any() else estimate
    check = check_model(plain, fitted if promise.guard else None)
    misfit = check.rejected(1.0 if dependence is None else dependence.evidence)
    blunt = misfit or (promise.guard and wide)
    alarm = replace(alarm, misfit=misfit, explained=_as_cells(estimate, fitted) if blunt else None)

    if len(rare) == 1 and promise.by_ranks:  # one column alarms exactly outside its limits
        feature = int(columns.kept[0])
        if isinstance(limits := alarm.marginal(columns, feature, "both"), Tabulated):
            return replace(alarm, parts=[Featurewise([feature], [limits])])

    unexamined = dependence is not None and not dependence.examined_all
    by_cells = blunt or (promise.guard and (rare.any() or unexamined))
    # Many cells would trace the very path that dependent rows happened to take.
    many = promise.any_count and dependence is None
    watched = promise.guard and not promise.conformal and (wide or dependence is not None)
    share = 1 - SINGLE_COLUMN_SHARE * watched
    main: Scored | Conformal
    if promise.conformal:
        score = fit_cells(fitted, rare, estimate.mixture, many) if by_cells and not wide else None
        main = conformalize(plain, held, score)
    elif by_cells:
        main = _by_cells(estimate, fitted, rare, many, promise.confidence, share)
    else:
        main = check.calibrated(promise.confidence, share)
    if dependence is not None:
        main = replace(main, score=main.score.widened(dependence.extra))
    if not watched:
        return replace(alarm, parts=[main])
    if not wide:
        check = check_model(replace(estimate.widened(np.diag(FLAT * rare)), diagonal=True), fitted)
    growth = 0.0 if dependence is None else HIDDEN_DRIFT * (1 + dependence.growth) - 1
    return replace(alarm, parts=[main, _by_columns(check, promise.confidence, growth)])


def _by_cells(
    estimate: Estimate, rows: Rows, rare: Array, many: bool, confidence: float | None, share: float
) -> Scored:
    """Bound the cells' score by its cross-fitted ranks, within this `share` of the false alarms."""
    score, held_out = cross_fit_cells(rows, rare, estimate.mixture, many)
    typical = float(weighted_quantile(*held_out, 0.5))
    grid = knots(typical + 1)
    bound = log_tail_bound(grid, *held_out, confidence, centered=True) - np.log(share)
    if estimate.may_lack_a_group:
        room = room_for_unseen_group(grid, typical**2, estimate.total, confidence)
        bound = np.maximum(bound, room)
    return Scored(score, Curve(typical + 1, falling(bound)))


def _by_columns(check: ModelCheck, confidence: float | None, growth: Array | float) -> Scored:
    """Calibrate the largest deviation of any column, and let each one's variance grow."""
    scored = check.calibrated(confidence, SINGLE_COLUMN_SHARE)
    extra = np.diag(growth * check.estimate.mixture.covariances[0].diagonal())
    return replace(scored, score=scored.score.widened(extra))


def _as_cells(estimate: Estimate, rows: Rows) -> Estimate | None:
    """Refit the small mixture as cells, if it lacks correlations or a wild row blinds it."""
    sample = rows.sample(FITTED_ROWS, np.random.default_rng(0))
    if not estimate.diagonal and not wild_rows(sample.block.Z, sample.counts).any():
        return None
    no_flags = np.zeros(rows.n_features, bool)
    mixture = fit_cells(completed(sample), no_flags, estimate.mixture, False).mixture
    counts = np.full(len(mixture.weights), estimate.total)
    return replace(estimate, mixture=mixture, counts=counts, purity=np.ones(len(counts)))


def _completed(fitted: Rows, held: Rows, estimate: Estimate, conformal: bool) -> tuple[Rows, Rows]:
    """Fill the holes by a draw, and count the rows for only what was observed of them.

    With its holes, a training row would score too low to stand for a whole new one. Draws lack the
    estimate's error, so they are widened by it; twice for rows that the estimate has not seen.
    """

    def counted(filled: Rows, rows: Rows) -> Rows:
        return replace(filled, weights=filled.counts * observed_share(rows))

    if estimate.diagonal and not conformal and len(fitted) <= FITTED_ROWS:
        fitted = counted(completed_at_low_rank(fitted), fitted)
        return fitted, fitted
    mixture, m = estimate.mixture, estimate.covariance_rows[:, None, None]
    d = 1 if estimate.diagonal else mixture.n_features
    if not estimate.diagonal and (cells := _as_cells(estimate, fitted)):
        mixture, m = cells.mixture, m.max()

    def drawn(rows: Rows, times: int) -> Rows:
        covariances = mixture.covariances * (m / np.maximum(m - d - 2, m / 3)) ** times
        wider = Mixture.gaussian(mixture.weights, mixture.means, covariances)
        return counted(completed(rows, wider), rows)

    fitted = drawn(fitted, 1)
    return fitted, drawn(held, 2) if conformal else fitted
