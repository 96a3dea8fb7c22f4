"""The one criterion for clusterings, and the contest of starts and structures under it."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from skposs._data.rows import Rows
from skposs._mixture.e_step import Moments
from skposs._mixture.em import Fit, bic, continue_em
from skposs._mixture.m_step import Structure
from skposs._search.family import Family, subspace_size
from skposs._search.levels import unearned_gain
from skposs._search.noise_rules import has_only_groups
from skposs._search.race import LAP, race
from skposs._search.screening import looks_uncorrelated
from skposs._typing import Array

# EM iterations for the winner of a race, and the tolerance that ends them sooner.
STEPS, SEARCH_TOL = 8, 1e-3
# After one iteration, a structure this far behind, in BIC for each row, will not catch up.
WITHIN_REACH = 0.1
# Added to the BIC, for each row, of a fit with a cluster too small to be one.
TOO_SMALL = 1e3
# Among few rows some split always looks good. A cluster's p = d + 1 parameters pay this times
# p (p + 1) / n more, which is the form of the small-sample term in AICc.
LUCK = 6.0

Line = dict[str, Any]


class Contest:
    """Compares fits of a family to complete rows in memory, and keeps a table of them."""

    def __init__(self, rows: Rows, family: Family):
        self.rows, self.family = rows, family
        self._lines: list[Line] = []

    def costs(self, fit: Fit) -> Array:
        """Return the criterion for each member of a batch.

        It is BIC with a small-sample term, without what repeated values earn on their own.
        A fit with a cluster of too few rows comes last.
        """
        unearned = 2 * unearned_gain(fit, self.rows.columns.ties)
        q, d = fit.mixture.n_clusters, fit.mixture.n_features
        luck = LUCK * (q - 1) * (d + 1) * (d + 2) / fit.n_rows
        return fit.bic + unearned + luck + TOO_SMALL * fit.n_rows * ~has_only_groups(fit)

    def cost(self, fit: Fit) -> float:
        """Return the criterion of an unbatched fit, without the digits that rounding sets."""
        return round(float(self.costs(fit)), 6)

    def better(self, best: Fit, rival: Fit | None) -> Fit:
        """Return `rival` if there is one and it costs less, and else `best`."""
        return best if rival is None else min(best, rival, key=self.cost)

    def winner(
        self, starts: Iterable[Moments], base: Structure, scouts: list[Structure], lap: int = LAP
    ) -> Fit:
        """Race the starts under each of `scouts`, then all variations of `base` from there."""
        scouting = partial(self.race, list(starts), max_iter=0, lap=lap)
        seeds = self.rows.each(
            lambda scout: scouting(replace(scout, uncorrelated=False)).moments, scouts
        )
        finalists = self._finalists(seeds, self._members(seeds[0], base))
        for i, fit in enumerate(finalists):
            if not fit.converged:
                finalists[i] = continue_em(self.rows, fit, max_iter=STEPS, tol=SEARCH_TOL)
                self._lines.append(self.describe(finalists[i]))
        return min(finalists, key=self.cost)

    def of_each_size(self, fit: Fit) -> dict[int | None, Fit]:
        """Return the best fit near `fit` for each size of subspace, and for no subspace (None)."""
        q, d = fit.mixture.n_clusters, self.rows.n_features
        members = self._members(fit.moments, fit.structure)
        members += self.family.members(
            replace(fit.structure, relevant=None, uncorrelated=False), q, d
        )
        found: dict[int | None, Fit] = {}
        for member in members:
            rival, size = self.race([fit.moments], member), subspace_size(member, q, d)
            plain = member.n_directions is None and member.relevant is None
            for key in [size] * (size < d) + [None] * plain:
                found[key] = self.better(rival, found.get(key))
        return dict(sorted(found.items(), key=lambda item: item[0] or np.inf))

    def describe(self, fit: Fit) -> Line:
        """Return a fit's line in the table, in the user's units."""
        structure, q, d = fit.structure, fit.mixture.n_clusters, self.rows.n_features
        shift = self.rows.total * self.rows.columns.log_jacobian
        return {
            "n_clusters": q,
            "n_directions": subspace_size(structure, q, d),
            "covariance_type": structure.covariance_type,
            "n_relevant_features": structure.n_relevant(d),
            "n_clumps": max(structure.n_noise - 1, 0),
            "log_likelihood": fit.log_likelihood + shift,
            "bic": fit.bic - 2 * shift,
        }

    def table(self, best: Fit) -> dict[str, Array]:
        """Return `best`, then the best line of every other model that was compared, by BIC."""
        lines: dict[tuple[Any, ...], Line] = {}
        for line in [self.describe(best), *sorted(self._lines, key=lambda line: line["bic"])]:
            lines.setdefault(tuple(line.values())[:-2], line)
        return tabulate(list(lines.values()))

    def _finalists(self, seeds: list[Moments], members: list[Structure]) -> list[Fit]:
        """Give each member, widest first, one iteration from the seeds; return the best one or two.

        A subspace cannot fit better than a wider one of its type. So a member is skipped if even
        that likelihood would leave it out of reach.
        """
        counts, d, n = seeds[0].counts, self.rows.n_features, self.rows.total
        q = len(counts) - members[0].n_noise
        ceilings: dict[str, Array] = {}
        ranked: list[tuple[float, Fit]] = []
        for member in sorted(members, key=lambda each: -(each.n_directions or d + 1)):
            ceiling = ceilings.get(member.covariance_type, np.inf)
            hope = bic(ceiling, member.n_parameters(q, d), n)
            if ranked and hope > ranked[0][0] + WITHIN_REACH * n:
                continue
            fit = self.race(seeds, member, max_iter=0, lap=1)
            ceilings[member.covariance_type] = fit.log_likelihood
            self._lines.append(self.describe(fit))
            ranked = sorted([*ranked, (self.cost(fit), fit)], key=lambda pair: pair[0])[:2]
        return [fit for cost, fit in ranked if cost <= ranked[0][0] + WITHIN_REACH * n]

    def _members(self, moments: Moments, base: Structure) -> list[Structure]:
        q, d = len(moments.counts) - base.n_noise, self.rows.n_features
        members = self.family.members(replace(base, uncorrelated=False), q, d)
        if q > 1 and looks_uncorrelated(moments, q, base.relevant):
            # Or a diagonal model would win by its cheapness alone, whatever its clusters.
            return [self.family.without_correlations(member, q, d) for member in members]
        return members

    def race(
        self, starts: Iterable[Moments], structure: Structure, max_iter: int = STEPS, lap: int = LAP
    ) -> Fit:
        """Race the starts under one structure."""
        return race(
            self.rows,
            starts,
            structure,
            max_iter=max_iter,
            tol=SEARCH_TOL,
            cost=self.costs,
            lap=lap,
        )


def tabulate(lines: list[Line]) -> dict[str, Array]:
    """Turn lines into columns."""
    return {name: np.array([line[name] for line in lines]) for name in lines[0]}
