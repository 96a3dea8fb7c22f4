"""Cross-validation inside `fit`: the folds, and what their mixtures say of the rows left out."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import numpy as np

from skposs._classes.rule import Evidence, weigh
from skposs._classes.sample import in_memory
from skposs._classes.shapes import Shape, base_shape
from skposs._classes.starts import Start
from skposs._classes.warp import Warp, fit_warp
from skposs._data.block import Block
from skposs._data.rows import Rows, row_keys
from skposs._data.splits import design_effect
from skposs._mixture.e_step import Moments
from skposs._mixture.em import run_em
from skposs._typing import Array

FOLDS = 5
# The member of a `Start` that has seen every row.
ALL_ROWS = range(FOLDS, FOLDS + 1)
# Folds are fitted together while their covariances hold at most this many values.
BATCH_VALUES = 2**21
# Below this many multiplications, the cost of calls outweighs that of arithmetic.
SMALL_PRODUCT = 10**7
ITERATIONS, TOL = 6, 1e-2


@dataclass(frozen=True, eq=False)
class Folds:
    """Labelled rows in memory, each with its fold. Those of the fold -1 are never held out."""

    rows: Rows
    filled: Rows  # the same with their holes drawn, for starts
    fold: Array  # (n,)
    junk: Array  # (n,) bool
    noise: bool  # whether mixtures have a background and heavy tails
    boost: Array | float = 1.0  # (classes,): each label's share in the table, over that in these
    warp: Warp | None = None  # what the rows have been through
    relevant: Array | None = None  # (d,) bool: the only columns in which components differ

    @property
    def labels(self) -> Array:
        """(n,): class codes, or -1."""
        assert self.rows.labels is not None
        return self.rows.labels

    @cached_property
    def training(self) -> Array:
        """(FOLDS + 1, n): the rows' weights in each fold, and last in the fit to all of them."""
        return self.rows.counts * (self.fold != np.arange(FOLDS + 1)[:, None])

    @cached_property
    def weights(self) -> Array:
        """(n,): those of the rows that are held out and are no junk."""
        return self.rows.counts * ((self.fold >= 0) & ~self.junk)

    @cached_property
    def categorical(self) -> bool:
        """Whether most rows share their values with others, of another fold or label."""
        return 2 * len(np.unique(row_keys(self.filled.block.Z))) < len(self.rows)

    @cached_property
    def design_effect(self) -> float:
        """How many rows of a unit are worth one, judged by their offsets from their classes."""
        if self.rows.units is None:
            return 1.0
        Z, weights = self.filled.block.Z, self.rows.counts * ~self.junk
        members = (self.labels == np.unique(self.labels)[:, None]) * weights
        means = Z @ members.T / np.maximum(members.sum(axis=1), 1e-12)
        return design_effect(Z * weights - means @ members, np.ones(len(weights)), self.rows.units)

    @cached_property
    def evidence(self) -> Array:
        """(n,): what each held-out label counts for. Mere copies say no more than one row."""
        counts = self.rows.counts
        copies = 1 if self.categorical else max(counts @ counts / counts.sum(), 1)
        return self.weights / (copies * self.design_effect)

    @cached_property
    def base(self) -> Shape:
        """What all shapes share."""
        return replace(base_shape(self.filled, self.junk, self.noise), relevant=self.relevant)

    def ranked(self) -> "Folds":
        """Return the same folds with the columns read as ranks."""
        warp = fit_warp(self.filled.block.Z, self.rows.counts * ~self.junk)
        rows = in_memory(warp.rows(self.rows))
        filled = rows if self.filled is self.rows else in_memory(warp.rows(self.filled))
        return replace(self, rows=rows, filled=filled, warp=warp)

    def predict(self, start: Start, shapes: list[Shape], owners: Array) -> list[Evidence]:
        """Return, for each shape, the evidence on every row from the fold that left it out."""
        found = [Evidence.blank(owners[-1] + 1, len(self.rows)) for _ in shapes]
        step = max(BATCH_VALUES // (len(owners) * self.rows.n_features**2), 1)
        for first in range(0, FOLDS, step):
            batch = range(first, min(first + step, FOLDS))
            record = partial(self._record, start(batch), batch, owners)
            self.rows.each(record, list(zip(shapes, found, strict=True)))
            del record  # and its moments, before the next batch is made
        return found

    def after_em(self, start: Start, shape: Shape) -> Start:
        """Return the start that a few steps of EM lead to, in each fold on its own rows."""

        @lru_cache(maxsize=1)
        def improved(folds: range) -> Moments:
            rows = replace(self.rows, weights=self.training[folds])
            return run_em(rows, start(folds), shape, max_iter=ITERATIONS, tol=TOL).moments

        return improved

    def _record(
        self, moments: Moments, batch: range, owners: Array, task: tuple[Shape, Evidence]
    ) -> None:
        """Write down what one shape's mixture in each of a batch of folds says of its rows."""
        shape, out = task
        mixtures, products = shape(moments), len(self.rows) * (self.rows.n_features + 10) ** 2
        if mixtures.weights.size * products < SMALL_PRODUCT:
            # One call on every row costs less than a call for each fold on its own rows.
            index = np.flatnonzero((self.fold >= batch.start) & (self.fold < batch.stop))
            members = self.fold[index] - batch.start
            for name, values in vars(weigh(mixtures, owners, self._exact.block)).items():
                getattr(out, name)[..., index] = values[members, ..., index].T
            return
        for member, (index, block) in enumerate(self._held[batch.start : batch.stop]):
            if len(index):
                for name, values in vars(weigh(mixtures[member], owners, block)).items():
                    getattr(out, name)[..., index] = values

    @cached_property
    def _exact(self) -> Rows:
        return replace(self.rows, columns=self.rows.columns.exact)

    @cached_property
    def _held(self) -> list[tuple[Array, Block]]:
        positions = (np.flatnonzero(self.fold == i) for i in range(FOLDS))
        return [(index, self._exact.take(index).block) for index in positions]
