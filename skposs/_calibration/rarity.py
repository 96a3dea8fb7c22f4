"""The one rule for what no density can judge: broken relations, constants and rare flags.

A relation that many different values have tested is a law, and to break it is impossible. Any
other may hold by luck, as when a rare flag was never raised. To break that, or to raise a rare
flag, is as possible as training rows were that did something as rare (Good, 1953).
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from skposs._calibration.ranks import log_rank_bound, weight_at_least
from skposs._data.block import Block
from skposs._data.columns import Columns, differs
from skposs._data.dask_rows import gathered
from skposs._data.rows import Rows
from skposs._data.training import PROFILED_ROWS
from skposs._data.weighted import distinct_values
from skposs._saving.records import saved_as
from skposs._typing import Array

# Taken off the log-possibility of a row that breaks a law, which keeps far rows in order.
LAW_PENALTY = 100.0
# A law holds for this many more distinct values than it has coefficients to fit them with.
WITNESSES = 3
# A flag, which is a column of two values, is rare if the second has at most this share.
RARE_SHARE = 0.1
# The surprise of a value that was never seen: more than any number of rare ones.
UNSEEN = 1e4


@saved_as("rarity")
@dataclass(frozen=True, eq=False)
class Rarity:
    """The relations and flags of a table. A row's surprise sums -log(share) over its rare flags."""

    laws: Array  # (p - d,) bool: which of the redundant columns follow a law
    flags: Array  # (f,) positions among the user's columns
    values: Array  # (2, f): each flag's usual value, and its other one
    counts: Array  # (2, f): the rows that had them
    surprises: Array  # (s,) increasing: those of the training rows, each left out in turn
    shares: Array  # (s + 1,): the share of the rows at or above each, then 0
    log_bounds: Array  # (s + 1,): a bound on that share in new rows
    # (p - d + f,): for each relation, then each flag, -log(share of the rows with its cells).
    scarcity: Array

    @classmethod
    def of_laws(cls, columns: Columns) -> "Rarity":
        """Return the rule that takes every relation for a law, and knows no flags."""
        none, laws = np.empty((2, 0)), np.ones(len(columns.redundant), bool)
        ranks = np.empty(0), np.zeros(1), np.zeros(1)
        return cls(laws, np.empty(0, int), none, none, *ranks, np.zeros(len(laws)))

    @property
    def rare(self) -> Array:
        """(f,) bool: the flags whose other value is rare."""
        return self.counts[1] <= RARE_SHARE * self.counts.sum(axis=0)

    def log_breach(self, columns: Columns, block: Block) -> Array:
        """Return each row's log-possibility (m,) for its relations alone; 0 if they all hold."""
        return self._log_relations(columns, block).min(axis=0, initial=0)

    def joined(self, columns: Columns, block: Block, log_possibility: Array) -> Array:
        """Join the log-possibility (m,) that a model gives the rows to that of their rare values.

        Rare values may spend half of any rate. The model keeps all that they do not spend, so
        a constant column costs it nothing and a flag that was raised once costs it one row.
        """
        if not len(columns.redundant) and not len(self.flags):
            return log_possibility
        breaches = columns.breaches(block.X)
        out = log_possibility + _log_law(breaches[self.laws]).min(axis=0, initial=0)
        if len(self.surprises):
            ringing = np.searchsorted(-self.log_bounds, -out).clip(max=len(self.surprises))
            with np.errstate(divide="ignore"):
                out = np.logaddexp(out, np.log(self.shares)[ringing])
        surprises = self._surprises(block.X, breaches, left_out=0)
        scarcity = np.where(surprises > 0, self.scarcity[:, None], np.inf).min(axis=0)
        return np.minimum(out, self._log_rare(surprises.sum(axis=0), scarcity))

    def overwrite_cells(self, columns: Columns, block: Block, out: Array) -> None:
        """Put in `out` (p, m) the log-possibility of the cells that this rule judges."""
        out[columns.redundant] = out[self.flags[self.rare]] = 0
        surprises = self._flag_surprises(block.X, left_out=0)
        flags = self._log_rare(surprises, self.scarcity[len(self.laws) :, None])
        out[self.flags] = np.where(flags < 0, flags, out[self.flags])
        relations = self._log_relations(columns, block)
        out[columns.redundant] = np.minimum(out[columns.redundant], relations)

    def _log_relations(self, columns: Columns, block: Block) -> Array:
        breaches = columns.breaches(block.X)
        by_luck = self._log_rare(UNSEEN * (breaches > 0), self.scarcity[: len(self.laws), None])
        return np.where(self.laws[:, None], _log_law(breaches), by_luck)

    def _log_rare(self, surprises: Array, scarcity: Array) -> Array:
        log_bounds = self.log_bounds[np.searchsorted(self.surprises, surprises.round(6))]
        return np.minimum(np.log(2) + log_bounds + scarcity, 0) * (surprises > 0)

    def _surprises(self, X: Array, breaches: Array, left_out: int) -> Array:
        """Return (p - d + f, m): what each relation and each flag adds to a row's surprise."""
        by_luck = UNSEEN * (breaches > 0) * ~self.laws[:, None]
        return np.vstack([by_luck, self._flag_surprises(X, left_out)])

    def _flag_surprises(self, X: Array, left_out: int) -> Array:
        """Return (f, m), after taking `left_out` rows from each rare value's count."""
        (usual, other), cells = self.values[..., None], X[:, self.flags].T
        seen = self.counts[1] - left_out
        raised = np.where(seen > 0, np.log(self.counts.sum(axis=0) / seen.clip(1e-9)), UNSEEN)
        raised = (raised * self.rare)[:, None]  # a common value is the model's to judge
        return differs(cells, usual) * np.where(differs(cells, other), UNSEEN, raised)


def fit_rarity(rows: Rows, confidence: float | None) -> Rarity:
    """Find the laws and the flags of the training rows. Without `confidence`, bounds are means."""
    columns, sample = rows.columns, rows.sample(PROFILED_ROWS, np.random.default_rng(0))
    ordered = np.sort(sample.X.T, axis=1).astype(float)  # empty cells go last, and count for none
    n_values = 1 + np.count_nonzero(ordered[:, 1:] > ordered[:, :-1], axis=1)
    coefficients = np.count_nonzero(np.abs(columns.loadings[:, 1:]) > 1e-6, axis=1)
    laws = n_values[columns.redundant] > coefficients + WITNESSES

    # A column that varies in the table but not in the sample is a very rare flag.
    flags = np.union1d(np.flatnonzero(n_values == 2), columns.kept[n_values[columns.kept] == 1])
    flags = flags[~np.isnan(ordered[flags, 0])]
    values = np.array([ordered[flags, 0], np.fmax.reduce(ordered[flags], axis=1)])
    counts = (values[..., None] == sample.X[:, flags].T) @ sample.counts
    counts[1, values[0] == values[1]] = 0
    order = np.argsort(-counts, axis=0, kind="stable")
    values, counts = (np.take_along_axis(each, order, 0) for each in (values, counts))
    seen = np.r_[~columns.unchecked(sample.X) @ sample.counts, counts.sum(axis=0)]
    scarcity, unranked = np.log(sample.total / seen.clip(1e-9)), Rarity.of_laws(columns)
    rarity = replace(
        unranked, laws=laws, flags=flags, values=values, counts=counts, scarcity=scarcity
    )

    surprises, weights = np.empty(0), np.empty(0)
    if len(flags):
        surprises = gathered(rows.map(partial(_held_out_surprise, rarity, columns)))
        raised = np.flatnonzero(surprises)
        counted = np.ones(len(raised)) if rows.weights is None else rows.weights[raised]
        surprises, weights = distinct_values(surprises[raised], counted)
    at_least = np.append(weight_at_least(weights), 0)
    log_bounds = log_rank_bound(at_least + 1, rows.total, confidence)
    return replace(rarity, surprises=surprises, shares=at_least / rows.total, log_bounds=log_bounds)


def _held_out_surprise(rarity: Rarity, columns: Columns, block: Block) -> Array:
    return rarity._surprises(block.X, columns.breaches(block.X), left_out=1).sum(axis=0).round(6)


def _log_law(breaches: Array) -> Array:
    return np.where(breaches > 0, -LAW_PENALTY - np.log1p(breaches), 0.0)
