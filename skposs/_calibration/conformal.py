"""The split conformal method: half of the rows give a score, and the other half rank it."""

from dataclasses import dataclass, replace

import numpy as np

from skposs._calibration.estimate import Estimate
from skposs._calibration.ranks import Ranks, rank_scores
from skposs._calibration.scores import Depth, LargestDeviation, Score, collect_scores
from skposs._data.block import Block
from skposs._data.rows import Rows
from skposs._data.training import MERGED_ROWS
from skposs._records import saved_as
from skposs._typing import Array

# Rows of equal rank are told apart by at most this share of their p-value, always upwards.
TIE_BREAK = 1e-10
# The held-out part falls short of half by at most this share of the rows, or by one row.
IMBALANCE = 0.01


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


def conformalize(estimate: Estimate, held_out: Rows) -> Conformal:
    """Rank the scores of rows that had no part in the estimate."""
    score = LargestDeviation.of(estimate.merged()) if estimate.diagonal else Depth(estimate.mixture)
    return Conformal(score, rank_scores(*collect_scores(held_out, score)))


def split_rows(rows: Rows) -> tuple[Rows, Rows]:
    """Deal every copy of every row at random into a part to fit and a part to hold out."""
    # Small tables arrive sorted, so a fixed seed would always hold out the same ranks. The seed
    # comes from the values instead, in a way that their units and rounding do not change.
    values = rows.sample(256, np.random.default_rng(0)).block.Z
    rng = np.random.default_rng(int(1e4 * np.log1p(np.abs(values)).mean()))
    counts: Array | float = 1.0 if rows.weights is None else rows.weights
    half = rows.total / 2
    while True:
        held: Array = rng.integers(2, size=len(rows), dtype=np.uint8).astype(np.float32)
        if rows.weights is not None:
            held = held * (counts % 1) + rng.binomial(rows.weights.astype(np.int64), 0.5)
        if 0 <= half - held.sum(dtype=float) < max(1, 2 * IMBALANCE * half):
            return _weighted(rows, counts - held), _weighted(rows, held)


def _weighted(rows: Rows, weights: Array) -> Rows:
    rows = replace(rows, weights=weights)
    small = len(rows) <= MERGED_ROWS and weights.any()
    return rows.take(np.flatnonzero(weights)) if small else rows
