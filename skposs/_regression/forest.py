"""Fitted trees as plain arrays, which predict all at once and load in any later scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.tree import ExtraTreeRegressor

from skposs._saving.records import saved_as
from skposs._typing import Array

# Rows go down the trees in batches of this many, which stay in the cache.
BATCH_ROWS = 512


@saved_as("forest")
@dataclass(frozen=True, eq=False)
class Forest:
    """The nodes of several trees in one list. A leaf is both of its own children."""

    roots: Array  # (trees,)
    columns: Array  # (nodes,)
    thresholds: Array  # (nodes,)
    children: Array  # (2 * nodes,): each node's left one, then its right one
    values: Array  # (nodes,)
    depth: int

    @classmethod
    def of(cls, fitted: Sequence[ExtraTreeRegressor]) -> "Forest":
        """Copy the nodes of trees that were fitted without empty cells."""
        trees = [each.tree_ for each in fitted]
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum(sizes) - sizes
        left, right, columns, thresholds, values = (
            np.concatenate([getattr(tree, name).ravel() for tree in trees])
            for name in ("children_left", "children_right", "feature", "threshold", "value")
        )
        children = np.where(
            left < 0, np.arange(len(left)), np.array([left, right]) + roots.repeat(sizes)
        )
        depth = max(tree.max_depth for tree in trees)
        return cls(roots, columns.clip(0), thresholds, children.T.ravel(), values, depth)

    def __call__(self, features: Array) -> Array:
        """Return the trees' mean for each row of `features` (n, p)."""
        batches = np.array_split(features, 1 + len(features) // BATCH_ROWS)
        return np.concatenate([self._leaves(batch).mean(axis=1) for batch in batches])

    def _leaves(self, features: Array) -> Array:
        firsts = np.arange(0, features.size, features.shape[1])[:, None]
        nodes = np.tile(self.roots, (len(features), 1))
        for _ in range(self.depth):
            right = features.take(firsts + self.columns.take(nodes)) > self.thresholds.take(nodes)
            nodes = self.children.take(2 * nodes + right)
        return self.values.take(nodes)
