"""Find a Gaussian mixture: a race of starts, and the number of components by BIC."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from skposs._data.block import lifted_size
from skposs._data.rows import Rows
from skposs._mixture.e_step import Moments
from skposs._mixture.em import Fit, bic
from skposs._mixture.m_step import Structure
from skposs._search.family import POOLING
from skposs._search.growth import grow
from skposs._search.large import SURVEY_ROWS, fit_all_rows
from skposs._search.moves import MOVE_LAP, merges, splits, within_whitener
from skposs._search.partitions import CHEAP_SWEEP, is_cheap, starting_memberships
from skposs._search.race import LAP, race, starts_from
from skposs._search.views import undo_ties
from skposs._typing import Array

# The fewest and the most rows on which starts compete.
SEARCH_ROWS = (4096, 16_384)
TYPICAL_COMPONENTS = 8
SEARCH_ROWS_PER_FEATURE = 25
# EM crosses plateaus slowly, so where a sweep is cheap it gets a `tol` this much finer.
FINER_TOL = 10
# A component that lowers the BIC by less than this may be an accident (Kass and Raftery).
CLEAR_BIC_GAIN = 6.0
# EM iterations for each size that is compared; only the best goes on.
STEPS = 5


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

        def search(sample: Rows, earlier: Fit | None) -> Fit:
            return self.best(sample, None, min(rows.total, SURVEY_ROWS), earlier)

        return fit_all_rows(rows, search, size, self.rng, max_iter=self.max_iter, tol=self.tol)

    def best(
        self, rows: Rows, noise: Array | None, n_rows: float = 0, earlier: Fit | None = None
    ) -> Fit:
        """Search complete rows in memory, which stand for `n_rows` rows if that is more.

        Rows marked in `noise` start in a noise component. After an `earlier` search, the rows
        hold one more group at most.
        """
        k = earlier.mixture.n_clusters if earlier else self.sizes[0]
        most = min(k + 1, self.sizes[-1]) if earlier else self.sizes[-1]
        counts = rows.counts if noise is None else rows.counts * ~noise
        whitener = within_whitener(earlier.mixture) if earlier else None
        members = starting_memberships(rows, counts, k, self.rng, whitener)
        if len(members) == 1 and len(self.sizes) == 1 and noise is None:
            # Nothing is left to compare, and iterations on a sample would only fit its noise.
            return self._race(rows, _starts(rows, members, noise), k, noise, 0)
        best = self._race(rows, _starts(rows, members, noise), k, noise, self.max_iter)
        if k == most:
            return best
        untied, quick = undo_ties(rows.block, self.rng), replace(self, rough=True)

        def enlarged(fit: Fit) -> Fit | None:
            if (size := fit.mixture.n_clusters + 1) > most:
                return None
            return quick._race(rows, splits(rows, untied, fit), size, noise, STEPS, MOVE_LAP)

        best = grow(best, enlarged, lambda fit: _expected_bic(fit, n_rows))[0]
        return self._race(rows, [best.moments], best.mixture.n_clusters, noise, self.max_iter)

    def has_spare_component(self, rows: Rows, fit: Fit) -> bool:
        """Tell whether the rows show fewer groups than `fit` has components."""
        k = fit.mixture.n_clusters
        if k == 1:
            return False
        fewer = self._race(rows, merges(fit), k - 1, None, STEPS)
        return bool(fewer.bic < fit.bic + CLEAR_BIC_GAIN)

    def _race(
        self,
        rows: Rows,
        starts: Iterable[Moments],
        k: int,
        noise: Array | None,
        max_iter: int,
        lap: int = LAP,
    ) -> Fit:
        structure = Structure(
            "diag" if self.diagonal else "full",
            pooling=POOLING,
            n_noise=int(noise is not None),
            rough=self.rough,
        )
        tol = self.tol / FINER_TOL if is_cheap(rows, k) else self.tol
        return race(
            rows, starts, structure, max_iter=min(max_iter, self.max_iter), tol=tol, lap=lap
        )


def _starts(rows: Rows, members: Array, noise: Array | None) -> Iterator[Moments]:
    """Yield a start for each of the memberships (starts, k, n), with any noise last."""
    if noise is not None:
        strays = np.broadcast_to(np.maximum(noise, 1e-3), (len(members), 1, len(noise)))
        members = np.concatenate([members * (1 - strays), strays], axis=1)
    return starts_from(rows, members)


def _expected_bic(fit: Fit, n_rows: float) -> float:
    """Return the BIC that a sample's fit would reach on `n_rows` rows, if those are more."""
    growth, size = max(n_rows / fit.n_rows, 1), fit.n_parameters
    # A fit flatters its own rows by half its parameters, however many the rows are. The choice
    # among starts flatters them about as much again.
    log_likelihood = growth * (fit.log_likelihood - size) + size
    return float(bic(log_likelihood, size, growth * fit.n_rows))
