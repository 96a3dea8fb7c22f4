"""Possibility distributions of one variable.

A possibility distribution gives each value a degree in [0, 1]. It *encodes* a probability
distribution if ``necessity <= probability <= possibility`` for every event.

The functions here work from known parameters and follow Ghasemi Hamed, Serrurier and Durand,
"Building possibility distribution based on confidence intervals of parameters of Gaussian
mixtures" (SUM 2011). A fitted estimator's ``marginal`` returns the same kind of object.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import log_ndtr, ndtri
from sklearn.utils import check_scalar

from skposs._calibration.intervals import mean_intervals, variance_intervals
from skposs._calibration.polyline import Polyline
from skposs._calibration.trapezoid import trapezoid_corners
from skposs._calibration.univariate import UnivariateMixture
from skposs._saving.records import saved_as
from skposs._typing import Array

__all__ = [
    "CalibratedMixture",
    "Distribution",
    "GaussianBox",
    "MixtureTransform",
    "Tabulated",
    "Trapezoid",
    "gaussian_box",
    "mixture_transform",
    "mixture_trapezoid",
]

# A cut that reaches this many spreads from the modes has no end.
_UNBOUNDED = 1e30
# A table is quickest for the values that are at least this possible.
_USUAL = 0.01


class Distribution(ABC):
    """A possibility distribution on the real line. Call it to get each value's possibility."""

    def __call__(self, x: ArrayLike) -> Array:
        """Return the possibility of each value of `x`, in its shape."""
        return np.exp(self.log_possibility(x))

    def log_possibility(self, x: ArrayLike) -> Array:
        """Return the logarithm of each value's possibility, which does not underflow.

        Parameters
        ----------
        x : array-like
            Values of the variable.

        Returns
        -------
        ndarray
            In the shape of `x`.
        """
        values = np.asarray(x, dtype=float)
        if np.isnan(values).any():
            raise ValueError("x has NaN, which has no possibility. Drop or fill those values.")
        return self._log_possibility(values.ravel()).reshape(values.shape)[()]

    def cut(self, alpha: float) -> list[tuple[float, float]]:
        """Return the values whose possibility is at least `alpha`.

        Under any distribution that this one encodes, they have probability ``1 - alpha`` or more.

        Parameters
        ----------
        alpha : float
            In (0, 1].

        Returns
        -------
        list of (low, high)
            Disjoint intervals, from left to right. An end may be infinite.
        """
        check_scalar(alpha, "alpha", Real, min_val=0, max_val=1, include_boundaries="right")
        if np.isnan(alpha):
            raise ValueError("alpha is NaN, must be in (0, 1].")
        ends = self._cut_ends(alpha)
        return [(float(low), float(high)) for low, high in zip(ends[::2], ends[1::2], strict=True)]

    def possibility(self, low: float = -np.inf, high: float = np.inf) -> float:
        """Return an upper bound on the probability that ``low <= x <= high``.

        Parameters
        ----------
        low, high : float
            The ends of the event; either may be infinite.

        Returns
        -------
        float
            The greatest possibility of a value in the event.
        """
        _check_event(low, high)
        return float(self(np.clip(self._turning_points, low, high)).max())

    def necessity(self, low: float = -np.inf, high: float = np.inf) -> float:
        """Return a lower bound on the probability that ``low <= x <= high``.

        Parameters
        ----------
        low, high : float
            The ends of the event; either may be infinite.

        Returns
        -------
        float
            One minus the greatest possibility of a value outside the event.
        """
        _check_event(low, high)
        below = self.possibility(high=np.nextafter(low, -np.inf)) if low > -np.inf else 0.0
        above = self.possibility(low=np.nextafter(high, np.inf)) if high < np.inf else 0.0
        return 1 - max(below, above)

    @property
    @abstractmethod
    def _turning_points(self) -> Array:
        """Increasing values between and beyond which the possibility is monotone."""

    @abstractmethod
    def _log_possibility(self, x: Array) -> Array:
        """Return the log-possibility of a vector."""

    @abstractmethod
    def _cut_ends(self, alpha: float) -> list[float]:
        """Return the ends of the cut's intervals, in order."""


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


@saved_as("tabulated")
@dataclass(frozen=True, eq=False, repr=False)
class Tabulated(Distribution):
    """A distribution whose logarithm is linear between knots. Made by the estimators.

    Parameters
    ----------
    knots : ndarray of shape (n_knots,)
        Increasing values. One that is repeated is a step, and has the highest of its degrees.
    log_possibilities : ndarray of shape (n_knots,)
        The logarithm of the possibility at each.
    decays : (float, float)
        The power of the distance by which it falls below the first knot, and above the last.
    """

    knots: Array
    log_possibilities: Array
    decays: tuple[float, float]

    @classmethod
    def of_limits(cls, rates: Array, lower: Array | None, upper: Array | None) -> "Tabulated":
        """Return the distribution with these nested cuts.

        Parameters
        ----------
        rates : ndarray of shape (n_rates,)
            Falling from 1.
        lower, upper : ndarray of shape (n_rates,) or None
            The ends of each rate's cut; None for a side that is open.

        Returns
        -------
        Tabulated
            The distribution.
        """
        sides = [(lower, slice(None, None, -1)), (upper, slice(None))]
        pairs = [np.stack([ends, np.log(rates)])[:, way] for ends, way in sides if ends is not None]
        knots, log_possibilities = np.hstack(pairs)
        decays = float(lower is not None), float(upper is not None)
        return cls(np.maximum.accumulate(knots), log_possibilities, decays)

    def __repr__(self) -> str:
        cut = " and ".join(f"[{low:.6g}, {high:.6g}]" for low, high in self.cut(0.05))
        return f"<Tabulated distribution whose 0.05-cut is {cut}>"

    @cached_property
    def _turning_points(self) -> Array:
        """The knots, with the foot of each falling step moved just past its top."""
        falls = np.r_[False, (np.diff(self.knots) == 0) & (np.diff(self.log_possibilities) < 0)]
        return np.maximum.accumulate(np.where(falls, np.nextafter(self.knots, np.inf), self.knots))

    @cached_property
    def _span(self) -> float:
        return float(self.knots[-1] - self.knots[0]) or 1.0

    @cached_property
    def _polyline(self) -> Polyline:
        usual = self.knots[self.log_possibilities >= self.log_possibilities.max() + np.log(_USUAL)]
        return Polyline.over(self._turning_points, self.log_possibilities, usual[0], usual[-1])

    def _log_possibility(self, x: Array) -> Array:
        out = self._polyline(x)
        for end, sign, decay in zip(self.knots[[0, -1]], (-1, 1), self.decays, strict=True):
            far = np.flatnonzero(x < end if sign < 0 else x > end)
            if len(far):
                with np.errstate(over="ignore"):
                    spans = np.minimum(sign * (x[far] - end) / self._span, np.finfo(float).max)
                out[far] -= decay * np.log1p(spans)
        return out

    def _cut_ends(self, alpha: float) -> list[float]:
        knots, margins = self.knots, self.log_possibilities - np.log(alpha)
        held = margins >= -1e-12
        margins[held] = np.maximum(margins[held], 0)
        edges = np.flatnonzero(held[1:] != held[:-1])
        inner, outer = edges + held[edges + 1], edges + held[edges]
        shares = margins[inner] / (margins[inner] - margins[outer])
        ends = list(knots[inner] + shares * (knots[outer] - knots[inner]))

        def reach(end: int) -> float:
            with np.errstate(over="ignore"):
                decay = self.decays[end]
                return self._span * np.expm1(margins[end] / decay) if decay else np.inf

        first = [knots[0] - reach(0)] if held[0] else []
        return first + ends + ([knots[-1] + reach(-1)] if held[-1] else [])


@dataclass(frozen=True)
class _DensityOrdered(Distribution):
    """A possibility that rises with a mixture's density."""

    _mixture: UnivariateMixture

    def __repr__(self) -> str:
        parameters = (f"{name}={getattr(self._mixture, name)}" for name in _PARAMETERS)
        return f"{type(self).__name__}({', '.join(parameters)})"

    @abstractmethod
    def _at_depth(self, depths: Array) -> Array:
        """Return the log-possibility where the density is as low as these depths say."""

    @property
    def _turning_points(self) -> Array:
        return self._mixture.turning_points

    def _log_possibility(self, x: Array) -> Array:
        return self._at_depth(self._mixture.depth(x))

    def _cut_ends(self, alpha: float) -> list[float]:
        def margin(depth: float) -> float:
            return float(self._at_depth(np.array([depth]))[0] - np.log(alpha))

        inside = outside = float(self._mixture.depth(self._turning_points).min())
        if margin(inside) < 0:  # alpha is within rounding of the top
            return self._mixture.region(inside)
        while margin(outside) >= 0:
            inside, outside = outside, 2 * outside + 2
            if outside > _UNBOUNDED:
                return [-np.inf, np.inf]
        return self._mixture.region(brentq(margin, inside, outside, xtol=1e-12, maxiter=200))


_PARAMETERS = ("weights", "means", "stds")


class MixtureTransform(_DensityOrdered):
    """The most specific distribution that encodes a mixture. See :func:`mixture_transform`."""

    def _at_depth(self, depths: Array) -> Array:
        return self._mixture.log_mass_below(depths)


@dataclass(frozen=True, repr=False)
class CalibratedMixture(_DensityOrdered):
    """One feature's distribution, widened to keep an estimator's promise. Made by ``marginal``."""

    _curve: Callable[[Array], Array]

    def _at_depth(self, depths: Array) -> Array:
        top = self._mixture.least_depth
        return np.where(depths > top + 1e-9, self._curve(depths), 0.0)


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


def _check_event(low: float, high: float) -> None:
    if not low <= high:
        raise ValueError(f"An event needs low <= high, got low={low} and high={high}.")
