"""How much of each component lies deeper than a given depth, told as a Mahalanobis radius.

Alone, a component's rows are deeper than t outside one ellipsoid. Among neighbours, whose density
covers some of those rows, it is as if the ellipsoid were larger. With that radius in hand, each
component can be treated like a single estimated Gaussian.
"""

from functools import lru_cache

import numpy as np
from scipy.special import chdtri

from skposs._calibration.scores import Depth
from skposs._data.columns import Columns
from skposs._data.rows import Rows
from skposs._typing import Array

# Simulated radii reach the tail probability exp(-this); past it neighbours are ignored.
DEEPEST = 18.0
# Depths at which radii are found: among the simulated ones, and from there to the curve's end.
INNER_DEPTHS = 96
OUTER_DEPTHS = 24


def equivalent_radii(score: Depth, n_points: int, farthest: float) -> tuple[Array, Array]:
    """Return increasing depths (m,) and radii (k, m), from `n_points` points a component."""
    mixture = score.mixture
    k, d = mixture.means.shape
    points, masses, exponents, radii = _standard_points(n_points, d)
    columns = Columns(np.zeros(d), np.ones(d), np.arange(d), np.empty((0, 1 + d)), np.empty(0))
    factors = np.linalg.cholesky(mixture.covariances)
    simulated = np.array(
        [
            Rows(mean + points @ factor.T, columns).map(score)
            for mean, factor in zip(mixture.means, factors, strict=True)
        ]
    )
    inner = np.quantile(simulated, np.linspace(0, 1, INNER_DEPTHS))
    depths = np.r_[inner, np.geomspace(inner[-1], max(farthest, inner[-1]), OUTER_DEPTHS + 1)[1:]]

    found = np.empty((k, len(depths)))
    for out, values in zip(found, simulated, strict=True):
        order = np.argsort(-values)
        deeper = -np.log(np.cumsum(masses[order]) - masses[order] / 2)
        exponent = np.interp(depths, values[order][::-1], deeper[::-1], left=0)
        out[:] = np.interp(exponent, np.r_[0, exponents], np.r_[0, radii])
    alone = np.sqrt(np.maximum(depths**2 + 2 * score.log_peak_shares, 0))
    return depths, np.maximum(found, alone)


@lru_cache(maxsize=8)
def _standard_points(n_points: int, d: int) -> tuple[Array, Array, Array, Array]:
    """Return opposite pairs of points (n_points, d) with their standard normal masses.

    Also return each pair's -log(tail probability) and radius. Far radii are oversampled.
    """
    edges = np.exp(-DEEPEST * np.linspace(0, 1, n_points // 2 + 1) ** 2)
    tails = (edges[:-1] + edges[1:]) / 2
    radii = np.sqrt(chdtri(d, tails))
    directions = np.random.default_rng(0).standard_normal((len(radii), d))
    points = directions * (radii / np.linalg.norm(directions, axis=1))[:, None]
    return np.vstack([points, -points]), np.tile(-np.diff(edges) / 2, 2), -np.log(tails), radii
