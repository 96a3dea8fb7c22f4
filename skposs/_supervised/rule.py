"""From a mixture whose components belong to classes to the classes' probabilities."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skposs._data.block import Block
from skposs._mixture.model import Mixture, log_sum, normalize
from skposs._records import saved_as
from skposs._typing import Array


@saved_as("class rule")
@dataclass(frozen=True, eq=False)
class ClassRule:
    """A mixture, the class of each of its clusters, and how far to trust both it and the labels."""

    mixture: Mixture
    owners: Array  # (clusters,) class codes, increasing
    frequencies: Array  # (classes,) shares of the labels
    sharpness: float = 1.0  # 1 takes the mixture at its word; 0 falls back on `frequencies`
    flip_rate: float = 0.0  # the share of training labels that are wrong

    @cached_property
    def shares(self) -> Array:
        """(classes, components): how each component's rows divide among the classes."""
        own = self.owners == np.arange(len(self.frequencies))[:, None]
        assert self.mixture.label_probs is not None
        return np.hstack([own, self.mixture.label_probs[len(self.owners) :].T])

    def log_evidence(self, responsibilities: Array) -> Array:
        """Return the classes' log-probabilities (classes, m) at sharpness 1.

        Noise votes too, so a row far from everything gets the shares of the noise, not certainty.
        """
        return np.log(self.shares @ responsibilities)

    def scores(self, log_evidence: Array) -> Array:
        """Return the classes' log-probabilities (classes, m), up to a constant for each row."""
        return temper(log_evidence, self.frequencies, self.sharpness)

    def nearest(self, distances: Array) -> Array:
        """Return each row's distance to each class's nearest component, (classes, m)."""
        firsts = np.searchsorted(self.owners, np.arange(len(self.frequencies)))
        return np.minimum.reduceat(distances[: len(self.owners)], firsts)

    def proba(self, block: Block) -> Array:
        """Return the classes' probabilities (m, classes)."""
        return normalize(self._scores(block))[0].T

    def log_proba(self, block: Block) -> Array:
        """Return their logarithms (m, classes)."""
        scores = self._scores(block)
        return (scores - log_sum(scores.copy())).T

    def best_class(self, block: Block) -> Array:
        """Return the most probable class codes (m,)."""
        return self._scores(block).argmax(axis=0)

    def true_classes(self, log_evidence: Array, labels: Array) -> Array:
        """Return P(true class | row, its label), (classes, m); the code -1 is no label."""
        prior = label_table(len(self.frequencies), self.flip_rate)
        prior = np.column_stack([np.log(prior), np.zeros(len(prior))])
        return normalize(self.scores(log_evidence) + prior.take(labels, axis=1))[0]

    def doubts(self, block: Block) -> Array:
        """Return (m, 2): the probability that a row is junk, and that only its label is wrong."""
        assert block.labels is not None
        responsibilities = self.mixture.posterior(block)[0]
        junk = responsibilities[len(self.owners) :].sum(axis=0).clip(0, 1)
        true = self.true_classes(self.log_evidence(responsibilities), block.labels)
        wrong = (1 - true[block.labels, np.arange(len(junk))]).clip(0, 1) * (block.labels >= 0)
        return np.column_stack([junk, wrong * (1 - junk)])

    def _scores(self, block: Block) -> Array:
        return self.scores(self.log_evidence(self.mixture.posterior(block)[0]))


def temper(log_evidence: Array, frequencies: Array, sharpness: Array | float) -> Array:
    """Move log-probabilities (classes, m) away from the frequencies by the factor `sharpness`."""
    return sharpness * log_evidence + (1 - sharpness) * np.log(frequencies)[:, None]


def label_table(n_classes: int, flip_rate: float) -> Array:
    """Return P(label | true class), when a wrong label is any other class with equal chance."""
    wrong = max(flip_rate / max(n_classes - 1, 1), 1e-300)
    return np.where(np.eye(n_classes, dtype=bool), 1 - flip_rate, wrong)
