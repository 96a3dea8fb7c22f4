"""The split conformal method: half of the rows give a score, and the other half rank it."""

from dataclasses import dataclass

import numpy as np

from skposs._calibration.estimate import Estimate
from skposs._calibration.ranks import Ranks, rank_scores
from skposs._calibration.scores import Depth, LargestDeviation, Score, collect_scores
from skposs._data.block import Block
from skposs._data.rows import Rows
from skposs._saving.records import saved_as
from skposs._typing import Array

# Rows of equal rank are told apart by at most this share of their p-value, always upwards.
TIE_BREAK = 1e-10


@saved_as("conformal")
@dataclass(frozen=True, eq=False)
class Conformal:
    """Log-possibility as the rank of a score among held-out rows."""

    score: Score
    ranks: Ranks

    def __call__(self, block: Block) -> Array:
        return self.curve(self.score(block))

    def curve(self, scores: Array) -> Array:
        """Return the log p-values of `scores`, nudged so that far rows still rank."""
        # The slack lets a new row tie with its held-out copy despite rounding.
        ranked = self.ranks.log_possibility(scores * (1 - 1e-9) - 1e-7)
        return np.minimum(ranked + TIE_BREAK / (1 + np.log1p(scores)), 0)

    def floored(self, log_possibility: Array) -> Array:
        """Raise what lies far below the lowest rank to that rank, keeping its order."""
        lowest = -np.log1p(self.ranks.total)
        nudged = lowest + TIE_BREAK / (1 - log_possibility)
        return np.where(log_possibility < lowest, nudged, log_possibility)


def conformalize(estimate: Estimate, held_out: Rows, score: Score | None = None) -> Conformal:
    """Rank rows that had no part in the estimate, by its own score unless another is given."""
    if score is None:
        diagonal = estimate.diagonal
        score = LargestDeviation.of(estimate.merged()) if diagonal else Depth(estimate.mixture)
    return Conformal(score, rank_scores(*collect_scores(held_out, score)))
