"""From rows to the chosen clustering of all of them, and the table of what was compared."""

from dataclasses import replace
from typing import Any

import numpy as np

from skposs._data.rows import Rows
from skposs._data.validation import check_enough_rows, most_components
from skposs._mixture.e_step import expected_log_likelihood
from skposs._mixture.em import Fit, continue_em
from skposs._search.bootstrap import best_of_each_size, bootstrap_errors
from skposs._search.clusters import Search
from skposs._search.family import Family, subspace_size
from skposs._search.large import fit_all_rows
from skposs._typing import Array

# The search sees this many rows, or this many for each feature or cluster if that is more.
SEARCH_ROWS = 1500
ROWS_PER_UNKNOWN = 40
MOST_AUTOMATIC_CLUSTERS = 20


def select_clustering(
    rows: Rows,
    n_clusters: int | None,
    family: Family,
    n_bootstrap: int,
    rng: np.random.Generator,
    *,
    max_iter: int,
    tol: float,
) -> tuple[Fit, dict[str, Array]]:
    """Return the fit and the candidates' table. With `n_bootstrap` 0, BIC alone chooses."""
    check_enough_rows(len(rows), "n_clusters", n_clusters or 1)
    tables = {}

    def search(sample: Rows) -> Fit:
        if n_clusters:
            fits = Search(sample, family, rng).with_count(n_clusters)
        else:
            most = min(MOST_AUTOMATIC_CLUSTERS, most_components(rows.n_features))
            fits = Search(sample, family, rng).with_any_count(most)
        table, best = _table(fits, sample), fits[0]
        if n_bootstrap:
            q = best.mixture.n_clusters
            sizes = best_of_each_size([fit for fit in fits if fit.mixture.n_clusters == q])
            errors = bootstrap_errors(best, list(sizes), family, n_bootstrap, rng)
            table = _table(list(sizes.values()), sample) | {"posterior_error": errors}
            table["n_directions"] = np.array(list(sizes), dtype=object)
            best = list(sizes.values())[errors.round(6).argmin()]
        tables[best.structure] = table
        return best

    size = max(SEARCH_ROWS, ROWS_PER_UNKNOWN * max(rows.n_features, n_clusters or 0))
    fit = fit_all_rows(rows, search, size, rng, max_iter=max_iter, tol=tol)
    table = tables[fit.structure]
    if len(rows) > size and not n_bootstrap:
        fit = _reconsider_structure(rows, fit, family, max_iter, tol)
    return fit, table


def _reconsider_structure(rows: Rows, fit: Fit, family: Family, max_iter: int, tol: float) -> Fit:
    """Move to a richer structure if all the rows support what the sample could not.

    The moments bound each structure's gain from below, so comparing needs no pass.
    """
    current, q, d = fit.structure, fit.mixture.n_clusters, rows.n_features
    bases = [
        replace(current, uncorrelated=False, relevant=mask) for mask in (current.relevant, None)
    ]
    best = min(
        [current, *(member for base in bases for member in family.members(base, q, d))],
        key=lambda structure: round(
            structure.n_parameters(q, d) * np.log(rows.total)
            - 2 * expected_log_likelihood(structure(fit.moments), fit.moments),
            3,
        ),
    )
    if best is current:
        return fit
    return continue_em(rows, replace(fit, structure=best), max_iter=max_iter, tol=tol)


def _table(fits: list[Fit], rows: Rows) -> dict[str, Array]:
    shift = rows.total * rows.columns.log_jacobian

    def describe(fit: Fit) -> dict[str, Any]:
        structure, q, d = fit.structure, fit.mixture.n_clusters, rows.n_features
        return {
            "n_clusters": q,
            "n_directions": subspace_size(structure, q, d),
            "covariance_type": structure.covariance_type,
            "n_relevant_features": structure.n_relevant(d),
            "n_clumps": max(structure.n_noise - 1, 0),
            "log_likelihood": fit.log_likelihood + shift,
            "bic": fit.bic - 2 * shift,
        }

    lines = [describe(fit) for fit in fits]
    return {name: np.array([line[name] for line in lines]) for name in lines[0]}
