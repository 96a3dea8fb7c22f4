"""How possible each class is for a row: two conformal p-values, joined by Bonferroni's rule."""

from dataclasses import dataclass, replace

import numpy as np

from skposs._calibration.ranks import Ranks, rank_scores
from skposs._data.block import Block
from skposs._data.columns import Columns
from skposs._data.rows import Rows
from skposs._mixture.model import normalize
from skposs._records import saved_as
from skposs._supervised.held_out import HeldOut
from skposs._supervised.rule import ClassRule
from skposs._typing import Array

# The part of alpha spent on "too far from this class"; the rest goes to "another is likelier".
DISTANCE_SHARE = 0.3
# A class with too few rows to rank that low is still ruled out by log-odds past this.
DECISIVE = 7.0


@saved_as("class ranks")
@dataclass(frozen=True, eq=False)
class ClassRanks:
    """For each class, its held-out rows' odds against it and their distances from it."""

    odds: list[Ranks]
    distances: list[Ranks]

    def possibility(self, rule: ClassRule, columns: Columns, block: Block) -> Array:
        """Return each class's possibility (m, classes)."""
        distances = rule.mixture.distances(block)
        evidence = rule.log_evidence(normalize(rule.mixture.log_joint(distances))[0])
        odds, distances = _strangeness(rule, evidence, rule.nearest(distances))
        out = np.empty_like(odds)
        for j, (by_odds, by_distance) in enumerate(zip(self.odds, self.distances, strict=True)):
            likely = by_odds.log_possibility(odds[j]) - np.log1p(-DISTANCE_SHARE)
            near = by_distance.log_possibility(distances[j]) - np.log(DISTANCE_SHARE)
            out[j] = np.minimum(np.where(odds[j] > 0, likely, 0.0), near)
        if len(columns.redundant):  # no training row broke such a relation, so this one ranks last
            ranks_last = -np.log1p(sum(ranks.total for ranks in self.distances))
            np.minimum(out, ranks_last, out=out, where=columns.breaches(block.X).any(axis=0))
        return np.exp(np.minimum(out, 0.0)).T


def rank_classes(rule: ClassRule, held: HeldOut, rows: Rows) -> ClassRanks:
    """Rank each class's held-out rows, leaving out junk and rows that are wrongly labelled."""
    assert rows.labels is not None
    clean = rule.mixture.posterior(rows.block)[0][: len(rule.owners)].sum(axis=0)
    weights = rows.counts * clean * rule.true_classes(held.log_evidence, rows.labels)
    odds, distances = _strangeness(rule, held.log_evidence, held.distances)
    by_odds = [rank_scores(*pair, tail="past") for pair in zip(odds, weights, strict=True)]
    return ClassRanks(
        [replace(ranks, tail_start=max(ranks.tail_start, DECISIVE)) for ranks in by_odds],
        [rank_scores(*pair, tail="top") for pair in zip(distances, weights, strict=True)],
    )


def _strangeness(rule: ClassRule, log_evidence: Array, distances: Array) -> tuple[Array, Array]:
    """Return the log-odds of each class's best rival against it, and log squared distances."""
    scores = rule.scores(log_evidence)
    second, first = np.partition(scores, -2, axis=0)[-2:]
    return np.where(scores == first, second, first) - scores, np.log(np.maximum(distances, 1e-9))
