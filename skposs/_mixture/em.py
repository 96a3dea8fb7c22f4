"""The EM loop. Models differ only in their structure, which is the M-step."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skposs._data.rows import Rows
from skposs._mixture.e_step import Moments, expect, expected_log_likelihood
from skposs._mixture.m_step import Structure
from skposs._mixture.model import Batched, Mixture
from skposs._typing import Array


@dataclass(frozen=True, eq=False)
class Fit(Batched):
    """Where EM stopped: a mixture, with the moments and log-likelihood of the rows under it."""

    mixture: Mixture
    moments: Moments
    log_likelihood: Array  # (...), summed over the rows, in working coordinates
    converged: Array  # (...)
    n_iter: int
    n_rows: float
    structure: Structure

    @property
    def n_parameters(self) -> Array:
        """(...): the number of free parameters."""
        q, d = self.mixture.n_clusters, self.mixture.n_features
        return self.structure.n_parameters(q, d, self.moments.counts[..., q:])

    @cached_property
    def bic(self) -> Array:
        """(...): the Bayesian information criterion in working coordinates; lower is better."""
        return bic(self.log_likelihood, self.n_parameters, self.n_rows)


def bic(log_likelihood: Array | float, n_parameters: Array | float, n_rows: float) -> Array:
    """Return the Bayesian information criterion."""
    return n_parameters * np.log(n_rows) - 2 * log_likelihood


def likeliest(structures: Iterable[Structure], moments: Moments) -> Structure:
    """Return the structure with the best BIC on unbatched moments, which needs no pass.

    The moments bound each structure's likelihood from below. Of equals, the first wins.
    """
    (k, d), n_rows = moments.means.shape, moments.counts.sum()

    def expected_bic(structure: Structure) -> float:
        log_likelihood = expected_log_likelihood(structure(moments), moments)
        size = structure.n_parameters(k - structure.n_noise, d)
        return round(float(bic(log_likelihood, size, n_rows)), 3)

    return min(structures, key=expected_bic)


def run_em(
    rows: Rows,
    start: Moments,
    structure: Structure,
    *,
    max_iter: int,
    tol: float,
    previous: Array | float = -np.inf,
) -> Fit:
    """Alternate M- and E-steps until no member's mean log-likelihood moves by `tol`.

    `previous` is the log-likelihood that came with `start`, if an E-step on these rows gave it.
    """
    moments, n_iter = start, 0
    while True:
        mixture = structure(moments)
        del moments  # on a wide table, these two records are most of the memory
        moments, log_likelihood = expect(rows, mixture)
        converged = np.abs(log_likelihood - previous) < tol * rows.total
        previous, n_iter = log_likelihood, n_iter + 1
        if converged.all() or n_iter >= max_iter:
            mixture = replace(mixture)  # without its caches, which are as large as it is
            return Fit(mixture, moments, log_likelihood, converged, n_iter, rows.total, structure)
        del mixture


def continue_em(rows: Rows, fit: Fit, *, max_iter: int, tol: float) -> Fit:
    """Go on from `fit`, on rows that may be more than it has seen."""
    if rows.total == fit.n_rows:
        start, previous = fit.moments, fit.log_likelihood
    else:
        # Scaled counts keep the M-step's priors as weak as they will be on these rows.
        counts = fit.moments.counts * (rows.total / fit.n_rows)
        start, previous = replace(fit.moments, counts=counts), np.array(-np.inf)
    structure = fit.structure
    del fit  # so that its mixture can go, unless the caller keeps it
    return run_em(rows, start, structure, max_iter=max_iter, tol=tol, previous=previous)
