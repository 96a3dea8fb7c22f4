"""Class labels as codes from 0, with -1 for a row that has none."""

from typing import Any

import numpy as np
from sklearn.utils import column_or_1d, gen_batches

from skposs._data.dask_rows import gathered
from skposs._typing import Array

BATCH = 2**16


def check_labels(y: Any, n_rows: int) -> Array:
    """Return y as a vector with one label for each row."""
    y = gathered(y)
    if hasattr(y, "isna") and np.any(y.isna()):  # pandas has several kinds of empty
        y = y.astype(object).where(y.notna(), np.nan)
    # NumPy would turn the NaN or the -1 in a list of text into more text.
    mixed = isinstance(y, list | tuple) and len({isinstance(label, str) for label in y}) > 1
    y = np.asarray(y, dtype=object if mixed else None)
    if y.ndim != 1:
        y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n_rows} and {len(y)}.")
    return y


def is_unlabeled(y: Array, unlabeled: Any) -> Array:
    """Mark the labels that equal `unlabeled`; NaN stands for any empty cell."""
    if unlabeled is None:
        return np.zeros(len(y), bool)
    if unlabeled != unlabeled:
        return _is_empty(y)
    return (y == unlabeled) | (y == str(unlabeled) if y.dtype.kind in "OU" else False)


def encode_labels(y: Array, weights: Array | None, unlabeled: Any) -> tuple[Array, Array]:
    """Return the sorted classes that have any weight, and each row's code."""
    labelled = ~is_unlabeled(y, unlabeled)
    if (_is_empty(y) & labelled).any():
        raise ValueError(
            "y has empty cells (NaN). Drop those rows, or pass unlabeled=np.nan to use them "
            "without a label."
        )
    parts = list(gen_batches(len(y), BATCH))  # so that no temporary is as large as y
    try:
        counted = labelled if weights is None else labelled & (weights > 0)
        classes = np.unique(np.concatenate([np.unique(y[part][counted[part]]) for part in parts]))
    except TypeError:
        raise ValueError("y mixes text and numbers. Give every label the same type.") from None
    if classes.dtype.kind == "O" and not all(isinstance(label, str) for label in classes):
        if labelled.all():
            raise ValueError("Unknown label type: y has dtype object. Convert it to int or str.")
        classes = np.array(classes.tolist())
    if classes.dtype.kind == "f" and (
        np.isinf(classes).any() or (classes != classes.round()).any()
    ):
        raise ValueError("Unknown label type: y is continuous or has infinity; it needs classes.")
    if len(classes) < 2:
        raise ValueError(
            f"y has {len(classes)} class among its labelled rows; at least 2 classes are needed. "
            "To model one class, use PossibilisticGMM."
        )
    codes = np.full(len(y), -1, np.int16 if len(classes) < 2**15 else int)
    for part in parts:
        known = y[part][counted[part]]
        codes[part][counted[part]] = np.searchsorted(classes, known)
    return classes, codes


def _is_empty(y: Array) -> Array:
    return (y != y) | np.equal(y, np.array(None)) if y.dtype.kind == "O" else y != y
