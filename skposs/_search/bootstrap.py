"""Jakimauskas's choice of projection: simulate from a first fit and see which size errs least."""

from dataclasses import replace

import numpy as np

from skposs._data.columns import Columns
from skposs._data.rows import Rows
from skposs._mixture.em import Fit
from skposs._mixture.model import Mixture
from skposs._posteriors import posterior_distance
from skposs._search.clusters import Clusterings
from skposs._search.family import Family
from skposs._typing import Array


def bootstrap_errors(
    truth: Fit,
    sizes: list[int | None],
    family: Family,
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> Array:
    """Return each size's mean posterior error over samples simulated from `truth`.

    `shape` is the number of samples and of rows in each. Every sample goes through the whole
    search, so a size pays for having to find its subspace.
    """
    mixture, q, d = truth.mixture, truth.mixture.n_clusters, truth.mixture.n_features
    unchanged, (n_samples, n_rows) = Columns.all_kept(np.zeros(d), np.ones(d)), shape
    errors = np.empty((n_samples, len(sizes)))
    for row in errors:
        Z, components = simulate(mixture, n_rows, rng)
        rows, clean = Rows(Z, unchanged), Rows(Z[components < q], unchanged).block
        wanted, search = mixture.cluster_proba(clean), Clusterings(rows, family, rng)
        found = search.contest.of_each_size(search.with_count(q))
        for i, size in enumerate(sizes):
            if size not in found:
                found[size] = Clusterings(rows, replace(family, n_directions=size), rng).with_count(
                    q
                )
            row[i] = posterior_distance(wanted, found[size].mixture.cluster_proba(clean))
    return errors.mean(axis=0)


def simulate(mixture: Mixture, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draw n rows (n, d) in working coordinates, and return their components too."""
    components = rng.choice(len(mixture.weights), n, p=mixture.weights)
    Z = rng.standard_normal((n, mixture.n_features))
    if mixture.dof is not None:
        dof = mixture.dof[components]
        Z *= np.sqrt(dof / rng.chisquare(dof))[:, None]
    for j, factor in enumerate(np.linalg.cholesky(mixture.covariances)):
        Z[components == j] = mixture.means[j] + Z[components == j] @ factor.T
    return Z, components
