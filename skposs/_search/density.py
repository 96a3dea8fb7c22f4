"""Find a Gaussian mixture: several starts in one batch, and the number of components by BIC."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skposs._data.block import lifted_size
from skposs._data.rows import Rows
from skposs._mixture.e_step import moments_of
from skposs._mixture.em import Fit, bic, continue_em, run_em
from skposs._mixture.linalg import average, whitening
from skposs._mixture.m_step import Structure
from skposs._search.large import SURVEY_ROWS, fit_all_rows
from skposs._search.partitions import CHEAP_SWEEP, is_cheap, starting_memberships
from skposs._typing import Array

# The fewest and the most rows on which starts compete.
SEARCH_ROWS = (4096, 16_384)
TYPICAL_COMPONENTS = 8
SEARCH_ROWS_PER_FEATURE = 25
# Iterations that tell a good start from a bad one.
TRIAL_ITERATIONS = 20
# How much finer than `tol` a sample is fitted: as a rule, and as the one start for a large table.
FINER_TOL = (10, 40)
# "auto" stops after this many sizes in a row have failed to lower the BIC.
PATIENCE = 2
# A component that lowers the BIC by less than this may be an accident (Kass and Raftery).
CLEAR_BIC_GAIN = 6.0
# Made-up rows, in units of d + 2, that keep a component from collapsing on a few real ones.
POOLING = 1.0


@dataclass(frozen=True)
class Search:
    """The search among mixtures with any of `sizes` components."""

    sizes: Sequence[int]
    diagonal: bool
    rng: np.random.Generator
    max_iter: int
    tol: float
    rough: bool  # the table is so large that speed counts for more than the last digits

    def fit(self, rows: Rows) -> Fit:
        """Return the best mixture, fitted on all rows."""
        d, k = rows.n_features, self.sizes[-1] if len(self.sizes) == 1 else TYPICAL_COMPONENTS
        # As many rows as the covariances need, or as come cheap.
        wanted = max(SEARCH_ROWS_PER_FEATURE * d * k, CHEAP_SWEEP // (2 * k * lifted_size(d)))
        size = int(np.clip(wanted, *SEARCH_ROWS))
        found: list[Fit] = []

        def search(sample: Rows) -> Fit:
            found.append(self.best(sample, None, min(rows.total, SURVEY_ROWS), *found[-1:]))
            return found[-1]

        return fit_all_rows(rows, search, size, self.rng, max_iter=self.max_iter, tol=self.tol)

    def best(
        self, rows: Rows, noise: Array | None, n_rows: float = 0, earlier: Fit | None = None
    ) -> Fit:
        """Search rows in memory, which stand for `n_rows` rows if that is more.

        Rows marked in `noise` start in a noise component. After an `earlier` search, the rows
        hold one more group at most.
        """
        fits: list[Fit] = []
        first = self.sizes.index(earlier.mixture.n_clusters) if earlier else 0
        for k in self.sizes[first : first + 2 if earlier else None]:
            fits.append(self._best_of_size(rows, k, noise, fits[-1] if fits else earlier))
            best = min(fits, key=lambda fit: _expected_bic(fit, n_rows))
            if k >= best.mixture.n_clusters + PATIENCE:
                break
        return best

    def has_spare_component(self, rows: Rows, fit: Fit) -> bool:
        """Tell whether the rows show fewer groups than `fit` has components."""
        k = fit.mixture.n_clusters
        return k > 1 and bool(
            self._best_of_size(rows, k - 1, None, fit).bic < fit.bic + CLEAR_BIC_GAIN
        )

    def _best_of_size(self, rows: Rows, k: int, noise: Array | None, earlier: Fit | None) -> Fit:
        structure = Structure(
            "diag" if self.diagonal else "full",
            pooling=POOLING,
            n_noise=int(noise is not None),
            rough=self.rough,
        )
        counts = rows.counts if noise is None else rows.counts * ~noise
        members = starting_memberships(rows.block.Z, counts, k, self.rng, _within_whitener(earlier))
        if noise is not None:
            strays = np.broadcast_to(np.maximum(noise, 1e-3), (len(members), 1, len(noise)))
            members = np.concatenate([members * (1 - strays), strays], axis=1)
        start = moments_of(rows.block, members)
        if len(members) == 1 and len(self.sizes) == 1 and noise is None:
            # Nothing is left to compare, and iterations on a sample would only fit its noise.
            return run_em(rows, start[0], structure, max_iter=1, tol=self.tol)
        # EM crosses plateaus slowly, so it gets more patience where that is cheap.
        tol = self.tol / FINER_TOL[self.rough and len(self.sizes) == 1]
        tol = tol if is_cheap(rows.block.Z, k) else self.tol
        trials = min(TRIAL_ITERATIONS, self.max_iter) if len(members) > 1 else 1
        fits = run_em(rows, start, structure, max_iter=trials, tol=tol)
        # Equal fits differ by rounding alone, which must not choose between them.
        good = fits.log_likelihood >= fits.log_likelihood.max() - 1e-7 * rows.total
        return continue_em(rows, fits[good.argmax()], max_iter=self.max_iter, tol=tol)


def _expected_bic(fit: Fit, n_rows: float) -> float:
    """Return the BIC that a sample's fit would reach on `n_rows` rows, if those are more."""
    growth, size = max(n_rows / fit.n_rows, 1), fit.n_parameters
    # A fit flatters its own rows by half its parameters, however many the rows are. The choice
    # among starts flatters them about as much again.
    log_likelihood = growth * (fit.log_likelihood - size) + size
    return float(bic(log_likelihood, size, growth * fit.n_rows))


def _within_whitener(fit: Fit | None) -> Array | None:
    """Return the map that whitens the clusters' pooled covariance, if there are several."""
    if fit is None or (k := fit.mixture.n_clusters) == 1:
        return None
    return whitening(average(fit.mixture.weights[:k], fit.mixture.covariances[:k]))
