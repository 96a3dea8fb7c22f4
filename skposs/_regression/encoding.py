"""Any table as numbers in [0, 1], for the trees that learn where errors are large."""

from dataclasses import dataclass

import numpy as np

from skposs._data.frames import as_numbers, column_names
from skposs._saving.records import saved_as
from skposs._typing import Array, Table

# A column is known by this many of its quantiles, or of its most frequent texts.
LEVELS = 64


@saved_as("encoding")
@dataclass(frozen=True, eq=False)
class Encoding:
    """Each column's sorted levels. A number becomes its rank, and a text its place among them."""

    levels: list[Array]

    def __call__(self, X: Table, n_rows: int) -> Array:
        """Return (n_rows, p), with NaN for an empty cell or an unknown text."""
        out = np.full((n_rows, len(self.levels)), np.nan)
        for j, (levels, column) in enumerate(zip(self.levels, _columns(X), strict=False)):
            places = np.linspace(0, 1, len(levels))
            if levels.dtype.kind == "U":
                texts = column.astype(str)
                found = np.searchsorted(levels, texts).clip(max=len(levels) - 1)
                out[:, j] = np.where(levels[found] == texts, places[found], np.nan)
            elif len(levels) and (numbers := _numbers(column)) is not None:
                out[:, j] = np.interp(numbers, levels, places)
        return out


def fit_encoding(X: Table, kept: Array) -> Encoding:
    """Learn the levels of the `kept` rows. A sparse matrix or a list of texts has no columns."""
    levels = []
    for column in _columns(X):
        numbers = _numbers(column)
        if numbers is None:
            texts, counts = np.unique(column[kept].astype(str), return_counts=True)
            levels.append(np.sort(texts[np.argsort(-counts, kind="stable")[:LEVELS]]))
        else:
            distinct = np.unique(numbers[kept & np.isfinite(numbers)])
            chosen = np.linspace(0, len(distinct) - 1, min(len(distinct), LEVELS))
            levels.append(distinct[chosen.round().astype(int)])
    return Encoding(levels)


def _columns(X: Table) -> list[Array]:
    if (names := column_names(X)) is not None:
        return [np.asarray(X[name]) for name in names]
    table = np.asarray(X, dtype=None if hasattr(X, "dtype") else object)
    return list(table.T) if table.ndim == 2 else []


def _numbers(column: Array) -> Array | None:
    try:
        return as_numbers(column[:, None])[:, 0].astype(float)
    except (TypeError, ValueError):
        return None
