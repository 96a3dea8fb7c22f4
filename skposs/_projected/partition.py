"""The clusterer's answer for a row: its cluster, and whether it is noise."""

from dataclasses import dataclass, replace

import numpy as np

from skposs._calibration.rarity import Rarity, fit_rarity
from skposs._data.block import Block
from skposs._data.columns import Columns
from skposs._data.rows import Rows
from skposs._data.training import MERGED_ROWS
from skposs._mixture.completion import completed
from skposs._mixture.model import Mixture
from skposs._mixture.projection import grouped
from skposs._projected.base import breaks_a_relation
from skposs._saving.records import saved_as
from skposs._search.groups import join_components
from skposs._search.noise_rules import measured, tail_reach
from skposs._typing import Array

# A cluster of this many rows has won some, whether or not a sample shows it.
SURELY_WINS = 100


@saved_as("partition")
@dataclass(frozen=True, eq=False)
class Partition:
    """What turns a mixture's components into clusters and noise."""

    owners: Array  # (q,): the cluster of each component
    reach: float  # up to this distance, a row of the background is in a cluster's tail
    rarity: Rarity

    def proba(self, mixture: Mixture, block: Block) -> Array:
        """Return P(cluster | row, and it is no noise), (m, clusters)."""
        return self._by_cluster(mixture.cluster_proba(block).T).T

    def noise_proba(self, mixture: Mixture, columns: Columns, block: Block) -> Array:
        """Return each row's probability (m,) of being noise."""
        return self._judged(mixture, columns, block)[1]

    def labels(self, mixture: Mixture, columns: Columns, block: Block) -> Array:
        """Return each row's cluster, or -1 if it is more likely noise than not."""
        responsibilities, noise = self._judged(mixture, columns, block)
        shares = responsibilities[: mixture.n_clusters]
        labels = self._by_cluster(shares).argmax(axis=0)
        # Beside the background's, the clusters' shares of a far row are too small to compare.
        far = np.flatnonzero(
            (responsibilities[mixture.n_clusters :].sum(axis=0) > 0.5) & (noise <= 0.5)
        )
        if len(far):
            labels[far] = self.proba(mixture, block.select(far)).argmax(axis=1)
        labels[noise > 0.5] = -1
        return labels

    def _by_cluster(self, shares: Array) -> Array:
        if np.array_equal(self.owners, np.arange(len(shares))):
            return shares
        return (self.owners == np.arange(self.owners.max() + 1)[:, None]) @ shares

    def _judged(self, mixture: Mixture, columns: Columns, block: Block) -> tuple[Array, Array]:
        responsibilities, distances = measured(mixture, block)
        if not mixture.n_noise:
            return responsibilities, np.zeros(len(distances))
        noise = responsibilities[mixture.n_clusters : -1].sum(axis=0)
        noise += responsibilities[-1] * (distances.clip(0) >= self.reach)
        noise[breaks_a_relation(self.rarity, columns, block)] = 1
        return responsibilities, noise.clip(0, 1)


def fit_partition(
    mixture: Mixture, rows: Rows, join: bool, rng: np.random.Generator
) -> tuple[Partition, Array, float]:
    """Return the partition, the order in which it wants the components, and the share of noise.

    Clusters are numbered by their means. One that wins no row comes last, so labels have no gaps.
    """
    q, columns = mixture.n_clusters, rows.columns.exact
    sample = replace(rows.sample(MERGED_ROWS, rng), columns=columns)
    responsibilities, distances = measured(mixture, sample.block)
    owners, counts = np.arange(q), sample.counts
    if join:  # on complete rows, since holes alone can make rows confuse two groups
        owners = join_components(mixture.posterior(completed(sample, mixture).block)[0][:q], counts)

    reach, noise_weight = 0.0, float(mixture.weights[q:].sum())
    if mixture.n_noise:
        background = responsibilities[-1]
        reach = tail_reach(mixture, sample)
        in_tails = (background * (distances < reach)) @ counts / (background @ counts + 1e-100)
        noise_weight -= float(mixture.weights[-1] * in_tails)
    rarity = fit_rarity(rows, None) if len(columns.redundant) else Rarity.of_laws(columns)

    weights, means = grouped(mixture, owners)[:2]
    won = Partition(owners, reach, rarity).labels(mixture, columns, sample.block)
    empty = ~np.isin(np.arange(len(weights)), won) & (weights * rows.total < SURELY_WINS)
    numbers = np.argsort(np.lexsort([*means.T[::-1].round(6), empty]))[owners]
    order = np.argsort(numbers, kind="stable")
    return Partition(numbers[order], reach, rarity), order, noise_weight
