"""Class labels as codes from 0, with -1 for a row that has none."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d, gen_batches

from skposs._data.dask_rows import gathered
from skposs._typing import Array

BATCH = 2**16


def check_labels(y: Any, n_rows: int) -> Array:
    """Return y as a vector with one label for each row."""
    y = gathered(y)
    empty = np.asarray(y.isna()) if hasattr(y, "isna") else np.ma.getmask(y)
    if empty.any():  # pandas has several kinds of empty
        y = np.where(empty, np.nan, np.asarray(y.astype(object)))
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


def check_label_type(y: Array, classes: Array) -> None:
    """Refuse text beside classes that are numbers, and the reverse: no label could ever match."""
    kinds = [_kinds(labels) for labels in (y, classes)]
    if kinds[0] - kinds[1]:
        given, fitted = (" and ".join(sorted(each)) for each in kinds)
        raise ValueError(
            f"The labels are {given}, but the classes are {fitted}: {classes[:5].tolist()}. "
            "Pass labels of the type that was used in fit."
        )


def encode_labels(y: Array, weights: Array | None, unlabeled: Any) -> tuple[Array, Array, Array]:
    """Return the sorted classes, a mask of those that have weight, and each row's code in those."""
    labelled = ~is_unlabeled(y, unlabeled)
    if unlabeled is not None and labelled.all():
        warnings.warn(
            f"unlabeled={unlabeled!r} is not among the labels, so every row counts as labelled. "
            "If y was encoded on its way here, as by Bagging or Voting, the marker has become a "
            "class: fit this estimator directly. If all rows have labels, pass unlabeled=None.",
            stacklevel=3,
        )
    if (_is_empty(y) & labelled).any():
        raise ValueError(
            "y has empty cells (NaN). Drop those rows, or pass unlabeled=np.nan to use them "
            "without a label."
        )
    parts = list(gen_batches(len(y), BATCH))  # so that no temporary is as large as y
    try:
        classes = np.unique(np.concatenate([np.unique(y[part][labelled[part]]) for part in parts]))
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
    codes = np.full(len(y), -1, np.int16 if len(classes) < 2**15 else int)
    for part in parts:
        codes[part][labelled[part]] = np.searchsorted(classes, y[part][labelled[part]])
    present = np.ones(len(classes), bool)
    if weights is not None:
        present = np.bincount(codes + 1, weights, len(classes) + 1)[1:] > 0
        renumbered = np.where(present, np.cumsum(present) - 1, -1)
        codes = np.append(renumbered, -1).astype(codes.dtype)[codes]
    if present.sum() < 2:
        raise ValueError(
            f"y has {present.sum()} class among its labelled rows with weight; at least 2 classes "
            "are needed. To model one class, use PossibilisticGMM."
        )
    return classes, present, codes


def _kinds(labels: Array) -> set[str]:
    types = set(map(type, labels if labels.dtype.kind == "O" else labels[:1]))
    return {"text" if issubclass(each, str | bytes) else "numbers" for each in types}


def _is_empty(y: Array) -> Array:
    return (y != y) | np.equal(y, np.array(None)) if y.dtype.kind == "O" else y != y
