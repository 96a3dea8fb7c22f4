"""One column's possibility distribution, calibrated on demand from a summary of its values."""

from dataclasses import dataclass, replace

import numpy as np

from skposs._alarms.limits import RATES, Terms, conformal_limits, gaussian_limits, guarded_limits
from skposs._alarms.summary import SUMMARIZED_ROWS, summarize_columns
from skposs._calibration.conformal import conformalize
from skposs._calibration.estimate import Estimate
from skposs._calibration.guard import room_for_unseen_group
from skposs._calibration.parametric import check_model
from skposs._calibration.scores import Depth
from skposs._calibration.univariate import UnivariateMixture
from skposs._data.columns import Columns
from skposs._data.rows import Rows
from skposs._data.weighted import distinct_values
from skposs._mixture.model import Mixture
from skposs._saving.records import saved_as
from skposs._typing import Array
from skposs.distributions import CalibratedMixture, Distribution, Tabulated

# A valley is a gap if its density is below this share of the peaks on both of its sides.
GAP_DEPTH = 1 / 3
# A component with fewer rows than this is a stray value or two, which the limits handle better.
FEWEST_IN_GROUP = 2.5
# Where there are gaps, the limits of the column as a whole spend this share of the rate.
OUTER_SHARE = 0.1
# Where a mixture is tabulated, in each component's spreads: 0.15 apart, and sparser far out.
KNOTS = 3 * np.sinh(np.linspace(-8, 8, 321))


@saved_as("marginals")
@dataclass(frozen=True, eq=False)
class Marginals:
    """Each column's sorted values with their counts, and the promise to keep on them."""

    values: Array  # (p, m), in the user's units
    counts: Array  # (p, m)
    conformal: bool
    confidence: float | None
    guard: bool
    widening: Array | None = None  # (p,): the growth of each spread that dependent rows call for

    def distribution(
        self, feature: int, estimate: Estimate, means: Array, stds: Array, side: str = "both"
    ) -> Distribution:
        """Return the distribution of a column whose components have these `means` and `stds` (k,).

        Under the guard it is a `Tabulated` one, but for the conformal method on a column with gaps.
        """
        seen = self.counts[feature] > 0
        values, counts = distinct_values(self.values[feature, seen], self.counts[feature, seen])
        if not len(values):  # every value is in rows that were not summarised
            return Tabulated(means[:1], np.zeros(1), (0.0, 0.0))
        if counts.sum() < min(estimate.total, SUMMARIZED_ROWS) - 1e-6:  # it has empty cells
            estimate = replace(estimate, counts=estimate.counts * (counts.sum() / estimate.total))
        widening = 1.0 if self.widening is None else float(self.widening[feature])
        terms = Terms(side, self.confidence, widening)
        mixture = UnivariateMixture(estimate.mixture.weights, means, stds)
        gaps = side == "both" and _has_gap(mixture, estimate.counts)

        if self.conformal:
            if gaps:
                return self._level_sets(mixture, estimate, values, counts, widening)
            return conformal_limits(values, counts, terms)
        if not self.guard and side == "both":
            return self._level_sets(mixture, estimate, values, counts, widening)
        if not self.guard and len(means) == 1:
            return gaussian_limits(means[0], stds[0], float(estimate.effective_rows[0]), terms)
        if estimate.may_lack_a_group:
            terms = replace(terms, room=_room(estimate.total, self.confidence))
        limits = guarded_limits(values, counts, terms)
        if gaps:
            level_sets = self._level_sets(mixture, estimate, values, counts, widening)
            return _within(limits, level_sets, mixture)
        return limits

    def _level_sets(
        self,
        column: UnivariateMixture,
        estimate: Estimate,
        values: Array,
        counts: Array,
        widening: float,
    ) -> CalibratedMixture:
        """Calibrate the density of the `column`'s mixture, as the alarm does with several."""
        weights, means, stds = column.weights, column.means, column.stds
        center, scale = weights @ means, weights @ stds
        variances = (stds / scale)[:, None, None] ** 2
        mixture = Mixture.gaussian(weights, ((means - center) / scale)[:, None], variances)
        estimate = replace(estimate, mixture=mixture, diagonal=False)
        rows = Rows(values[:, None], Columns.all_kept(center[None], scale[None]), counts)
        calibrated = (
            conformalize(estimate, rows)
            if self.conformal
            else check_model(estimate, rows if self.guard else None).calibrated(self.confidence)
        )
        assert isinstance(calibrated.score, Depth)
        stds = widening * scale * np.sqrt(calibrated.score.mixture.covariances[:, 0, 0])
        return CalibratedMixture(UnivariateMixture(weights, means, stds), calibrated.curve)


def fit_marginals(
    rows: Rows, conformal: bool, confidence: float | None, guard: bool, widening: Array
) -> Marginals:
    """Summarise the columns of the training rows, or of the held-out ones if `conformal`."""
    return Marginals(*summarize_columns(rows), conformal, confidence, guard, widening)


def _has_gap(mixture: UnivariateMixture, counts: Array) -> bool:
    """Tell whether the components are groups with room between them, and not just a shape."""
    groups = counts >= FEWEST_IN_GROUP
    if groups.sum() < 2:
        return False
    mixture = UnivariateMixture(
        mixture.weights[groups], mixture.means[groups], mixture.stds[groups]
    )
    levels = -(mixture.depth(mixture.turning_points) ** 2) / 2
    left, right = np.maximum.accumulate(levels), np.maximum.accumulate(levels[::-1])[::-1]
    return bool((levels < np.minimum(left, right) + np.log(GAP_DEPTH)).any())


def _room(n: float, confidence: float | None) -> Array:
    """Return the standard deviations that each rate must reach, lest a group be missing."""
    grid = np.geomspace(1, 100, 64)
    log_rates = room_for_unseen_group(grid, 1, n, confidence)
    return np.interp(-np.log(RATES), -log_rates, grid, left=-np.inf)


def _within(limits: Tabulated, level_sets: Distribution, mixture: UnivariateMixture) -> Tabulated:
    """Intersect the two, sharing the rate by Bonferroni's rule.

    The level sets give the gaps. The limits keep a wide component from reaching past zero, or
    past the other end of the column.
    """
    around = mixture.means[:, None] + mixture.stds[:, None] * KNOTS
    knots = np.unique(np.r_[limits._turning_points, mixture.turning_points, around.ravel()])
    log_possibilities = np.minimum(
        level_sets.log_possibility(knots) - np.log1p(-OUTER_SHARE),
        limits.log_possibility(knots) - np.log(OUTER_SHARE),
    )
    return Tabulated(knots, np.minimum(log_possibilities, 0), limits.decays)
