"""How large a row's error is likely to be: random trees on the absolute errors of held-out rows."""

from dataclasses import dataclass

import numpy as np
from sklearn.tree import ExtraTreeRegressor

from skposs._data.wild import wild_rows
from skposs._saving.records import saved_as
from skposs._typing import Array

TREES = 48
# A tree learns from half of the units, or from about this many rows if that is fewer.
TREE_ROWS = 5000
# A leaf holds this many rows, or half the root of the tree's rows if that is more.
FEWEST_IN_LEAF = 4
# This share of the mean error is added everywhere, so that no interval can shrink to a point.
LEAST_SPREAD = 0.03
# The trees' spread is raised to one of these powers: 0 is a constant width.
POWERS = np.linspace(0, 1.25, 6)
# The log-likelihood by which a varying width must beat the constant one.
EVIDENCE = 2.0


@saved_as("spread")
@dataclass(frozen=True, eq=False)
class Spread:
    """A factor for each row, near 1 for a usual one."""

    trees: list[ExtraTreeRegressor]  # none for a constant width
    power: float

    def __call__(self, features: Array) -> Array:
        if not self.trees:
            return np.ones(len(features))
        features = features.astype(np.float32)
        total = np.zeros(len(features))
        for tree in self.trees:
            total += tree.predict(features)
        return (total / len(self.trees) + LEAST_SPREAD) ** self.power


def fit_spread(
    features: Array, errors: Array, counts: Array, units: Array, rng: np.random.Generator
) -> tuple[Spread, Array]:
    """Return the spread, and each row's own (n,) from the trees that did not see its unit."""
    constant = Spread([], 0.0), np.ones(len(errors))
    counts = np.where(wild_rows(errors[None], counts), 0, counts)
    mean_error, seen = np.average(np.abs(errors), weights=counts), np.unique(units[counts > 0])
    if not mean_error > 0 or len(seen) < 2:
        return constant
    sizes = np.where(counts > 0, np.abs(errors), 0) / mean_error
    features, share = features.astype(np.float32), min(0.5, TREE_ROWS / len(errors))
    rows = share * min(counts.sum(), len(errors) / share)
    leaf = min(max(FEWEST_IN_LEAF, np.sqrt(rows) / 2) / rows, 0.5)

    trees, totals, votes = [], np.zeros(len(errors)), np.zeros(len(errors))
    for _ in range(TREES // 2):
        # Trees come in pairs on different units, so that every row is held out often enough.
        shuffled, size = rng.permutation(seen), max(int(share * len(seen)), 1)
        for chosen in (shuffled[:size], shuffled[-size:]):
            learnt = np.isin(units, chosen)
            tree = ExtraTreeRegressor(
                min_weight_fraction_leaf=leaf, random_state=rng.integers(2**31)
            )
            trees.append(tree.fit(features[learnt], sizes[learnt], counts[learnt]))
            totals += ~learnt * tree.predict(features)
            votes += ~learnt
    held_out = totals / votes + LEAST_SPREAD

    # Laplace's log-likelihood of the errors, at its best common scale.
    n, logs = counts.sum(), counts @ np.log(held_out)
    fits = [-n * np.log(counts @ (sizes / held_out**power)) - power * logs for power in POWERS]
    power = float(POWERS[np.argmax(fits + EVIDENCE * (POWERS == 0))])
    return (Spread(trees, power), held_out**power) if power else constant
