"""Checks on what users pass, with errors that name the cause and the remedy."""

from collections.abc import Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import validate_data

from skposs._data.dask_rows import as_row_chunks, gathered, is_dask
from skposs._typing import Array, Table

MAX_FEATURES = 2000
MAX_COMPONENTS = 200
# Components times features squared: one set of covariances then takes 160 MB.
MAX_COVARIANCE_VALUES = 20_000_000


def check_table(estimator: BaseEstimator, X: Table, *, reset: bool) -> Table:
    """Return X as a real array, or Dask array, with NaN in empty cells; copy only if need be."""
    shape: Sequence[int] = getattr(X, "shape", ())
    if reset and len(shape) == 2:
        check_size(shape[1])
    if np.ma.isMaskedArray(X):
        X = np.where(np.ma.getmaskarray(X), np.nan, X.data)
    if is_dask(X):
        if X.ndim != 2 or 0 in shape:
            raise ValueError(f"Expected a 2D table with rows and columns, got shape {shape}.")
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        return as_row_chunks(X, partial(_check_values, names=feature_names(estimator)))
    try:
        array = validate_data(estimator, X, reset=reset, ensure_all_finite=False)
        if array.dtype.kind == "O":  # a list that holds None, or a frame of mixed types
            array = array.astype(float)
    except (TypeError, ValueError):
        _refuse_text_columns(X)
        raise
    check_size(array.shape[1])
    return _check_values(array, feature_names(estimator))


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


def check_weights(sample_weight: Any, n_rows: int, *, training: bool = True) -> Array | None:
    """Return the weights as floats. They are counts: a weight of 3 equals three copies."""
    if sample_weight is None:
        return None
    weights = gathered(sample_weight)
    if np.isscalar(weights):
        weights = np.full(n_rows, weights)
    weights = check_array(weights, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}; expected ({n_rows},).")
    if weights.min() < 0:
        raise ValueError("sample_weight has negative values. Weights are counts of rows.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero, so no row is left.")
    if training and weights.sum() <= 1 + 1e-9:
        raise ValueError(
            f"sample_weight sums to {weights.sum():.3g}, which is 1 sample at most. Weights are "
            "counts of rows: scale them to sum to the number of rows observed."
        )
    return weights


def check_alpha(alpha: float) -> None:
    """Refuse a rate outside (0, 1)."""
    if not (isinstance(alpha, Real) and 0 < float(alpha) < 1):
        raise ValueError(f"alpha is a rate and must lie in (0, 1), got {alpha!r}.")


def as_generator(random_state: Any) -> np.random.Generator:
    """Return a generator seeded from scikit-learn's kind of `random_state`."""
    return np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))


def feature_names(estimator: BaseEstimator) -> Sequence[Any]:
    """Return the fitted columns' names, or their positions if they had none."""
    return getattr(estimator, "feature_names_in_", range(estimator.n_features_in_))


def _check_values(X: Array, names: Sequence[Any]) -> Array:
    if X.dtype.kind not in "fiub":
        raise ValueError(f"X holds {X.dtype} values, not numbers. Convert them to numbers first.")
    with np.errstate(over="ignore", invalid="ignore"):
        if X.dtype.kind != "f" or np.isfinite(X.sum()):
            return X
    infinite = np.isinf(np.fmin.reduce(X, axis=None)) or np.isinf(np.fmax.reduce(X, axis=None))
    if infinite:
        raise ValueError(
            f"X has infinity in {listed(names, np.isinf(X).any(axis=0))}. Replace it, by NaN if "
            "the value is unknown."
        )
    return X


def _refuse_text_columns(X: Table) -> None:
    names = list(getattr(X, "columns", ()))
    text = np.array([not _holds_numbers(X[name]) for name in names])
    if text.any():
        raise ValueError(
            f"X has values that are not numbers in {listed(names, text)}. Drop or encode them, "
            "for example with a ColumnTransformer in a Pipeline."
        ) from None


def _holds_numbers(column: Any) -> bool:
    try:
        values = check_array(column, ensure_2d=False, ensure_all_finite=False, ensure_min_samples=0)
        values = values.astype(float) if values.dtype.kind == "O" else values
    except (TypeError, ValueError):
        return False
    return values.dtype.kind in "fiub"


def listed(names: Sequence[Any], marked: Any, most: int = 10) -> str:
    shown = [repr(names[i]) for i in np.flatnonzero(marked)[:most]]
    rest = f" and {marked.sum() - most} more" if marked.sum() > most else ""
    return f"column{'s' * (len(shown) > 1)} {', '.join(shown)}{rest}"
