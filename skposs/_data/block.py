"""A cache-sized run of rows, in the forms that the EM kernels multiply."""

from __future__ import annotations

from copy import copy
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skposs._data.columns import Columns
from skposs._typing import Array

# A value this far out would swamp the sums of the other rows in single precision.
FARTHEST_SINGLE = 100.0


def lifted_size(d: int) -> int:
    """Return the length of (1, z, upper triangle of zz')."""
    return (d + 1) * (d + 2) // 2


@cache
def lifted_pairs(d: int) -> tuple[Array, Array]:
    """Return the two entries of (1, z) whose product each lifted feature is."""
    first, second = np.triu_indices(d + 1)
    return first, second


class Patterns(NamedTuple):
    """A run of rows with h holes each, in which rows with the same holes are neighbours."""

    rows: slice
    columns: Array  # (h, patterns): the empty columns
    pairs: Array  # (h, h, patterns): their flat positions in a d by d matrix
    starts: Array  # (patterns,): each one's first row in the run
    sizes: Array  # (patterns,): its number of rows
    cells: Array  # (h, rows): the holes' flat positions in Z


class Block:
    """m rows, stored features by rows.

    Attributes
    ----------
    X : (m, p), as the user gave them, with NaN in empty cells.
    affine : (1 + d, m), a row of ones over Z.
    Z : (d, m), in working coordinates; 0 in a hole.
    holes : (d, m) bool, the values that are unknown; None if there is none.
    weights : (m,), or (batch, m) when each mixture of a batch has its own; None for all ones.
    labels : (m,) class codes, -1 for a row without a label; or None.
    blur : (d, m) or (d, 1), the variance that each value hides; or None.
    """

    def __init__(self, X: Array, columns: Columns, weights: Array | None, labels: Array | None):
        self.X, self.columns, self.weights, self.labels = X, columns, weights, labels
        affine = columns.standardize(X)
        blur = None if columns.ties is None else columns.ties.blur(affine[1:])
        self._hold(affine, blur, np.isnan(affine[1:]))

    def _hold(self, affine: Array, blur: Array | None, holes: Array | None) -> None:
        self.affine, self.Z, self.blur = affine, affine[1:], blur
        self.holes = holes if holes is not None and holes.any() else None
        if self.holes is not None:
            self.Z.put(np.flatnonzero(self.holes), 0.0)
            self.blur = None if blur is None else blur * ~self.holes
        self._lifted: Array | None = None
        self._single: Block | None = None
        self._by_pattern: list[tuple[Array, Block]] | None = None
        self._patterns: list[Patterns] | None = None

    def without(self, cells: Array) -> Block:
        """Return the same rows with the `cells` (d, m) of Z taken for holes too."""
        block = copy(self)
        block._hold(
            self.affine.copy(), self.blur, cells if self.holes is None else cells | self.holes
        )
        return block

    def select(self, index: Array) -> Block:
        """Return the rows at the positions `index`."""

        def taken(values: Array | None) -> Array | None:
            shared = values is None or values.shape[-1] != len(self.X)
            return values if values is None or shared else values.take(index, axis=-1)

        block = copy(self)
        block.X = self.X.take(index, axis=0)
        block.weights, block.labels = taken(self.weights), taken(self.labels)
        block._hold(self.affine.take(index, axis=1), taken(self.blur), taken(self.holes))
        return block

    @property
    def n_observed(self) -> Array | int:
        """The number of known values in each row; one number if there are no holes."""
        d = len(self.Z)
        return d if self.holes is None else d - self.holes.sum(axis=0, dtype=np.int16).astype(int)

    @property
    def log_jacobian(self) -> Array | np.float64:
        """What puts each row's log-density in the user's units: one number, if no holes."""
        log_scales = np.log(self.columns.scale[self.columns.kept])
        return -log_scales.sum() if self.holes is None else -log_scales @ ~self.holes

    @property
    def by_pattern(self) -> list[tuple[Array, Block]]:
        """The complete rows, then the others sorted by their holes; each with their positions."""
        if self._by_pattern is None:
            assert self.holes is not None
            counts = self.holes.sum(axis=0, dtype=np.int16)
            order = np.lexsort([*_packed(self.holes), counts])
            parts = np.split(order, [len(order) - np.count_nonzero(counts)])
            self._by_pattern = [(index, self.select(index)) for index in parts if len(index)]
        return self._by_pattern

    @property
    def patterns(self) -> list[Patterns]:
        """The runs of rows with equally many holes, in a part of `by_pattern` that has holes."""
        if self._patterns is None:
            assert self.holes is not None
            holes, m = self.holes, len(self.X)
            firsts = np.flatnonzero(np.r_[True, (holes[:, 1:] != holes[:, :-1]).any(axis=0)])
            ends, distinct = np.r_[firsts[1:], m], holes.T[firsts]
            edges = np.flatnonzero(np.diff(distinct.sum(axis=1), prepend=0, append=0))
            self._patterns = []
            for low, high in pairwise(edges):
                start, stop = firsts[low], ends[high - 1]
                columns = distinct[low:high].nonzero()[1].reshape(high - low, -1).T
                starts, sizes = firsts[low:high] - start, ends[low:high] - firsts[low:high]
                cells = columns.repeat(sizes, axis=1) * m + np.arange(start, stop)
                rows, pairs = slice(start, stop), columns[:, None] * len(holes) + columns
                self._patterns.append(Patterns(rows, columns, pairs, starts, sizes, cells))
        return self._patterns

    @property
    def single(self) -> Block:
        """The same rows in single precision, unless one of them lies too far out for it."""
        if self._single is None:
            self._single = single = copy(self)
            single._single = None
            if self.Z.min() > -FARTHEST_SINGLE and self.Z.max() < FARTHEST_SINGLE:
                single.affine, single._lifted = self.affine.astype(np.float32), None
                single.Z = single.affine[1:]
        return self._single

    @property
    def lifted(self) -> Array:
        """(lifted_size, m): every quadratic form and every moment is linear in these."""
        if self._lifted is None:
            d, m = self.Z.shape
            lifted = np.empty((lifted_size(d), m), self.Z.dtype)
            lifted[: d + 1] = self.affine
            start = d + 1
            for i, z in enumerate(self.Z):
                np.multiply(z, self.Z[i:], out=lifted[start : start + d - i])
                if self.blur is not None:
                    lifted[start] += self.blur[i]
                start += d - i
            self._lifted = lifted
        return self._lifted


def _packed(bits: Array) -> Array:
    """Pack bits (d, m) sixteen to a key; `np.packbits` is slow along the first axis."""
    keys = np.zeros((-(-len(bits) // 16), bits.shape[1]), np.uint16)
    for i in range(min(16, len(bits))):
        keys[: len(bits[i::16])] |= bits[i::16] * np.uint16(1 << i)
    return keys
