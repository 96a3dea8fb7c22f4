"""The choice of one structure for the classifier, by the likelihood of held-out labels.

EM decides which rows to trust, and is run a few times. Given its moments, a structure costs one
M-step for each fold, so many are compared.
"""

from dataclasses import dataclass, replace

import numpy as np

from skposs._classes.held_out import Folds
from skposs._classes.labelled_start import labelled_start, split_classes
from skposs._classes.rule import Evidence, label_table
from skposs._data.validation import most_components
from skposs._mixture.e_step import Moments
from skposs._mixture.em import run_em
from skposs._mixture.m_step import Structure
from skposs._search.family import Family, subspace_size
from skposs._typing import Array

SHRINKAGES = (0.0, 0.05, 0.3, 0.9)
MOST_PROJECTED = 3
# Junk is at least as spread out as the data in every column; less, and it takes diffuse classes.
REMOTENESS = 1.0
# EM assumes this share of wrong labels; its result is not sensitive to the figure.
ASSUMED_FLIP_RATE = 0.05
# "auto" gives a class up to this many Gaussians, if it has this many labelled rows for each, and
# one for each feature.
MOST_COMPONENTS, ROWS_PER_COMPONENT = 3, 15
FOLD_ITERATIONS, FOLD_TOL = 12, 3e-3
# Structures that are compared again after a second EM.
SHORTLIST = 4
# Rows for each feature that count as few.
SCARCE = 3
# From this many features each M-step is dear and EM changes little, so the search is cut short.
WIDE, WIDE_ITERATIONS = 100, 2
# The log-likelihood that each further Gaussian must gain; among many candidates some are lucky.
COMPONENT_COST = 1.0
# Light shrinkage is seldom far from the best, so it wins close contests.
LIGHT_SHRINKAGE_BONUS = 1.0


@dataclass(frozen=True, eq=False)
class Candidate:
    """A structure, the moments that it was given (each fold's, then all rows'), and its score."""

    structure: Structure
    scout: Structure  # the structure of the EM that gave the moments
    owners: Array
    flip_rate: float
    moments: Moments
    held_out: Evidence
    score: float


class Selection:
    """The candidates tried on rows in memory."""

    def __init__(self, folds: Folds, family: Family, shrinkage: float | None):
        self.rows = rows = folds.rows
        self.folds, self.family = folds, family
        # With few rows for each feature only a shrunken covariance can win, and a remote
        # background would fit new rows better than the classes do.
        self.scarce = len(rows) < SCARCE * rows.n_features
        self.base = replace(family.base, remoteness=0.0 if self.scarce else REMOTENESS)
        self.wide = rows.n_features >= WIDE
        self.shrinkages = (
            SHRINKAGES[self.scarce and self.wide :] if shrinkage is None else (shrinkage,)
        )
        self.n_classes = len(folds.frequencies)
        self.start = labelled_start(rows, folds.training, self.n_classes, family.noise)
        self.candidates: list[Candidate] = []

    def run(self, n_components: int | None, label_noise: bool) -> Candidate:
        """Return the best candidate, with `n_components` Gaussians in a class if that is given."""
        best = self._one_for_each_class(ASSUMED_FLIP_RATE if label_noise else 0.0)
        assert self.rows.labels is not None
        labels, single = self.rows.labels + 1, best
        if n_components is not None:
            parts = np.clip(np.bincount(labels)[1:] // 2, 1, n_components)
            if parts.max() > 1:
                self.candidates = self._several_for_each_class(single, parts)
            return _best(self.candidates)
        needed = max(ROWS_PER_COMPONENT, self.rows.n_features)
        room = np.bincount(labels, self.rows.counts)[1:].astype(int) // needed
        allowed = most_components(self.rows.n_features) // self.n_classes
        for count in range(2, min(MOST_COMPONENTS, room.max(), allowed) + 1):
            self.candidates += self._several_for_each_class(single, np.clip(room, 1, count))
            best, before = _best(self.candidates), best
            if best is before:
                break
        return best

    def table(self) -> dict[str, Array]:
        """Describe the candidates, best first."""
        lines = [
            {
                "n_components": np.bincount(each.owners).max(),
                "n_directions": subspace_size(
                    each.structure, len(each.owners), self.rows.n_features
                ),
                "covariance_type": each.structure.covariance_type,
                "shrinkage": each.structure.shrinkage,
                "trusts_labels": each.flip_rate == 0,
                "score": each.score,
            }
            for each in _ranked(self.candidates)
        ]
        return {name: np.array([line[name] for line in lines]) for name in lines[0]}

    def _one_for_each_class(self, flip_rate: float) -> Candidate:
        owners, start, main = np.arange(self.n_classes), self.start, self._main_structures()
        scout = replace(main[0], shrinkage=self.shrinkages[-2:][0])
        if not self.wide:
            scout = _best(self._compare(start, scout, main, owners, flip_rate)).structure
        found = _ranked(self._refit(start, scout, main + self._variations(), owners, flip_rate))
        shortlist = [candidate.structure for candidate in found[: 1 if self.wide else SHORTLIST]]
        if flip_rate:  # an EM that doubts labels can hand a real subgroup to another class
            found += self._refit(start, shortlist[0], shortlist, owners, 0.0)
        self.candidates = found
        return _best(found)

    def _several_for_each_class(self, single: Candidate, parts: Array) -> list[Candidate]:
        owners, structures = np.repeat(np.arange(self.n_classes), parts), self._main_structures()
        scout = replace(single.structure, n_directions=structures[0].n_directions)
        start = split_classes(self.start, parts)  # one Gaussian for a class may have led EM astray
        return self._refit(start, scout, structures, owners, single.flip_rate)

    def _main_structures(self) -> list[Structure]:
        scouts = self.family.scouts(self.base)
        return [replace(scout, shrinkage=each) for scout in scouts for each in self.shrinkages]

    def _variations(self) -> list[Structure]:
        """Return the diagonal and the projected structures."""
        main, d, variations = self._main_structures(), self.rows.n_features, []
        seen = {(structure.covariance_type, structure.n_directions) for structure in main}
        largest = 0 if self.scarce else MOST_PROJECTED
        base = replace(self.base, shrinkage=self.shrinkages[0])
        for member in self.family.members(base, self.n_classes, d):
            small = self.family.n_directions != "auto" or (member.n_directions or 0) <= largest
            if small and (member.covariance_type, member.n_directions) not in seen:
                variations.append(member)
        return variations

    def _refit(
        self,
        start: Moments,
        scout: Structure,
        structures: list[Structure],
        owners: Array,
        flip_rate: float,
    ) -> list[Candidate]:
        """Run EM with `scout` in every fold, and compare `structures` on its moments."""
        scout = self._labelled(scout, owners, flip_rate)
        max_iter = WIDE_ITERATIONS if self.wide else FOLD_ITERATIONS
        fit = run_em(self.folds.training, start, scout, max_iter=max_iter, tol=FOLD_TOL)
        return self._compare(fit.moments, scout, structures, owners, flip_rate)

    def _compare(
        self,
        moments: Moments,
        scout: Structure,
        structures: list[Structure],
        owners: Array,
        flip_rate: float,
    ) -> list[Candidate]:
        found = []
        for structure in structures:
            structure = self._labelled(structure, owners, flip_rate)
            held_out = self.folds.predict(structure(moments[:-1]), owners)
            score = self.folds.score(held_out) - COMPONENT_COST * (len(owners) - self.n_classes)
            score += LIGHT_SHRINKAGE_BONUS * (structure.shrinkage == SHRINKAGES[1])
            found.append(Candidate(structure, scout, owners, flip_rate, moments, held_out, score))
        return found

    def _labelled(self, structure: Structure, owners: Array, flip_rate: float) -> Structure:
        table = label_table(self.folds.frequencies, flip_rate)
        return replace(structure, label_probs=table[owners])


def _ranked(candidates: list[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: -round(candidate.score, 6))


def _best(candidates: list[Candidate]) -> Candidate:
    return _ranked(candidates)[0]
