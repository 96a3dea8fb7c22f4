"""Find the gross errors among training rows: those that a fit to the clean ones rules out."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import betaincinv

from skposs._calibration.estimate import Estimate, estimate_from, too_few_rows
from skposs._calibration.scores import LargestDeviation
from skposs._data.block import Block
from skposs._data.rows import Rows
from skposs._data.weighted import weighted_quantile
from skposs._mixture.e_step import moments_of
from skposs._search.bulk import concentrate
from skposs._search.density import SEARCH_ROWS, Search
from skposs._typing import Array

# The chance that a table of Gaussian rows loses any.
FALSE_ERROR_RATE = 0.01
MOST_GROWTH_STEPS = 20
# A row starts as noise if its neighbours lie this many times farther off than is typical.
ISOLATION = 3.0
# The neighbour that is looked at, as a share of the rows and at least: smaller clumps are errors.
NEIGHBOUR = (0.02, 4)
NEIGHBOUR_POOL = 512


@dataclass(frozen=True, eq=False)
class ErrorTest:
    """An estimate from the clean rows, and the chance below which it calls a row an error."""

    estimate: Estimate
    rate: float

    def __call__(self, block: Block) -> Array:
        """Mark the rows that every component would give less often than `rate`."""
        estimate, rate = self.estimate, self.rate
        mixture, rows = estimate.mixture, estimate.covariance_rows[:, None]
        d = mixture.n_features
        if estimate.diagonal:
            stds = 1 / np.einsum("kii->ki", mixture.whiteners)
            scores = map(LargestDeviation, mixture.means[..., None], stds[..., None])
            distances, rate, d = np.array([score(block) ** 2 for score in scores]), rate / d, 1
        else:
            distances = mixture.distances(block)
        # Hotelling's quantile.
        limits = (1 / betaincinv((rows - d) / 2, d / 2, rate) - 1) * (rows - 1 / rows)
        return (distances > limits).all(axis=0)

    def widened(self, extra: Array) -> "ErrorTest":
        """Return the test with `extra` (d, d) added to every covariance."""
        extra = np.diag(np.diag(extra)) if self.estimate.diagonal else extra
        return replace(self, estimate=self.estimate.widened(extra))


def gaussian_error_test(rows: Rows) -> ErrorTest:
    """Return the test against one Gaussian, grown from the most concentrated half of the rows."""
    size = max(SEARCH_ROWS[0], 10 * rows.n_features)
    sample = rows.sample(size, np.random.default_rng(0))
    diagonal = too_few_rows(min(len(sample), sample.total) / 2, sample.n_features)
    majority = 0.5 + 1 / max(sample.total, 2)
    clean = concentrate(sample.block.Z, sample.counts, majority)[0]
    return _grown_test(rows, sample, np.ones((1, len(sample))), clean, diagonal)


def mixture_error_test(rows: Rows, search: Search) -> ErrorTest:
    """Return the test against a mixture that was fitted beside a noise component."""
    sample = rows.sample(max(SEARCH_ROWS[0], 20 * rows.n_features), search.rng)
    if search.sizes[-1] == 1 or too_few_rows(min(len(sample), sample.total) / 2, rows.n_features):
        return gaussian_error_test(rows)
    mixture = search.best(sample, _isolated(sample, search.rng)).mixture
    noise = mixture.posterior(sample.block)[0][-1]
    clean = noise <= max(0.5, weighted_quantile(noise, sample.counts, 0.5))
    members = mixture.select(np.arange(mixture.n_clusters)).posterior(sample.block)[0]
    return _grown_test(rows, sample, members, clean, search.diagonal)


def _grown_test(
    rows: Rows, sample: Rows, members: Array, clean: Array, diagonal: bool
) -> ErrorTest:
    """Refit on the clean rows and admit all that are plausible, until none is left to admit."""
    plain = replace(sample, columns=sample.columns.exact).block
    rate = FALSE_ERROR_RATE / rows.total
    for _ in range(MOST_GROWTH_STEPS):
        test = ErrorTest(_estimate(sample.block, members * clean, diagonal), rate)
        grown = clean | ~test(plain)
        if (grown == clean).all():
            break
        clean = grown
    return test


def _estimate(block: Block, members: Array, diagonal: bool) -> Estimate:
    return estimate_from(moments_of(block, members), np.ones(len(members)), diagonal=diagonal)


def _isolated(rows: Rows, rng: np.random.Generator) -> Array:
    """Mark the rows that have no close neighbours."""
    pool = rows.sample(NEIGHBOUR_POOL, rng)
    distances = cdist(rows.block.Z.T, pool.block.Z.T)
    share = min(max(NEIGHBOUR[0], NEIGHBOUR[1] / pool.total), 0.5)
    reach = weighted_quantile(distances, pool.counts, share)
    if not reach.any():
        return np.zeros(len(rows), bool)
    return reach > ISOLATION * weighted_quantile(reach[reach > 0], rows.counts[reach > 0], 0.5)
