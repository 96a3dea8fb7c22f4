"""Projection pursuit: directions in which whitened rows look least like one Gaussian."""

import numpy as np

from skposs._typing import Array

# Projections are clipped here, so that an outlier that slipped in cannot steer a direction.
CLIP = 3.0
# Random starts for each (columns)**3 / rows, since more rows leave fewer false optima; and bounds.
STARTS_PER_DIFFICULTY, FEWEST_STARTS, MOST_STARTS = 15, 32, 800
# Past this many columns, no affordable number of starts finds anything.
MOST_COLUMNS = 64
# Each step keeps this multiple of the direction: long steps first, then short ones to settle.
FLAT_INERTIAS = [3.3] * 20 + [5.0] * 5
SKEWED_INERTIA, SHARP_INERTIA, SHARP_STEPS = 0.3, -0.5, 15
# The soft rounding to three levels: its slope, and where it steps, in spreads times that slope.
STEEPNESS, STEP = 5.0, 3.1
# Directions with a larger cosine than this show the same thing.
SAME_DIRECTION = 0.7


def pursue(white: Array, most: int, rng: np.random.Generator) -> list[Array]:
    """Return two ranked lists of at most `most` unit directions for the rows `white` (d, n).

    Clusters of like size make a projection flat; clusters of unlike size make it skewed. Each
    search is a damped fixed-point iteration, w <- inertia * w + mean(g(w'z) z), as in FastICA
    (Hyvärinen, 1999). With g = -z**3 it lowers the kurtosis and with z**2 it raises the skewness.
    The flattest are then sharpened by regressing on a rounding of their projection.
    """
    d, n = white.shape
    white = white.astype(np.float32)
    mean_with = np.ascontiguousarray(white.T) / n
    n_starts = min(max(STARTS_PER_DIFFICULTY * d**3 // n, FEWEST_STARTS), MOST_STARTS)
    flat = _unit(rng.standard_normal((n_starts, d)).astype(np.float32))
    skewed = flat[:FEWEST_STARTS]
    for inertia in FLAT_INERTIAS:
        flat = _unit(inertia * flat - _clipped_power(flat @ white, 3) @ mean_with)
        skewed = _unit(SKEWED_INERTIA * skewed + _clipped_power(skewed @ white, 2) @ mean_with)
    sharp = flat = _least_kurtosis(flat, white, max(n_starts // 4, FEWEST_STARTS))
    for _ in range(SHARP_STEPS):
        steep = (STEEPNESS * sharp) @ white
        rounded = np.tanh(steep - STEP) + np.tanh(steep + STEP)
        sharp = _unit(SHARP_INERTIA * sharp + rounded @ mean_with)
    return [_least_entropy(found, white, most) for found in (np.vstack([flat, sharp]), skewed)]


def _clipped_power(projections: Array, power: int) -> Array:
    projections.clip(-CLIP, CLIP, out=projections)
    squares = np.square(projections)
    return squares if power == 2 else np.multiply(squares, projections, out=squares)


def _unit(directions: Array) -> Array:
    return directions / np.sqrt(np.square(directions).sum(axis=1, keepdims=True) + 1e-30)


def _least_kurtosis(directions: Array, white: Array, most: int) -> Array:
    squares = _clipped_power(directions @ white, 2)
    return directions[np.argsort(np.square(squares).sum(axis=1), kind="stable")[:most]]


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
