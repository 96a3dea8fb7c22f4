"""Where EM starts when rows have labels."""

from dataclasses import replace

import numpy as np

from skposs._data.rows import Rows, draw_rows
from skposs._data.weighted import weighted_quantile
from skposs._mixture.e_step import Moments, moments_of
from skposs._typing import Array

# A row this many times farther from its class than is typical, squared, starts as noise.
FAR = 5.0
# In the sample of a large table, every class has this many rows if the table has them.
FEWEST_SAMPLED = 100


def stratified_sample(rows: Rows, size: int, rng: np.random.Generator) -> Rows:
    """Return about `size` rows in memory, topped up so that no class is left with too few."""
    if len(rows) <= size:
        return rows.sample(size, rng)
    assert rows.labels is not None
    totals = np.bincount(rows.labels + 1, rows.weights)
    # Unlabelled rows say less than labelled ones, so they get at most half the sample.
    shares = totals / totals.sum()
    shares[0] = min(shares[0], 0.5)
    shares[1:] *= (1 - shares[0]) / shares[1:].sum()
    positions, counts = [], []
    for code in np.flatnonzero(totals):
        index = np.flatnonzero(rows.labels == code - 1)
        if rows.weights is not None:
            index = index[rows.weights[index] > 0]
        weights = None if rows.weights is None else rows.weights[index]
        quota = max(round(size * shares[code]), size // (2 * len(totals)), FEWEST_SAMPLED)
        if len(index) > quota:
            drawn, weights = draw_rows(len(index), weights, quota, rng)
            index = index[drawn]
        positions.append(index)
        counts.append(np.ones(len(index)) if weights is None else weights)
    index = np.concatenate(positions)
    order = np.argsort(index)
    return replace(rows.take(index[order]), weights=np.concatenate(counts)[order])


def labelled_start(rows: Rows, folded: Rows, n_classes: int, noise: bool) -> Moments:
    """Put each labelled row in its class, for every weighting in `folded`; far rows count less."""
    Z, weights, labels = rows.block.Z, rows.counts, rows.labels
    assert labels is not None
    members = labels == np.arange(n_classes)[:, None]
    distances = np.array(
        [
            np.square(Z - weighted_quantile(Z[:, own], weights[own], 0.5)[:, None]).sum(axis=0)
            for own in members
        ]
    )
    nearest = np.where(labels >= 0, labels, distances.argmin(axis=0))
    distances = distances[nearest, np.arange(len(labels))]
    # Unlabelled rows weigh one row for each class: enough to give a lone label a spread.
    faint = min(n_classes / max(weights[labels < 0].sum(), 1), 1)
    memberships = (nearest == np.arange(n_classes)[:, None]) * np.where(labels >= 0, 1, faint)
    if not noise:
        return moments_of(folded.block, memberships)
    typical = np.array([weighted_quantile(distances[own], weights[own], 0.5) for own in members])
    typical = np.maximum(typical, weighted_quantile(distances, weights, 0.5) + 1e-12)
    excess = distances / typical[nearest]
    far = excess > FAR
    damping = np.ones((n_classes + 1, len(labels)))
    damping[:-1] = (4 + len(Z)) / (4 + len(Z) * excess)  # a Student weight with 4 dof
    damping[-1] = 1 / np.maximum(excess / 100, 1)  # one gross row must not be all of the noise
    background = np.where(far, 1.0, 0.01) * (labels >= 0)
    return moments_of(folded.block, np.vstack([memberships * ~far, background]), damping)


def split_classes(moments: Moments, parts: Array) -> Moments:
    """Cut the Gaussian of class j into parts[j] slices across its widest direction."""
    n_classes = len(parts)
    variances, axes = np.linalg.eigh(moments.covariances[..., :n_classes, :, :])
    widest = axes[..., -1] * np.sqrt(variances[..., -1:].clip(0))
    largest = np.abs(widest).argmax(axis=-1)[..., None]
    widest *= np.sign(np.take_along_axis(widest, largest, axis=-1))

    source = np.r_[np.repeat(np.arange(n_classes), parts), n_classes : moments.counts.shape[-1]]
    counts = moments.counts.take(source, axis=-1)
    means, covariances = moments.means.take(source, -2), moments.covariances.take(source, -3)
    for j, (stop, size) in enumerate(zip(np.cumsum(parts), parts, strict=True)):
        steps, own = np.linspace(-0.8, 0.8, size) * (size > 1), slice(stop - size, stop)
        axis = widest[..., j, None, :]
        counts[..., own] /= size
        means[..., own, :] += steps[:, None] * axis
        covariances[..., own, :, :] -= steps.var() * axis[..., None] * axis[..., None, :]
    return Moments(counts, means, covariances, moments.dof)
