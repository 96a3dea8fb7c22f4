"""Junk: rows that lie far from all others in many columns, and whose labels mean nothing."""

import numpy as np
from scipy.special import bdtrc

from skposs._classes.wild import LEVEL
from skposs._data.rows import Rows
from skposs._data.weighted import weighted_quantile
from skposs._mixture.linalg import diagonals
from skposs._search.bulk import find_bulk
from skposs._typing import Array

# A row is far if this share of its cells lie this much farther from their medians than the bulk's.
FAR_CELLS, MARGIN = 1 / 3, 1.25
# It takes more cells if chance would give more than this share of the rows that have so many.
BY_CHANCE = 0.1
# Far rows are kept if their labels fit their values with these odds against chance.
ODDS = 20.0


def find_junk(rows: Rows) -> Array:
    """Mark the junk among complete rows in memory.

    The tail of a skewed or diffuse class is far too. But there the values still tell the label,
    so far rows are taken back, nearest first, for as long as they do.
    """
    Z, weights, labels = rows.block.Z, rows.counts, rows.labels
    assert labels is not None
    bulk, distances = _bulk_of_classes(Z, weights, labels)
    if bulk.all():
        return ~bulk
    center = weighted_quantile(Z[:, bulk], weights[bulk], 0.5)[:, None]
    offsets = Z - center
    low, high = offsets[:, bulk].min(axis=1)[:, None], offsets[:, bulk].max(axis=1)[:, None]
    junk = _far_in_many((offsets < MARGIN * low) | (offsets > MARGIN * high))

    suspects = np.flatnonzero(junk & (labels >= 0))
    if len(suspects):
        suspects = suspects[np.argsort(distances[suspects], kind="stable")]
        gains = _log_odds_of_labels(Z, weights * ~junk, labels, suspects)
        # Under random labels these odds are a martingale: they reach ODDS with chance 1 / ODDS.
        evidence = np.cumsum(gains).round(6)
        if evidence.max() > np.log(ODDS):
            junk &= distances > distances[suspects[evidence.argmax()]]
    return junk & ~np.isin(labels, _scattered_classes(labels, weights, junk))


def _scattered_classes(labels: Array, weights: Array, junk: Array) -> Array:
    """Return the classes that hold too many of the far rows, so that being far tells the label."""
    sizes, far = (np.bincount(labels + 1, each)[1:] for each in (weights, junk))
    far = far.astype(int)
    return np.flatnonzero(bdtrc(far - 1, far.sum(), _chances(sizes)) < LEVEL / len(sizes))


def _far_in_many(far: Array) -> Array:
    """Mark the rows with more `far` cells (d, n) than long tails would put together by chance."""
    (d, n), counts = far.shape, far.sum(axis=0)
    least = np.arange(np.ceil(FAR_CELLS * d), d + 1)
    rate = counts.mean(where=counts < least[0]) / d
    found = (counts >= least[:, None]).sum(axis=1)
    unlikely = n * bdtrc(least - 1, d, rate) <= BY_CHANCE * found
    return counts >= least[unlikely].min(initial=d + 1)


def _bulk_of_classes(Z: Array, weights: Array, labels: Array) -> tuple[Array, Array]:
    """Find the bulk of the rows' offsets from their classes, those of a diffuse one scaled down."""
    offsets, spreads = np.empty_like(Z), np.empty(len(labels))
    for label in np.unique(labels):
        own = labels == label
        offsets[:, own] = Z[:, own] - weighted_quantile(Z[:, own], weights[own], 0.5)[:, None]
        spreads[own] = weighted_quantile(np.square(offsets[:, own]).sum(axis=0), weights[own], 0.5)
    typical = weighted_quantile(spreads, weights, 0.5) + 1e-12
    bulk, distances = find_bulk(offsets / np.sqrt(np.maximum(spreads / typical, 1)), weights)
    # However spread out a class is, its nearer half is no junk.
    return bulk | (np.square(offsets).sum(axis=0) <= spreads), distances


def _log_odds_of_labels(Z: Array, weights: Array, labels: Array, suspects: Array) -> Array:
    """Return the log-odds that each suspect's label follows the nearest class and not chance."""
    members = (labels == np.arange(labels.max() + 1)[:, None]) * weights
    sizes = members.sum(axis=1)
    means = members @ Z.T / sizes[:, None]
    offsets = (Z - means[labels].T) * np.sqrt(members.sum(axis=0))
    scatter = offsets @ offsets.T
    diagonals(scatter)[...] += 0.1 * diagonals(scatter) + 1e-9
    slopes = np.linalg.solve(scatter, means.T).T
    nearest = (slopes @ Z[:, suspects] - (slopes * means).sum(axis=1)[:, None] / 2).argmax(axis=0)
    return np.log((1 + (nearest == labels[suspects]) / _chances(sizes)[nearest]) / 2)


def _chances(sizes: Array) -> Array:
    """Return how often junk may carry each label: as often as rows do, or as any other."""
    return np.maximum(sizes / sizes.sum(), 1 / len(sizes))
