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
INNER_DEPTHS = 64
OUTER_DEPTHS = 24


def equivalent_radii(score: Depth, n_points: int, farthest: float) -> tuple[Array, Array]:
    """Return increasing depths (m,) and radii (k, m), from `n_points` points a component."""
    mixture = score.mixture
    k, d = mixture.means.shape
    points, masses, exponents, radii = _standard_points(n_points, d)
    columns = Columns.all_kept(np.zeros(d), np.ones(d))
    factors = np.linalg.cholesky(mixture.covariances)
    simulated = np.array(
        [
            Rows(mean + points @ factor.T, columns).map(score)
            for mean, factor in zip(mixture.means, factors, strict=True)
        ]
    )
    # Even in mass, for the cliffs at the modes; even among the points, for the tails.
    order = np.argsort(simulated, axis=None)
    mass = np.cumsum(np.outer(mixture.weights, masses).ravel()[order])
    levels, ordered = np.linspace(0, 1, INNER_DEPTHS), simulated.ravel()[order]
    inner = np.sort(np.r_[np.interp(levels[1:-1], mass, ordered), np.quantile(ordered, levels)])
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
    """Return points (n_points, d) with their standard normal masses; far radii are oversampled.

    Also return each point's -log(tail probability) and radius. Successive points face opposite
    ways, which in one dimension makes the simulation a quadrature.
    """
    edges = np.exp(-DEEPEST * np.linspace(0, 1, n_points + 1) ** 2)
    tails = (edges[:-1] + edges[1:]) / 2
    radii = np.sqrt(chdtri(d, tails))
    directions = np.random.default_rng(0).standard_normal((n_points // 2, d))
    directions = np.hstack([directions, -directions]).reshape(n_points, d)
    points = directions * (radii / np.linalg.norm(directions, axis=1))[:, None]
    return points, -np.diff(edges), -np.log(tails), radii
