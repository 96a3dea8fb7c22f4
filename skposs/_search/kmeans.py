"""Weighted k-means for many views of the rows at once, to start EM from."""

import numpy as np

from skposs._mixture.linalg import transposed
from skposs._typing import Array


def kmeans(
    views: Array,
    weights: Array,
    k: int,
    rng: np.random.Generator,
    *,
    tries: int = 4,
    steps: int = 8,
    centers: Array | None = None,
) -> Array:
    """Return memberships (v, k, n) of the best of `tries` runs on each view (v, d, n).

    `weights` is (n,) or (v, n). Rows of weight zero get a cluster but do not move it.
    The runs start from `centers` (v, tries, k, d) if given, and work in the views' precision.
    """
    (v, _, n), dtype = views.shape, views.dtype
    weights = np.broadcast_to(weights, (v, n))[:, None, :]
    norms = np.square(views).sum(axis=1, keepdims=True)
    views = np.concatenate([views, np.ones((v, 1, n), dtype)], axis=1)
    if centers is None:
        centers = _seed(views, norms, weights, k, tries, rng)
    points = transposed(views * weights.astype(dtype))
    for step in range(steps + 1):
        distances = _distances(centers, views)
        nearest = distances.min(axis=2, keepdims=True)
        members = np.equal(distances, nearest, out=distances)
        if step < steps:
            sums = (members.reshape(v, -1, n) @ points).reshape(v, tries, k, -1)
            mass = sums[..., -1:]
            centers = np.where(mass > 0, sums[..., :-1] / np.maximum(mass, 1e-30), centers)
    inertia = (nearest[:, :, 0] * weights).sum(axis=-1)
    # Equal partitions differ in inertia by rounding alone, which must not choose between them.
    good = inertia <= inertia.min(axis=1, keepdims=True) + 1e-9 * (norms * weights).sum(axis=-1)
    members = members[np.arange(v), good.argmax(axis=1)]
    return members * (1 / members.sum(axis=1, keepdims=True, dtype=float))


def _distances(centers: Array, views: Array) -> Array:
    """Return squared distances (v, tries, k, n) less each row's own squared norm.

    The views end in a row of ones.
    """
    v, tries, k, d = centers.shape
    forms = np.concatenate([-2 * centers, np.square(centers).sum(axis=-1, keepdims=True)], axis=-1)
    return (forms.reshape(v, -1, d + 1) @ views).reshape(v, tries, k, -1)


def _seed(
    views: Array, norms: Array, weights: Array, k: int, tries: int, rng: np.random.Generator
) -> Array:
    """Return greedy k-means++ centers (v, tries, k, d)."""
    v, d, n = views.shape
    view, attempt = np.arange(v)[:, None], np.arange(tries)
    centers, nearest = np.empty((v, tries, k, d - 1)), np.full((v, tries, n), np.inf)
    for j in range(k):
        mass = np.cumsum(weights * nearest if j else np.repeat(weights, tries, axis=1), axis=-1)
        draws = rng.random((v, tries, 2 + int(np.log(k)) if j else 1)) * mass[..., -1:]
        index = (mass[:, :, None, :] < draws[..., None]).sum(axis=-1)
        candidates = transposed(views[:, :-1])[view[..., None], index]
        distances = np.maximum(_distances(candidates, views) + norms[:, None], 0)
        distances = np.minimum(distances, nearest[:, :, None])
        best = (distances @ weights[..., None])[..., 0].argmin(axis=-1)
        centers[:, :, j], nearest = candidates[view, attempt, best], distances[view, attempt, best]
    return centers
