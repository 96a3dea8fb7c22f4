"""Predictions for rows that the centre has not seen, nor any of their kin."""

import warnings
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from skposs._data.columns import Columns
from skposs._data.rows import Rows, row_keys
from skposs._data.splits import deal_folds, design_effect
from skposs._regression.smoother import Smoother, fit_smoother, suits_logarithm
from skposs._typing import Array, Table

Splits = list[tuple[Array, Array]]

# Rows repeat by chance once the distinct ones fill this share of the grid of their values.
CROWDED = 0.1
# No more folds are fitted once this many units have been held out.
ENOUGH_UNITS = 50_000


def units_of_copies(table: Array, counts: Array) -> Array:
    """Give equal rows (n, p) one unit, so that a copy cannot vouch for its original."""
    table = np.nan_to_num(table, nan=-1)
    distinct, units = np.unique(row_keys(table.T), return_inverse=True)
    log_grid = sum(np.log(len(np.unique(column))) for column in table[counts > 0].T)
    by_chance = np.log(len(distinct) / CROWDED) > log_grid
    return np.arange(len(table)) if by_chance else units


def splits_by_unit(units: Array, counts: Array, n_folds: int, rng: np.random.Generator) -> Splits:
    """Deal the units of the rows that have weight into folds."""
    index = np.flatnonzero(counts)
    no_columns = Columns.all_kept(np.empty(0), np.empty(0))
    rows = Rows(np.empty((len(index), 0)), no_columns, units=units[index])
    folds = deal_folds(rows, n_folds, rng)[1]
    needed = int(np.ceil(n_folds * ENOUGH_UNITS / np.count_nonzero(np.bincount(units[index]))))
    return [(index[folds != fold], index[folds == fold]) for fold in np.unique(folds)[:needed]]


def cross_fit_smoother(
    X: Array, y: Array, counts: Array, splits: Splits, units: Array | None = None
) -> tuple[Smoother, Array]:
    """Return the default centre, and its held-out predictions: NaN for a row never held out.

    If the rows of `units` err together, they count for less, or the curve would trace the units.
    """
    logarithmic, held_out = suits_logarithm(X, y, counts), np.full(len(y), np.nan)
    for train, test in splits:
        smoother = fit_smoother(X[train], y[train], counts[train], logarithmic)[0]
        held_out[test] = smoother.predict(X[test])
    if units is not None:
        effect = design_effect(np.sign(np.nan_to_num(y - held_out))[None], counts, units)
        if effect > 1:
            return cross_fit_smoother(X, y, counts / effect, splits)
    return fit_smoother(X, y, counts, logarithmic)[0], held_out


def cross_fit(
    estimator: Any, X: Table, y: Array, weights: Array | None, splits: Splits
) -> tuple[Any, Array]:
    """Return a clone fitted to all rows, and held-out predictions: NaN for a row never held out."""
    name = None if weights is None else _weight_parameter(estimator)
    params = {} if name is None else {name: weights}
    # cross_val_predict wants every row held out once. The rows left over get a split of their own.
    left, partition = np.ones(len(y), bool), []
    for train, test in splits:
        if left[test].any():
            partition.append((train, test[left[test]]))
            left[test] = False
    if left.any():
        partition.append((splits[0][0], np.flatnonzero(left)))
    with config_context(enable_metadata_routing=False):
        held_out = cross_val_predict(estimator, X, y, cv=partition, params=params)
        fitted = clone(estimator).fit(X, y, **params)
    held_out = np.ravel(held_out).astype(float)
    if not np.isfinite(held_out[~left]).all():
        raise ValueError("The estimator predicted NaN or infinity for rows that it had not seen.")
    return fitted, np.where(left, np.nan, held_out)


def _weight_parameter(estimator: Any) -> str | None:
    """Return the name under which `fit` hands weights on to the regressor inside."""
    if isinstance(estimator, FrozenEstimator):
        return None
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        name = _weight_parameter(last)
        return name and f"{step}__{name}"
    if isinstance(estimator, TransformedTargetRegressor):
        inner = estimator.regressor
        return "sample_weight" if inner is None else _weight_parameter(inner)
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    if hasattr(estimator, "refit"):  # a search
        return _weight_parameter(estimator.estimator)
    warnings.warn(
        f"{type(estimator).__name__} takes no sample_weight, so the weights shape the limits but "
        "not the centre.",
        stacklevel=2,
    )
    return None
