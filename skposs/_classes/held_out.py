"""Cross-validation inside `fit`: the folds, and what their mixtures say of the rows left out."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from skposs._classes.rule import Evidence, weigh
from skposs._classes.shapes import Shape
from skposs._classes.starts import Start
from skposs._data.rows import Rows
from skposs._mixture.e_step import Moments
from skposs._mixture.em import run_em
from skposs._typing import Array

FOLDS = 5
# The member of a `Start` that has seen every row.
ALL_ROWS = range(FOLDS, FOLDS + 1)
# Folds are fitted together while their covariances hold at most this many values.
BATCH_VALUES = 2**21
ITERATIONS, TOL = 6, 1e-2


class Folds:
    """Rows in memory, each with its fold. Those of the fold -1 are never held out."""

    def __init__(self, rows: Rows, fold: Array):
        self.rows, self.fold = rows, fold
        self.training = rows.counts * (fold != np.arange(FOLDS + 1)[:, None])
        self.weights = rows.counts * (fold >= 0)
        # In a table of categories most rows share their values with others of another fold or label.
        self.categorical = 2 * len(np.unique(row_keys(rows.block.Z))) < len(rows)
        # There repeats are observations. Elsewhere they are copies, and say no more than one row.
        copies = 1.0 if self.categorical else max(rows.counts @ rows.counts / rows.total, 1.0)
        self.evidence = self.weights / copies
        self._positions = [np.flatnonzero(fold == i) for i in range(FOLDS)]
        exact = replace(rows, columns=rows.columns.exact)
        self._held = [exact.take(index).block for index in self._positions]

    def predict(self, start: Start, shapes: list[Shape], owners: Array) -> list[Evidence]:
        """Return, for each shape, the evidence on every row from the fold that left it out."""
        size = (owners[-1] + 1, len(self.rows))
        found = [
            Evidence(np.zeros(size), np.ones(size), np.zeros(size[1]), np.zeros(size[1]))
            for _ in shapes
        ]
        step = max(BATCH_VALUES // (len(owners) * self.rows.n_features**2), 1)
        for first in range(0, FOLDS, step):
            batch = range(first, min(first + step, FOLDS))
            moments = start(batch)
            for shape, out in zip(shapes, found, strict=True):
                mixtures = shape(moments)
                for member, fold in enumerate(batch):
                    if len(self._positions[fold]):
                        part = weigh(mixtures[member], owners, self._held[fold])
                        for name, values in vars(part).items():
                            getattr(out, name)[..., self._positions[fold]] = values
                del mixtures
            del moments
        return found

    def after_em(self, start: Start, shape: Shape) -> Start:
        """Return the start that a few steps of EM lead to, in each fold on its own rows."""

        @lru_cache(maxsize=1)
        def improved(folds: range) -> Moments:
            rows = replace(self.rows, weights=self.training[folds])
            return run_em(rows, start(folds), shape, max_iter=ITERATIONS, tol=TOL).moments

        return improved


def row_keys(cells: Array) -> Array:
    """Return each column of `cells` (d, n) as one item, which can be sorted and compared."""
    table = np.ascontiguousarray(cells.T + 0.0)  # adding 0 turns -0 into 0
    return table.view(f"S{table.itemsize * len(cells)}").ravel()
