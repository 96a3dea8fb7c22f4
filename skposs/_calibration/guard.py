"""The guard."""

import numpy as np
from scipy.special import betainc, betaincinv

from skposs._calibration.ranks import top_excess, weight_at_least


def guarded(grid, model, expected, scores, weights, confidence, distrust=0.0):
    n = weights.sum()
    count = weight_at_least(weights)
    top = count <= n / 2
    p = betainc(count[top], n + 1 - count[top], np.exp(np.interp(scores[top], grid, expected))).min(
        initial=1
    )
    misfit = max(distrust, p < 0.01)
    with np.errstate(divide="ignore"):
        floor = np.log(np.append(count, 0)[np.searchsorted(scores, grid)] / (n + 1))
    out = np.maximum(model, floor)
    if misfit:
        _, m, excess = top_excess(np.log(scores + 1e-9), weights, np.sqrt(n))
        xi = np.clip(excess / max(m, 1), 0.02, 1)
        bound = np.log(betaincinv(count, n + 1 - count, confidence or 0.6))
        out = np.maximum(
            out,
            np.interp(grid, scores, bound, left=0)
            - np.log(np.maximum(grid / max(scores[-1], 1e-9), 1)) / xi,
        )
    return out, float(misfit)
