"""The one place that knows containers: their numbers, their column names, and labelled outputs.

No frame library is imported: a frame can only come from one that the user has imported.
"""

import sys
from collections import Counter
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array

from skposs._data.dask_rows import frame_of_chunks
from skposs._typing import Array, Table

# A sparse matrix is made dense, which then takes 800 MB at most.
MAX_SPARSE_CELLS = 100_000_000


def unwrapped(X: Table) -> Table:
    """Turn a lazy polars frame or an xarray object into a frame, or else into its array."""
    if _is(X, "polars", "LazyFrame"):
        return X.collect()
    if _is(X, "xarray", "Dataset"):
        return X.to_dask_dataframe()[list(X)] if X.chunks else X.to_dataframe()[list(X)]
    if _is(X, "xarray", "DataArray"):
        if X.ndim != 2 or (X.chunks and X.dims[1] not in X.coords):
            return X.data
        return frame_of_chunks(X.data, list(X.indexes[X.dims[1]])) if X.chunks else X.to_pandas()
    return X


def column_names(X: Table) -> list[Any] | None:
    """Return what a frame calls its columns, whatever their type; None for an array."""
    X = unwrapped(X)
    if _is(X, "pyarrow", "Table") or _is(X, "pyarrow", "RecordBatch"):
        return list(X.column_names)
    if _is(X, "pandas", "DataFrame") or _is(X, "dask.dataframe", "DataFrame"):
        return X.columns.tolist()
    return X.columns if _is(X, "polars", "DataFrame") else None


def column_position(names: Sequence[Any], feature: Any) -> int:
    """Return where the column `feature` is. An integer is a position, unless it is a name."""
    names, p = list(names), len(names)
    if feature in names:
        return names.index(feature)
    if isinstance(feature, Integral) and -p <= int(feature) < p:
        return int(feature) % p
    known = "" if names == list(range(p)) else f" or one of {names}"
    raise ValueError(f"feature must be a position below {p}{known}; got {feature!r}.")


def as_numbers(X: Table) -> Array:
    """Return a table as a real array (n, p) with NaN in its empty cells; copy only if need be."""
    X = unwrapped(X)
    names = column_names(X)
    if names is not None:
        X = _frame_values(X, names)
    elif issparse(X):
        X = _dense(X)
    elif np.ma.isMaskedArray(X):
        X = np.where(np.ma.getmaskarray(X), np.nan, X.data)
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        return X  # as scikit-learn would, in more time than a prediction takes
    X = _without_objects(check_array(X, dtype=None, ensure_all_finite=False, input_name="X"))
    if X.dtype.kind not in "fiub":
        raise ValueError(f"X holds {X.dtype} values, not numbers. Convert them to numbers first.")
    return X


def framed_like(
    X: Table, values: Table, names: Sequence[Any] | None = None, index: bool = True
) -> Table:
    """Return `values` (m, q) as a frame of X's kind; as they are if X is no frame.

    The columns get `names`, by default X's. The rows get X's index if `index` and m is its length.
    """
    X = unwrapped(X)
    own = column_names(X)
    if own is None:
        return values
    if _is(X, "dask.dataframe", "DataFrame") and not isinstance(values, np.ndarray):
        return frame_of_chunks(values, own if names is None else names, X if index else None)
    if _is(X, "pandas", "DataFrame") or _is(X, "dask.dataframe", "DataFrame"):
        index = index and _is(X, "pandas", "DataFrame") and len(values) == len(X)
        columns = X.columns if names is None else list(names)
        return sys.modules["pandas"].DataFrame(values, X.index if index else None, columns)
    columns = dict(zip(map(str, own if names is None else names), values.T, strict=True))
    return X.from_pydict(columns) if hasattr(X, "from_pydict") else type(X)(columns)


def listed(names: Sequence[Any], marked: Any, most: int = 10) -> str:
    """Name the marked columns in a message."""
    shown = [repr(names[i]) for i in np.flatnonzero(marked)[:most]]
    rest = f" and {marked.sum() - most} more" if marked.sum() > most else ""
    return f"column{'s' * (len(shown) > 1)} {', '.join(shown)}{rest}"


def refuse_repeats(names: Sequence[Any]) -> None:
    """Refuse a frame in which a name does not tell which column is meant."""
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"X has duplicate column names: {repeated}. Rename or drop the repeats.")


def _is(X: Table, module: str, kind: str) -> bool:
    return isinstance(X, getattr(sys.modules.get(module), kind, ()))


def _frame_values(X: Table, names: list[Any]) -> Array:
    refuse_repeats(names)
    if not names:
        return np.empty((len(X), 0))
    if _is(X, "pandas", "DataFrame"):
        dtypes = set(X.dtypes)
        if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
            return X.to_numpy(np.result_type(*dtypes))
    # One at a time: converted whole, a frame may turn its dates into numbers.
    columns = [_column_values(X[name]) for name in names]
    numeric = [column for column in columns if column is not None]
    if len(numeric) < len(columns):
        wrong = np.array([column is None for column in columns])
        raise ValueError(
            f"X has values that are not numbers in {listed(names, wrong)}. Drop or encode them, "
            "for example with a ColumnTransformer in a Pipeline."
        )
    return np.array(numeric).T


def _column_values(column: Any) -> Array | None:
    """Return a frame's column as real numbers; None if it holds anything else."""
    try:
        values = _without_objects(np.asarray(column))
    except (TypeError, ValueError):
        return None
    return values if values.ndim == 1 and values.dtype.kind in "fiub" else None


def _without_objects(values: Array) -> Array:
    """Turn Python objects into floats, and None or pandas' NA into NaN."""
    if values.dtype.kind != "O":
        return values
    if "pandas" in sys.modules:
        values = np.where(sys.modules["pandas"].isna(values), np.nan, values)
    return values.astype(float)


def _dense(X: Table) -> Array:
    if np.prod(X.shape, dtype=float) > MAX_SPARSE_CELLS:
        raise ValueError(
            f"X is a sparse matrix of shape {X.shape}, and the limit is {MAX_SPARSE_CELLS:,} cells "
            "because it is made dense. Reduce its columns first, for example with TruncatedSVD."
        )
    return X.toarray()
