"""A table from score to log-possibility, so that prediction costs one look-up for any method."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skposs._saving.records import saved_as
from skposs._typing import Array

# Cells are even in score / (score + unit). This many keep interpolation within 1e-5.
CELLS = 4096
# The table stops this many cells short of infinity, at about 500 units.
UNUSED_CELLS = 8
# Even where the table is flat, a farther row must rank lower.
LEAST_DECAY = 1e-6


@saved_as("curve")
@dataclass(frozen=True, eq=False)
class Curve:
    """A falling function of a non-negative score. Past its table it goes on as a power law."""

    unit: float  # a typical score
    values: Array  # log-possibility at `knots(unit)`

    def __call__(self, scores: Array) -> Array:
        position = scores / (scores + self.unit)
        position *= CELLS
        cell = position.astype(np.intp)
        position -= cell
        position *= self._steps.take(cell, mode="clip")
        position += self.values.take(cell, mode="clip")
        end, power = self._continuation
        if scores.max(initial=0) > end:
            far = scores > end
            position[far] = self.values[-1] + power * np.log(scores[far] / end)
        return position

    @cached_property
    def _steps(self) -> Array:
        return np.append(np.diff(self.values), 0.0)

    @cached_property
    def _continuation(self) -> tuple[float, float]:
        before, end = knots(self.unit)[-2:]
        return end, min(self._steps[-2] / np.log(end / before), -LEAST_DECAY)


def knots(unit: float) -> Array:
    """Return the scores at which a curve is tabulated."""
    cells = np.arange(CELLS - UNUSED_CELLS + 1)
    return unit * cells / (CELLS - cells)


def falling(log_possibility: Array) -> Array:
    """Return the least falling sequence that covers the given one, capped at log(1)."""
    return np.minimum(np.maximum.accumulate(log_possibility[::-1])[::-1], 0.0)
