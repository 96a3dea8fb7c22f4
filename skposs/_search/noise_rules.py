"""Where a group ends and noise begins. Likelihood cannot say: it is the same under either name.

Noise is what stands apart from every group and is none itself. It has two forms.

- The rows of the broad background, unless they are a skewed group's tail (they lie to one side
  and no gap parts them from it) or a diffuse group (they are many, and ordinary in most columns).
- A clump: rows too few or too alike to be a group, such as those of a stuck sensor.
"""

import numpy as np

from skposs._data.block import Block
from skposs._data.rows import Rows
from skposs._data.weighted import weighted_quantile
from skposs._mixture.em import Fit
from skposs._mixture.linalg import inverse
from skposs._mixture.model import Mixture, normalize
from skposs._typing import Array

# A component with fewer rows is no cluster, unless every fit has one.
FEWEST_ROWS = 5
# A clump of noise has at most this share of the clusters' variance...
CLUMP_VARIANCE = 0.15
# ...or at most this share of the smallest cluster's rows, and is a handful or one repeated value.
CLUMP_SIZE = 0.25
HANDFUL = 10
# A background lies to one side if its rows' directions have a mean this long.
ONE_SIDED = 0.5
# With fewer rows than this for each column, ordinary rows stray into it on all sides.
ROWS_PER_COLUMN, MOST_LEVERAGE = 5, 0.75
# A tail ends at a band of distances with this share of the rows of a farther one, or of all rows.
VALLEY, THINNEST_TAIL = 0.5, 0.01
# A background is a group if it has this share of the rows, and at most this variance in a typical
# column, beside clusters with at most these degrees of freedom.
DIFFUSE_SHARE, DIFFUSE_VARIANCE, DIFFUSE_DOF = 0.25, 2.0, 6.0


def has_only_groups(fit: Fit) -> Array:
    """Tell, for each member of a batch, whether every cluster has the rows to be one."""
    return fit.moments.counts[..., : fit.mixture.n_clusters].min(axis=-1) >= FEWEST_ROWS - 0.5


def is_clump(Z: Array, suspect: Array, clusters: Array) -> bool:
    """Tell whether rows weighted by `suspect` (n,) are noise beside `clusters` (k, n).

    To lose a real group is worse than to keep a clump, so being small is not enough.
    """
    count, smallest = suspect.sum(), clusters.sum(axis=1).min()
    if not 0.5 < count < smallest:
        return False
    own = _scatter(Z, suspect) / count
    within = sum(_scatter(Z, cluster) for cluster in clusters) / clusters.sum()
    within += np.diag(1e-6 * within.diagonal() + 1e-20)
    if (inverse(within) * own).sum() < CLUMP_VARIANCE * len(Z):
        return True
    one_value = (own.diagonal() < 1e-6 * within.diagonal()).any()
    return bool(count < CLUMP_SIZE * smallest and (count < HANDFUL or one_value))


def background_is_group(fit: Fit) -> bool:
    """Tell whether the background is a diffuse group, into which the clusters' tails fade."""
    mixture = fit.mixture
    if not mixture.n_noise or mixture.dof is None or mixture.weights[-1] < DIFFUSE_SHARE:
        return False
    if fit.moments.counts[-1] > fit.n_rows / 2:  # noise is never most of the rows
        return True
    variance = np.median(fit.moments.covariances[-1].diagonal())
    return bool(variance < DIFFUSE_VARIANCE and mixture.dof[0] < DIFFUSE_DOF)


def measured(mixture: Mixture, block: Block) -> tuple[Array, Array]:
    """Return responsibilities (k, m), and each row's squared distance from its nearest cluster.

    The distance is for each observed cell, so that rows with and without holes compare.
    """
    distances, log_joint = mixture.evaluate(block)
    nearest = distances[: mixture.n_clusters].min(axis=0) / np.maximum(block.n_observed, 1)
    return normalize(log_joint)[0], nearest


def tail_reach(mixture: Mixture, rows: Rows) -> float:
    """Return the distance, as `measured` gives it, up to which the background is a cluster's tail.

    A band slides outwards over the logarithms of the distances, until it finds a valley or next
    to no rows. It is as wide as the clusters' own rows take from their median to their 90% point.
    """
    responsibilities, distances = measured(mixture, rows.block)
    background, counts = responsibilities[-1], rows.counts
    offsets = mixture.expected(rows.block) - mixture.means[-1, :, None]
    directions = offsets / (np.linalg.norm(offsets, axis=0) + 1e-100)
    one_sided = np.linalg.norm(directions @ (background * counts)) > ONE_SIDED * (
        background @ counts
    )
    own, d = counts * (1 - background) + 1e-100, mixture.n_features
    if not one_sided and own.sum() >= ROWS_PER_COLUMN * d:
        return 0.0
    # A fit flatters its own rows, which opens a false gap. Left out, they would lie this far off.
    leverages = (1 - background) * distances * d / own.sum()
    logs = np.log(distances.clip(1e-100) / (1 - leverages.clip(0, MOST_LEVERAGE)))
    steps = 4  # the band moves by a quarter of its width
    median, start, edge = (weighted_quantile(logs, own, level) for level in (0.5, 0.75, 0.9))
    # Each band before the end holds THINNEST_TAIL of the rows, so these are enough.
    edges = start + (edge - median) / steps * np.arange(steps * (int(1 / THINNEST_TAIL) + 2))
    below = np.cumsum(np.bincount(np.searchsorted(edges, logs), counts, len(edges) + 1))
    bands = below[steps:] - below[:-steps]
    beyond = np.maximum.accumulate(bands[::-1])[::-1][steps:]
    ended = bands[:-steps] <= np.maximum(VALLEY * beyond, THINNEST_TAIL * counts.sum())
    return float(np.exp(edges[ended.argmax()]))


def _scatter(Z: Array, weights: Array) -> Array:
    centered = Z - (Z @ weights / weights.sum())[:, None]
    return (centered * weights) @ centered.T
