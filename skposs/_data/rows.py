"""Passes over a table, one block at a time, without ever copying it whole."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TypeVar

import numpy as np

from skposs._data.block import Block, lifted_size
from skposs._data.columns import Columns
from skposs._data.threads import map_in_order, single_threaded_blas
from skposs._typing import Array, Table

Sums = tuple[Array, ...]
S = TypeVar("S")
T = TypeVar("T")

# A block's lifted features stay in the cache, yet outweigh Python's calls, which no threads share.
BLOCK_VALUES = 800_000
BLOCK_ROWS = (2000, 16_000)  # at powers of two, a block's features evict each other from the cache
# Tables whose lifted features are fewer than this keep their blocks between passes.
RESIDENT_VALUES = 2**21
# Tasks on fewer lifted features than these are all Python; on more, each is much of the memory.
THREADED_VALUES = (2**21, 2**28)


def add_up(parts: Iterable[Sums]) -> Sums:
    """Add tuples of arrays member by member, in order."""
    return reduce(lambda total, part: tuple(map(np.add, total, part)), parts)


@dataclass(frozen=True, eq=False)
class Rows:
    """A table with its working coordinates, counts and class codes."""

    X: Table  # (n, p), of any real dtype
    columns: Columns
    weights: Array | None = None  # (n,) or (batch, n); None for all ones
    labels: Array | None = None  # (n,); -1 for a row without a label
    n_jobs: int | None = None
    on_pass: Callable[[], object] | None = None  # advances the progress bar
    units: Array | None = None  # (n,) codes; rows of one unit are held out together
    complete: bool = False  # the blocks are known to have no empty cell
    fill: Callable[[Block], Array] | None = None  # rewrites a block's X whenever it is read

    def __len__(self) -> int:
        return int(self.X.shape[0])

    @property
    def n_features(self) -> int:
        """The number of working coordinates."""
        return len(self.columns.kept)

    @property
    def counts(self) -> Array:
        """The weights, with ones spelled out."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @cached_property
    def total(self) -> float:
        """The number of rows that the weights stand for."""
        return float(len(self) if self.weights is None else self.weights.sum(-1, float).max())

    @cached_property
    def has_holes(self) -> bool:
        """Whether a block may have an empty cell."""
        return not self.complete and (self.fill is not None or has_empty_cells(self.X))

    @cached_property
    def block(self) -> Block:
        """All rows as one block. Only for samples."""
        return self._cut(slice(None))

    def sum(self, function: Callable[[Block], Sums]) -> Sums:
        """Add up `function(block)` over all blocks, in an order that n_jobs does not change."""
        if self.on_pass is not None:
            self.on_pass()
        if len(self._starts) == 1:
            return function(self.block)
        with single_threaded_blas():
            parts = map_in_order(lambda i: function(self._block_at(i)), self._starts, self.n_jobs)
            return add_up(parts)

    def map(self, function: Callable[[Block], Array]) -> Table:
        """Stack `function(block)`, of shape (m, ...), over all blocks."""
        if len(self._starts) == 1:
            return np.ascontiguousarray(function(self.block))

        def write(start: int) -> None:
            out[start : start + self._starts.step] = function(self._block_at(start))

        with single_threaded_blas():
            first = function(self._block_at(0))
            out = np.empty((len(self), *first.shape[1:]), first.dtype)
            out[: len(first)] = first
            list(map_in_order(write, self._starts[1:], self.n_jobs))
        return out

    def each(self, task: Callable[[S], T], items: Sequence[S]) -> list[T]:
        """Run a task on these rows for each item, such as a fold; on threads, if those can pay."""
        low, high = THREADED_VALUES
        threaded = low <= len(self) * lifted_size(self.n_features) <= high
        return list(map_in_order(task, items, self.n_jobs if threaded else None))

    def take(self, index: Array) -> Rows:
        """Return the rows at the sorted positions `index`, in memory."""
        weights, labels = self._annotations(index)
        X = self._filled(np.asarray(self.X[index]), labels)
        units = None if self.units is None else self.units[index]
        return Rows(
            X, self.columns, weights, labels, self.n_jobs, self.on_pass, units, self.complete
        )

    def sample(self, size: int, rng: np.random.Generator) -> Rows:
        """Return at most `size` rows, in memory, that count as a random sample of that size."""
        if len(self) <= size:
            return self if self.fill is None else self.take(np.arange(len(self)))
        index, weights = draw_rows(len(self), self.weights, size, rng)
        return replace(self.take(index), weights=weights)

    def _annotations(self, index: Array | slice) -> tuple[Array | None, Array | None]:
        return (
            None if self.weights is None else self.weights[..., index],
            None if self.labels is None else self.labels[index],
        )

    def _cut(self, part: slice) -> Block:
        weights, labels = self._annotations(part)
        return Block(self._filled(self.X[part], labels), self.columns, weights, labels)

    def _filled(self, X: Array, labels: Array | None) -> Array:
        return X if self.fill is None else self.fill(Block(X, self.columns, None, labels))

    @cached_property
    def _starts(self) -> range:
        fewest, most = BLOCK_ROWS
        step = min(max(BLOCK_VALUES // lifted_size(self.n_features), fewest), most)
        return range(0, len(self), step)

    @cached_property
    def _resident(self) -> dict[int, Block]:
        return {0: self.block} if len(self._starts) == 1 else {}

    def _block_at(self, start: int) -> Block:
        block = self._resident.get(start) or self._cut(slice(start, start + self._starts.step))
        if len(self) * lifted_size(self.n_features) <= RESIDENT_VALUES:
            self._resident[start] = block
        return block


def has_empty_cells(X: Table) -> bool:
    """Tell whether an array, perhaps a lazy one, holds NaN."""
    return bool(X.dtype.kind == "f" and X.size and np.isnan(X.min()))


def draw_rows(
    n: int, weights: Array | None, size: int, rng: np.random.Generator
) -> tuple[Array, Array | None]:
    """Return the sorted positions of a random sample of `size` < n rows, and their counts."""
    if weights is None:
        return np.sort(rng.choice(n, size, replace=False, shuffle=False)), None
    # One draw from each of `size` equal slices of the total weight.
    mass = np.cumsum(weights, dtype=float)
    draws = (np.arange(size) + rng.random(size)) * (mass[-1] / size)
    index, counts = np.unique(np.searchsorted(mass, draws, "right"), return_counts=True)
    return index, counts * min(1.0, mass[-1] / size)


def row_keys(cells: Array) -> Array:
    """Return each column of `cells` (d, n) as one item, which can be sorted and compared."""
    table = np.ascontiguousarray(cells.T + 0.0)  # adding 0 turns -0 into 0
    return table.view(f"S{table.itemsize * len(cells)}").ravel()
