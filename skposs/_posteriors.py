"""Comparing two tables of cluster probabilities whose columns are in no common order."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from skposs._typing import Array


def match_clusters(truth: Array, estimate: Array) -> tuple[Array, Array, float]:
    """Pair the columns of two tables (n, clusters); return both sides and their mean overlap."""
    overlap = np.array([np.minimum(column[:, None], estimate).mean(axis=0) for column in truth.T])
    true_columns, columns = linear_sum_assignment(overlap, maximize=True)
    return true_columns, columns, float(overlap[true_columns, columns].sum())


def posterior_distance(truth: Array, estimate: Array) -> float:
    """Return the mean total-variation distance between the rows, under the best pairing."""
    return max(1 - match_clusters(truth, estimate)[2], 0.0)
