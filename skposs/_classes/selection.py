"""The choice of the components' number and shape, by the likelihood of held-out labels."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from skposs._classes.held_out import ALL_ROWS, Folds
from skposs._classes.link import Labelled, best_likelihood
from skposs._classes.relevance import telling_columns
from skposs._classes.rule import Evidence, weigh
from skposs._classes.shapes import Shape, shapes_to_try, wide_shapes
from skposs._classes.span import is_wide, predict_in_span
from skposs._classes.starts import Start, kmeans_start
from skposs._data.validation import most_components
from skposs._mixture.completion import completed
from skposs._search.family import Family, subspace_size
from skposs._search.growth import PATIENCE, grow
from skposs._typing import Array

# "auto" multiplies the components of a class by this, while each has this many labelled rows.
GROWTH, ROWS_PER_COMPONENT = 3, 4
# It stops before their covariances hold this many values, which bounds the time of a fit.
GROWN_VALUES = 200_000
# The log-likelihood that each step away from the plainest model must gain, since among many
# candidates some are lucky. A growth or fewer columns are one step, and ranks are two.
STEP_COST = 4.0
# The shapes that go on to the next number of components, and to the ranks.
LEADERS = 2
# The columns that tell the class are tried on their own if they are at most this share of all.
MOST_RELEVANT = 0.75
# When most rows have no label, a row's mean log-density counts this much beside the labels.
DENSITY_WEIGHT = 3.0
# A smaller share of rows that are junk, wrongly labelled or incomplete is not worth another fit.
NEGLIGIBLE = 0.03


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

    folds: Folds
    start: Start
    parts: Array  # (classes,): the number of components in each
    shape: Shape
    em_shape: Shape | None  # that of the EM which gave the moments, if one did
    held_out: Evidence
    score: float
    leaders: tuple[int, ...] = ()  # the best few of the shapes that it was compared with

    @property
    def owners(self) -> Array:
        """Each component's class."""
        return _owners(self.parts)

    def describe(self) -> dict[str, Any]:
        """Return its line of `selection_results_`."""
        shape = self.shape
        return {
            "n_components": self.parts.max(),
            "n_directions": subspace_size(shape, self.parts.sum(), self.folds.rows.n_features),
            "n_relevant_features": shape.n_relevant(self.folds.rows.n_features),
            "covariance_type": shape.covariance_type,
            "shrinkage": shape.shrinkage,
            "pooling": shape.made_up_rows,
            "dof": shape.dof if shape.student else np.inf,
            "ranks": self.folds.warp is not None,
            "em": self.em_shape is not None,
            "score": self.score,
        }


class Selection:
    """The candidates for one guess at the rows' true classes.

    `memberships` (classes, n) is that guess, and `slips` says how it may differ from the labels.
    """

    def __init__(
        self,
        folds: Folds,
        memberships: Array,
        slips: Array,
        options: Options,
        rng: np.random.Generator,
    ):
        self.folds, self.memberships, self.slips = folds, memberships, slips
        self.options, self.rng = options, rng
        rows, labelled = folds.rows, folds.labels >= 0
        self.sizes = memberships @ (rows.counts * labelled)
        self.shares = self.sizes / self.sizes.sum()
        self.lines: list[dict[str, Any]] = []
        self._scored = np.flatnonzero(folds.weights * labelled)
        self._few_labels = self.sizes.sum() < rows.total / 2
        whole = labelled & (rows.block.n_observed == rows.n_features)
        self._incomplete = bool(rows.counts @ ~whole > NEGLIGIBLE * rows.total)
        junk, wrong_labels = float(folds.junk.mean()) > NEGLIGIBLE, bool(slips.diagonal().min() < 1)
        self.spoiled = self._incomplete or junk or wrong_labels  # so that EM has work to do
        self._most = min(most_components(rows.n_features), GROWN_VALUES // rows.n_features**2)
        family = options.family
        self.wide = (
            is_wide(len(rows), rows.n_features, len(memberships))
            and options.n_components in (None, 1)
            and family.covariance_type in ("auto", "tied")
            and (family.fixed_size or np.inf) >= len(memberships) - 1
        )

    def run(self) -> Candidate:
        """Return the best candidate in all columns, or in those that tell the class."""
        folds, ones = self.folds, np.ones(len(self.memberships), int)
        if self.wide:
            start = kmeans_start(folds.filled, self.memberships, folds.training, ones, self.rng)
            shapes = wide_shapes(folds.base, self.options.shrinkage)
            return _best(self._compare(folds, start, ones, shapes))
        scored, Z = self._scored, folds.filled.block.Z
        choices = [folds]
        if self.options.family.n_directions == "auto" and len(scored) and not self._few_labels:
            relevant = telling_columns(Z[:, scored], folds.labels[scored], folds.evidence[scored])
            if 0 < relevant.mean() <= MOST_RELEVANT:
                choices.insert(0, replace(folds, relevant=relevant))
        return _best([self._grown(each) for each in choices])

    def _grown(self, folds: Folds) -> Candidate:
        """Choose the number of components, then whether to read ranks."""
        wanted, guess, known = self.options.n_components, self.memberships, len(self.lines)
        best = self._with_parts(folds, guess, np.ones(len(guess), int))
        if self._incomplete:
            folds, guess = self._completed_by(best)
        if wanted is None:
            # Spoiled rows hide the gain of the first few steps, and only the single one had EM.
            enlarged, patience = partial(self._enlarged, folds, guess), PATIENCE + self.spoiled
            best = grow(best, enlarged, lambda each: -each.score, patience)[0]
        elif wanted > 1:
            del self.lines[known:]
            distinct = np.bincount(folds.labels + 1)[1:]
            best = self._with_parts(folds, guess, np.clip(distinct // 2, 1, wanted))
        if self._may_rank and -_cost(best.parts, folds) - 2 * STEP_COST > best.score:
            guess = guess if best.parts.max() > 1 else self.memberships
            best = _best([best, self._with_parts(folds.ranked(), guess, best.parts, best.leaders)])
        return best

    def refined(self, best: Candidate, confusion: Array, *, needs_em: bool) -> Candidate:
        """Try `best` after EM with this `confusion`, in which far rows count less or do not.

        On clean rows EM gains nothing over its start, and it hardly moves many small components.
        Those get it only if the caller `needs_em`, or there are rows that only EM can use.
        """
        needs_em = best.em_shape is None and (needs_em or self._incomplete)
        if self.wide:  # the folds cannot afford it
            shape = replace(best.shape, label_probs=confusion)
            return replace(best, em_shape=shape) if needs_em else best
        cheap = best.parts.max() <= GROWTH and best.parts.sum() <= self._most
        found, students = [best], [best.shape.student] if cheap and self.spoiled else []
        if needs_em:
            found, students = [], sorted({False, best.shape.student})
        for student in students:
            shape = replace(best.shape, student=student, label_probs=confusion[best.owners])
            start = best.folds.after_em(best.start, shape)
            found += self._compare(best.folds, start, best.parts, [best.shape], shape)
        return _best(found)

    def labelled(self, held_out: Evidence) -> Labelled:
        """Return the evidence on the held-out rows that have a label and are no junk."""
        folds, scored = self.folds, self._scored
        log_ratios = held_out.log_ratios.take(scored, axis=1)
        labels, weights = folds.labels[scored], folds.evidence[scored]
        return Labelled(log_ratios, labels, weights, self.shares, folds.boost)

    def table(self, best: Candidate) -> dict[str, Array]:
        """Describe the candidates: the one chosen, and then the others from the best down."""
        table = {name: np.array([line[name] for line in self.lines]) for name in self.lines[0]}
        order = np.lexsort([-table["score"].round(6), table["score"] != best.score])
        return {name: values[order] for name, values in table.items()}

    @property
    def _may_rank(self) -> bool:
        # Densities of ranks and of values do not compare, and a subspace that the user asks for
        # is one of the values.
        fixed = self.options.family.fixed_size is not None
        return len(self.sizes) <= self._most and not (self._few_labels or fixed)

    def _with_parts(
        self, folds: Folds, guess: Array, parts: Array, among: tuple[int, ...] = ()
    ) -> Candidate:
        """Return the best shape for these numbers of components, perhaps `among` only a few."""
        several = bool(parts.max() > 1)
        family, shrinkage = self.options.family, self.options.shrinkage
        shapes = shapes_to_try(
            folds.base, family, shrinkage, several, folds.base.n_relevant(folds.rows.n_features)
        )
        among = among or tuple(range(len(shapes)))
        shapes = [shapes[i] for i in among]
        start = kmeans_start(folds.filled, guess, folds.training, parts, self.rng, folds.relevant)
        found = self._compare(folds, start, parts, shapes)
        # Drawn holes blur the classes, so with those EM runs again under the next winner.
        for _ in range(0 if several else self.spoiled + self._incomplete):
            em_shape = _best(found).shape
            if self._incomplete:  # the start ignores some of the rows, so it cannot win
                del self.lines[-len(found) :]
                found = []
            found += self._compare(folds, folds.after_em(start, em_shape), parts, shapes, em_shape)
        scores = np.reshape([each.score for each in found], (-1, len(shapes))).max(axis=0)
        order = np.argsort(-scores.round(6), kind="stable")
        return replace(_best(found), leaders=tuple(among[i] for i in order[:LEADERS]))

    def _enlarged(self, folds: Folds, guess: Array, previous: Candidate) -> Candidate | None:
        count = min(GROWTH * previous.parts.max(), self._most // len(self.sizes))
        parts = np.clip(self.sizes // ROWS_PER_COMPONENT, 1, max(count, 1)).astype(int)
        # No log-likelihood of labels is above 0, so a step may cost more than it could gain.
        hopeless = -_cost(parts, folds) < max(line["score"] for line in self.lines)
        if parts.sum() < 1.3 * previous.parts.sum() or (hopeless and not self._few_labels):
            return None
        among = previous.leaders if previous.parts.max() > 1 else ()
        return self._with_parts(folds, guess, parts, among)

    def _completed_by(self, single: Candidate) -> tuple[Folds, Array]:
        """Let one component a class fill the holes and name the unlabelled rows, for k-means."""
        folds, mixture = single.folds, single.shape(single.start(ALL_ROWS))[0]
        ratios = weigh(mixture, single.owners, folds.rows.block).log_ratios
        named = (ratios.argmax(axis=0) == single.owners[:, None]) & ~folds.junk
        guess = np.where(folds.labels < 0, named, self.memberships)
        return replace(folds, filled=completed(folds.rows, mixture)), guess

    def _compare(
        self,
        folds: Folds,
        start: Start,
        parts: Array,
        shapes: list[Shape],
        em_shape: Shape | None = None,
    ) -> list[Candidate]:
        owners, found = _owners(parts), []
        shapes = [replace(shape, label_probs=self.slips[owners]) for shape in shapes]
        cost = _cost(parts, folds)
        if self.wide:
            predicted = predict_in_span(folds, self.memberships, shapes)
        else:
            predicted = folds.predict(start, shapes, owners)
        for shape, held_out in zip(shapes, predicted, strict=True):
            score = best_likelihood(self.labelled(held_out), self.slips) - cost
            if self._few_labels:
                density = float(held_out.log_density @ folds.weights) / folds.rows.total
                score += DENSITY_WEIGHT * density
            found.append(Candidate(folds, start, parts, shape, em_shape, held_out, score))
        self.lines += [candidate.describe() for candidate in found]
        return found


def _cost(parts: Array, folds: Folds) -> float:
    steps = 2 * (folds.warp is not None) + (folds.relevant is not None)
    return float(STEP_COST * (np.log(parts.max()) / np.log(GROWTH) + steps))


def _owners(parts: Array) -> Array:
    return np.repeat(np.arange(len(parts)), parts)


def _best(candidates: list[Candidate]) -> Candidate:
    return max(candidates, key=lambda candidate: round(candidate.score, 6))
