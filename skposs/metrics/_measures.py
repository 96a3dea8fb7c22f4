"""Measures of alarms, sets, intervals and clusters, from their arrays."""

from typing import Any

import numpy as np
from sklearn.utils import check_array, check_consistent_length, column_or_1d

from skposs._data.labels import check_label_type, check_labels, is_unlabeled
from skposs._data.validation import check_alpha, check_weights
from skposs._posteriors import match_clusters, posterior_distance
from skposs._typing import Array, Table


def false_alarm_rate(possibility: Table, alpha: float = 0.1, *, sample_weight: Any = None) -> float:
    """Return the share of healthy rows whose possibility is below `alpha`.

    Parameters
    ----------
    possibility : array-like of shape (n_samples,)
        Possibilities of rows known to be healthy.
    alpha : float in (0, 1), default=0.1
        The promised rate.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the rows.

    Returns
    -------
    float
        The observed rate.

    Examples
    --------
    >>> from skposs.metrics import false_alarm_rate
    >>> false_alarm_rate([0.9, 0.4, 0.02, 0.3], alpha=0.05)
    0.25
    """
    check_alpha(alpha)
    values = check_array(possibility, ensure_2d=False, input_name="possibility")
    if values.ndim != 1 or values.dtype == bool or values.min() < 0 or values.max() > 1:
        raise ValueError(
            "possibility must be one number in [0, 1] for each row, as a possibilistic "
            "estimator's predict_possibility returns. For a classifier, use set_coverage."
        )
    return _mean(values < alpha, sample_weight)


def coverage(possibility: Table, alpha: float = 0.1, *, sample_weight: Any = None) -> float:
    """Return the share of healthy rows inside the alpha-cut: one minus the false-alarm rate.

    Parameters
    ----------
    possibility : array-like of shape (n_samples,)
        Possibilities of rows known to be healthy.
    alpha : float in (0, 1), default=0.1
        The level of the cut.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the rows.

    Returns
    -------
    float
        At least 1 - alpha if the promise holds.
    """
    return 1 - false_alarm_rate(possibility, alpha, sample_weight=sample_weight)


def set_coverage(
    y_true: Any, sets: Table, classes: Any = None, *, sample_weight: Any = None
) -> float:
    """Return the share of rows whose set holds their true class.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True labels. One that is not among `classes` counts as a miss.
    sets : array-like of bool, of shape (n_samples, n_classes)
        The output of ``predict_set``.
    classes : array-like of shape (n_classes,), default=None
        The model's ``classes_``; by default the sorted labels of `y_true`.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the rows.

    Returns
    -------
    float
        The coverage.

    Examples
    --------
    >>> from skposs.metrics import set_coverage
    >>> set_coverage(["a", "b"], [[True, True], [True, False]])
    0.5
    """
    sets = _check_sets(sets)
    y_true = check_labels(y_true, len(sets))
    if is_unlabeled(y_true, np.nan).any():
        raise ValueError("y_true has empty cells. Leave out the rows that have no label.")
    classes = np.unique(y_true) if classes is None else np.asarray(classes)
    if len(classes) != sets.shape[1]:
        raise ValueError(
            f"sets has {sets.shape[1]} columns but there are {len(classes)} classes. "
            "Pass classes=model.classes_."
        )
    check_label_type(y_true, classes)
    return _mean((sets & (y_true[:, None] == classes)).any(axis=1), sample_weight)


def set_size(sets: Table, *, sample_weight: Any = None) -> float:
    """Return the mean number of classes in a set.

    Parameters
    ----------
    sets : array-like of bool, of shape (n_samples, n_classes)
        The output of ``predict_set``.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the rows.

    Returns
    -------
    float
        At equal coverage, smaller is better.
    """
    return _mean(_check_sets(sets).sum(axis=1), sample_weight)


def interval_coverage(y_true: Any, intervals: Table, *, sample_weight: Any = None) -> float:
    """Return the share of rows whose interval holds their true value, ends included.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True values.
    intervals : array-like of shape (n_samples, 2)
        The output of ``predict_interval``. An end may be infinite.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the rows.

    Returns
    -------
    float
        The coverage.

    Examples
    --------
    >>> from skposs.metrics import interval_coverage
    >>> interval_coverage([1, 5], [[0, 2], [0, 4]])
    0.5
    """
    y, low, high = _check_intervals(y_true, intervals)
    return _mean((low <= y) & (y <= high), sample_weight)


def interval_score(
    y_true: Any, intervals: Table, alpha: float = 0.1, *, sample_weight: Any = None
) -> float:
    """Return Winkler's score: the mean of the width plus ``2 / alpha`` times the miss.

    The miss is the distance from the true value to its interval. In expectation the score is least
    for the true ``alpha / 2`` and ``1 - alpha / 2`` quantiles, so a search can minimise it.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True values.
    intervals : array-like of shape (n_samples, 2)
        The output of ``predict_interval``. An infinite end gives an infinite score; judge
        one-sided limits by ``sklearn.metrics.mean_pinball_loss``.
    alpha : float in (0, 1), default=0.1
        The level that the intervals were made for.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the rows.

    Returns
    -------
    float
        In the units of y; lower is better.

    Examples
    --------
    >>> from skposs.metrics import interval_score
    >>> interval_score([1, 5], [[0, 2], [0, 4]], alpha=0.1)
    13.0
    """
    check_alpha(alpha)
    y, low, high = _check_intervals(y_true, intervals)
    miss = np.abs(y - y.clip(low, high))
    return _mean(high - low + 2 / alpha * miss, sample_weight)


def posterior_error(true_posterior: Table, posterior: Table) -> float:
    """Return the mean distance between true and estimated cluster probabilities.

    This is Jakimauskas's first measure, scaled to [0, 1]: half the sum of absolute differences
    in a row, averaged over the rows, with the clusters paired so as to make it least.

    Parameters
    ----------
    true_posterior : array-like of shape (n_samples, n_true_clusters)
        The true probabilities.
    posterior : array-like of shape (n_samples, n_clusters)
        The estimated ones, with their columns in any order.

    Returns
    -------
    float
        0 for a perfect estimate.

    Examples
    --------
    >>> from skposs.metrics import posterior_error
    >>> posterior_error([[1, 0], [0, 1]], [[0, 1], [0.5, 0.5]])
    0.25
    """
    return posterior_distance(*_posteriors(true_posterior, posterior))


def bayes_disagreement(true_posterior: Table, posterior: Table) -> float:
    """Return the share of rows whose best cluster is not the one that the true model picks.

    This is Jakimauskas's second measure. Clusters are paired as in `posterior_error`.

    Parameters
    ----------
    true_posterior : array-like of shape (n_samples, n_true_clusters)
        The true probabilities.
    posterior : array-like of shape (n_samples, n_clusters)
        The estimated ones, with their columns in any order.

    Returns
    -------
    float
        0 if the two always agree.
    """
    truth, estimate = _posteriors(true_posterior, posterior)
    true_columns, columns, _ = match_clusters(truth, estimate)
    partner = np.full(truth.shape[1], -1)
    partner[true_columns] = columns
    return float(np.mean(partner[truth.argmax(axis=1)] != estimate.argmax(axis=1)))


def _mean(values: Array, sample_weight: Any) -> float:
    weights = check_weights(sample_weight, len(values))
    if weights is None:
        return float(values.mean())
    counted = weights > 0  # a row of weight 0 is absent, even if its value is infinite
    return float(np.average(values[counted], weights=weights[counted]))


def _check_sets(sets: Table) -> Array:
    values = check_array(sets, input_name="sets")
    if not np.isin(values, (0, 1)).all():
        raise ValueError(
            "sets must hold True and False, as predict_set returns. To make sets from "
            "possibilities, pass possibility >= alpha."
        )
    return values.astype(bool)


def _check_intervals(y_true: Any, intervals: Table) -> tuple[Array, Array, Array]:
    """Return y, the lower ends and the upper ends."""
    ends = check_array(intervals, dtype=float, ensure_2d=False, ensure_all_finite=False)
    if ends.shape[1:] != (2,) or not (ends[:, 0] <= ends[:, 1]).all():
        raise ValueError(
            "intervals must hold a (low, high) for each row, with low <= high and no NaN, as "
            "predict_interval returns."
        )
    y = column_or_1d(check_array(y_true, dtype=float, ensure_2d=False, input_name="y_true"))
    check_consistent_length(y, ends)
    return y, ends[:, 0], ends[:, 1]


def _posteriors(true_posterior: Table, posterior: Table) -> tuple[Array, Array]:
    check_consistent_length(true_posterior, posterior)
    truth, estimate = check_array(true_posterior, dtype=float), check_array(posterior, dtype=float)
    for name, table in (("true_posterior", truth), ("posterior", estimate)):
        # The tolerance admits a table that was printed with two decimals.
        if table.min() < 0 or not np.allclose(table.sum(axis=1), 1, atol=0.005 * table.shape[1]):
            raise ValueError(f"Each row of {name} must hold probabilities that sum to 1.")
    return truth, estimate
