"""Distributions of single columns, as in the first paper, joined by Bonferroni's rule."""

from dataclasses import dataclass

import numpy as np

from skposs._calibration.estimate import Estimate
from skposs._data.block import Block
from skposs._data.columns import Columns
from skposs._saving.records import saved_as
from skposs._typing import Array
from skposs.distributions import Distribution, gaussian_box, mixture_trapezoid


@saved_as("featurewise")
@dataclass(frozen=True, eq=False)
class Featurewise:
    """log min(1, d * the least possibility of a row's d values)."""

    features: list[int]  # positions among the user's columns
    distributions: list[Distribution]

    def __call__(self, block: Block) -> Array:
        least = np.zeros(len(block.X))
        for feature, distribution in zip(self.features, self.distributions, strict=True):
            np.fmin(least, log_observed(distribution, block.X[:, feature]), out=least)
        return np.minimum(least + np.log(len(self.features)), 0)


def log_observed(distribution: Distribution, values: Array) -> Array:
    """Return the log-possibility of each of a column's values, and NaN for an empty cell."""
    empty = np.isnan(values)
    if not empty.any():
        return distribution.log_possibility(values)
    return np.where(empty, np.nan, distribution.log_possibility(np.where(empty, 0, values)))


def paper_method(
    method: str, estimate: Estimate, columns: Columns, confidence_level: float, widening: Array
) -> Featurewise:
    """Give each column that varies its "box" or "trapezoid", with its spread times `widening`."""
    mixture = estimate.mixture
    means = columns.user_points(mixture.means).T
    stds = (columns.user_stds(mixture.covariances) * widening).T
    features = np.flatnonzero(stds.any(axis=1)).tolist()
    options = {"n_samples": estimate.total, "confidence_level": confidence_level}
    distributions: list[Distribution] = [
        gaussian_box(means[j, 0], stds[j, 0], **options)
        if method == "box"
        else mixture_trapezoid(mixture.weights, means[j], stds[j], **options)
        for j in features
    ]
    return Featurewise(features, distributions)
