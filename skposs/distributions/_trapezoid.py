"""The corners of the first paper's trapezoid (its section 4).

It covers a family of mixtures: fixed weights (k,), and any means and standard deviations within
their ranges (k, 2). Each function finds the right-hand side; the left is that of the mirror image.
"""

import numpy as np
from scipy.optimize import brentq

from skposs._calibration.univariate import UnivariateMixture
from skposs._typing import Array

# The paper anchors its trapezoid on this cut.
ANCHOR = 0.05
# Standard deviations that are tried for a component that an extreme mixture loses.
TRIED_STDS = 5


def trapezoid_corners(
    weights: Array, means: Array, stds: Array
) -> tuple[float, float, float, float]:
    """Return the corners whose sides rise from the anchor's cut and pass over every mean."""
    heights = np.array(
        [
            max(_greatest_height(weights, means, stds, j, mean) for mean in ends)
            for j, ends in enumerate(means)
        ]
    )
    heights[heights >= heights.max() - 1e-9] = 1  # the highest mode is fully possible
    c, d = _side(weights, means, stds, heights)
    b, a = _side(weights, -means[:, ::-1], stds, heights)
    return -a, -b, c, d


def _side(weights: Array, means: Array, stds: Array, heights: Array) -> tuple[float, float]:
    """Return where the right-hand side leaves 1, and where it reaches 0."""
    anchor = _anchor(weights, means, stds)
    high = heights > ANCHOR
    run = float(((anchor - means[high, 1]) / (heights[high] - ANCHOR)).min())
    return anchor - (1 - ANCHOR) * run, anchor + ANCHOR * run


def _anchor(weights: Array, means: Array, stds: Array) -> float:
    """Return the right end of the anchor's cut."""
    highest, widest = means[:, 1], stds[:, 1]
    paper = _region_end(UnivariateMixture(weights, highest, widest))
    ends = [paper, highest.max()]
    # Widened, a small component sinks below the cut, although its narrower forms are in it.
    for j in np.flatnonzero(highest > paper):
        for std in np.geomspace(stds[j, 0], stds[j, 1], TRIED_STDS):
            tried = np.where(np.arange(len(weights)) == j, std, widest)
            ends.append(_region_end(UnivariateMixture(weights, highest, tried)))
    return float(max(ends))


def _region_end(mixture: UnivariateMixture) -> float:
    """Return the right end of the highest-density region that leaves out `ANCHOR`."""

    def margin(depth: float) -> float:
        return float(mixture.log_mass_below(np.array([depth]))[0] - np.log(ANCHOR))

    deepest = float(mixture.depth(mixture.means + 3 * mixture.stds).max()) + 3
    return mixture.region(brentq(margin, mixture.least_depth, deepest, xtol=1e-12))[-1]


def _greatest_height(weights: Array, means: Array, stds: Array, own: int, mean: float) -> float:
    """Return the greatest possibility of the `own` component's `mean`, over the family's extremes.

    That component is narrow. The others are all wide or all narrow, and near it or as estimated.
    """
    is_own, heights = np.arange(len(weights)) == own, []
    for others in (np.clip(mean, *means.T), means.mean(axis=1)):
        for widths in stds.T:
            member = np.where(is_own, mean, others), np.where(is_own, stds[:, 0], widths)
            mixture = UnivariateMixture(weights, *member)
            heights.append(mixture.log_mass_below(mixture.depth(np.array([mean])))[0])
    return float(np.exp(max(heights)))
