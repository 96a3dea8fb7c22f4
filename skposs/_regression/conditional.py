"""The distribution of y given a row: that of the scaled errors, moved and stretched."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skposs._saving.records import saved_as
from skposs._typing import Array
from skposs.distributions import Distribution

# The log-possibility that a y loses by lying below the least one that there can be.
IMPOSSIBLE = 50.0


@saved_as("logarithm")
@dataclass(frozen=True)
class Logarithm:
    """The default centre's transformer, which is saved with no class of scikit-learn's."""

    transform = np.log
    inverse_transform = np.exp


@saved_as("target_link")
@dataclass(frozen=True, eq=False)
class Link:
    """The increasing map from y to the scale on which errors are measured."""

    transformer: Any  # fitted, with an inverse; None for y itself
    least: float = -np.inf  # no y can be lower
    sign: float = 1.0  # -1 turns a falling transformer round

    @classmethod
    def of(cls, transformer: Any, y: Array, positive: bool) -> "Link":
        """Return the link for training values `y`, which may be those of a `positive` quantity."""
        least = 0.0 if positive else -np.inf
        if transformer is None:
            return cls(None, least)
        link = cls(transformer, float(np.finfo(float).tiny) if y.min() > 0 else least)
        low, high = link.forward(np.array([y.min(), y.max()]))
        return replace(link, sign=1.0 if high >= low else -1.0)

    def forward(self, y: Array) -> Array:
        """Map values of y. One that the transformer has no number for is infinitely far."""
        y = np.maximum(y, self.least)
        if self.transformer is None:
            return y
        mapped = self.sign * _applied(self.transformer.transform, y)
        return np.where(np.isnan(mapped), -np.inf, mapped)

    def back(self, limits: Array, centers: Array) -> Array:
        """Map limits back to y. One that is beyond the transformer's range is open."""
        y = limits
        if self.transformer is not None:
            y = _applied(self.transformer.inverse_transform, self.sign * limits)
            with np.errstate(invalid="ignore"):
                miss = np.abs(self.forward(y) - limits)
                returns = miss <= np.abs(limits - centers) / 2 + 1e-9 * np.abs(limits)
            y = np.where(returns & np.isfinite(y), y, np.copysign(np.inf, limits - centers))
        return np.where(np.isfinite(limits), np.maximum(y, self.least), limits)


@dataclass(frozen=True, eq=False, repr=False)
class Conditional(Distribution):
    """The distribution of y for one row. For several, it gives each row's limits and degree."""

    errors: Distribution
    link: Link
    centers: Array  # (2, n): the least and the greatest that each may be, on the link's scale
    spreads: Array  # (n,)
    side: str = "both"

    def __repr__(self) -> str:
        low, high = self.limits(0.05)[0]
        return f"<Distribution of y given a row, whose 0.05-cut is [{low:.6g}, {high:.6g}]>"

    def limits(self, alpha: float) -> Array:
        """Return the ends (n, 2) of each row's cut."""
        cut = self.errors.cut(alpha)
        errors = np.array([[cut[0][0]], [cut[-1][1]]])
        ends = self.centers + self.spreads * errors
        return self.link.back(ends.ravel(), self.centers.ravel()).reshape(2, -1).T

    @property
    def _turning_points(self) -> Array:
        return self.limits(1)[0]

    def _log_possibility(self, x: Array) -> Array:
        with np.errstate(over="ignore"):
            most, least = (self.link.forward(x) - self.centers) / self.spreads
        # The least y stands for all that would lie below it, since the limits stop there.
        least = np.where(x <= self.link.least, -np.inf, least)
        errors = np.clip(self.errors.cut(1)[-1][1], least, most)  # the most possible of them
        below = (x < self.link.least) & (self.side != "upper")
        return self.errors.log_possibility(errors) - IMPOSSIBLE * below

    def _cut_ends(self, alpha: float) -> list[float]:
        return list(self.limits(alpha)[0])


def _applied(function: Any, values: Array) -> Array:
    """Apply a transformer's method to the finite values of a vector; the others stay."""
    out, finite = values.astype(float), np.isfinite(values)
    if finite.any():
        with np.errstate(all="ignore"):
            out[finite] = np.ravel(function(values[finite, None]))
    return out
