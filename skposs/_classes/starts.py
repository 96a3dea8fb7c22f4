"""Where the components come from: k-means within each class, in every fold."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skposs._data.rows import Rows
from skposs._data.weighted import weighted_quantile
from skposs._mixture.e_step import Moments, moments_of
from skposs._search.kmeans import kmeans
from skposs._typing import Array

# Gives the moments of a range of folds. They are made on demand, since all may not fit in memory.
Start = Callable[[range], Moments]

# k-means sees each column clipped at this share from either end, so that no tail rules it.
CLIPPED = 0.01
# Steps of k-means; the cells need only be compact, not optimal.
STEPS = 4
# A row is left out of a class in which it weighs less than this, against its likeliest one.
LEAST_SHARE = 0.1


def first_memberships(rows: Rows, junk: Array) -> Array:
    """Return (classes, n): each complete row in the class of its label, and junk in none.

    A row without a label goes to the nearest class, but faintly: together they weigh one row for
    each class, which is enough to give a lone label a spread.
    """
    Z, weights, labels = rows.block.Z, rows.counts, rows.labels
    assert labels is not None
    classes = np.arange(labels.max() + 1)[:, None]
    members, unlabelled = (labels == classes) & ~junk, labels < 0
    memberships = members.astype(float)
    if unlabelled.any():
        medians = np.array([weighted_quantile(Z[:, own], weights[own], 0.5) for own in members])
        nearness = medians @ Z[:, unlabelled] - np.square(medians).sum(axis=1)[:, None] / 2
        faint = min(len(classes) / weights[unlabelled].sum(), 1)
        memberships[:, unlabelled] = faint * (nearness.argmax(axis=0) == classes)
    return memberships * ~junk


def corrected_memberships(memberships: Array, labels: Array, posterior: Array) -> Array:
    """Share each labelled row among the classes by its `posterior` (classes, n), given its label.

    Squaring it drops the many small shares, which together would widen every class. A class that
    would lose most of its rows has no core to judge by, and keeps them.
    """
    labelled = (labels >= 0) & memberships.any(axis=0)
    stays = np.where(posterior.round(9).argmax(axis=0) == labels, 1, -1)
    has_core = np.bincount(labels[labelled], stays[labelled], len(posterior)) > 0
    shares = np.square(posterior / posterior.max(axis=0))
    shares *= shares > LEAST_SHARE
    return np.where(labelled & has_core[labels], shares / shares.sum(axis=0), memberships)


def kmeans_start(
    rows: Rows,
    memberships: Array,
    training: Array,
    parts: Array,
    rng: np.random.Generator,
    relevant: Array | None = None,
) -> Start:
    """Cut class j of the complete `rows` into parts[j] components, afresh in each fold.

    `memberships` (classes, n) share the rows among the classes, and `training` (folds, n) holds
    their weights in each fold. Only the `relevant` columns are looked at, if those are given.
    """
    classes, Z = [], rows.block.Z
    view = Z if relevant is None else Z[relevant]
    view = _view(view, rows.counts * memberships.any(axis=0)) if parts.max() > 1 else view
    for membership, count in zip(memberships, parts, strict=True):
        own = np.flatnonzero(membership)
        weights = training[:, own] * membership[own]
        responsibilities = weights[:, None]
        if count > 1:
            responsibilities = responsibilities * _partitions(view[:, own], weights, count, rng)
        block = rows.block.select(own)
        block.weights = None
        classes.append((block, responsibilities))

    def start(folds: range) -> Moments:
        found = [moments_of(block, shares[folds]) for block, shares in classes]
        return replace(
            found[0],
            counts=np.concatenate([each.counts for each in found], axis=1),
            means=np.concatenate([each.means for each in found], axis=1),
            covariances=np.concatenate([each.covariances for each in found], axis=1),
        )

    return start


def _partitions(view: Array, weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Return memberships (folds, count, n). Seeds are random rows, so they follow the density."""
    seeds = np.argsort(rng.exponential(size=weights.shape) / (weights + 1e-12), axis=1)[:, :count]
    views = np.broadcast_to(view, (len(weights), *view.shape))
    return kmeans(views, weights, count, rng, tries=1, steps=STEPS, centers=view.T[seeds][:, None])


def _view(Z: Array, weights: Array) -> Array:
    """Return the complete rows (d, n), clipped and with unit variance under `weights`."""
    low, high = (sign * weighted_quantile(sign * Z, weights, CLIPPED) for sign in (1, -1))
    view = Z.clip(low[:, None], high[:, None])
    view -= view @ weights[:, None] / weights.sum()
    view /= np.sqrt(np.square(view) @ weights[:, None] / weights.sum()) + 1e-9
    return view.astype(np.float32)
