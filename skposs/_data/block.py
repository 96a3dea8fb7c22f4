"""A cache-sized run of rows, in the forms that the EM kernels multiply."""

from __future__ import annotations

from copy import copy
from functools import cache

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


class Block:
    """m rows, stored features by rows.

    Attributes
    ----------
    X : (m, p), as the user gave them.
    affine : (1 + d, m), a row of ones over Z.
    Z : (d, m), in working coordinates.
    weights : (m,), or (batch, m) when each mixture of a batch has its own; None for all ones.
    labels : (m,) class codes, -1 for a row without a label; or None.
    blur : (d, m) or (d, 1), the variance that each value hides; or None.
    """

    def __init__(self, X: Array, columns: Columns, weights: Array | None, labels: Array | None):
        self.X, self.weights, self.labels = X, weights, labels
        self.affine = columns.standardize(X)
        self.Z = self.affine[1:]
        self.blur = None if columns.ties is None else columns.ties.blur(self.Z)
        self._lifted: Array | None = None
        self._single: Block | None = None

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
