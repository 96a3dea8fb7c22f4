"""A fitted alarm: all that is needed to say how possible a row, a cell or a column's value is."""

from dataclasses import dataclass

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
from skposs._mixture.linalg import diagonals
from skposs._saving.records import saved_as
from skposs._typing import Array
from skposs.distributions import Distribution

Calibrated = Scored | Conformal | Featurewise


@saved_as("alarm")
@dataclass(frozen=True, eq=False)
class Alarm:
    """Each part gives a row a log-possibility, and may spend its share of the false alarms."""

    parts: list[Calibrated]
    shares: list[float]
    rarity: Rarity
    estimate: Estimate  # the small mixture
    explained: Estimate | None  # what `explain` judges by, if that is not the small mixture
    marginals: Marginals | None  # None for the paper's methods, whose one part holds them

    def log_possibility(self, columns: Columns, block: Block) -> Array:
        """Return each row's log-possibility (m,)."""
        if self.shares == [1]:
            out = self.parts[0](block)
        else:
            each = [part(block) - np.log(share) for part, share in zip(self.parts, self.shares)]
            out = np.min([np.zeros(len(block.X)), *each], axis=0)
        out = self.rarity.joined(columns, block, out)
        if len(columns.redundant) and self.parts and isinstance(self.parts[0], Conformal):
            return self.parts[0].floored(out)
        return out

    @property
    def least_rate(self) -> float:
        """The possibility that no row can fall below."""
        if not self.parts:
            return float(min(2 * np.exp(self.rarity.log_bounds[-1]), 1))
        return min(
            1 / (1 + part.ranks.total) / share if isinstance(part, Conformal) else 0.0
            for part, share in zip(self.parts, self.shares, strict=True)
        )

    def marginal(self, columns: Columns, feature: int, side: str) -> Distribution:
        """Return the distribution of one of the user's columns."""
        means, stds = column_moments(self.estimate, columns, feature)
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


def column_moments(estimate: Estimate, columns: Columns, feature: int) -> tuple[Array, Array]:
    """Return the components' means and standard deviations (k,) in one of the user's columns."""
    mixture, position = estimate.mixture, np.flatnonzero(columns.kept == feature)
    if len(position):
        variances = diagonals(mixture.covariances)[:, position[0]]
    else:
        loadings = columns.loadings[columns.redundant == feature][0, 1:]
        variances = mixture.covariances @ loadings @ loadings
    means = columns.user_points(mixture.means)[:, feature]
    return means, columns.scale[feature] * np.sqrt(np.maximum(variances, 0))
