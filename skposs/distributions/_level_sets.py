"""Distributions whose cuts are the level sets of a mixture's density."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from skposs._calibration.univariate import UnivariateMixture
from skposs._typing import Array
from skposs.distributions._base import Distribution

# A cut that reaches this many spreads from the modes has no end.
_UNBOUNDED = 1e30
_PARAMETERS = ("weights", "means", "stds")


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
