"""Wide tables: search in the rows' leading principal components, and lift only the winner.

With many columns, or few rows for each, every covariance is dear and most of it is noise.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from skposs._data.columns import Columns
from skposs._data.rows import Rows
from skposs._mixture.e_step import moments_of
from skposs._mixture.em import Fit, likeliest, run_em
from skposs._mixture.m_step import Structure
from skposs._search.bulk import find_bulk
from skposs._search.family import MOST_FREE_DIRECTIONS, Family
from skposs._search.pursuit import MOST_COLUMNS
from skposs._search.screening import promising_columns
from skposs._search.views import principal_axes, resampled, undo_ties
from skposs._typing import Array

T = TypeVar("T")

# The search keeps at most this many principal components, and one for this many rows.
MOST_COMPONENTS, ROWS_PER_COMPONENT = 20, 5
# With too few rows, this share of a covariance goes to its diagonal; a singular one always wins.
SHRINKAGE = 0.5


def is_wide(rows: Rows) -> bool:
    """Tell whether the columns are too many for projection pursuit."""
    return _is_scarce(rows) or rows.n_features > MOST_COLUMNS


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
    family = replace(family, scarce=_is_scarce(rows), principal=True)
    Z = undo_ties(rows.block, rng)
    bulk, distances = find_bulk(Z, rows.counts)
    # A far row counts as one on the bulk's edge: it may be one of a small group.
    edge = max(distances[bulk].max(), 1.0)
    damping = edge / np.maximum(distances, edge)
    masks: list[Array | None] = [None]
    if family.n_directions is not None:
        promising = promising_columns(resampled(Z, rows.counts * bulk, len(rows), rng))
        if (family.fixed_size or 1) <= promising.sum() <= len(Z) / 2:
            masks.append(promising)

    def found_in(relevant: Array | None) -> tuple[Fit, T]:
        fewest = max(n_clusters - 1, family.fixed_size or 1)
        span = _span(
            Z if relevant is None else Z[relevant], rows, rows.counts * damping, fewest, rng
        )
        fit, result = search(span, family)
        members = fit.mixture.posterior(span.block)[0]
        return _lifted(
            rows, members, damping, replace(fit.structure, relevant=relevant), family
        ), result

    return min(map(found_in, masks), key=lambda pair: round(float(pair[0].bic), 6))


def _is_scarce(rows: Rows) -> bool:
    return min(len(rows), rows.total) < 2 * rows.n_features


def _span(Z: Array, rows: Rows, weights: Array, fewest: int, rng: np.random.Generator) -> Rows:
    """Return the rows Z (d, n) in their first principal components, and any with structure."""
    most = max(min(MOST_COMPONENTS, int(min(len(rows), rows.total) / ROWS_PER_COMPONENT)), fewest)
    scores = principal_axes(Z, weights)[0][:most]
    kept = promising_columns(resampled(scores, weights, len(rows), rng))
    kept[: max(MOST_FREE_DIRECTIONS, fewest)] = True
    scores = scores[kept]
    unchanged = Columns.all_kept(np.zeros(len(scores)), np.ones(len(scores)))
    return Rows(scores.T, unchanged, rows.weights, n_jobs=rows.n_jobs, complete=True)


def _lifted(rows: Rows, members: Array, damping: Array, found: Structure, family: Family) -> Fit:
    """Return the best fit in all columns, one iteration from the memberships (k, n)."""
    parts = np.ones(members.shape)
    if family.noise:  # rows may be far out in directions that the span lacks
        members[-1], parts[:-1] = np.maximum(members[-1], 1 - damping), damping
    start = moments_of(rows.block, members, parts)
    base = replace(found, uncorrelated=False, shrinkage=SHRINKAGE * family.scarce)
    q = len(start.counts) - found.n_noise
    # With few rows BIC would always take the diagonal type, and EM then follow any common factor.
    kinds = [found.covariance_type] if family.scarce else family.types()
    structures = [
        replace(base, covariance_type=kind, n_directions=family.fixed_size) for kind in kinds
    ]
    if family.n_directions == "auto" and found.n_directions and q > 1:
        structures.append(base)
    return run_em(rows, start, likeliest(structures, start), max_iter=1, tol=0)
