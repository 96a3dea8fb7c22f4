"""Large tables: search on a sample, look for small groups that it missed, finish on all rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from skposs._data.rows import BLOCK_VALUES, Rows
from skposs._mixture.completion import completed
from skposs._mixture.em import Fit, continue_em
from skposs._mixture.linalg import log_determinant
from skposs._mixture.model import Mixture, log_sum
from skposs._search.moves import within_whitener
from skposs._search.noise_rules import FEWEST_ROWS
from skposs._typing import Array

# A group of 0.1% of the rows has about 30 rows in a sample of this size.
SURVEY_ROWS = 32_768
# The worst-fitted rows of the survey that are examined, and those tried as a group's center.
SUSPECTS = 4096
CENTERS = 1024
# A missed group joins the search sample with this share, so that k-means cannot overlook it.
BOOSTED_SHARE = 0.1
MOST_MISSED_GROUPS = 4


def fit_all_rows(
    rows: Rows,
    search: Callable[[Rows, Fit | None], Fit],
    search_size: int,
    rng: np.random.Generator,
    *,
    max_iter: int,
    tol: float,
) -> Fit:
    """Run `search` on about `search_size` rows, then EM from its unbatched result on all rows.

    `search` gets complete rows in memory. If they hold a group that an earlier fit has missed,
    it gets that fit too.
    """
    # A survey of most of the rows would save nothing.
    whole = len(rows) < 2 * SURVEY_ROWS or len(rows) <= search_size
    survey = rows.sample(len(rows) if whole else max(SURVEY_ROWS, search_size), rng)
    drawn = survey.sample(search_size, rng)
    em = partial(continue_em, max_iter=max_iter, tol=tol)
    if drawn.has_holes:
        # Holes filled from one component blur the groups, so the first fit fills them again.
        first = em(drawn, search(completed(drawn), None))
        sample = completed(drawn, first.mixture)
        second = em(drawn, search(sample, None))
        best = em(survey, second if second.bic < first.bic else first)
    else:
        sample = drawn
        best = continue_em(survey, search(sample, None), max_iter=max_iter, tol=tol)
    # A sample of half the rows has already shown every group.
    for _ in range(MOST_MISSED_GROUPS if len(rows) > 2 * search_size else 0):
        filled = completed(survey, best.mixture)
        if not len(missed := missed_group(filled, best.mixture, rng)):
            break
        sample = _boosted(sample, filled.take(missed))
        rival = em(survey, search(sample, best))
        if rival.bic >= best.bic:
            break
        best = rival
    return best if whole else em(rows, best)


def missed_group(rows: Rows, mixture: Mixture, rng: np.random.Generator) -> Array:
    """Return the positions of rows that would pay BIC twice over for a mean of their own.

    The trial component has the clusters' pooled covariance and sits on one badly fitted row.
    """
    q, d = mixture.n_clusters, mixture.n_features
    fitted = rows.map(lambda block: log_sum(mixture.log_joint(mixture.distances(block))[:q]))
    # Outliers crowd the worst ranks, so beside noise many more rows must be examined.
    n_suspects = min(SUSPECTS if mixture.n_noise else SUSPECTS // 8, len(rows) // 8)
    index = np.argsort(fitted)[:n_suspects]
    if not len(index):
        return index
    order = np.argsort(index)
    suspects = rows.take(index[order])
    counts = suspects.counts

    whitener = within_whitener(mixture)
    white = whitener @ suspects.block.Z
    peak = -(log_determinant(whitener) + d * np.log(2 * np.pi)) / 2
    prior_odds = np.log((d + FEWEST_ROWS) / rows.total)
    norms = np.square(white).sum(axis=0)
    best_odds = peak + prior_odds - mixture.log_density(suspects.block)

    # Centers are the very worst rows and, as those may all be outliers, random suspects.
    tried = np.flatnonzero(
        (order < CENTERS // 16) | (rng.random(len(order)) * len(order) < CENTERS)
    )
    best_gain, group = (d + 1) * np.log(rows.total), np.zeros(len(order), bool)
    for centers in np.array_split(tried, 1 + len(tried) * len(order) // BLOCK_VALUES):
        distances = norms[centers, None] - 2 * white[:, centers].T @ white + norms
        # Two rows of a group lie twice as far apart, squared, as a row lies from its mean.
        log_odds = best_odds - np.maximum(distances, 0) / 4
        members = log_odds > 0
        # Capped odds keep a few gross rows from passing for a group.
        gains = (
            (log_odds.clip(0, 2 * d + 20) - members) @ counts * (members.sum(axis=1) >= FEWEST_ROWS)
        )
        if gains.max() > best_gain:
            best_gain, group = gains.max(), members[gains.argmax()]
    return index[order][group]


def _boosted(sample: Rows, group: Rows) -> Rows:
    boost = BOOSTED_SHARE * sample.total / group.total
    weights = np.concatenate([sample.counts, group.counts * boost])
    return replace(sample, X=np.concatenate([sample.X, group.X]), weights=weights, units=None)
