"""The one place that marginalises and conditions: components, given the observed cells of rows.

All comes from the precision matrix P. With r a row's offset from the mean, 0 in its holes M, the
holes are Gaussian with covariance C = inv(P[M, M]) and offset -C @ (P @ r)[M]. So a row with h
holes costs one h by h inverse, which the rows of a pattern share. See Ghahramani and Jordan (1994),
"Supervised learning from incomplete data via an EM approach".

As in `kernels`, the components of a whole batch are one flat list of c components.
"""

from collections.abc import Iterator

import numpy as np

from skposs._data.block import Block
from skposs._mixture.linalg import diagonals, log_determinant, transposed, whitening
from skposs._typing import Array

# Rows are conditioned in pieces whose arrays hold about this many values.
PIECE_VALUES = 2**21
# Past this many holes in a row, LAPACK inverts faster than NumPy's arithmetic.
LARGEST_SWEPT = 12


def pieces(block: Block, n_components: int) -> Iterator[tuple[Array, Block]]:
    """Yield the positions and the rows of parts of a block that has holes.

    A part is complete, or else small enough for `Conditional` and sorted as that needs.
    """
    for index, part in block.by_pattern:
        if part.holes is None:
            yield index, part
            continue
        d = len(part.Z)
        number = np.cumsum(d + (d - part.n_observed) ** 2) * n_components // PIECE_VALUES
        if not number[-1]:
            yield index, part
            continue
        for rows in np.split(np.arange(len(index)), np.flatnonzero(np.diff(number)) + 1):
            yield index[rows], part.select(rows)


class Conditional:
    """c components, each conditioned on each of the m rows of one of `pieces`.

    Attributes
    ----------
    offsets : (c, d, m), the rows less the means, with each hole at its conditional mean.
    log_volumes : (c, m), the log-determinant of the holes' conditional covariance.
    """

    def __init__(self, means: Array, whiteners: Array, precisions: Array, block: Block):
        assert block.holes is not None
        dtype = block.Z.dtype  # the rows' precision is that of the work on them
        self.whiteners, self.precisions = whiteners.astype(dtype, copy=False), precisions
        self.block = block
        self.log_volumes = np.empty((len(means), block.Z.shape[1]), dtype)
        flat = precisions.reshape(len(means), -1)
        self._covariances = []  # (c, h, h, patterns) for each number of holes h
        for group in block.patterns:
            covariances, log_volumes = _inverted(flat.take(group.pairs, axis=1))
            self._covariances.append(covariances.astype(dtype, copy=False))
            self.log_volumes[:, group.rows] = log_volumes.repeat(group.sizes, axis=-1)
        self.offsets = block.Z - means[:, :, None].astype(dtype)
        self.offsets *= ~block.holes
        self._solve_into(self.offsets, np.negative(precisions, dtype=dtype) @ self.offsets)

    def distances(self) -> Array:
        """Return (c, m): the observed cells' squared distances, the least of any completion."""
        white = self.whiteners @ self.offsets
        out = np.einsum("cdm,cdm->cm", white, white)
        if self.block.blur is not None:
            out += diagonals(self.precisions) @ self.block.blur
        return out

    def accumulate(self, weights: Array) -> Array:
        """Return the sums (c, 1 + d, 1 + d) of (1, offset)(1, offset)', given weights (c, m)."""
        c, d, _ = self.offsets.shape
        weighted, sums = self.offsets * weights[:, None], np.empty((c, 1 + d, 1 + d))
        sums[:, 0, 0], sums[:, 1:, 1:] = weights.sum(axis=1), weighted @ transposed(self.offsets)
        sums[:, 0, 1:] = sums[:, 1:, 0] = weighted.sum(axis=2)
        if self.block.blur is not None:
            diagonals(sums)[:, 1:] += weights @ self.block.blur.T
        return sums

    def hidden_scatters(self, weights: Array) -> Array:
        """Return the sums (c, d, d) of the holes' conditional covariances, given weights (c, m)."""
        c, d, _ = self.offsets.shape
        sums, firsts = np.zeros(c * d * d), np.arange(c) * d * d
        for group, covariances in zip(self.block.patterns, self._covariances, strict=True):
            mass = np.add.reduceat(weights[:, group.rows], group.starts, axis=1)
            cells = np.add.outer(firsts, group.pairs)
            np.add.at(sums, cells.ravel(), (covariances * mass[:, None, None]).ravel())
        return sums.reshape(c, d, d)

    def deviations(self, normals: Array) -> Array:
        """Turn standard normals (d, m) into (c, d, m) with the holes' conditional covariance."""
        out = np.zeros(self.offsets.shape)
        self._solve_into(out, transposed(self.whiteners) @ normals)  # whose covariance is P
        return out

    def sharpness(self) -> Array:
        """Return (c, d, m): each observed cell's precision, given the other observed ones."""
        full = diagonals(self.precisions)[:, :, None]
        out = np.empty(self.offsets.shape)
        for group, covariances in zip(self.block.patterns, self._covariances, strict=True):
            links = self.precisions[:, group.columns.T]  # (c, patterns, h, d)
            lost = (covariances.transpose(0, 3, 1, 2) @ links * links).sum(axis=2)
            out[:, :, group.rows] = (full - transposed(lost)).repeat(group.sizes, axis=-1)
        return np.maximum(out, np.finfo(float).eps * full, out=out)

    def _solve_into(self, out: Array, values: Array) -> None:
        """Set each row's holes in `out` (c, d, m) to C @ those of `values`."""
        out, values = out.reshape(len(out), -1), values.reshape(len(out), -1)
        for group, covariances in zip(self.block.patterns, self._covariances, strict=True):
            own = covariances.repeat(group.sizes, axis=-1)
            out[:, group.cells] = np.einsum("cijm,cjm->cim", own, values.take(group.cells, axis=1))


def _inverted(matrices: Array) -> tuple[Array, Array]:
    """Overwrite matrices (c, h, h, n); return the inverses and their log-determinants (c, n).

    Small ones are all swept at once (Goodnight, 1979): a call to LAPACK for each would take longer.
    """
    h = matrices.shape[1]
    np.einsum("ciin->cin", matrices)[...] *= 1 + h * 1e-15  # rounding must leave positive pivots
    if h > LARGEST_SWEPT:
        whiteners = whitening(matrices.transpose(0, 3, 1, 2))
        inverses = transposed(whiteners) @ whiteners
        return inverses.transpose(0, 2, 3, 1), -log_determinant(whiteners)
    pivots = np.empty(matrices[:, 0].shape)
    for i in range(h):
        pivots[:, i] = matrices[:, i, i]
        column = matrices[:, :, i].copy()
        matrices[:, :, i], matrices[:, i, i] = 0, 1
        row = matrices[:, i] / pivots[:, i, None]
        matrices -= column[:, :, None] * row[:, None]
        matrices[:, i] = row
    return matrices, -np.log(pivots).sum(axis=1)
