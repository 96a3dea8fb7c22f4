"""Checks on what users pass, with errors that name the cause and the remedy."""

from collections.abc import Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import validate_data

from skposs._data.dask_rows import as_row_chunks, gathered, header, is_dask
from skposs._data.frames import as_numbers, column_names, listed, refuse_repeats, unwrapped
from skposs._typing import Array, Table

MAX_FEATURES = 2000
MAX_COMPONENTS = 200
# Components times features squared: one set of covariances then takes 160 MB.
MAX_COVARIANCE_VALUES = 20_000_000
# Counts are scaled down to this sum, past which one row more or less is lost in rounding.
MAX_COUNT = 1e12


def check_table(estimator: Any, X: Table, *, reset: bool) -> Table:
    """Return X as a real array, or Dask array, with NaN in empty cells; copy only if need be."""
    X = unwrapped(X)
    names, shape = column_names(X), list(getattr(X, "shape", ()))
    if reset and len(shape) == 2:
        check_size(shape[1])
    if is_dask(X):
        refuse_repeats(names or ())
        if X.ndim != 2 or not shape[1]:
            raise ValueError(f"Expected a 2D table with rows and columns, got shape {X.shape}.")
        _check_columns(estimator, header(X), names, reset)
        return as_row_chunks(X, partial(_finite_numbers, names=feature_names(estimator)))
    array = as_numbers(X)
    check_size(array.shape[1])
    _check_columns(estimator, array if names is None else X, names, reset)
    _refuse_infinity(array, feature_names(estimator))
    return array


def check_size(n_features: int, n_components: int = 1) -> None:
    """Refuse a model whose covariances would not fit in an ordinary machine."""
    if n_features > MAX_FEATURES:
        raise ValueError(
            f"X has {n_features} features; the limit is {MAX_FEATURES}. Reduce them first, for "
            "example with PCA or SelectKBest in a Pipeline."
        )
    if n_components > most_components(n_features):
        raise ValueError(
            f"The model would have {n_components} components; with {n_features} features the "
            f"limit is {most_components(n_features)}. Use fewer components, classes or features."
        )


def most_components(n_features: int) -> int:
    """Return the largest number of components allowed."""
    return min(MAX_COMPONENTS, MAX_COVARIANCE_VALUES // max(n_features, 1) ** 2)


def check_enough_rows(n_distinct: int, name: str, wanted: int) -> None:
    """Refuse more components than there are distinct rows."""
    if wanted > n_distinct:
        raise ValueError(
            f"{name}={wanted} needs as many distinct rows, but X has {n_distinct}. "
            f"Lower {name} or set it to 'auto'."
        )


def check_weights(sample_weight: Any, n_rows: int) -> Array | None:
    """Return the number of rows that each row stands for.

    Whole numbers are counts: a weight of 3 equals three copies. Other weights are relative, and
    are scaled to sum to Kish's effective number of rows, sum(w)**2 / sum(w**2).
    """
    if sample_weight is None:
        return None
    weights = gathered(sample_weight)
    if np.isscalar(weights):
        weights = np.full(n_rows, weights)
    weights = check_array(weights, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}; expected ({n_rows},).")
    if weights.min() < 0:
        raise ValueError("sample_weight has negative values. A row can weigh nothing, but no less.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero, so no row is left.")
    whole, relative = weights.round(), weights / weights.max()
    if (np.abs(weights - whole) > 1e-12 * whole).any():  # 0.1 * 30 is 3
        effective = relative.sum() ** 2 / (relative @ relative)
        # Boosting may put most of the weight on one row, and a spread needs two.
        return relative * (max(effective, 2) / relative.sum())
    most = MAX_COUNT / relative.sum()
    return whole if whole.max() <= most else relative * most


def check_alpha(alpha: float) -> None:
    """Refuse a rate outside (0, 1)."""
    if not (isinstance(alpha, Real) and 0 < float(alpha) < 1):
        raise ValueError(f"alpha is a rate and must lie in (0, 1), got {alpha!r}.")


def as_generator(random_state: Any) -> np.random.Generator:
    """Return a generator seeded from scikit-learn's kind of `random_state`."""
    return np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))


def feature_names(estimator: Any) -> Sequence[Any]:
    """Return the fitted columns' names, of whatever type, or their positions if they had none."""
    names = getattr(estimator, "_column_names", None)
    return names or getattr(estimator, "feature_names_in_", range(estimator.n_features_in_))


def _check_columns(estimator: Any, X: Table, names: list[Any] | None, reset: bool) -> None:
    """Record the number and the names of the columns, or compare them with those recorded."""
    if not reset:
        fitted = list(feature_names(estimator))
        if fitted == (list(range(X.shape[1])) if names is None else names):
            return
        if names is not None and not _all_text([*names, *fitted]):
            # Positions, which are a frame's default names, can only be told to be out of order.
            unnamed = any(each == list(range(len(each))) for each in (names, fitted))
            if not unnamed or set(names) == set(fitted):
                raise ValueError(
                    f"X has the columns {names}, but fit had {fitted}. Pass the same columns in "
                    "the same order."
                )
    if names is not None and not _all_text(names):
        X = np.empty((0, len(names)))
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    if reset:
        estimator._column_names = names


def _all_text(names: list[Any]) -> bool:
    """Tell whether scikit-learn records and compares these names itself."""
    return all(type(name) is str for name in names)


def _finite_numbers(chunk: Table, names: Sequence[Any]) -> Array:
    chunk = as_numbers(chunk) if len(chunk) else np.empty(chunk.shape)
    _refuse_infinity(chunk, names)
    return chunk


def _refuse_infinity(X: Array, names: Sequence[Any]) -> None:
    if X.dtype.kind != "f" or not X.size:
        return
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(X.sum()):
            return
    if np.isinf(np.fmin.reduce(X, axis=None)) or np.isinf(np.fmax.reduce(X, axis=None)):
        raise ValueError(
            f"X has infinity in {listed(names, np.isinf(X).any(axis=0))}. Replace it, by NaN if "
            "the value is unknown."
        )
