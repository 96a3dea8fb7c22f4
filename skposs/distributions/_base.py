"""What every distribution answers."""

from abc import ABC, abstractmethod
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from skposs._typing import Array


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


def _check_event(low: float, high: float) -> None:
    if not low <= high:
        raise ValueError(f"An event needs low <= high, got low={low} and high={high}.")
