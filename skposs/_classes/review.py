"""The verdict on each training row: junk, a wrong label, or neither."""

from dataclasses import dataclass

import numpy as np

from skposs._classes.held_out import Folds
from skposs._classes.rule import ClassRule, Evidence
from skposs._data.block import Block
from skposs._data.rows import row_keys
from skposs._typing import Array


@dataclass(frozen=True, eq=False)
class Review:
    """A rule, and the verdicts of the folds on the labels that they left out.

    A small component vouches for its own rows, so the rule judges only the labels of rows that
    the folds did not see. Those are from large tables, where no component is small.
    """

    rule: ClassRule
    keys: Array  # (n,), sorted
    errors: Array  # (n,): the probability that each of those labels is wrong

    @classmethod
    def of(cls, rule: ClassRule, folds: Folds, held_out: Evidence | None) -> "Review":
        """Keep the verdicts of `held_out`, if there is one."""
        if held_out is None:
            return cls(rule, np.empty(0), np.empty(0))
        block = folds.rows.block
        assert block.labels is not None
        errors = rule.link.corrections(held_out.log_ratios, block.labels).sum(axis=0)
        keys, first = np.unique(_keys(block), return_index=True)
        return cls(rule, keys, (errors * (folds.fold >= 0))[first])

    def __call__(self, block: Block) -> Array:
        """Return (m, 2): the probability that a row is junk, and that only its label is wrong."""
        assert block.labels is not None
        evidence = self.rule.weigh(block)
        junk = evidence.noise.clip(0, 1)
        errors = self.rule.link.corrections(evidence.log_ratios, block.labels).sum(axis=0)
        if len(self.keys):
            keys = _keys(self.rule.fences.applied(block))
            index = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
            errors = np.where(self.keys[index] == keys, self.errors[index], errors)
        return np.column_stack([junk, errors.clip(0, 1) * (1 - junk)])


def _keys(block: Block) -> Array:
    """Return each row's values and label as one item; the folds hold them in another order."""
    assert block.labels is not None
    cells = block.Z if block.holes is None else np.where(block.holes, np.inf, block.Z)
    return row_keys(np.vstack([cells, block.labels]))
