"""The classifier's M-step, and the shapes of component that it tries."""

from dataclasses import dataclass, replace

import numpy as np

from skposs._classes.sample import label_shares
from skposs._data.rows import Rows
from skposs._mixture.e_step import Moments, moments_of
from skposs._mixture.m_step import Structure
from skposs._mixture.model import Mixture
from skposs._mixture.noise import NOISE_DOF
from skposs._mixture.shrinkage import pooled_covariance, topped_up
from skposs._search.family import Family
from skposs._typing import Array

# The covariance type, made-up rows and shrinkage, for one component a class and for several.
SHAPES_OF_ONE = (
    ("tied", 0.0, 0.0),
    ("tied", 0.0, 0.1),
    ("tied", 0.0, 0.8),
    ("full", 0.1, 0.0),
    ("full", 0.5, 0.05),
    ("full", 2.0, 0.0),
    ("full", 2.0, 0.3),
    ("diag", 0.5, 0.0),
)
SHAPES_OF_MANY = (("full", 0.1, 0.005), ("full", 0.2, 0.1), ("full", 1.0, 0.4), ("tied", 0.0, 0.8))
WIDE_SHRINKAGES = (0.01, 0.1, 0.4, 0.8)
# One component a class is also tried in subspaces up to this size.
MOST_PROJECTED = 3
# Rows for each column that count as few.
SCARCE = 3


@dataclass(frozen=True, eq=False)
class Shape(Structure):
    """A structure whose tails and background are given, and whose components may have few rows.

    EM would let the background grow into the tail of a skewed class, so it keeps the moments of
    the junk. `label_probs` must be given.
    """

    made_up_rows: float = 0.0  # of the pooled covariance, in each component and in units of d + 2
    dof: float = 10.0  # choosing it too gains nothing on held-out rows
    junk: Moments | None = None  # one component; its count is relative to that of the clusters
    frequencies: Array | None = None  # (classes,): the labels of the background

    def __call__(self, moments: Moments) -> Mixture:
        assert self.label_probs is not None
        q, d = len(self.label_probs), self.n_relevant(moments.means.shape[-1])
        counts, means = moments.counts[..., :q], moments.means[..., :q, :]
        covariances = moments.covariances[..., :q, :, :]
        if self.covariance_type != "tied":
            pooled = pooled_covariance(counts, covariances)
            covariances = topped_up(counts, covariances, pooled, self.made_up_rows * (d + 2))
        label_counts = None
        if self.junk is not None:
            total = counts.sum(axis=-1, keepdims=True)
            counts = np.concatenate([counts, total * self.junk.counts], axis=-1)
            means = _appended(means, self.junk.means)
            covariances = _appended(covariances, self.junk.covariances)
            label_counts = total * self.frequencies
        dof = np.full(counts.shape[:-1], self.dof)
        return super().__call__(Moments(counts, means, covariances, dof, label_counts))

    def added_variances(self, variances: Array) -> Array:
        """Return what shrinkage and the ridge add to the diagonal (d,) of a tied covariance."""
        regularized = self._regularized(np.ones(1), np.diag(variances)[None])
        return regularized[0].diagonal() - (1 - self.shrinkage) * variances


def base_shape(rows: Rows, junk: Array, noise: bool) -> Shape:
    """Return what all shapes share, given complete rows and which of them are junk."""
    frequencies = label_shares(rows)
    if not noise:
        return Shape(frequencies=frequencies)
    moments = moments_of(rows.block, junk[None] * 1.0)
    return Shape(
        student=True,
        n_noise=1,
        # With few rows a column, a remote background would fit new rows better than any class.
        remoteness=float(len(rows) >= SCARCE * rows.n_features),
        junk=replace(moments, counts=moments.counts / (rows.counts @ ~junk)),
        frequencies=frequencies,
    )


def shapes_to_try(
    base: Shape, family: Family, shrinkage: float | None, several: bool, d: int
) -> list[Shape]:
    """Return the variations of `base` that the user's parameters leave open."""
    listed = [(*shape, family.fixed_size) for shape in (SHAPES_OF_ONE, SHAPES_OF_MANY)[several]]
    if family.n_directions == "auto" and not several:
        listed += [("full", 0.5, 0.0, size) for size in range(1, min(MOST_PROJECTED, d - 1) + 1)]
    open_shapes = {}
    for kind, made_up_rows, share, size in listed:
        if family.covariance_type not in ("auto", kind):
            kind, made_up_rows = family.covariance_type, made_up_rows or 0.5
        made_up_rows *= kind != "tied"
        share = share if shrinkage is None else shrinkage
        open_shapes[kind, made_up_rows, share, size] = replace(
            base,
            covariance_type=kind,
            made_up_rows=made_up_rows,
            shrinkage=share,
            n_directions=size,
        )
    return list(open_shapes.values())


def wide_shapes(base: Shape, shrinkage: float | None) -> list[Shape]:
    """Return the variations of `base` for a wide table, where the tails hardly matter."""
    shares = WIDE_SHRINKAGES if shrinkage is None else [shrinkage]
    return [
        replace(base, covariance_type="tied", shrinkage=share, dof=NOISE_DOF) for share in shares
    ]


def _appended(stack: Array, last: Array) -> Array:
    """Put one more component after those of each member of a batch."""
    batch = stack.shape[: -last.ndim]
    return np.concatenate([stack, np.broadcast_to(last, batch + last.shape)], axis=len(batch))
