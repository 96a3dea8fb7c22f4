"""The possibility distribution of a column that had one value, or two."""

from dataclasses import dataclass

import numpy as np

from skposs._calibration.ranks import log_rank_bound
from skposs._data.columns import differs
from skposs._typing import Array
from skposs.distributions import Distribution


@dataclass(frozen=True, eq=False)
class Discrete(Distribution):
    """A few values with a possibility each, and a lower one for any other value."""

    values: Array  # increasing
    log_possibilities: Array
    log_unseen: float
    side: str

    @classmethod
    def of(cls, values: Array, counts: Array, confidence: float | None, side: str) -> "Discrete":
        """Bound the chance of each value, the usual one first, and of a value never seen."""
        n, order = counts.sum(), np.argsort(values)
        bounds = np.r_[0, log_rank_bound(counts[1:] + 1, n, confidence)]
        unseen = float(log_rank_bound(1.0, n, confidence))
        return cls(values[order], bounds[order], unseen, side)

    @property
    def _turning_points(self) -> Array:
        return self.values

    def _log_possibility(self, x: Array) -> Array:
        values = self.values[:, None]
        covered = ~differs(x, values)
        if self.side != "both":
            covered |= x < values if self.side == "upper" else x > values
        return np.where(covered, self.log_possibilities[:, None], self.log_unseen).max(axis=0)

    def _cut_ends(self, alpha: float) -> list[float]:
        if self.log_unseen >= np.log(alpha):
            return [-np.inf, np.inf]
        values = self.values[self.log_possibilities >= np.log(alpha)]
        if self.side == "both":
            return list(np.repeat(values, 2))
        return [-np.inf, values[-1]] if self.side == "upper" else [values[0], np.inf]
