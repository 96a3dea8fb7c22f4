"""Wide tables: search in the rows' leading principal components, and lift only the winner.

With few rows for each column, a covariance is singular and costs far more than the rows it holds.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from skposs._data.columns import Columns
from skposs._data.rows import Rows
from skposs._mixture.e_step import moments_of
from skposs._mixture.em import Fit, run_em
from skposs._search.bulk import find_bulk
from skposs._search.family import Family
from skposs._search.screening import promising_columns
from skposs._search.views import principal_axes, resampled, undo_ties
from skposs._typing import Array

T = TypeVar("T")

# The search keeps one principal component for this many rows.
ROWS_PER_COMPONENT = 5
# The share of a lifted covariance that goes to its diagonal; a singular one would always win.
SHRINKAGE = 0.5


def is_wide(rows: Rows) -> bool:
    """Tell whether the rows are too few for a covariance of each of two clusters."""
    return len(rows) < 2 * rows.n_features


def search_in_span(
    rows: Rows,
    family: Family,
    n_clusters: int,
    search: Callable[[Rows, Family], tuple[Fit, T]],
    rng: np.random.Generator,
) -> tuple[Fit, T]:
    """Return the fit in all columns that follows from `search`, and what else that returned.

    Groups in a few columns of many are lost in the principal components of all, so the columns
    that show structure get a search of their own.
    """
    family, Z = replace(family, scarce=True), undo_ties(rows.block, rng)
    bulk, distances = find_bulk(Z, rows.counts)
    # A far row counts as one on the bulk's edge: it may be one of a small group.
    weights = rows.counts * np.minimum(distances[bulk].max() / (distances + 1e-100), 1)
    masks: list[Array | None] = [None]
    if family.n_directions is not None:
        promising = promising_columns(resampled(Z, rows.counts * bulk, len(rows), rng))
        if (family.fixed_size or 1) <= promising.sum() < len(Z):
            masks.append(promising)

    def found_in(relevant: Array | None) -> tuple[Fit, T]:
        size = max(len(rows) // ROWS_PER_COMPONENT, n_clusters - 1, family.fixed_size or 1)
        scores = principal_axes(Z if relevant is None else Z[relevant], weights)[0][:size]
        unchanged = Columns.all_kept(np.zeros(len(scores)), np.ones(len(scores)))
        span = Rows(scores.T, unchanged, rows.weights)
        fit, result = search(span, family)
        return _lifted(rows, fit.mixture.posterior(span.block)[0], fit, family, relevant), result

    return min(map(found_in, masks), key=lambda pair: round(float(pair[0].bic), 6))


def _lifted(rows: Rows, members: Array, fit: Fit, family: Family, relevant: Array | None) -> Fit:
    """Return the best structure in all columns for the memberships (k, n) that `fit` gives."""
    start = replace(moments_of(rows.block, members), dof=fit.moments.dof)
    base = replace(fit.structure, relevant=relevant, uncorrelated=False, shrinkage=SHRINKAGE)
    size = fit.structure.n_directions if family.n_directions == "auto" else family.fixed_size
    structures = (
        replace(
            base,
            covariance_type=kind,
            n_directions=size if kind == base.covariance_type else family.fixed_size,
        )
        for kind in family.types()
    )
    fits = (run_em(rows, start, structure, max_iter=1, tol=0) for structure in structures)
    return min(fits, key=lambda fit: round(float(fit.bic), 6))
