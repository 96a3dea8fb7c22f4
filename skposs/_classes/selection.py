"""The choice of the components' number and shape, by the likelihood of held-out labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skposs._classes.held_out import ALL_ROWS, Folds
from skposs._classes.link import Labelled, best_likelihood
from skposs._classes.rule import Evidence, weigh
from skposs._classes.shapes import DOFS, Shape, shapes_to_try
from skposs._classes.starts import Start, kmeans_start, kmeans_view
from skposs._data.rows import Rows
from skposs._data.validation import most_components
from skposs._mixture.completion import completed
from skposs._search.family import Family, subspace_size
from skposs._search.growth import grow
from skposs._typing import Array

# "auto" multiplies the components of a class by this, while each has this many labelled rows.
GROWTH, ROWS_PER_COMPONENT = 3, 4
# It stops before their covariances hold this many values, which bounds the time of a fit.
MOST_VALUES = 300_000
# The log-likelihood that each growth must gain; among many candidates some are lucky.
GROWTH_COST = 2.0
# The mean log-density of a row counts this much beside the labels: it decides when they are few.
DENSITY_WEIGHT = 3.0
POWER = 2


@dataclass(frozen=True)
class Options:
    """The estimator's parameters. None leaves a choice to the data."""

    n_components: int | None
    family: Family
    shrinkage: float | None
    label_noise: bool


@dataclass(frozen=True, eq=False)
class Candidate:
    """A shape, the moments that it is given, and what the folds made of them."""

    shape: Shape
    start: Start
    parts: Array  # (classes,): the number of components in each
    held_out: Evidence
    score: float
    em_shape: Shape | None = None  # that of the EM which gave the moments, if one did

    @property
    def owners(self) -> Array:
        """Each component's class."""
        return np.repeat(np.arange(len(self.parts)), self.parts)


class Selection:
    """The candidates for one guess at the rows' true classes."""

    def __init__(
        self,
        folds: Folds,
        filled: Rows,
        memberships: Array,
        slips: Array,
        base: Shape,
        options: Options,
        rng: np.random.Generator,
    ):
        self.folds, self.filled, self.memberships = folds, filled, memberships
        self.slips, self.base, self.options, self.rng = slips, base, options, rng
        self.first_memberships = memberships
        assert filled.labels is not None
        self.labels, self.clean = filled.labels, memberships.any(axis=0)
        self.sizes = memberships @ (filled.counts * (self.labels >= 0))
        self.shares = self.sizes / self.sizes.sum()
        self.scored = np.flatnonzero(self.clean * folds.weights * (self.labels >= 0))
        self.incomplete = folds.rows.has_holes or bool((self.labels < 0).any())
        self.lines: list[dict[str, Any]] = []

    def run(self) -> Candidate:
        """Return the best candidate."""
        return self._with_best_tails(self._best_count())

    def _best_count(self) -> Candidate:
        single, wanted = self._one_for_each_class(), self.options.n_components
        if wanted == 1:
            return single
        self._complete_under(single)
        self._view = kmeans_view(self.filled, self.filled.counts * self.clean)
        self._shapes = self._open_shapes(several=True)
        if wanted is None:
            return grow(single, self._enlarged, lambda candidate: -candidate.score)[0]
        distinct = np.bincount(self.labels + 1)[1:]
        self.lines.clear()
        return self._several_for_each_class(np.clip(distinct // 2, 1, wanted))

    def refined(self, best: Candidate, confusion: Array, *, needs_em: bool) -> Candidate:
        """Try `best` after EM with this `confusion`, in which far rows count less or do not.

        EM moves a few large components far and many small ones hardly at all, so those get it
        only if the caller `needs_em`, or has rows that only EM can use.
        """
        needs_em = best.em_shape is None and (needs_em or self.incomplete)
        cheap = best.parts.max() <= GROWTH and len(best.owners) <= self._most_components()
        students = {best.shape.student} if cheap or needs_em else set()
        found = [] if needs_em else [best]
        for student in sorted(students | ({False} if needs_em else set())):
            shape = replace(best.shape, student=student, label_probs=confusion[best.owners])
            start = self.folds.after_em(best.start, shape)
            found += self._compare(start, [best.shape], best.parts, shape)
        return _best(found)

    def corrected(self, proba: Array, slips: Array) -> "Selection":
        """Return the selection in which each row is in its likeliest class, given its label.

        `proba` (classes, n) is held out. It is squared, since wrong labels have blunted it.
        """
        classes = np.arange(len(slips))[:, None]
        likeliest = (proba**POWER * slips[:, self.labels]).round(9).argmax(axis=0)
        # A class that would lose most of its rows has no core, and keeps them.
        kept = (self.labels == classes) @ (self.clean * np.where(likeliest == self.labels, 1, -1))
        movable = (self.labels >= 0) & (self.folds.fold >= 0) & (kept > 0)[self.labels]
        memberships = np.where(movable, likeliest, self.labels) == classes
        memberships = np.where(self.labels >= 0, memberships * self.clean, self.first_memberships)
        return Selection(
            self.folds, self.filled, memberships, slips, self.base, self.options, self.rng
        )

    def table(self, best: Candidate) -> dict[str, Array]:
        """Describe the candidates: the one chosen, and then the others from the best down."""
        lines = sorted(
            self.lines, key=lambda line: (line["score"] != best.score, -round(line["score"], 6))
        )
        return {name: np.array([line[name] for line in lines]) for name in lines[0]}

    def labelled(self, held_out: Evidence) -> Labelled:
        """Return the evidence on the held-out rows that have a label and are no junk."""
        scored, shares = self.scored, self.shares
        log_ratios = held_out.log_ratios.take(scored, axis=1)
        return Labelled(log_ratios, self.labels[scored], self.folds.evidence[scored], shares)

    def _with_best_tails(self, best: Candidate) -> Candidate:
        others = [replace(best.shape, dof=dof) for dof in DOFS[1:] if best.shape.student]
        return _best([best, *self._compare(best.start, others, best.parts, best.em_shape)])

    def _most_components(self) -> int:
        d = self.filled.n_features
        return min(most_components(d), MOST_VALUES // d**2)

    def _one_for_each_class(self) -> Candidate:
        parts, shapes = np.ones(len(self.sizes), int), self._open_shapes(several=False)
        training = self.folds.training
        start = kmeans_start(self.filled, None, self.memberships, training, parts, self.rng)
        best = _best(self._compare(start, shapes, parts))
        if self.incomplete:
            self.lines.clear()
            start = self.folds.after_em(start, best.shape)
            best = _best(self._compare(start, shapes, parts, best.shape))
        return best

    def _complete_under(self, single: Candidate) -> None:
        """Let one component a class fill the holes and name the unlabelled rows, for k-means."""
        if self.incomplete:
            mixture = single.shape(single.start(ALL_ROWS))[0]
            self.filled = completed(self.folds.rows, mixture)
            evidence = weigh(mixture, single.owners, self.folds.rows.block)
            guesses = evidence.distances.argmin(axis=0) == single.owners[:, None]
            self.memberships = np.where(self.labels < 0, guesses * self.clean, self.memberships)

    def _enlarged(self, previous: Candidate) -> Candidate | None:
        room = np.maximum(self.sizes // ROWS_PER_COMPONENT, 1).astype(int)
        most = max(self._most_components() // len(room), 1)
        parts = np.minimum(room, min(GROWTH * previous.parts.max(), most))
        if parts.sum() < 1.3 * previous.parts.sum():
            return None
        return self._several_for_each_class(parts)

    def _several_for_each_class(self, parts: Array) -> Candidate:
        training = self.folds.training
        start = kmeans_start(self.filled, self._view, self.memberships, training, parts, self.rng)
        return _best(self._compare(start, self._shapes, parts))

    def _open_shapes(self, *, several: bool) -> list[Shape]:
        family, shrinkage = self.options.family, self.options.shrinkage
        d = self.filled.n_features
        return shapes_to_try(self.base, family, shrinkage, several=several, d=d)

    def _compare(
        self, start: Start, shapes: list[Shape], parts: Array, em_shape: Shape | None = None
    ) -> list[Candidate]:
        if not shapes:
            return []
        owners = np.repeat(np.arange(len(parts)), parts)
        shapes = [replace(shape, label_probs=self.slips[owners]) for shape in shapes]
        cost, found = GROWTH_COST * np.log(parts.max()), []
        for shape, held_out in zip(shapes, self.folds.predict(start, shapes, owners), strict=True):
            score = self._score(held_out) - cost
            found.append(Candidate(shape, start, parts, held_out, score, em_shape))
            self.lines.append(
                {
                    "n_components": parts.max(),
                    "n_directions": subspace_size(shape, len(owners), self.filled.n_features),
                    "covariance_type": shape.covariance_type,
                    "shrinkage": shape.shrinkage,
                    "pooling": shape.made_up_rows,
                    "dof": shape.dof if shape.student else np.inf,
                    "em": em_shape is not None,
                    "score": score,
                }
            )
        return found

    def _score(self, held_out: Evidence) -> float:
        weights = self.folds.weights * self.clean
        likelihood = best_likelihood(self.labelled(held_out), self.slips)
        unlabelled_share = weights[self.labels < 0].sum() / max(weights.sum(), 1)
        density = held_out.log_density @ weights / max(weights.sum(), 1)
        return float(likelihood + DENSITY_WEIGHT * unlabelled_share * density)


def _best(candidates: list[Candidate]) -> Candidate:
    return max(candidates, key=lambda candidate: round(candidate.score, 6))
