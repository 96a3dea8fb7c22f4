"""How possible each class is for a row: two conformal p-values, joined by Bonferroni's rule."""

from dataclasses import dataclass

import numpy as np

from skposs._calibration.ranks import Ranks, rank_scores
from skposs._calibration.rarity import Rarity
from skposs._classes.rule import ClassRule, Evidence
from skposs._data.block import Block
from skposs._data.rows import Rows
from skposs._saving.records import saved_as
from skposs._typing import Array

# At least this part of alpha goes to "too far from this class", the rest to "another is likelier".
DISTANCE_SHARE = 0.2
# A class with too few rows to rank that low is still ruled out by log-odds past this.
DECISIVE = 7.0
# A label this likely to be wrong is corrected however few those are. Kept, a few percent of them
# would put every class in every set.
SURELY_WRONG = 0.99


@saved_as("class ranks")
@dataclass(frozen=True, eq=False)
class ClassRanks:
    """For each class, its held-out rows' odds against it and their distances from it."""

    odds: list[Ranks]
    distances: list[Ranks]
    rarity: Rarity
    unseen: Array  # (classes, d) bool: the columns that were empty in every row of a class

    def possibility(self, rule: ClassRule, block: Block) -> Array:
        """Return each class's possibility (m, classes)."""
        out = self._by_ranks(rule, block)
        for j in np.flatnonzero(self.unseen.any(axis=1)):
            # The class's values there are made up, so they cannot rule it out.
            cells = np.broadcast_to(self.unseen[j, :, None], block.Z.shape)
            out[j] = self._by_ranks(rule, block.without(cells))[j]
        return np.minimum(out, np.exp(self.rarity.log_breach(block.columns, block))).T

    def _by_ranks(self, rule: ClassRule, block: Block) -> Array:
        # A wild cell in a column that never had one is news, so there it counts as far.
        evidence = rule.weigh(block, where=rule.fences.crossed)
        odds, distances = _odds_against(rule, evidence), _logarithm(evidence.distances)
        out, least = np.empty_like(odds), _least_with_holes(rule, evidence, block)
        for j, (by_odds, by_distance) in enumerate(zip(self.odds, self.distances, strict=True)):
            # One made-up row with modest odds keeps a few lucky rows from ruling out a near tie.
            made_up = np.exp(np.minimum(-odds[j] / 2, 0)) / (1 + by_odds.total)
            likely = np.maximum(np.exp(by_odds.log_possibility(odds[j])) + made_up, least[j])
            near = np.exp(by_distance.log_possibility(distances[j]))
            # The odds never rule out the best class, so they cannot spend more of alpha than the
            # class's error rate. What they leave goes to the distance.
            errors = np.exp(by_odds.log_possibility(np.zeros(1)))
            near = np.minimum(near / DISTANCE_SHARE, near + errors)
            out[j] = np.minimum(np.where(odds[j] > 0, likely / (1 - DISTANCE_SHARE), 1.0), near)
        return out


def rank_classes(rule: ClassRule, rarity: Rarity, held_out: Evidence, rows: Rows) -> ClassRanks:
    """Rank each class's held-out rows. A row counts for its label, unless that is corrected."""
    labels, holes, link = rows.labels, rows.block.holes, rule.link
    assert labels is not None
    moved = link.corrections(held_out.log_ratios, labels)
    moved *= np.maximum(link.correction, moved.sum(axis=0) > SURELY_WRONG)
    given = labels == np.arange(len(moved))[:, None]
    shares = np.where(labels >= 0, moved + given * (1 - moved.sum(axis=0)), 0)
    shares[:, labels < 0] = link.true_proba(held_out.log_ratios[:, labels < 0])
    # A row with holes says less, and lies nearer, than the complete ones that it stands for.
    weights = rows.counts * shares * (rows.block.n_observed / rows.n_features)
    stretch = rows.n_features / np.maximum(rows.block.n_observed, 1)
    odds, distances = _odds_against(rule, held_out), _logarithm(held_out.distances * stretch)
    return ClassRanks(
        [
            rank_scores(*pair, tail="past", earliest_tail=DECISIVE)
            for pair in zip(odds, weights, strict=True)
        ],
        [rank_scores(*pair, tail="top") for pair in zip(distances, weights, strict=True)],
        rarity,
        np.zeros((len(given), rows.n_features), bool) if holes is None else ~(given @ ~holes.T),
    )


def _odds_against(rule: ClassRule, evidence: Evidence) -> Array:
    """Return the log-odds (classes, m) of each class's best rival against it."""
    scores = rule.link.sharpness * evidence.log_ratios + rule.link.log_priors[:, None]
    second, first = np.partition(scores, -2, axis=0)[-2:]
    return np.where(scores == first, second, first) - scores


def _least_with_holes(rule: ClassRule, evidence: Evidence, block: Block) -> Array:
    """Bound the odds' p-value for rows with holes, which the held-out rows may not have had.

    By Markov's inequality, a class's own rows are r times likelier under the mixture than under
    the class with a chance of at most 1 / r, whichever cells are seen.
    """
    if block.holes is None:
        return np.zeros(len(evidence.log_ratios))
    ratios = rule.link.true_proba(evidence.log_ratios) / rule.shares[:, None]
    return np.where(block.holes.all(axis=0), 1, ratios * block.holes.any(axis=0))


def _logarithm(distances: Array) -> Array:
    return np.log(np.maximum(distances, 1e-9))
