"""One feature's possibility distribution, calibrated on demand from a summary of its column."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from skposs._calibration.conformal import conformalize
from skposs._calibration.estimate import Estimate
from skposs._calibration.parametric import calibrate
from skposs._calibration.scores import Depth
from skposs._calibration.univariate import UnivariateMixture
from skposs._data.block import Block
from skposs._data.columns import Columns
from skposs._data.rows import Rows, Sums
from skposs._mixture.model import Mixture
from skposs._saving.records import saved_as
from skposs._typing import Array
from skposs.distributions import CalibratedMixture, Distribution

# Rows that a summary is made from, and values that it keeps for each column.
SUMMARIZED_ROWS = 4096
SUMMARY_VALUES = 512
# Values outside the sample's range are rounded up to these distances from it, in spreads.
STEPS_BEYOND = 2 ** np.arange(-3, 20, 0.5)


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
        """Calibrate the mixture with this feature's `means` and `stds` (k,), in user units."""
        weights = estimate.mixture.weights
        center, scale = weights @ means, weights @ stds
        variances = (stds / scale)[:, None, None] ** 2
        mixture = Mixture.gaussian(weights, ((means - center) / scale)[:, None], variances)
        estimate = replace(estimate, mixture=mixture, diagonal=False)
        columns = Columns.all_kept(center[None], scale[None])
        seen = self.counts[feature] > 0
        rows = Rows(self.values[feature, seen, None], columns, self.counts[feature, seen])
        calibrated = (
            conformalize(estimate, rows)
            if self.conformal
            else calibrate(estimate, rows if self.guard else None, self.confidence)[0]
        )
        assert isinstance(calibrated.score, Depth)
        stds = scale * np.sqrt(calibrated.score.mixture.covariances[:, 0, 0])
        if self.widening is not None:
            stds = stds * self.widening[feature]
        return CalibratedMixture(UnivariateMixture(weights, means, stds), calibrated.curve)


def fit_marginals(
    rows: Rows, conformal: bool, confidence: float | None, guard: bool, widening: Array
) -> Marginals:
    """Summarise the columns of the training rows, or of the held-out ones if `conformal`."""
    return Marginals(*summarize_columns(rows), conformal, confidence, guard, widening)


def summarize_columns(rows: Rows) -> tuple[Array, Array]:
    """Return values (p, m) and counts (p, m) that stand for each column, finest in the tails."""
    sample = rows.sample(SUMMARIZED_ROWS, np.random.default_rng(0))
    values = np.array(sample.X.T, dtype=float, order="C")
    order = np.argsort(values, axis=1)
    values, counts = np.take_along_axis(values, order, axis=1), sample.counts[order]
    counts = np.where(np.isnan(values), 0.0, counts)
    values = np.fmax.accumulate(values, axis=1)  # empty cells were sorted last, and count for none
    if len(sample) > SUMMARY_VALUES:
        spacing = np.sin(np.linspace(0, np.pi / 2, SUMMARY_VALUES + 1)) ** 2
        edges = np.unique(np.round(spacing * len(sample)).astype(int))
        values = values[:, (edges[:-1] + edges[1:]) // 2]
        counts = np.add.reduceat(counts, edges[:-1], axis=1)
    if len(sample) == len(rows):
        return values, counts
    # A far group too rare for the sample must still widen the cuts, so all rows are searched.
    columns, Z = rows.columns, sample.block.Z
    beyond = np.zeros((len(values), 2, len(STEPS_BEYOND)))
    (beyond[columns.kept],) = rows.sum(partial(_count_beyond, np.nanmin(Z, 1), np.nanmax(Z, 1)))
    beyond *= sample.total / rows.total
    steps = columns.scale[:, None] * STEPS_BEYOND
    return (
        np.hstack([values[:, :1] - steps[:, ::-1], values, values[:, -1:] + steps]),
        np.hstack([beyond[:, 0, ::-1], counts, beyond[:, 1]]),
    )


def _count_beyond(low: Array, high: Array, block: Block) -> Sums:
    """Count each column's values below `low` and above `high`, by their step: (d, 2, steps)."""
    Z, counts = block.Z, np.zeros((len(low), 2, len(STEPS_BEYOND)))
    outside = np.flatnonzero((low[:, None] > Z) | (high[:, None] < Z))
    column, row = np.divmod(outside, Z.shape[1])
    above, below = Z[column, row] - high[column], low[column] - Z[column, row]
    step = np.searchsorted(STEPS_BEYOND[:-1], np.maximum(above, below))
    weights = 1.0 if block.weights is None else block.weights[row]
    np.add.at(counts, (column, (above > 0).astype(int), step), weights)
    return (counts,)
