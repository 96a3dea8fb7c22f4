"""From labelled rows to the classifier: choose on a sample, fit on all rows, calibrate."""

from dataclasses import dataclass, replace

import numpy as np

from skposs._classes.held_out import Folds
from skposs._classes.labelled_start import stratified_sample
from skposs._classes.rule import ClassRule, label_table
from skposs._classes.selection import Selection
from skposs._classes.sets import ClassRanks, rank_classes
from skposs._data.rows import Rows
from skposs._data.ties import Ties
from skposs._data.training import MERGED_ROWS
from skposs._mixture.em import Fit, run_em
from skposs._search.family import Family
from skposs._typing import Array

# The choice is made on this many rows, or on this many for each class and feature if that is more.
SAMPLED_ROWS = 3000
ROWS_PER_UNKNOWN = 5
# With fewer rows than this beyond one for each class, nothing shows the classes' spread, and this
# share of a column's variance stands in.
FEWEST_SPARE_ROWS, UNSEEN_VARIANCE = 5, 0.1


@dataclass(frozen=True, eq=False)
class Classifier:
    """All that `fit_classifier` finds."""

    fit: Fit
    rule: ClassRule
    ranks: ClassRanks
    table: dict[str, Array]


def fit_classifier(
    rows: Rows,
    n_components: int | None,
    family: Family,
    shrinkage: float | None,
    label_noise: bool,
    rng: np.random.Generator,
    *,
    max_iter: int,
    tol: float,
) -> Classifier:
    """Fit rows whose class codes run from 0 without gaps. None leaves a choice to the data."""
    frequencies = _class_shares(rows)
    if rows.total < len(frequencies) + FEWEST_SPARE_ROWS:
        blur = np.full(rows.n_features, UNSEEN_VARIANCE)
        rows = replace(rows, columns=replace(rows.columns, ties=Ties.of_rounding(blur)))
    size = max(SAMPLED_ROWS, ROWS_PER_UNKNOWN * len(frequencies) * rows.n_features)
    sample = stratified_sample(rows, size, rng)
    folds = Folds(sample, _class_shares(sample), label_noise, rng)
    selection = Selection(folds, family, shrinkage)
    best = selection.run(n_components, label_noise)

    # The sample holds more than their share of rare classes.
    boost = frequencies / folds.frequencies
    start = best.moments[-1]
    counts = start.counts * (rows.total / sample.total)
    counts[: len(best.owners)] *= boost[best.owners]
    # The same two steps as in the folds, so that what they measured holds for the result.
    table = label_table(frequencies, best.flip_rate)[best.owners]
    scout, structure = (replace(each, label_probs=table) for each in (best.scout, best.structure))
    scout = replace(scout, rough=len(rows) > MERGED_ROWS)
    fit = run_em(rows, replace(start, counts=counts), scout, max_iter=max_iter, tol=tol)
    fit = replace(fit, mixture=structure(fit.moments), structure=structure)

    sharpness, flip_rate = folds.calibrate(best.held_out, len(selection.candidates))
    rule = ClassRule(fit.mixture, best.owners, frequencies, sharpness, flip_rate)
    held_out = replace(best.held_out, proba=best.held_out.proba * boost[:, None])
    ranks = rank_classes(rule, held_out, replace(folds.rows, weights=folds.weights))
    return Classifier(fit, rule, ranks, selection.table())


def _class_shares(rows: Rows) -> Array:
    assert rows.labels is not None
    totals = np.bincount(rows.labels + 1, rows.weights)[1:]
    return totals / totals.sum()
