"""From a mixture whose components belong to classes to the classes' probabilities."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skposs._classes.link import Link
from skposs._classes.wild import Fences
from skposs._data.block import Block
from skposs._mixture.model import Mixture, normalize
from skposs._saving.records import saved_as
from skposs._typing import Array


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a mixture says of m rows."""

    log_ratios: Array  # (classes, m): the log of each class's density over that of the mixture
    distances: Array  # (classes, m): squared, to the class's nearest component
    noise: Array  # (m,): the probability of being junk
    log_density: Array  # (m,)


def weigh(mixture: Mixture, owners: Array, block: Block) -> Evidence:
    """Return what a mixture says of each row. `owners` gives each cluster's class, in order."""
    q = len(owners)
    distances, log_joint = mixture.evaluate(block)
    responsibilities, log_density = normalize(log_joint, quick=True)
    nearest, shares = distances[:q], responsibilities[:q]
    if q > owners[-1] + 1:
        firsts = np.flatnonzero(np.diff(owners)) + 1
        nearest = np.array([own.min(axis=0) for own in np.split(nearest, firsts)])
        shares = np.array([own.sum(axis=0) for own in np.split(shares, firsts)])
    noise = responsibilities[q:].sum(axis=0)
    if mixture.n_noise:
        # The background votes for the common classes, and for the nearer ones. So a row far from
        # everything is not certain of any class, yet still leans the right way.
        assert mixture.label_probs is not None
        votes = mixture.label_probs[-1][:, None] / (nearest + mixture.n_features)
        shares = shares + votes * (noise / votes.sum(axis=0))
    log_ratios = np.log(shares)
    log_ratios -= np.log(class_shares(mixture, owners))[:, None]
    return Evidence(log_ratios, nearest, noise, log_density)


def class_shares(mixture: Mixture, owners: Array) -> Array:
    """Return each class's share of the clusters' weight."""
    weights = np.bincount(owners, mixture.weights[: len(owners)])
    return weights / weights.sum()


@saved_as("class rule")
@dataclass(frozen=True, eq=False)
class ClassRule:
    """All that turns a row into probabilities."""

    fences: Fences
    mixture: Mixture
    owners: Array  # (clusters,) class codes, increasing
    link: Link

    def weigh(self, block: Block) -> Evidence:
        """Return what the mixture says of each row, less its wild cells."""
        return weigh(self.mixture, self.owners, self.fences.applied(block))

    def proba(self, block: Block) -> Array:
        """Return the classes' probabilities (m, classes)."""
        proba = self.link.proba(self.weigh(block).log_ratios)
        if block.holes is not None:
            proba[block.holes.all(axis=0)] = self.shares
        return proba

    @cached_property
    def shares(self) -> Array:
        """(classes,): the probabilities before any cell is seen."""
        return class_shares(self.mixture, self.owners)
