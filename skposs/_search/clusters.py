"""The search for the best clustering of a sample: race the starts, then try moves on the winner."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from skposs._data.rows import Rows
from skposs._mixture.e_step import Moments
from skposs._mixture.em import Fit, continue_em
from skposs._mixture.m_step import Structure
from skposs._search.contest import Contest
from skposs._search.family import Family
from skposs._search.growth import grow
from skposs._search.large import missed_group
from skposs._search.moves import FAINT, MOVE_LAP, merges, splits, with_newcomer
from skposs._search.noise_rules import (
    DIFFUSE_SHARE,
    FEWEST_ROWS,
    HANDFUL,
    background_is_group,
    is_clump,
)
from skposs._search.race import starts_from
from skposs._search.screening import separating_columns
from skposs._search.views import Views, undo_ties
from skposs._typing import Array

# The times that one move may be made, and so the most clumps.
MOST_REPEATS = 3
# From this many clusters on, a fresh start often puts two in one group and one in two.
MANY_CLUSTERS = 4
# Beside a diffuse group, outliers have this variance in every column: three spreads out.
REMOTE = 9.0


class Clusterings:
    """Fits of a family of structures to complete rows in memory."""

    def __init__(self, rows: Rows, family: Family, rng: np.random.Generator):
        self.rows, self.family, self.rng = rows, family, rng
        self.contest = Contest(rows, family)
        # A handful of rows cannot show which of them are scattered, unless those are remote.
        self._base = replace(family.base, remoteness=REMOTE * (rows.total < 2 * HANDFUL))
        self._untied = undo_ties(rows.block, rng)
        self._views: dict[bytes, Views] = {}

    def with_count(self, n_clusters: int) -> Fit:
        """Return the best fit with this many clusters.

        A tight clump of outliers would take one of them, so it may join the noise instead.
        """
        best = self._improved(self._explore(n_clusters, self._base))
        if n_clusters >= MANY_CLUSTERS:
            best = self._while_it_pays(self._split_and_merged, best)
        if self.family.noise and n_clusters > 1:
            best = self._while_it_pays(self._with_clump, best)
        return best

    def with_any_count(self, most: int, earlier: Fit | None = None) -> Fit:
        """Return the best fit with up to `most` components. A clump is a cluster here.

        After an `earlier` search, the rows hold one more group at most.
        """
        most = min(most, len(self.rows), int(self.rows.total / FEWEST_ROWS))
        if earlier is None:
            first = self._explore(1, self._base)
        else:
            first = continue_em(self.rows, earlier, max_iter=1, tol=0)
            most = min(most, first.mixture.n_clusters + 1)

        def enlarged(fit: Fit) -> Fit | None:
            q = fit.mixture.n_clusters + 1
            if q > most:
                return None
            moves = chain(splits(self.rows, self._untied, fit), self._newcomers(fit, [fit.moments]))
            if earlier or q < MANY_CLUSTERS:  # the views may show what no single cut does
                return self._improved(self._explore(q, self._base, moves))
            return self.contest.winner(moves, fit.structure, [fit.structure], lap=MOVE_LAP)

        return grow(first, enlarged, self.contest.cost)[0]

    def _explore(
        self,
        n_clusters: int,
        base: Structure,
        hints: Iterable[Moments] = (),
        clumps: Array | None = None,
        clean: Array | bool = True,
    ) -> Fit:
        """Hold a contest of `hints` and fresh starts from `clean` rows not in `clumps` (c, n)."""
        clumps = np.empty((0, len(self.rows))) if clumps is None else clumps
        outside = clumps.sum(axis=0) < 0.5
        members = self._views_of(base.relevant, outside & clean).partitions(n_clusters) * outside
        parts = [members[:, :-1], np.broadcast_to(clumps, (len(members), *clumps.shape))]
        if self.family.noise:
            parts.append(members[:, -1:] + FAINT)
        fresh = starts_from(self.rows, np.concatenate(parts, axis=1))
        scouts = self.family.scouts(base)[: 1 if n_clusters == 1 else None]
        return self.contest.winner(chain(hints, fresh), base, scouts)

    def _improved(self, best: Fit) -> Fit:
        """Try each move in turn, and keep those that lower the cost."""
        q = best.mixture.n_clusters
        if q == 1:
            return best
        if background_is_group(best):  # whatever it costs, search where only remote rows are noise
            best = self._explore(q, replace(best.structure, student=False, remoteness=REMOTE))
        for move in (self._with_newcomer, self._with_fewer_columns):
            best = self.contest.better(best, move(best))
        return best

    def _while_it_pays(self, move: Callable[[Fit], Fit | None], best: Fit) -> Fit:
        for _ in range(MOST_REPEATS):
            best, before = self.contest.better(best, move(best)), best
            if best is before:
                break
        return best

    def _split_and_merged(self, best: Fit) -> Fit | None:
        """Cut one cluster and join two others (Ueda et al., 2000); EM cannot move one so far."""
        larger = self.contest.race(splits(self.rows, self._untied, best), best.structure)
        rival = self.contest.race(merges(larger), best.structure)
        # The same fit, only nearer convergence, gains less than one parameter costs.
        gain = self.contest.cost(best) - self.contest.cost(rival)
        return rival if gain > np.log(best.n_rows) else None

    def _with_newcomer(self, best: Fit) -> Fit | None:
        """Merge two clusters, to make room for a group that went to the noise."""
        starts = list(self._newcomers(best, merges(best)))
        scouts = self.family.scouts(best.structure)
        return self.contest.winner(starts, best.structure, scouts) if starts else None

    def _with_fewer_columns(self, best: Fit) -> Fit | None:
        """Search again in the columns that show any sign of structure."""
        q = best.mixture.n_clusters
        if self.family.n_directions is None or self.family.principal:  # those are screened already
            return None
        views = self._views_of(None, np.ones(len(self.rows), bool))
        # A small cluster is not among the inliers, so ask the clusters found so far as well.
        relevant = views.promising | separating_columns(best.moments, q)
        if relevant.all() or relevant.sum() < (self.family.fixed_size or 1):
            return None
        # In fewer columns outliers hide among the clusters, so those that are known stay out.
        base = replace(best.structure, relevant=relevant)
        return self._explore(q, base, [best.moments], clean=self._inliers(best))

    def _with_clump(self, best: Fit) -> Fit | None:
        """If the smallest cluster could be a clump, search again with it among the noise."""
        q, Z, counts = best.mixture.n_clusters, self.rows.block.Z, self.rows.counts
        members, j = self._memberships(best), best.moments.counts[:q].argmin()
        if not is_clump(Z, members[j] * counts, np.delete(members[:q], j, axis=0) * counts):
            return None
        clumps = np.concatenate([members[j, None], members[q:-1]])
        fit = self._explore(q, replace(best.structure, n_noise=len(clumps) + 1), clumps=clumps)
        weights = self._memberships(fit) * counts
        return fit if is_clump(Z, weights[q], weights[:q]) else None

    def _newcomers(self, fit: Fit, hosts: Iterable[Moments]) -> Iterator[Moments]:
        """Yield each of `hosts` with a large background, or a group in it, as one more cluster."""
        if not self.family.noise:
            return
        q, counts = fit.mixture.n_clusters, fit.moments.counts
        background = self._memberships(fit)[-1]
        groups = [background] if counts[-1] >= min(*counts[:q], DIFFUSE_SHARE * fit.n_rows) else []
        if len(missed := missed_group(self.rows, fit.mixture, self.rng)):
            groups.append(np.isin(np.arange(len(self.rows)), missed).astype(float))
        for host in hosts if groups else ():
            yield from (with_newcomer(self.rows, host, group, background) for group in groups)

    def _views_of(self, relevant: Array | None, outside: Array) -> Views:
        relevant = np.ones(self.rows.n_features, bool) if relevant is None else relevant
        key = relevant.tobytes() + outside.tobytes()
        if key not in self._views:
            weights = self.rows.counts * outside
            self._views[key] = Views(self._untied[relevant], weights, self.family, self.rng)
        return self._views[key]

    def _inliers(self, fit: Fit) -> Array:
        return self._memberships(fit)[fit.mixture.n_clusters :].sum(axis=0) < 0.5

    def _memberships(self, fit: Fit) -> Array:
        return fit.mixture.posterior(self.rows.block)[0]
