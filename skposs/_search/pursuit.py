"""Projection pursuit: directions in which whitened rows look least like one Gaussian."""

import numpy as np

from skposs._typing import Array

# Projections are clipped here, so that an outlier that slipped in cannot steer a direction.
CLIP = 3.0
# Random starts grow with the square of the features, within these bounds and a budget of work.
STARTS = (32, 2000)
PROJECTED_VALUES = 600_000
# Directions with a larger cosine than this show the same thing.
SAME_DIRECTION = 0.7


def pursue(white: Array, most: int, rng: np.random.Generator) -> list[Array]:
    """Return two ranked lists of at most `most` unit directions for the rows `white` (d, n).

    Clusters of like size make a projection flat; clusters of unlike size make it skewed.
    """
    d, n = white.shape
    white = white.astype(np.float32)
    mean_with = np.ascontiguousarray(white.T) / n
    n_starts = int(np.clip(min(2 * d * d, PROJECTED_VALUES // n), *STARTS))
    flat = _unit(rng.standard_normal((n_starts, d)).astype(np.float32))
    skewed = flat[: STARTS[0]]
    for inertia in [3.3] * 20 + [5.0] * 5:  # descend the kurtosis, with shorter steps at the end
        flat = _unit(inertia * flat - _clipped_power(flat @ white, 3) @ mean_with)
        skewed = _unit(0.3 * skewed + _clipped_power(skewed @ white, 2) @ mean_with)
    sharp = flat
    for _ in range(15):  # regress on a soft three-level rounding of the projection
        steep = (5 * sharp) @ white
        sharp = _unit((np.tanh(steep - 3.1) + np.tanh(steep + 3.1)) @ mean_with - 0.5 * sharp)
    return [_least_entropy(found, white, most) for found in (np.vstack([flat, sharp]), skewed)]


def _clipped_power(projections: Array, power: int) -> Array:
    projections.clip(-CLIP, CLIP, out=projections)
    squares = np.square(projections)
    return squares if power == 2 else np.multiply(squares, projections, out=squares)


def _unit(directions: Array) -> Array:
    return directions / np.sqrt(np.square(directions).sum(axis=1, keepdims=True) + 1e-30)


def _least_entropy(directions: Array, white: Array, most: int) -> Array:
    """Rank directions by the spacing estimate of entropy, skipping near repeats."""
    ordered = np.sort(directions @ white, axis=1)
    lag = int(np.sqrt(white.shape[1]))
    entropy = np.log(ordered[:, lag:] - ordered[:, :-lag] + 1e-3).mean(axis=1)
    remaining, chosen = directions[np.argsort(entropy)], list[Array]()
    while len(remaining) and len(chosen) < most:
        chosen.append(remaining[0])
        remaining = remaining[1:][np.abs(remaining[1:] @ remaining[0]) < SAME_DIRECTION]
    return np.array(chosen, dtype=float)
