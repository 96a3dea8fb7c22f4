"""From components to groups: a skewed or curved group takes several components."""

import numpy as np

from skposs._typing import Array

# Two sets of components are one group if this share of the smaller's rows could be the other's.
# Two equal Gaussians reach it about three standard deviations apart.
SAME_GROUP = 0.11


def join_components(proba: Array, counts: Array) -> Array:
    """Return each component's group, given the components' probabilities (q, n) for the rows.

    The two groups that rows confuse most are joined, for as long as they confuse them enough.
    This is Hennig's (2010) merging by misclassification. Unlike a valley in the density, it keeps
    a tight group apart from a broad one around it.
    """
    owners, shared = np.arange(len(proba)), (proba * counts) @ proba.T
    while True:
        members = (owners == np.unique(owners)[:, None]).astype(float)
        confused = members @ shared @ members.T
        sizes = confused.sum(axis=1) + 1e-100
        overlaps = np.triu(confused / np.minimum(sizes, sizes[:, None]), 1).round(9)
        if overlaps.max() < SAME_GROUP:
            return members.argmax(axis=0)
        first, second = np.unravel_index(overlaps.argmax(), overlaps.shape)
        owners[members[second] > 0] = owners[members[first].argmax()]
