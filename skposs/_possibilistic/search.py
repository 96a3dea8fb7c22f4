"""Find a Gaussian mixture: several starts in one batch, and the number of components by BIC."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skposs._data.block import lifted_size
from skposs._data.rows import Rows
from skposs._data.weighted import weighted_quantile
from skposs._mixture.em import Fit, continue_em, run_em
from skposs._mixture.kmeans import kmeans
from skposs._mixture.large import fit_all_rows
from skposs._mixture.moments import moments_of
from skposs._mixture.structure import Structure
from skposs._typing import Array

# Rows on which starts compete: this many, or enough for each component's covariance.
SEARCH_ROWS = 2048
SEARCH_ROWS_PER_FEATURE = 6
# Iterations that tell a good start from a bad one.
TRIAL_ITERATIONS = 8
# Single columns tried as a view for k-means, and the sweep size past which they are not worth it.
COLUMN_VIEWS = 2
CHEAP_SWEEP = 2**23
# "auto" stops after this many sizes in a row have failed to lower the BIC.
PATIENCE = 2
# A component that lowers the BIC by less than this may be an accident (Kass and Raftery).
CLEAR_BIC_GAIN = 6.0
# Made-up rows, in units of d + 2, that keep a component from collapsing on a few real ones.
POOLING = 0.25


@dataclass(frozen=True)
class Search:
    """The search among mixtures with any of `sizes` components."""

    sizes: Sequence[int]
    diagonal: bool
    rng: np.random.Generator
    max_iter: int
    tol: float

    def fit(self, rows: Rows) -> Fit:
        """Return the best mixture, fitted on all rows."""
        wanted = SEARCH_ROWS_PER_FEATURE * rows.n_features * min(self.sizes[-1], 10)
        size = max(SEARCH_ROWS, wanted, 20 * self.sizes[-1])
        return fit_all_rows(rows, self.best, size, self.rng, max_iter=self.max_iter, tol=self.tol)

    def best(self, rows: Rows, noise: Array | None = None) -> Fit:
        """Search rows in memory. Those marked in `noise` start in a noise component."""
        best = self._best_of_size(rows, self.sizes[0], noise)
        for k in self.sizes[1:]:
            if k > best.mixture.n_clusters + PATIENCE:
                break
            best = min(best, self._best_of_size(rows, k, noise), key=lambda fit: float(fit.bic))
        return best

    def has_spare_component(self, rows: Rows, fit: Fit) -> bool:
        """Tell whether the rows show fewer groups than `fit` has components."""
        k = fit.mixture.n_clusters
        return k > 1 and bool(self._best_of_size(rows, k - 1, None).bic < fit.bic + CLEAR_BIC_GAIN)

    def _best_of_size(self, rows: Rows, k: int, noise: Array | None) -> Fit:
        structure = Structure(
            "diag" if self.diagonal else "full", pooling=POOLING, n_noise=int(noise is not None)
        )
        counts = rows.counts if noise is None else rows.counts * ~noise
        members = _starts(rows.block.Z, counts, k, self.rng)
        if noise is not None:
            strays = np.broadcast_to(np.maximum(noise, 1e-3), (len(members), 1, len(noise)))
            members = np.concatenate([members * (1 - strays), strays], axis=1)
        # EM crosses plateaus slowly, and on a sample patience is cheap.
        tol = self.tol / 10
        trials = min(TRIAL_ITERATIONS, self.max_iter)
        fits = run_em(rows, moments_of(rows.block, members), structure, max_iter=trials, tol=tol)
        # Equal fits differ by rounding alone, which must not choose between them.
        good = fits.log_likelihood >= fits.log_likelihood.max() - 1e-7 * rows.total
        return continue_em(rows, fits[good.argmax()], max_iter=self.max_iter, tol=tol)


def _starts(Z: Array, counts: Array, k: int, rng: np.random.Generator) -> Array:
    """Return memberships (starts, k, n): k-means on several views, and concentric shells."""
    d, n = Z.shape
    if k == 1:
        return np.ones((1, 1, n))
    Z = Z - Z @ counts[:, None] / counts.sum()
    starts = [kmeans(Z[None], counts, k, rng)]
    if n * k * lifted_size(d) <= CHEAP_SWEEP:
        if d > 1:
            starts.append(kmeans(_lumpiest_columns(Z, counts)[:, None], counts, k, rng, tries=2))
        radii = np.square(Z).sum(axis=0).round(9)
        edges = [weighted_quantile(radii, counts, 1 - 0.3**j) for j in range(1, k)]
        starts.append((np.searchsorted(edges, radii) == np.arange(k)[:, None])[None])
    return np.concatenate(starts)


def _lumpiest_columns(Z: Array, counts: Array) -> Array:
    """Return the centred columns nearest to having two values, by Pearson's inequality."""
    shares = counts / counts.sum()
    Z = Z / np.sqrt(Z**2 @ shares + 1e-100)[:, None]
    squares = Z * Z
    slack = (squares * squares) @ shares - ((squares * Z) @ shares) ** 2
    return Z[np.argsort(slack.round(6), kind="stable")[:COLUMN_VIEWS]]
