"""The search for the best clustering of a sample, by BIC."""

from dataclasses import replace
from itertools import product

import numpy as np

from skposs._data.rows import Rows
from skposs._mixture.e_step import Moments, moments_of
from skposs._mixture.em import Fit, run_em
from skposs._mixture.m_step import Structure
from skposs._search.family import Family
from skposs._search.large import missed_group
from skposs._search.noise_rules import FEWEST_ROWS, background_is_group, has_only_groups, is_clump
from skposs._search.screening import looks_uncorrelated, promising_columns, separating_columns
from skposs._search.views import Views, distinct, resampled, undo_ties
from skposs._typing import Array

# EM iterations for every start, for the best few, for every structure, and for the best few.
SCOUTING, FOLLOWING, COMPARING, FINISHING = 5, 15, 2, 20
FOLLOWED = FINALISTS = 3
SEARCH_TOL = 1e-3
# Multiply-adds in an iteration of the second scout; past this it gets only the best starts.
SCOUTING_WORK = 100_000_000
# A finalist this far behind, in BIC for each row, will not catch up.
WITHIN_REACH = 0.1
MOST_CLUMPS = 3
# Beside a diffuse group, outliers have this variance in every column: three spreads out.
REMOTE = 9.0
# The count of clusters grows until this many counts in a row fail to improve BIC.
PATIENCE = 2
# The shrinkage of covariances when there are under two rows for each feature.
SCARCE_SHRINKAGE = 0.5


class Search:
    """Fits of a family of structures to rows in memory."""

    def __init__(self, rows: Rows, family: Family, rng: np.random.Generator):
        self.rows, self.rng = rows, rng
        self.family = replace(family, scarce=len(rows) < 2 * rows.n_features)
        self._untied = undo_ties(rows.block, rng)
        self._views: dict[bytes, Views] = {}

    def with_count(self, n_clusters: int) -> list[Fit]:
        """Return fits with this many clusters, best first.

        A tight clump of outliers would take one of them, so it may join the noise instead.
        """
        fits = self._clusterings(n_clusters)
        for _ in range(MOST_CLUMPS if self.family.noise and n_clusters > 1 else 0):
            more = self._with_clump(fits[0])
            fits = ranked(fits + more)
            if fits[0] not in more:
                break
        return fits

    def with_any_count(self, most: int) -> list[Fit]:
        """Return fits with up to `most` clusters, best first. A clump is a cluster here."""
        most = max(min(most, len(self.rows), int(self.rows.total / FEWEST_ROWS)), 1)
        fits: list[Fit] = []
        for n_clusters in range(1, most + 1):
            fits = ranked(fits + self._clusterings(n_clusters))
            if n_clusters >= fits[0].mixture.n_clusters + PATIENCE:
                break
        return fits

    def _clusterings(self, n_clusters: int) -> list[Fit]:
        base = self.family.base
        if self.family.scarce:  # a singular covariance would always win
            base = replace(base, shrinkage=SCARCE_SHRINKAGE)
        fits = self._explore(n_clusters, base)
        if background_is_group(fits[0]):
            gaussian = replace(base, student=False, remoteness=REMOTE)
            fits = self._explore(n_clusters, gaussian)
        if n_clusters > 1 and self.family.noise:
            fits = ranked(fits + self._with_cluster_from_noise(fits[0]))
        if n_clusters > 1 and self.family.n_directions is not None:
            fits = ranked(fits + self._without_irrelevant_columns(fits[0]))
        return fits

    def _explore(
        self, n_clusters: int, base: Structure, clumps: Array | None = None, hint: Fit | None = None
    ) -> list[Fit]:
        """Race starts made from the rows outside `clumps` (c, n), and from `hint`."""
        clumps = np.empty((0, len(self.rows))) if clumps is None else clumps
        outside = clumps.sum(axis=0) < 0.5
        members = self._views_of(base.relevant, outside).partitions(n_clusters) * outside
        parts = [members[:, :-1], np.broadcast_to(clumps, (len(members), *clumps.shape))]
        if self.family.noise:
            parts.append(members[:, -1:] + 0.01)
        memberships = np.concatenate(parts, axis=1)
        if hint is not None:
            memberships = np.concatenate([self._memberships(hint)[None], memberships])
        return self._race(memberships, base)

    def _race(self, memberships: Array, base: Structure) -> list[Fit]:
        """Try every start with the scouts, then every structure from where they led."""
        base = replace(base, uncorrelated=False)
        starts, leaders = moments_of(self.rows.block, memberships), []
        (n, d), k = (len(self.rows), self.rows.n_features), memberships.shape[1]
        affordable = max(SCOUTING_WORK // (k * d * d * (n + 10 * d)), FOLLOWED - 1)
        for scout in self.family.scouts(base):
            fit = self._em(starts, scout, SCOUTING)
            order = _order(fit)
            starts = starts[order[:affordable]]
            followed = order[distinct(self._memberships(fit)[order], self.rows.counts, FOLLOWED)]
            leaders.append(_best(self._em(fit.moments[followed], scout, FOLLOWING)))
        seeds = _stacked([leader.moments for leader in leaders])
        q = leaders[0].mixture.n_clusters
        members = self.family.members(base, q, d)
        if q > 1 and looks_uncorrelated(leaders[0].moments, q, base.relevant):
            # Or a diagonal model would win by its cheapness alone, whatever its clusters.
            members = [self.family.without_correlations(member, q, d) for member in members]
        fits = ranked([_best(self._em(seeds, member, COMPARING)) for member in members])
        for i, fit in enumerate(fits[:FINALISTS]):
            if not fit.converged and fit.bic < fits[0].bic + WITHIN_REACH * self.rows.total:
                fits[i] = self._em(fit.moments, fit.structure, FINISHING)
        return ranked(fits)

    def _without_irrelevant_columns(self, best: Fit) -> list[Fit]:
        """Search again in the columns that show any sign of structure."""
        rows = self.rows
        inliers = self._views_of(None, np.ones(len(rows), bool)).masks[0]
        relevant = promising_columns(resampled(self._untied, rows.counts * inliers, 2000, self.rng))
        # A small cluster is not among the inliers, so ask the clusters found so far as well.
        relevant |= separating_columns(best.moments, best.mixture.n_clusters)
        if relevant.all() or relevant.sum() < (self.family.fixed_size or 1):
            return []
        base = replace(best.structure, relevant=relevant)
        return self._explore(best.mixture.n_clusters, base, hint=best)

    def _with_cluster_from_noise(self, best: Fit) -> list[Fit]:
        """Try a large background, or a group hidden in it, in place of each cluster in turn."""
        q, counts, members = best.mixture.n_clusters, best.moments.counts, self._memberships(best)
        newcomers = [members[-1]] if counts[-1] >= min(*counts[:q], counts.sum() / 4) else []
        if len(missed := missed_group(self.rows, best.mixture, self.rng)):
            newcomers.append(np.isin(np.arange(len(self.rows)), missed))
        starts = []
        for newcomer, j in product(newcomers, range(q)):
            start, others = members * (1 - newcomer), np.flatnonzero(np.arange(q) != j)
            start[others[(members[others] @ members[j]).argmax()]] += start[j]
            start[j], start[-1] = newcomer, start[-1] + 0.01
            starts.append(start)
        if not starts:
            return []
        return self._race(np.array(starts), best.structure)

    def _with_clump(self, best: Fit) -> list[Fit]:
        """If the smallest cluster could be a clump, search again with it among the noise."""
        q, Z, counts = best.mixture.n_clusters, self.rows.block.Z, self.rows.counts
        members, j = self._memberships(best), best.moments.counts[:q].argmin()
        if not is_clump(Z, members[j] * counts, np.delete(members[:q], j, axis=0) * counts):
            return []
        clumps = np.concatenate([members[j, None], members[q:-1]])
        fits = self._explore(q, replace(best.structure, n_noise=len(clumps) + 1), clumps)
        weights = (self._memberships(fit) * counts for fit in fits)
        return [fit for fit, w in zip(fits, weights, strict=True) if is_clump(Z, w[q], w[:q])]

    def _views_of(self, relevant: Array | None, outside: Array) -> Views:
        relevant = np.ones(self.rows.n_features, bool) if relevant is None else relevant
        key = relevant.tobytes() + outside.tobytes()
        if key not in self._views:
            self._views[key] = Views(
                self._untied[relevant],
                self.rows.counts * outside,
                self.rng,
                robust=self.family.noise,
            )
        return self._views[key]

    def _memberships(self, fit: Fit) -> Array:
        return fit.mixture.posterior(self.rows.block)[0]

    def _em(self, start: Moments, structure: Structure, max_iter: int) -> Fit:
        return run_em(self.rows, start, structure, max_iter=max_iter, tol=SEARCH_TOL)


def ranked(fits: list[Fit]) -> list[Fit]:
    """Sort unbatched fits by BIC, putting last those with a cluster too small to be one."""
    return sorted(fits, key=lambda fit: (not has_only_groups(fit), round(float(fit.bic), 6)))


def _order(fit: Fit) -> Array:
    """Rank the members of a batch as `ranked` would."""
    return np.lexsort([fit.bic.round(6), ~has_only_groups(fit)])


def _best(fit: Fit) -> Fit:
    return fit[_order(fit)[0]]


def _stacked(moments: list[Moments]) -> Moments:
    parts = [(each.counts, each.means, each.covariances, each.dof) for each in moments]
    return Moments(*map(np.array, zip(*parts, strict=True)))
