"""Starts that differ from a fit by one move: split a cluster, merge two, or admit a newcomer."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from skposs._data.rows import Rows
from skposs._mixture.e_step import Moments, moments_of
from skposs._mixture.em import Fit
from skposs._mixture.linalg import average, whitening
from skposs._mixture.model import Mixture, normalize
from skposs._mixture.projection import pooled
from skposs._typing import Array

# The moves of each kind that are worth a start.
MOST_MOVES = 2
# They start near a fit, so their race can be cut after fewer iterations than that of fresh starts.
MOVE_LAP = 2
# Every row starts with this much in the background, which is then never empty.
FAINT = 0.01


def splits(rows: Rows, Z: Array, fit: Fit) -> Iterator[Moments]:
    """Yield starts with one cluster cut in two. Z (d, n) holds the rows with their ties undone.

    Each cluster is looked at along its columns and its longest axis. Those that come nearest to
    having two values are cut there, and the longest across its axis. The one with the heaviest
    tails is cut into a core and a shell.
    """
    mixture, q = fit.mixture, fit.mixture.n_clusters
    distances, log_joint = mixture.evaluate(rows.block)
    members = normalize(log_joint)[0].astype(float)
    owners = members[:q].argmax(axis=0)
    weights = (owners == np.arange(q)[:, None]) * members[:q] * rows.counts
    sizes = weights.sum(axis=1) + 1e-100
    shares = weights / sizes[:, None]

    lengths, axes = np.linalg.eigh(fit.moments.covariances[:q])
    offsets = Z - (Z @ shares.T)[:, owners]
    views = np.vstack([np.einsum("nd,dn->n", axes[owners, :, -1], offsets), offsets])
    squares = np.square(views)
    variances = squares @ shares.T + 1e-100
    skewness = (squares * views) @ shares.T / variances**1.5
    kurtosis = np.square(squares) @ shares.T / variances**2
    # By Pearson's inequality this is 0 for two values; for a Gaussian it is 2.
    slack = (kurtosis - skewness**2 - 1).round(6)

    sides = {}  # by cluster and view
    for j in np.argsort((slack.min(axis=0) - 2) * np.sqrt(sizes), kind="stable")[:MOST_MOVES]:
        i = slack[:, j].argmin()
        sides[j, i] = _own_view(Z, axes[j], shares[j], i) > skewness[i, j] / 2
    j = (sizes * lengths[:, -1]).round(6).argmax()
    sides.setdefault((j, 0), _own_view(Z, axes[j], shares[j], 0) > 0)
    j = ((kurtosis.mean(axis=0) - 3) * np.sqrt(sizes)).round(6).argmax()
    sides[j, -1] = distances[j] > distances[j] @ shares[j]

    cuts = [members[j] * np.array([side, ~side]) for (j, _), side in sides.items()]
    halves = moments_of(rows.block, np.array(cuts))
    for number, (j, _) in enumerate(sides):
        yield spliced(fit.moments, [j], halves[number])


def merges(fit: Fit) -> Iterator[Moments]:
    """Yield starts with two clusters made one, those that Ward's rule would join first."""
    moments, q = fit.moments, fit.mixture.n_clusters
    centers, sizes = moments.means[:q] @ within_whitener(fit.mixture).T, moments.counts[:q] + 1e-100
    first, second = np.triu_indices(q, 1)
    costs = (cdist(centers, centers, "sqeuclidean") / (1 / sizes + 1 / sizes[:, None]))[
        first, second
    ]
    for i in np.argsort(costs.round(6), kind="stable")[:MOST_MOVES]:
        pair = [first[i], second[i]]
        mean, covariance = pooled(sizes[pair], moments.means[pair], moments.covariances[pair])
        union = Moments(sizes[pair].sum(keepdims=True), mean[None], covariance[None], moments.dof)
        yield spliced(moments, pair, union)


def with_newcomer(rows: Rows, host: Moments, group: Array, background: Array) -> Moments:
    """Return `host` with the rows in `group` (n,) as a cluster, taken from its background (n,)."""
    rest = moments_of(rows.block, (background * (1 - group) + FAINT)[None])
    return spliced(host, [-1], moments_of(rows.block, group[None]), rest)


def spliced(moments: Moments, dropped: list[int], first: Moments, *last: Moments) -> Moments:
    """Return unbatched moments less the components `dropped`, between those of others."""

    def joined(name: str) -> Array:
        kept = np.delete(getattr(moments, name), dropped, axis=0)
        return np.concatenate([getattr(first, name), kept, *(getattr(each, name) for each in last)])

    return Moments(joined("counts"), joined("means"), joined("covariances"), moments.dof)


def within_whitener(mixture: Mixture) -> Array:
    """Return the map that whitens the clusters' pooled covariance."""
    weights = mixture.weights[: mixture.n_clusters]
    return whitening(average(weights / weights.sum(), mixture.covariances[: len(weights)]))


def _own_view(Z: Array, axes: Array, shares: Array, i: int) -> Array:
    """Return all rows along one cluster's longest axis (i = 0) or column i - 1, standardised."""
    view = Z[i - 1] if i else axes[:, -1] @ Z
    view = view - view @ shares
    return view / np.sqrt(np.square(view) @ shares + 1e-100)
