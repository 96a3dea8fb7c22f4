"""The mixture's parameters and densities."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import gammaln

from skposs._data.block import Block
from skposs._mixture.kernels import Kernel, choose_kernel
from skposs._mixture.linalg import log_determinant, whitening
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
    def log_peaks(self) -> Array:
        """(..., k): the log of each weighted component's density at its own mean."""
        d, dof = self.n_features, self.dof
        peaks = np.log(self.weights) - log_determinant(self.whiteners) / 2
        if dof is None:
            return peaks - d / 2 * np.log(2 * np.pi)
        return peaks + gammaln((dof + d) / 2) - gammaln(dof / 2) - d / 2 * np.log(dof * np.pi)

    def distances(self, block: Block) -> Array:
        """Return squared Mahalanobis distances (..., k, m)."""
        return self.kernel.distances(block).reshape(*self.weights.shape, -1)

    def log_joint(self, distances: Array) -> Array:
        """Return log(weight * density) of each component, (..., k, m)."""
        if self.dof is None:
            out = distances * -0.5
        else:
            dof = self.dof[..., None].astype(distances.dtype, copy=False)
            out = distances * (1 / dof)
            out += 1
            np.log(out, out=out)
            out *= (dof + self.n_features) * -0.5
        out += self.log_peaks[..., None].astype(out.dtype, copy=False)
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
        return normalize(self.log_joint(self.distances(block)))

    def cluster_proba(self, block: Block) -> Array:
        """Return an unbatched mixture's P(cluster | row, and it is no noise), (m, clusters)."""
        return normalize(self.log_joint(self.distances(block))[: self.n_clusters])[0].T

    def log_density(self, block: Block) -> Array:
        """Return log-densities (..., m) in working coordinates."""
        return log_sum(self.log_joint(self.distances(block)))

    def select(self, components: Array, n_noise: int = 0) -> Mixture:
        """Return the mixture of these components of an unbatched one, in this order."""
        chosen = self[components]
        return replace(chosen, weights=chosen.weights / chosen.weights.sum(), n_noise=n_noise)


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
