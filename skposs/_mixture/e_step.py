"""The E-step: one fused pass that turns a mixture into the moments of its components."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, zeta

from skposs._data.block import Block
from skposs._data.columns import FARTHEST
from skposs._data.rows import Rows, Sums, add_up
from skposs._mixture.conditional import pieces
from skposs._mixture.kernels import weighted_moments
from skposs._mixture.linalg import diagonals, log_determinant, transposed
from skposs._mixture.model import Batched, Mixture, normalize
from skposs._typing import Array

# Clusters' degrees of freedom: heavier tails would hide outliers; lighter ones are Gaussian.
DOF_RANGE = (4.0, 1000.0)
FIRST_DOF = 15.0
# Unbounded, the weight of a row at the center lets a small component collapse onto it.
MOST_WEIGHT = 3.0
NOTHING = np.zeros(())


@dataclass(frozen=True, eq=False)
class Moments(Batched):
    """All that an M-step needs to know of the rows."""

    counts: Array  # (..., k): rows in each component
    means: Array  # (..., k, d)
    covariances: Array  # (..., k, d, d), divided by the total weight
    dof: Array  # (...): the clusters' degrees of freedom, updated
    label_counts: Array | None = None  # (..., classes): the labels in the last component


class _Totals(NamedTuple):
    """What a pass adds up over blocks. A total that does not apply is a scalar 0."""

    log_likelihood: Array  # (...)
    sums: Array  # in the form that the mixture's kernel accumulates
    label_counts: Array
    counts: Array = NOTHING  # (..., k); for Student components, whose sums weigh rows unequally
    log_tails: Array = NOTHING  # (..., k); likewise
    hidden: Array = NOTHING  # (c, d, d): the sum of the holes' conditional covariances
    empty: Array = NOTHING  # (c, d): the rows with a hole in each column


def expect(rows: Rows, mixture: Mixture) -> tuple[Moments, Array]:
    """Return the components' moments and the total log-likelihood (...), in one pass."""
    totals = _Totals(*rows.sum(partial(_sweep, mixture)))
    shape, d = mixture.weights.shape, mixture.n_features
    mass, means, covariances = mixture.kernel.moments(totals.sums)
    counts, dof = mass.reshape(shape), np.full(shape[:-1], FIRST_DOF)
    if mixture.dof is not None:
        parts = np.array([totals.counts, counts, totals.log_tails])[..., : mixture.n_clusters]
        counts, dof = totals.counts, _update_dof(mixture.dof[..., 0], d, *parts.sum(axis=-1))
    if totals.hidden.ndim:
        variances = diagonals(mixture.covariances).reshape(-1, d)
        overfit = _overfit(totals.hidden, variances, counts.reshape(-1, 1), totals.empty)
        covariances += (totals.hidden + overfit) / np.maximum(mass, 1e-100)[:, None, None]
    moments = Moments(
        counts,
        means.reshape(*shape, d).clip(-FARTHEST, FARTHEST),  # an empty component may drift
        covariances.reshape(*shape, d, d),
        dof,
        totals.label_counts if totals.label_counts.ndim else None,
    )
    return moments, totals.log_likelihood


def moments_of(block: Block, responsibilities: Array, damping: Array | float = 1.0) -> Moments:
    """Return the moments of given responsibilities (..., k, m): a start for EM.

    `damping` scales a row's part in the means and covariances but not in the counts. Holes count
    as zeros, so complete the rows first.
    """
    if block.weights is not None:
        responsibilities = responsibilities * block.weights[..., None, :]
    shape, (d, m) = responsibilities.shape[:-1], block.Z.shape
    weights = (responsibilities * damping).reshape(-1, m)
    means, covariances = weighted_moments(block, weights)
    return Moments(
        responsibilities.sum(axis=-1),
        means.reshape(*shape, d),
        covariances.reshape(*shape, d, d),
        np.full(shape[:-1], FIRST_DOF),
    )


def user_log_density(mixture: Mixture, block: Block) -> Array:
    """Return the log-densities (m,) of the rows' observed cells, in the user's units."""
    return mixture.log_density(block) + block.log_jacobian


def total_log_density(rows: Rows, mixture: Mixture) -> float:
    """Return the weighted sum of `user_log_density`."""
    (total,) = rows.sum(lambda block: (_weighted_sum(user_log_density(mixture, block), block),))
    return float(total)


def expected_log_likelihood(mixture: Mixture, moments: Moments) -> float:
    """Return, up to a constant, the Gaussian log-likelihood of the clusters' moments."""
    q = mixture.n_clusters
    whiteners, offsets = mixture.whiteners[:q], (moments.means - mixture.means)[:q, :, None]
    scatters = moments.covariances[:q] + offsets * transposed(offsets)
    misfit = (whiteners @ scatters * whiteners).sum(axis=(1, 2))
    return float(moments.counts[:q] @ (log_determinant(whiteners) + misfit)) / -2


def _sweep(mixture: Mixture, block: Block) -> Sums:
    if block.holes is None:
        return _sweep_complete(mixture, block)
    return add_up(
        (_sweep_complete if piece.holes is None else _sweep_incomplete)(mixture, piece)
        for _, piece in pieces(block, mixture.weights.size)
    )


def _sweep_complete(mixture: Mixture, block: Block) -> Sums:
    distances, log_joint = mixture.evaluate(block)
    counts = log_tails = NOTHING
    if mixture.dof is not None:  # a multiple of the logarithm that the tails need, at no cost
        decay = mixture.log_peaks[..., None].astype(log_joint.dtype) - log_joint
    weights, log_likelihood, label_counts = _responsibilities(mixture, block, log_joint)
    if mixture.dof is not None:
        counts = weights.sum(axis=-1).astype(float)
        log_tails = np.einsum("...m,...m->...", weights, decay) * 2 / (mixture.dof + len(block.Z))
        weights *= _student_weights(mixture.dof, distances, len(block.Z))
    sums = mixture.kernel.accumulate(block, weights.reshape(-1, weights.shape[-1]))
    return _Totals(log_likelihood, sums, label_counts, counts, log_tails)


def _sweep_incomplete(mixture: Mixture, block: Block) -> Sums:
    """Return the expectations of `_sweep_complete`'s sums, given the observed cells."""
    given = mixture.given(block)
    distances, log_joint = mixture.evaluate_given(given)
    counts = log_tails = NOTHING
    shares, log_likelihood, label_counts = _responsibilities(mixture, block, log_joint)
    weights, (d, m) = shares, block.Z.shape
    if mixture.dof is not None:
        dof, n_observed = mixture.dof[..., None], block.n_observed
        digammas = digamma((dof + np.arange(d + 1)) / 2)
        tails = np.log1p(distances / dof.astype(distances.dtype))
        tails += (digammas[..., -1:] - digammas).take(n_observed, -1)
        counts = shares.sum(axis=-1, dtype=float)
        log_tails = np.einsum("...m,...m->...", shares, tails).astype(float)
        weights = shares * _student_weights(mixture.dof, distances, n_observed)
    sums = mixture.kernel.from_centered(given.accumulate(weights.reshape(-1, m)))
    shares = shares.reshape(-1, m)
    hidden, empty = given.hidden_scatters(shares), shares @ np.asarray(block.holes, shares.dtype).T
    return _Totals(log_likelihood, sums, label_counts, counts, log_tails, hidden, empty)


def _overfit(hidden: Array, variances: Array, counts: Array, empty: Array) -> Array:
    """Return what the scatters (c, d, d) lack because the rows themselves filled their holes.

    A hole is filled by a regression on up to d columns, whose residual variance in the n rows
    that fitted it is too small by the factor (n - d) / n. Fed back, that drives EM to a singular
    covariance once few rows are complete. So the `hidden` part of the scatters, which is the
    holes' own, gains d / (n - d) of itself. Two bounds keep a variance from growing without end:
    the gain is at most the odds of a cell being observed, and it fades where the regression
    explains less than half of a component's `variances` (c, d).
    """
    d, tiny = hidden.shape[-1], 1e-100
    odds = (counts - empty) / (empty + tiny)
    explained = 1 - diagonals(hidden) / (variances * empty + tiny)
    gains = (
        np.minimum(d / np.maximum(counts - d, tiny), odds.clip(0) * (2 * explained).clip(0, 1))
        ** 0.5
    )
    return hidden * gains[:, :, None] * gains[:, None, :]


def _responsibilities(mixture: Mixture, block: Block, log_joint: Array) -> Sums:
    """Turn `log_joint` into weighted responsibilities; also return the likelihood and labels.

    The last two are the block's log-likelihood (...) and `Moments.label_counts`.
    """
    labels = None if mixture.label_probs is None else block.labels
    if labels is not None:
        log_joint += mixture.log_label_prior(labels)
    weights, log_density = normalize(log_joint)
    if block.weights is not None:
        weights *= block.weights[..., None, :]
    label_counts = NOTHING
    if labels is not None and mixture.label_probs is not None:
        codes = np.arange(mixture.label_probs.shape[-1], dtype=labels.dtype)
        label_counts = weights[..., -1, :] @ (labels == codes[:, None]).astype(float).T
    return weights, _weighted_sum(log_density, block), label_counts


def _student_weights(dof: Array, distances: Array, n_observed: Array | int) -> Array:
    """Overwrite distances: a Student component is a Gaussian in which far rows weigh less."""
    dof = dof[..., None].astype(distances.dtype)
    distances += dof
    np.divide(dof + n_observed, distances, out=distances)
    return np.minimum(distances, MOST_WEIGHT, out=distances)


def _weighted_sum(values: Array, block: Block) -> Array:
    return (values if block.weights is None else values * block.weights).sum(axis=-1)


def _update_dof(dof: Array, d: int, count: Array, mass: Array, log_tail: Array) -> Array:
    """Take one Fisher-scoring step on 1 / dof; EM's own update needs hundreds of passes.

    `log_tail` sums log(1 + distance / dof), and `mass` sums (dof + d) / (dof + distance).
    """
    both = dof + d
    count = np.maximum(count, 1e-100)
    score = (digamma(both / 2) - digamma(dof / 2) + 1 - (log_tail + mass) / count) / 2
    information = (zeta(2, dof / 2) - zeta(2, both / 2)) / 4
    information -= d * (both + 4) / (2 * dof * both * (both + 2))
    step = score / (np.maximum(information, 1e-300) * dof**2)
    return 1 / np.clip(1 / dof - step, 1 / DOF_RANGE[1], 1 / DOF_RANGE[0])
