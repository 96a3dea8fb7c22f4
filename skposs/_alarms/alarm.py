"""A fitted alarm: all that is needed to say how possible a row, a cell or a column's value is."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skposs._alarms.discrete import Discrete
from skposs._alarms.featurewise import Featurewise
from skposs._alarms.marginals import Marginals
from skposs._calibration.conformal import Conformal
from skposs._calibration.estimate import Estimate
from skposs._calibration.parametric import Scored
from skposs._calibration.rarity import LAW_PENALTY, Rarity
from skposs._data.block import Block
from skposs._data.columns import Columns
from skposs._saving.records import saved_as
from skposs._typing import Array
from skposs.distributions import Distribution


@saved_as("alarm")
@dataclass(frozen=True, eq=False)
class Alarm:
    """A row is as possible as the least of the `parts` and its rare values allow."""

    parts: Sequence[Scored | Conformal | Featurewise]
    rarity: Rarity
    estimate: Estimate  # the small mixture
    marginals: Marginals | None = None  # None for the paper's methods, whose one part holds them
    explained: Estimate | None = None  # what `explain` judges by, if not the small mixture itself
    misfit: bool = False  # the rows reject the small mixture

    def log_possibility(self, columns: Columns, block: Block) -> Array:
        """Return each row's log-possibility (m,)."""
        out = np.zeros(len(block.X))
        for part in self.parts:
            np.minimum(out, part(block), out=out)
        out = self.rarity.joined(columns, block, out)
        if len(columns.redundant) and self.parts and isinstance(self.parts[0], Conformal):
            return self.parts[0].floored(out)
        return out

    def least_rate(self, columns: Columns) -> float:
        """Return the possibility of the strangest rows, below which no alarm can ring."""
        far = np.outer([-1e25, 1e25], np.ones(len(columns.kept)))
        block = Block(columns.user_points(far), columns, None, None)
        return float(np.exp(self.log_possibility(columns, block).min()))

    def marginal(self, columns: Columns, feature: int, side: str) -> Distribution:
        """Return the distribution of one of the user's columns, calibrated when first asked for."""
        if (feature, side) not in self._known:
            self._known[feature, side] = self._calibrate(columns, feature, side)
        return self._known[feature, side]

    @cached_property
    def _known(self) -> dict[tuple[int, str], Distribution]:
        return {}

    def _calibrate(self, columns: Columns, feature: int, side: str) -> Distribution:
        mixture = self.estimate.mixture
        means = columns.user_points(mixture.means)[:, feature]
        stds = columns.user_stds(mixture.covariances)[:, feature]
        if self.marginals is None:
            paper = self.parts[0]
            assert isinstance(paper, Featurewise)
            if side != "both":
                raise ValueError("The paper's methods have no one-sided form; use another method.")
            if feature in paper.features:
                return paper.distributions[paper.features.index(feature)]
            return Discrete(means[:1], np.zeros(1), -LAW_PENALTY, side)
        flag, confidence = self.rarity.flags == feature, self.marginals.confidence
        if flag.any():
            values, counts = self.rarity.values[:, flag], self.rarity.counts[:, flag]
            return Discrete.of(values.ravel(), counts.ravel(), confidence, side)
        if not stds.any():
            return Discrete.of(means[:1], np.array([self.estimate.total]), confidence, side)
        return self.marginals.distribution(feature, self.estimate, means, stds, side)
