"""The mixture's parameters and densities."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import gammaln

from skposs._data.block import Block
from skposs._mixture.conditional import Conditional, pieces
from skposs._mixture.kernels import Kernel, SingleKernel, choose_kernel
from skposs._mixture.linalg import diagonals, log_determinant, transposed, whitening
from skposs._saving.records import saved_as
from skposs._typing import Array

# Log-responsibilities stop here: anything smaller turns into denormals, which are slow.
LOG_FLOOR = -300.0
SINGLE_LOG_FLOOR = -40.0
QUICK_LOG_FLOOR = -85.0


@dataclass(frozen=True, eq=False)
class Batched:
    """A dataclass whose arrays share a leading batch axis."""

    def __getitem__(self, index: Any) -> Self:
        """Return the members at `index`; an integer drops the batch axis and None adds one."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        batched = (name for name, value in values.items() if isinstance(value, _INDEXED))
        return replace(self, **{name: values[name][index] for name in batched})


_INDEXED = (np.ndarray, np.generic, Batched)


@saved_as("mixture")
@dataclass(frozen=True, eq=False)
class Mixture(Batched):
    """k Gaussian or Student components in working coordinates; the last `n_noise` are noise."""

    weights: Array  # (..., k)
    means: Array  # (..., k, d)
    covariances: Array  # (..., k, d, d); a Student component's scale matrix
    whiteners: Array  # (..., k, d, d): inverse Cholesky factors of the covariances
    dof: Array | None = None  # (..., k) degrees of freedom; None if all are Gaussian
    n_noise: int = 0
    label_probs: Array | None = None  # (..., k, classes): P(a row's label | its component)
    rough: bool = False  # five digits will do, as when sampling error dwarfs the rest

    @classmethod
    def gaussian(cls, weights: Array, means: Array, covariances: Array) -> Mixture:
        """Return the plain Gaussian mixture with these parameters."""
        return cls(weights, means, covariances, whitening(covariances))

    @property
    def n_clusters(self) -> int:
        """The number of components that are not noise."""
        return int(self.weights.shape[-1]) - self.n_noise

    @property
    def n_features(self) -> int:
        """The number of working coordinates."""
        return int(self.means.shape[-1])

    @cached_property
    def kernel(self) -> Kernel:
        """The arithmetic that suits these parameters."""
        d = self.n_features
        return choose_kernel(
            self.means.reshape(-1, d), self.whiteners.reshape(-1, d, d), self.rough
        )

    @cached_property
    def precisions(self) -> Array:
        """(..., k, d, d): the inverses of the covariances."""
        return transposed(self.whiteners) @ self.whiteners

    @cached_property
    def log_peaks(self) -> Array:
        """(..., k): the log of each weighted component's density at its own mean."""
        peaks = np.log(self.weights) - log_determinant(self.whiteners) / 2
        return peaks + _log_standard_peak(self.dof, self.n_features)

    def distances(self, block: Block) -> Array:
        """Return the squared Mahalanobis distances (..., k, m) of the rows' observed cells."""
        if block.holes is not None:
            return self.evaluate(block)[0]
        return self.kernel.distances(block).reshape(*self.weights.shape, -1)

    def log_joint(self, distances: Array) -> Array:
        """Return log(weight * density) of each component at these distances, (..., k, m).

        For a row with holes, it is the greatest that any completion reaches.
        """
        out = self._log_decay(distances, self.n_features)
        out += self.log_peaks[..., None].astype(out.dtype, copy=False)
        return out

    def evaluate(self, block: Block) -> tuple[Array, Array]:
        """Return `distances` and log(weight * density of the observed cells), both (..., k, m)."""
        if block.holes is None:
            distances = self.distances(block)
            return distances, self.log_joint(distances)
        distances, log_joint = self.by_pieces(block, self.evaluate, self.evaluate_given)
        return distances, log_joint

    def given(self, piece: Block) -> Conditional:
        """Return the components conditioned on rows with holes, as `pieces` yields them."""
        d, single = self.n_features, isinstance(self.kernel, SingleKernel)
        matrices = self.whiteners.reshape(-1, d, d), self.precisions.reshape(-1, d, d)
        return Conditional(self.means.reshape(-1, d), *matrices, piece.single if single else piece)

    def evaluate_given(self, given: Conditional) -> tuple[Array, Array]:
        """Return what `evaluate` does, for the rows of `given`."""
        shape, n_observed = (*self.weights.shape, -1), given.block.n_observed
        distances = given.distances().reshape(shape)
        dof = None if self.dof is None else self.dof[..., None]
        standard_peaks = _log_standard_peak(dof, np.arange(self.n_features + 1))
        log_joint = self._log_decay(distances, n_observed)
        log_joint += given.log_volumes.reshape(shape) / 2
        log_joint += (self.log_peaks[..., None] + standard_peaks - standard_peaks[..., -1:]).take(
            n_observed, axis=-1
        )
        return distances, log_joint

    def expected(self, block: Block) -> Array:
        """Return the rows (..., d, m) with each hole at its conditional mean."""

        def as_they_are(rows: Block) -> tuple[Array]:
            return (np.broadcast_to(rows.Z, (*self.weights.shape[:-1], *rows.Z.shape)),)

        def averaged(given: Conditional) -> tuple[Array]:
            shares = normalize(self.evaluate_given(given)[1])[0]
            rows = self.means[..., None] + given.offsets.reshape(*self.means.shape, -1)
            return (np.einsum("...km,...kdm->...dm", shares, rows),)

        if block.holes is None:
            return as_they_are(block)[0]
        return np.where(block.holes, self.by_pieces(block, as_they_are, averaged)[0], block.Z)

    def given_others(self, block: Block) -> tuple[Array, Array]:
        """Regress each cell on the other observed cells of its row, in each component.

        Returns the squared standardised residuals, which is what each cell adds to `distances`,
        and the precisions of the regressions; both (..., k, d, m). A hole adds 0.
        """

        def regress(offsets: Array, sharpness: Array) -> tuple[Array, Array]:
            squares = np.square(self.precisions @ offsets) / sharpness
            return squares, np.broadcast_to(sharpness, squares.shape)

        def with_holes(given: Conditional) -> tuple[Array, Array]:
            shape = (*self.means.shape, -1)
            squares, sharpness = regress(
                given.offsets.reshape(shape), given.sharpness().reshape(shape)
            )
            return np.where(np.asarray(given.block.holes), 0.0, squares), sharpness

        if block.holes is None:
            return regress(block.Z - self.means[..., None], diagonals(self.precisions)[..., None])
        squares, sharpness = self.by_pieces(block, self.given_others, with_holes)
        return squares, sharpness

    def by_pieces(
        self,
        block: Block,
        complete: Callable[[Block], tuple[Array, ...]],
        incomplete: Callable[[Conditional], tuple[Array, ...]],
    ) -> list[Array]:
        """Join the results (..., m) for a block's complete rows and for its others, in order."""
        indices, results = [], []
        for index, piece in pieces(block, self.weights.size):
            indices.append(index)
            results.append(
                complete(piece) if piece.holes is None else incomplete(self.given(piece))
            )
        order = np.empty(len(block.X), np.intp)
        order[np.concatenate(indices)] = np.arange(len(order))
        return [
            np.concatenate(each, axis=-1).take(order, -1) for each in zip(*results, strict=True)
        ]

    def _log_decay(self, distances: Array, n_features: Array | int) -> Array:
        """Return the log of each density over its peak."""
        if self.dof is None:
            return distances * -0.5
        dof = self.dof[..., None].astype(distances.dtype, copy=False)
        out = distances * (1 / dof)
        out += 1
        np.log(out, out=out)
        out *= np.add(dof, n_features, dtype=out.dtype) * -0.5
        return out

    def log_label_prior(self, labels: Array) -> Array:
        """Return log P(label | component), (..., k, m); 0 for a row without a label."""
        return self._log_label_table.take(labels, axis=-1)

    @cached_property
    def _log_label_table(self) -> Array:
        assert self.label_probs is not None
        unlabelled = np.zeros((*self.weights.shape, 1))  # last, where the code -1 finds it
        return np.concatenate([np.log(self.label_probs), unlabelled], axis=-1)

    def posterior(self, block: Block) -> tuple[Array, Array]:
        """Return responsibilities (..., k, m) and log-densities (..., m), ignoring labels."""
        return normalize(self.evaluate(block)[1])

    def cluster_proba(self, block: Block) -> Array:
        """Return an unbatched mixture's P(cluster | row, and it is no noise), (m, clusters)."""
        return normalize(self.evaluate(block)[1][: self.n_clusters])[0].T

    def log_density(self, block: Block) -> Array:
        """Return log-densities (..., m) in working coordinates."""
        return log_sum(self.evaluate(block)[1])

    def select(self, components: Array, n_noise: int = 0) -> Mixture:
        """Return the mixture of these components of an unbatched one, in this order."""
        chosen = self[components]
        return replace(chosen, weights=chosen.weights / chosen.weights.sum(), n_noise=n_noise)


def _log_standard_peak(dof: Array | None, d: Array | int) -> Array:
    """Return the log-density at 0 of the standard Gaussian or Student law in d dimensions."""
    if dof is None:
        return -d / 2 * np.log(2 * np.pi)
    return gammaln((dof + d) / 2) - gammaln(dof / 2) - d / 2 * np.log(dof * np.pi)


def normalize(log_joint: Array, quick: bool = False) -> tuple[Array, Array]:
    """Turn log_joint (..., k, m) into responsibilities in place; also return its log-sum.

    If `quick`, exponentials have single precision: five times as fast, and good to about 1e-7.
    """
    total, top = _exponentiate(log_joint, quick)
    log_joint *= (1 / total)[..., None, :]
    return log_joint, np.add(np.log(total), top, dtype=float)


def log_sum(log_joint: Array) -> Array:
    """Return the log of the sum over components of exp(log_joint), which is overwritten."""
    if log_joint.shape[-2] == 1:
        return log_joint[..., 0, :]
    total, top = _exponentiate(log_joint)
    return np.log(total) + top


def _exponentiate(log_joint: Array, quick: bool = False) -> tuple[Array, Array]:
    top = log_joint.max(axis=-2)
    log_joint -= top[..., None, :]
    floor = LOG_FLOOR if log_joint.itemsize == 8 else SINGLE_LOG_FLOOR
    log_joint.clip(QUICK_LOG_FLOOR if quick else floor, 0.0, out=log_joint)
    np.exp(log_joint, out=log_joint, dtype=np.float32 if quick else None)
    return log_joint.sum(axis=-2), top
