"""From rows to the chosen clustering of all of them, and the table of what was compared."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from skposs._data.rows import Rows
from skposs._data.validation import check_enough_rows, most_components
from skposs._mixture.em import Fit, continue_em, likeliest
from skposs._search.bootstrap import bootstrap_errors
from skposs._search.clusters import Clusterings
from skposs._search.contest import tabulate
from skposs._search.family import Family
from skposs._search.large import fit_all_rows
from skposs._search.levels import with_levels_blurred
from skposs._search.noise_rules import FEWEST_ROWS
from skposs._search.span import is_wide, search_in_span
from skposs._typing import Array

# The search sees this many rows, or this many for each feature or cluster if that is more.
SEARCH_ROWS = 1500
ROWS_PER_UNKNOWN = 40
MOST_AUTOMATIC_COMPONENTS = 20

Table = dict[str, Array]


@dataclass(frozen=True)
class Request:
    """What the user asks of the search."""

    n_clusters: int | None  # None leaves the count to the data
    family: Family
    n_bootstrap: int  # 0 lets the criterion alone choose the subspace
    max_iter: int
    tol: float


def select_clustering(rows: Rows, request: Request, rng: np.random.Generator) -> tuple[Fit, Table]:
    """Return the fit to all rows, and the table of the candidates on the sample searched."""
    check_enough_rows(len(rows), "n_clusters", request.n_clusters or 1)
    if rows.total < FEWEST_ROWS:  # too few to show a cluster's spread, or what lies outside it
        request = replace(request, family=replace(request.family, noise=False))
    rows, tables = with_levels_blurred(rows), {}
    size = max(SEARCH_ROWS, ROWS_PER_UNKNOWN * max(rows.n_features, request.n_clusters or 0))
    most = min(MOST_AUTOMATIC_COMPONENTS, most_components(rows.n_features))

    def search(sample: Rows, earlier: Fit | None) -> Fit:
        run = partial(_search, request, most, earlier, rng)
        if is_wide(sample):
            fit, table = search_in_span(sample, request.family, request.n_clusters or 1, run, rng)
        else:
            fit, table = run(sample, request.family)
        tables[fit.structure] = table
        return fit

    fit = fit_all_rows(rows, search, size, rng, max_iter=request.max_iter, tol=request.tol)
    table = tables[fit.structure]
    if request.n_bootstrap:
        return fit, table
    if len(rows) > size:
        fit = _reconsider_structure(rows, fit, request)
    elif rows.has_holes and not is_wide(rows):
        fit = _reconsider_subspace(rows, fit, request)
    return fit, table


def _search(
    request: Request,
    most: int,
    earlier: Fit | None,
    rng: np.random.Generator,
    rows: Rows,
    family: Family,
) -> tuple[Fit, Table]:
    search, count = Clusterings(rows, family, rng), request.n_clusters
    best = search.with_count(count) if count else search.with_any_count(most, earlier)
    if not request.n_bootstrap:
        return best, search.contest.table(best)
    sizes = search.contest.of_each_size(best)
    # Counts can stand for any number of rows, but a search never sees more than a sample.
    n_rows = round(min(max(rows.total, len(rows)), max(SEARCH_ROWS, len(rows))))
    errors = bootstrap_errors(best, list(sizes), family, (request.n_bootstrap, n_rows), rng)
    fits = list(sizes.values())
    table = tabulate([search.contest.describe(fit) for fit in fits]) | {"posterior_error": errors}
    return fits[errors.round(6).argmin()], table | {"n_directions": np.array(list(sizes), object)}


def _reconsider_structure(rows: Rows, fit: Fit, request: Request) -> Fit:
    """Move to a richer structure if all the rows support what the sample could not."""
    current, q, d = fit.structure, fit.mixture.n_clusters, rows.n_features
    bases = [
        replace(current, uncorrelated=False, relevant=mask) for mask in (current.relevant, None)
    ]
    members = (member for base in bases for member in request.family.members(base, q, d))
    best = likeliest([current, *members], fit.moments)
    if best is current:
        return fit
    return continue_em(
        rows, replace(fit, structure=best), max_iter=request.max_iter, tol=request.tol
    )


def _reconsider_subspace(rows: Rows, fit: Fit, request: Request) -> Fit:
    """Give up the subspace if the observed cells speak against it.

    The search saw filled holes, which make the clusters look more alike than they are.
    """
    if request.family.n_directions != "auto" or fit.structure.n_directions is None:
        return fit
    free = replace(fit, structure=replace(fit.structure, n_directions=None, uncorrelated=False))
    rival = continue_em(rows, free, max_iter=request.max_iter, tol=request.tol)
    return rival if rival.bic < fit.bic else fit
