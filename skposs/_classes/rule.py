"""From a mixture whose components belong to classes to the classes' probabilities."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skposs._classes.link import Link
from skposs._classes.warp import Warp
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

    @classmethod
    def blank(cls, n_classes: int, m: int) -> "Evidence":
        """Return no evidence, to be filled in."""
        return cls(np.zeros((n_classes, m)), np.ones((n_classes, m)), np.zeros(m), np.zeros(m))


def weigh(mixture: Mixture, owners: Array, block: Block) -> Evidence:
    """Return what a mixture, or each of a batch, says of the rows.

    `owners` gives each cluster's class, in increasing order.
    """
    q = len(owners)
    distances, log_joint = mixture.evaluate(block)
    responsibilities, log_density = normalize(log_joint, quick=True)
    nearest, shares = distances[..., :q, :], responsibilities[..., :q, :]
    if q > owners[-1] + 1:
        firsts = np.flatnonzero(np.diff(owners)) + 1
        nearest = np.stack([own.min(axis=-2) for own in np.split(nearest, firsts, -2)], -2)
        shares = _members(owners) @ shares
    noise = responsibilities[..., q:, :].sum(axis=-2)
    if mixture.n_noise:
        # The background votes for the common classes, and for the nearer ones. So a row far from
        # everything is not certain of any class, yet still leans the right way.
        assert mixture.label_probs is not None
        votes = mixture.label_probs[..., -1, :, None] / (nearest + mixture.n_features)
        votes *= (noise / votes.sum(axis=-2))[..., None, :]
        shares += votes
    shares /= class_shares(mixture, owners)[..., None]
    return Evidence(np.log(shares, out=shares), nearest, noise, log_density)


def class_shares(mixture: Mixture, owners: Array) -> Array:
    """Return each class's share (..., classes) of the clusters' weight."""
    weights = mixture.weights[..., : len(owners)] @ _members(owners).T
    return weights / weights.sum(axis=-1, keepdims=True)


def _members(owners: Array) -> Array:
    return (owners == np.arange(owners[-1] + 1)[:, None]).astype(float)


@saved_as("class rule")
@dataclass(frozen=True, eq=False)
class ClassRule:
    """All that turns a row into probabilities."""

    fences: Fences
    warp: Warp | None
    mixture: Mixture
    owners: Array  # (clusters,) class codes, increasing
    link: Link

    def weigh(self, block: Block, where: Array | bool = True) -> Evidence:
        """Return what the mixture says of each row, less its wild cells in the columns `where`."""
        block = self.fences.applied(block, where)
        block = block if self.warp is None else self.warp.applied(block)
        return weigh(self.mixture, self.owners, block)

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
