"""The distribution that reference limits are cuts of."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skposs._saving.records import saved_as
from skposs._typing import Array
from skposs.distributions._base import Distribution
from skposs.distributions._polyline import Polyline

# A table is quickest for the values that are at least this possible.
_USUAL = 0.01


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
