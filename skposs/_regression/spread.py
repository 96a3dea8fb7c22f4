"""How large a row's error is likely to be: random trees on the absolute errors of held-out rows."""

from dataclasses import dataclass

import numpy as np
from sklearn.tree import ExtraTreeRegressor

from skposs._data.wild import wild_rows
from skposs._regression.encoding import Encoding, fit_encoding
from skposs._regression.forest import Forest
from skposs._saving.records import saved_as
from skposs._typing import Array

TREES, DEPTH = 48, 10
# A tree learns from half of the units, or from about this many rows if that is fewer.
TREE_ROWS = 5000
# A leaf holds this many rows, or half the root of the tree's rows if that is more.
FEWEST_IN_LEAF = 4
# This share of the mean error is added everywhere, so that no interval can shrink to a point.
LEAST_SPREAD = 0.03
# The trees' spread is raised to one of these powers: 0 is a constant width.
POWERS = np.linspace(0, 1.25, 6)
# The standard errors, between units, by which a varying width must beat the constant one.
EVIDENCE = 2.0


@saved_as("spread")
@dataclass(frozen=True, eq=False)
class Spread:
    """A factor for each row, near 1 for a usual one."""

    forest: Forest | None  # None for a constant width
    power: float
    centers: Encoding  # the trees see the centre as one more column

    def __call__(self, features: Array, centers: Array) -> Array:
        if self.forest is None:
            return np.ones(len(features))
        return (self.forest(_joined(features, self.centers, centers)) + LEAST_SPREAD) ** self.power


def fit_spread(
    features: Array, centers: Array, y: Array, counts: Array, units: Array, rng: np.random.Generator
) -> tuple[Spread, Array]:
    """Return the spread, and each row's error (n,) over that of the trees which lack its unit.

    `features` are the encoded columns, and `centers` the held-out predictions of `y`.
    """
    errors, encoding = y - centers, fit_encoding(centers[:, None], counts > 0)
    constant = Spread(None, 0.0, encoding), errors
    counts = np.where(wild_rows(errors[None], counts), 0, counts)
    mean_error, seen = np.average(np.abs(errors), weights=counts), np.unique(units[counts > 0])
    if not mean_error > 0 or len(seen) < 2:
        return constant
    # Single precision adds up exactly, so that the rows' order cannot choose between equal splits.
    sizes = (np.where(counts > 0, np.abs(errors), 0) / mean_error).astype(np.float32)
    features, share = _joined(features, encoding, centers), min(0.5, TREE_ROWS / len(errors))
    # Copies tell nothing new of where errors are large.
    rows = share * len(np.unique(sizes))
    leaf = min(max(FEWEST_IN_LEAF, np.sqrt(rows) / 2) / rows, 0.5)

    trees, totals, votes = [], np.zeros(len(errors)), np.zeros(len(errors))
    draws = np.random.RandomState(rng.integers(2**31))
    for _ in range(TREES // 2):
        # Trees come in pairs on different units, so that every row is held out often enough.
        shuffled, size = rng.permutation(seen), max(int(share * len(seen)), 1)
        for chosen in (shuffled[:size], shuffled[-size:]):
            learnt = np.isin(units, chosen)
            tree = ExtraTreeRegressor(
                max_depth=DEPTH, min_weight_fraction_leaf=leaf, random_state=draws
            )
            trees.append(
                tree.fit(*(each[learnt] for each in (features, sizes, counts)), check_input=False)
            )
            totals += ~learnt * tree.predict(features, check_input=False)
            votes += ~learnt
    held_out = totals / votes + LEAST_SPREAD
    power = _best_power(sizes, held_out, counts, units)
    if not power:
        return constant
    return Spread(Forest.of(trees), power, encoding), errors / held_out**power


def _joined(features: Array, encoding: Encoding, centers: Array) -> Array:
    """Add the centre as a column, and give empty cells a value of their own, below all others."""
    joined = np.hstack([features, encoding(centers[:, None], len(centers))], dtype=np.float32)
    return np.where(np.isnan(joined), np.float32(-1), joined)


def _best_power(sizes: Array, spreads: Array, counts: Array, units: Array) -> float:
    """Choose by Laplace's likelihood, less the error of its gain over a constant width."""
    scales = spreads ** POWERS[:, None]
    scales *= np.average(sizes / scales, axis=1, weights=counts)[:, None]
    losses = sizes / scales + np.log(scales)
    gains = losses[0] - losses
    deviations = counts * (gains - np.average(gains, axis=1, weights=counts)[:, None])
    errors = [np.linalg.norm(np.bincount(units, each)) for each in deviations]
    return float(POWERS[np.argmax(gains @ counts - EVIDENCE * np.array(errors))])
