"""From a mixture whose components belong to classes to the classes' probabilities."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skposs._data.block import Block
from skposs._mixture.model import Mixture, normalize
from skposs._saving.records import saved_as
from skposs._typing import Array

# Mistakes go to all classes alike, but less to one that is this many times rarer than the true
# class. Otherwise the slips of a common class would explain away every label of a rare one.
RARE = 3.0


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a mixture says of m rows."""

    proba: Array  # (classes, m), at sharpness 1
    distances: Array  # (classes, m): squared, to the class's nearest component
    noise: Array  # (m,): the probability of being noise
    log_density: Array  # (m,)


@saved_as("class rule")
@dataclass(frozen=True, eq=False)
class ClassRule:
    """A mixture, the class of each of its clusters, and how far to trust both it and the labels."""

    mixture: Mixture
    owners: Array  # (clusters,) class codes, increasing
    frequencies: Array  # (classes,) shares of the labels
    sharpness: float = 1.0  # 1 takes the mixture at its word; 0 falls back on `frequencies`
    flip_rate: float = 0.0  # the share of training labels that are wrong

    def weigh(self, block: Block) -> Evidence:
        """Return what the mixture says of each row."""
        mixture, q = self.mixture, len(self.owners)
        distances = mixture.distances(block)
        responsibilities, log_density = normalize(mixture.log_joint(distances), quick=True)
        nearest, shares = distances[:q], responsibilities[:q]
        if q > len(self.frequencies):
            members = self.owners == np.arange(len(self.frequencies))[:, None]
            nearest = np.array([nearest[own].min(axis=0) for own in members])
            shares = members @ shares
        noise = responsibilities[q:].sum(axis=0)
        if mixture.n_noise:
            # Noise votes for the classes whose labels it held, and for the nearer ones. So a row
            # far from everything is not certain of any class, yet still leans the right way.
            assert mixture.label_probs is not None
            votes = mixture.label_probs[-1][:, None] / (nearest + mixture.n_features)
            shares = shares + votes * (noise / votes.sum(axis=0))
        return Evidence(shares, nearest, noise, log_density)

    def tempered(self, proba: Array) -> Array:
        """Return the classes' probabilities (classes, m) at this sharpness."""
        return temper(proba, self.frequencies, self.sharpness)

    def proba(self, block: Block) -> Array:
        """Return the classes' probabilities (m, classes)."""
        return self.tempered(self.weigh(block).proba).T @ self._overlap

    @cached_property
    def _overlap(self) -> Array:
        # What looked like wrong labels may as well be real overlap, so half of it is kept as doubt.
        return label_table(self.frequencies, self.flip_rate / 2)

    @cached_property
    def _label_probs(self) -> Array:
        table = label_table(self.frequencies, self.flip_rate)
        return np.column_stack([table, np.ones(len(table))])  # last, where the code -1 finds it

    def log_proba(self, block: Block) -> Array:
        """Return their logarithms (m, classes)."""
        return np.log(self.proba(block))

    def best_class(self, block: Block) -> Array:
        """Return the most probable class codes (m,)."""
        return self.proba(block).argmax(axis=1)

    def true_classes(self, proba: Array, labels: Array) -> Array:
        """Return P(true class | row, its label), (classes, m); the code -1 is no label."""
        joint = self.tempered(proba) * self._label_probs.take(labels, axis=1)
        return joint / joint.sum(axis=0)

    def doubts(self, block: Block) -> Array:
        """Return (m, 2): the probability that a row is junk, and that only its label is wrong."""
        assert block.labels is not None
        evidence = self.weigh(block)
        junk = evidence.noise.clip(0, 1)
        true = self._bold.true_classes(evidence.proba, block.labels)
        wrong = (1 - true[block.labels, np.arange(len(junk))]).clip(0, 1) * (block.labels >= 0)
        return np.column_stack([junk, wrong * (1 - junk)])

    @cached_property
    def _bold(self) -> "ClassRule":
        # Calibration blames errors on bluntness where it can, which would hide wrong labels.
        return replace(self, sharpness=max(self.sharpness, min(2 * self.sharpness, 1.0)))


def temper(proba: Array, frequencies: Array, sharpness: float) -> Array:
    """Scale the log-odds between probabilities (classes, m) and the frequencies by `sharpness`."""
    if sharpness != 1:
        proba = np.exp(sharpness * np.log(proba)) * (frequencies ** (1 - sharpness))[:, None]
    return proba * (1 / proba.sum(axis=0))


def label_table(frequencies: Array, flip_rate: float) -> Array:
    """Return P(label | true class), (classes, classes), given the labels' frequencies."""
    n_classes = len(frequencies)
    wrong = flip_rate / (n_classes - 1) * np.minimum(RARE * frequencies / frequencies[:, None], 1)
    np.fill_diagonal(wrong, 0)
    return np.maximum(wrong, 1e-300) + np.diag(1 - wrong.sum(axis=1))
