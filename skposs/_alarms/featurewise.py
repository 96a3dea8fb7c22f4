"""The first paper's methods, which know one feature, joined over features by Bonferroni's rule."""

from dataclasses import dataclass

import numpy as np

from skposs._data.block import Block
from skposs._saving.records import saved_as
from skposs._typing import Array
from skposs.distributions import Distribution


@saved_as("featurewise")
@dataclass(frozen=True, eq=False)
class Featurewise:
    """log min(1, d * the least possibility of a row's d values)."""

    features: list[int]  # positions among the user's columns
    distributions: list[Distribution]

    def __call__(self, block: Block) -> Array:
        least = np.zeros(len(block.X))
        for feature, distribution in zip(self.features, self.distributions, strict=True):
            np.minimum(least, distribution.log_possibility(block.X[:, feature]), out=least)
        return np.minimum(least + np.log(len(self.features)), 0)
