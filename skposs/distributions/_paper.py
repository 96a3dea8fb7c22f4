"""The first paper's distributions, from known or estimated parameters."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, ndtri
from sklearn.utils import check_scalar

from skposs._calibration.intervals import mean_intervals, variance_intervals
from skposs._calibration.univariate import UnivariateMixture
from skposs._saving.records import saved_as
from skposs._typing import Array
from skposs.distributions._base import Distribution
from skposs.distributions._level_sets import MixtureTransform
from skposs.distributions._trapezoid import trapezoid_corners


@saved_as("gaussian_box")
@dataclass(frozen=True)
class GaussianBox(Distribution):
    """Full possibility on an interval, with Gaussian tails. See :func:`gaussian_box`.

    Parameters
    ----------
    core : (float, float)
        The interval of possible means.
    std : float
        The largest possible standard deviation.
    """

    core: tuple[float, float]
    std: float

    @property
    def _turning_points(self) -> Array:
        return np.array(self.core)

    def _log_possibility(self, x: Array) -> Array:
        with np.errstate(over="ignore"):
            beyond = np.maximum(self.core[0] - x, x - self.core[1]) / self.std
        return np.where(beyond > 0, np.log(2) + log_ndtr(-beyond.clip(0, 1e100)), 0.0)

    def _cut_ends(self, alpha: float) -> list[float]:
        reach = -self.std * ndtri(alpha / 2)
        return [self.core[0] - reach, self.core[1] + reach]


@saved_as("trapezoid")
@dataclass(frozen=True)
class Trapezoid(Distribution):
    """Possibility 1 on [b, c], falling linearly to 0 at a and d. See :func:`mixture_trapezoid`.

    Parameters
    ----------
    corners : (a, b, c, d)
        In increasing order.
    """

    corners: tuple[float, float, float, float]

    @property
    def _turning_points(self) -> Array:
        return np.array(self.corners[1:3])

    def _log_possibility(self, x: Array) -> Array:
        heights = np.interp(x, self.corners, [0.0, 1.0, 1.0, 0.0], left=0.0, right=0.0)
        heights[(self.corners[1] <= x) & (x <= self.corners[2])] = 1  # a side may be vertical
        with np.errstate(divide="ignore"):
            return np.log(heights)

    def _cut_ends(self, alpha: float) -> list[float]:
        a, b, c, d = self.corners
        return [a + alpha * (b - a), d - alpha * (d - c)]


def mixture_transform(weights: ArrayLike, means: ArrayLike, stds: ArrayLike) -> MixtureTransform:
    """Return the most specific possibility distribution of a known Gaussian mixture.

    This is the paper's equation 1: the possibility of x is the probability of a density no
    higher than that at x, so each cut is a highest-density region.

    Parameters
    ----------
    weights : array-like of shape (n_components,)
        Mixing proportions; they sum to 1.
    means : array-like of shape (n_components,)
        The components' means.
    stds : array-like of shape (n_components,)
        Their standard deviations.

    Returns
    -------
    MixtureTransform
        Exact up to root finding, far tails included.

    Examples
    --------
    >>> from skposs.distributions import mixture_transform
    >>> pi = mixture_transform([0.7, 0.3], means=[-2, 4], stds=[0.8, 1.5])
    >>> [(round(low, 1), round(high, 1)) for low, high in pi.cut(0.05)]
    [(-3.8, -0.1), (1.7, 6.3)]
    >>> round(pi.necessity(-4, 7), 2), round(pi.possibility(low=7), 2)
    (0.97, 0.02)
    """
    return MixtureTransform(_checked_mixture(weights, means, stds))


def gaussian_box(
    mean: float, std: float, *, n_samples: float, confidence_level: float = 0.95
) -> GaussianBox:
    """Return the distribution that encodes every Gaussian within two confidence intervals.

    This is the paper's Proposition 1. The possibility is 1 on the mean's interval, and at a
    distance t from it ``2 * Phi(-t / std_max)``; the paper prints one minus that.

    Parameters
    ----------
    mean : float
        The sample mean.
    std : float
        The sample standard deviation, with ``ddof=1``.
    n_samples : float
        The number of rows behind them; more than 1.
    confidence_level : float, default=0.95
        The level of each of the two intervals.

    Returns
    -------
    GaussianBox
        The distribution.

    Examples
    --------
    >>> from skposs.distributions import gaussian_box
    >>> pi = gaussian_box(10, 2, n_samples=30)
    >>> pi([10.5, 13, 18]).round(3)
    array([1.   , 0.396, 0.007])
    """
    mixture = _checked_mixture(1.0, mean, std)
    means, stds = _parameter_ranges(mixture, n_samples, confidence_level)
    return GaussianBox((float(means[0, 0]), float(means[0, 1])), float(stds[0, 1]))


def mixture_trapezoid(
    weights: ArrayLike,
    means: ArrayLike,
    stds: ArrayLike,
    *,
    n_samples: float,
    confidence_level: float = 0.95,
) -> Trapezoid:
    """Return the paper's trapezoid for an estimated Gaussian mixture (its section 4).

    The components' confidence intervals allow a family of mixtures. The 0.05-cut holds the 95%
    regions of the two extreme ones, and every component however small. The sides pass over each
    mean's greatest possibility. The support is bounded, so it promises nothing below 0.05.

    Parameters
    ----------
    weights : array-like of shape (n_components,)
        Mixing proportions, taken as exact; they sum to 1.
    means : array-like of shape (n_components,)
        The components' estimated means.
    stds : array-like of shape (n_components,)
        Their estimated standard deviations.
    n_samples : float
        The number of rows behind the estimates; more than 1.
    confidence_level : float, default=0.95
        The level of each interval.

    Returns
    -------
    Trapezoid
        The distribution, with its `corners`.

    Examples
    --------
    >>> from skposs.distributions import mixture_trapezoid
    >>> pi = mixture_trapezoid([0.7, 0.3], [-2, 4], [0.8, 1.5], n_samples=200)
    >>> [round(corner, 2) for corner in pi.corners]
    [-4.29, -2.13, -0.56, 7.49]
    """
    mixture = _checked_mixture(weights, means, stds)
    ranges = _parameter_ranges(mixture, n_samples, confidence_level)
    return Trapezoid(trapezoid_corners(mixture.weights, *ranges))


def _parameter_ranges(mixture: UnivariateMixture, n: float, level: float) -> tuple[Array, Array]:
    """Return the intervals (k, 2) of the means and of the standard deviations."""
    check_scalar(n, "n_samples", Real, min_val=1, max_val=np.inf, include_boundaries="neither")
    check_scalar(
        level, "confidence_level", Real, min_val=0, max_val=1, include_boundaries="neither"
    )
    if np.isnan(n + level):
        raise ValueError("n_samples and confidence_level must be numbers, not NaN.")
    counts = mixture.weights * n
    factors = np.sqrt(variance_intervals(np.ones_like(counts), counts, level))
    means = mean_intervals(mixture.means, mixture.stds, counts, level)
    return means, mixture.stds[:, None] * factors


def _checked_mixture(weights: ArrayLike, means: ArrayLike, stds: ArrayLike) -> UnivariateMixture:
    w, m, s = (np.atleast_1d(np.asarray(values, dtype=float)) for values in (weights, means, stds))
    if w.ndim != 1 or not w.shape == m.shape == s.shape:
        raise ValueError(
            "weights, means and stds need one number for each component; their shapes are "
            f"{w.shape}, {m.shape} and {s.shape}."
        )
    if not np.isfinite([w, m, s]).all():
        raise ValueError("weights, means and standard deviations must be finite.")
    if (s <= 0).any():
        raise ValueError(f"Standard deviations must be positive, got {s}.")
    if (w < 0).any() or abs(w.sum() - 1) > 1e-6:
        raise ValueError(f"weights must be non-negative and sum to 1, got {w}.")
    return UnivariateMixture(w[w > 0] / w.sum(), m[w > 0], s[w > 0])
