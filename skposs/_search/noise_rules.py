"""Where a group ends and noise begins. Likelihood cannot say: it is the same under either name."""

import numpy as np

from skposs._mixture.em import Fit
from skposs._mixture.linalg import inverse
from skposs._mixture.projection import summarize
from skposs._typing import Array

# A component with fewer rows is no cluster, unless every fit has one.
FEWEST_ROWS = 5
# A clump of noise has at most this share of the clusters' variance...
CLUMP_VARIANCE = 0.15
# ...or at most this share of the smallest cluster's rows, and is a handful or one repeated value.
CLUMP_SIZE = 0.25
HANDFUL = 10
# A background may be a group if it has this share of the rows, at most this variance in a typical
# column, and at least this variance relative to the clusters, whose dof are at most this.
DIFFUSE_SHARE, DIFFUSE_SPREAD, DIFFUSE_BREADTH, DIFFUSE_DOF = 0.25, 2.0, 8.0, 6.0


def has_only_groups(fit: Fit) -> Array:
    """Tell, for each member of a batch, whether every cluster has the rows to be one."""
    return fit.moments.counts[..., : fit.mixture.n_clusters].min(axis=-1) >= FEWEST_ROWS - 0.5


def is_clump(Z: Array, suspect: Array, clusters: Array) -> bool:
    """Tell whether rows weighted by `suspect` (n,) are noise beside `clusters` (k, n).

    To lose a real group is worse than to keep a clump, so being small is not enough.
    """
    count, smallest = suspect.sum(), clusters.sum(axis=1).min()
    if not 0.5 < count < smallest:
        return False
    own = _scatter(Z, suspect) / count
    within = sum(_scatter(Z, cluster) for cluster in clusters) / clusters.sum()
    within += np.diag(1e-6 * within.diagonal() + 1e-20)
    if (inverse(within) * own).sum() < CLUMP_VARIANCE * len(Z):
        return True
    one_value = (own.diagonal() < 1e-6 * within.diagonal()).any()
    return bool(count < CLUMP_SIZE * smallest and (count < HANDFUL or one_value))


def background_is_group(fit: Fit) -> bool:
    """Tell whether the background is a diffuse group, not outliers.

    Such a group is large and lies in the columns' usual range. It stands out only by lacking the
    clusters' correlations, and their heavy tails fade into it without a border.
    """
    mixture = fit.mixture
    if not mixture.n_noise or mixture.dof is None or mixture.weights[-1] < DIFFUSE_SHARE:
        return False
    background, total = fit.moments.covariances[-1], summarize(mixture)[2]
    return bool(
        np.median(background.diagonal()) < DIFFUSE_SPREAD
        and (inverse(total) * background).sum() > DIFFUSE_BREADTH * mixture.n_features
        and mixture.dof[0] < DIFFUSE_DOF
    )


def _scatter(Z: Array, weights: Array) -> Array:
    centered = Z - (Z @ weights / weights.sum())[:, None]
    return (centered * weights) @ centered.T
