"""The one race of starts: EM on all of them at once, with the slower ones dropped at each lap."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import numpy as np

from skposs._data.rows import Rows
from skposs._mixture.e_step import Moments, moments_of
from skposs._mixture.em import Fit, continue_em, run_em
from skposs._mixture.m_step import Structure
from skposs._typing import Array

# Iterations between two cuts. With fewer, starts that only begin well win.
LAP = 3
# One start in this many survives a cut.
SURVIVAL = 5
# Values in the covariances and responsibilities of one batch. More starts run in several heats.
BATCH_VALUES = 2**20


def race(
    rows: Rows,
    starts: Iterable[Moments],
    structure: Structure,
    *,
    max_iter: int,
    tol: float,
    cost: Callable[[Fit], Array] = lambda fit: fit.bic,
    lap: int = LAP,
) -> Fit:
    """Return the fit that the best of the unbatched `starts` reaches in `max_iter` more steps.

    This is successive halving (Karnin, Koren and Somekh, 2013), with a cut after each `lap`
    iterations. Of starts that do equally well, the first wins.
    """
    winners = (
        _heat(rows, batch, structure, tol, cost, lap) for batch in _batches(starts, len(rows))
    )
    best = min(winners, key=lambda fit: round(float(cost(fit)), 6))
    if best.converged or not max_iter:
        return best
    return continue_em(rows, best, max_iter=max_iter, tol=tol)


def starts_from(rows: Rows, memberships: Array) -> Iterator[Moments]:
    """Yield the moments of each of the memberships (starts, k, n), a batch at a time."""
    size = _batch_size((memberships.shape[1], rows.n_features), len(rows))
    for first in range(0, len(memberships), size):
        batch = moments_of(rows.block, memberships[first : first + size])
        yield from (batch[i] for i in range(len(batch.counts)))


def _heat(
    rows: Rows,
    starts: Moments,
    structure: Structure,
    tol: float,
    cost: Callable[[Fit], Array],
    lap: int,
) -> Fit:
    fits = run_em(rows, starts, structure, max_iter=lap if len(starts.counts) > 1 else 1, tol=tol)
    while True:
        costs = cost(fits).round(6)  # equal fits differ by rounding, which must not choose
        order = np.argsort(costs, kind="stable")
        # Starts that have met would only keep others out of the next lap.
        apart = np.diff(costs[order], prepend=-np.inf) > tol * rows.total
        kept = order[apart][: -(-len(order) // SURVIVAL)]
        if len(kept) == 1 or fits.converged[kept].all():
            return fits[kept[0]]
        fits = continue_em(rows, fits[kept], max_iter=lap, tol=tol)


def _batches(starts: Iterable[Moments], n_rows: int) -> Iterator[Moments]:
    for first in (rest := iter(starts)):
        batch = [first, *islice(rest, _batch_size(first.means.shape, n_rows) - 1)]
        parts = [(each.counts, each.means, each.covariances, each.dof) for each in batch]
        yield Moments(*map(np.array, zip(*parts, strict=True)))


def _batch_size(shape: tuple[int, ...], n_rows: int) -> int:
    k, d = shape
    return max(BATCH_VALUES // (k * (d * d + n_rows)), 1)
