"""How possible each class is for a row: two conformal p-values, joined by Bonferroni's rule."""

from dataclasses import dataclass, replace

import numpy as np

from skposs._calibration.ranks import Ranks, rank_scores
from skposs._classes.rule import ClassRule, Evidence
from skposs._data.block import Block
from skposs._data.columns import Columns
from skposs._data.rows import Rows
from skposs._saving.records import saved_as
from skposs._typing import Array

# At least this part of alpha goes to "too far from this class", the rest to "another is likelier".
DISTANCE_SHARE = 0.2
# A class with too few rows to rank that low is still ruled out by log-odds past this.
DECISIVE = 7.0
# The distances' tail is fitted to a few rows; doubt about its scale is this over their number.
TAIL_DOUBT = 0.5


@saved_as("class ranks")
@dataclass(frozen=True, eq=False)
class ClassRanks:
    """For each class, its held-out rows' odds against it and their distances from it."""

    odds: list[Ranks]
    distances: list[Ranks]

    def possibility(self, rule: ClassRule, columns: Columns, block: Block) -> Array:
        """Return each class's possibility (m, classes)."""
        odds, distances = _strangeness(rule, rule.weigh(block))
        out = np.empty_like(odds)
        for j, (by_odds, by_distance) in enumerate(zip(self.odds, self.distances, strict=True)):
            # One made-up row with modest odds keeps a few lucky rows from ruling out a near tie.
            made_up = np.exp(np.minimum(-odds[j] / 2, 0)) / (1 + by_odds.total)
            likely = (np.exp(by_odds.log_possibility(odds[j])) + made_up) / (1 - DISTANCE_SHARE)
            near = np.exp(by_distance.log_possibility(distances[j]))
            # The odds never rule out the best class, so they cannot spend more of alpha than the
            # class's error rate. What they leave goes to the distance.
            errors = np.exp(by_odds.log_possibility(np.zeros(1)))
            near = np.minimum(near / DISTANCE_SHARE, near + errors)
            out[j] = np.minimum(np.where(odds[j] > 0, likely, 1.0), near)
        if len(columns.redundant):  # no training row broke such a relation, so this one ranks last
            last = 1 / (1 + sum(ranks.total for ranks in self.distances))
            np.minimum(out, last, out=out, where=columns.breaches(block.X).any(axis=0))
        return np.minimum(out, 1.0).T


def rank_classes(rule: ClassRule, held: Evidence, rows: Rows) -> ClassRanks:
    """Rank each class's held-out rows, leaving out junk and rows that are wrongly labelled."""
    assert rows.labels is not None
    noise = rule.weigh(rows.block).noise
    weights = rows.counts * rule.true_classes(held.proba, rows.labels)
    weights -= _junk(weights * noise, held.distances, rule.frequencies)
    odds, distances = _strangeness(rule, held)
    by_odds = [rank_scores(*pair, tail="past") for pair in zip(odds, weights, strict=True)]
    by_distance = [rank_scores(*pair, tail="top") for pair in zip(distances, weights, strict=True)]
    return ClassRanks(
        [replace(ranks, tail_start=max(ranks.tail_start, DECISIVE)) for ranks in by_odds],
        [replace(ranks, tail_doubt=TAIL_DOUBT / ranks.tail_weight) for ranks in by_distance],
    )


def _junk(noise: Array, distances: Array, frequencies: Array) -> Array:
    """Return the part of each class's noise weights (classes, n) that is junk.

    Junk has labels at random. A class with more noise than the others is diffuse, and its promise
    must cover those rows, so only its farthest ones count as junk.
    """
    totals = noise.sum(axis=1)
    scaled = totals * np.maximum(frequencies[:, None] / frequencies, 1)
    expected = (scaled.sum(axis=1) - totals) / (len(totals) - 1)
    allowed = expected + 2 * np.sqrt(expected) + 1
    order = np.argsort(-distances, axis=1)
    mass = np.minimum(np.take_along_axis(noise, order, 1).cumsum(axis=1), allowed[:, None])
    junk = np.empty_like(noise)
    np.put_along_axis(junk, order, np.diff(mass, axis=1, prepend=0), 1)
    return np.minimum(junk, noise)


def _strangeness(rule: ClassRule, evidence: Evidence) -> tuple[Array, Array]:
    """Return the log-odds of each class's best rival against it, and log squared distances."""
    scores = np.log(rule.tempered(evidence.proba))
    second, first = np.partition(scores, -2, axis=0)[-2:]
    odds = np.where(scores == first, second, first) - scores
    return odds, np.log(np.maximum(evidence.distances, 1e-9))
