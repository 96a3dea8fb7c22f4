"""First guesses at the clusters: k-means on many low-dimensional views of the inliers."""

from functools import cached_property

import numpy as np

from skposs._data.block import Block
from skposs._data.rows import draw_rows
from skposs._data.weighted import weighted_quantile
from skposs._search.bulk import find_bulk, whiten
from skposs._search.family import Family
from skposs._search.kmeans import kmeans
from skposs._search.pursuit import pursue
from skposs._search.screening import promising_columns
from skposs._typing import Array

PURSUED_ROWS = 1000
MOST_DIRECTIONS = 4
# Two partitions that agree on this share of the rows lead EM to the same place.
SAME_PARTITION = 0.97
KMEANS_TRIES = 3
# The most distances that k-means holds at once.
VIEW_VALUES = 2**22


class Views:
    """Ways to look at the rows Z (d, n); made once and used for any number of clusters."""

    def __init__(self, Z: Array, weights: Array, family: Family, rng: np.random.Generator):
        self.Z, self.weights, self.rng = Z, weights, rng
        self.masks = _nested_inliers(Z, weights) if family.noise else [weights > 0]
        self.axes = [principal_axes(Z, weights * mask, not family.principal) for mask in self.masks]
        self.pursued: list[Array] = []
        bulk = weights * self.masks[0]
        if 1 < len(Z) < np.count_nonzero(bulk) / 2:
            self.white = whiten(Z, bulk)
            sample = resampled(self.white, bulk, PURSUED_ROWS, rng)
            self.pursued = pursue(sample, MOST_DIRECTIONS, rng)

    @cached_property
    def promising(self) -> Array:
        """(d,) bool: the columns in which the bulk shows any sign of structure."""
        bulk = self.weights * self.masks[0]
        return promising_columns(resampled(self.Z, bulk, 2 * PURSUED_ROWS, self.rng))

    def partitions(self, n_clusters: int) -> Array:
        """Return distinct memberships (starts, n_clusters + 1, n); the last row marks rejects."""
        if n_clusters == 1:
            return np.array([[self.masks[0], ~self.masks[0]]], dtype=float)
        # The last views matter most, where memory allows only a few.
        room = max(VIEW_VALUES // (KMEANS_TRIES * n_clusters * self.Z.shape[1]), 2)
        views, masks = zip(*self._views(n_clusters)[-room:], strict=True)
        padded = np.zeros((len(views), max(map(len, views)), self.Z.shape[1]))
        for out, view in zip(padded, views, strict=True):
            out[: len(view)] = view
        kept = np.array(masks)
        members = kmeans(padded, self.weights * kept, n_clusters, self.rng, tries=KMEANS_TRIES)
        members = np.concatenate([members * kept[:, None], ~kept[:, None]], axis=1)
        return members[_distinct(members, self.weights)]

    def _views(self, n_clusters: int) -> list[tuple[Array, Array]]:
        """Return each view (its dimensions, n) with the mask of the rows to cluster in it."""
        most = max(n_clusters - 1, 2)
        spans = [found[: i + 1] for found in self.pursued for i in range(min(len(found), most))]
        if self.pursued:
            spans.append(np.array([found[0] for found in self.pursued]))
        views = [(np.linalg.qr(span.T)[0].T @ self.white, self.masks[0]) for span in spans]
        for (scores, spreads), mask in zip(self.axes, self.masks, strict=True):
            views.append((scores[: 4 * n_clusters], mask))
            views.append((scores[:n_clusters] / spreads[:n_clusters, None], mask))
        return views


def undo_ties(block: Block, rng: np.random.Generator) -> Array:
    """Spread tied values over the intervals they stand for; ties look like perfect clusters."""
    if block.blur is None:
        return block.Z
    return block.Z + np.sqrt(3 * block.blur) * rng.uniform(-1, 1, block.Z.shape)


def _distinct(memberships: Array, weights: Array) -> list[int]:
    """Return the positions of the memberships (starts, k, n) that differ from earlier ones."""
    starts, k, n = memberships.shape
    hard = (memberships.argmax(axis=1)[:, None] == np.arange(k)[:, None]).astype(float)
    chosen: list[int] = []
    for i in range(starts):
        shared = (hard[chosen].reshape(-1, n) @ (hard[i] * weights).T).reshape(-1, k, k)
        agreement = np.minimum(shared.max(axis=1).sum(axis=1), shared.max(axis=2).sum(axis=1))
        if not (agreement > SAME_PARTITION * weights.sum()).any():
            chosen.append(i)
    return chosen


def principal_axes(Z: Array, weights: Array, rescale: bool = True) -> tuple[Array, Array]:
    """Return principal-component scores (d, n) and their spreads.

    They are those of the weighted correlations, or without `rescale` of the covariances.
    """
    shares = weights / weights.sum()
    Z = Z - Z @ shares[:, None]
    if rescale:
        Z /= np.sqrt(np.square(Z) @ shares[:, None]) + 1e-6
    weighted = Z * np.sqrt(shares)
    if len(Z) > len(shares):
        axes, spreads, _ = np.linalg.svd(weighted, full_matrices=False)
    else:  # several times as fast on a long table
        variances, axes = np.linalg.eigh(weighted @ weighted.T)
        axes, spreads = axes[:, ::-1], np.sqrt(variances[::-1].clip(0))
    return axes.T @ Z, spreads + 1e-6


def resampled(Z: Array, weights: Array, most: int, rng: np.random.Generator) -> Array:
    """Return at most `most` of the rows Z (d, n), each about as often as its weight asks for."""
    size = int(min(max(weights.sum(), np.count_nonzero(weights)), most))
    index, counts = draw_rows(len(weights), weights * (size / weights.sum()), size, rng)
    assert counts is not None
    return Z.take(index.repeat(counts.round().astype(int)), axis=1)


def _nested_inliers(Z: Array, weights: Array) -> list[Array]:
    """Return the mask of the bulk's rows, then wider masks that readmit the nearest rejects.

    The wider masks are there because a small or distant cluster looks like outliers from here.
    """
    bulk, distances = find_bulk(Z, weights)
    masks, rejected = [bulk], weights * ~bulk
    for share in (0.5, 1.0) if rejected.any() else ():
        masks.append(bulk | (distances <= weighted_quantile(distances, rejected, share)))
    return [mask & (weights > 0) for mask in masks]
