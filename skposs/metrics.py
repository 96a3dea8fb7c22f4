"""Measures for alarms, sets and cluster probabilities, and scorers that work on pipelines."""

from functools import partial
from typing import Any, Protocol

import numpy as np
from sklearn.utils import check_array, check_consistent_length

from skposs._data.labels import check_labels, is_unlabeled
from skposs._data.validation import check_alpha
from skposs._pipeline import predict_possibility, predict_set, unwrap
from skposs._posteriors import match_clusters, posterior_distance
from skposs._typing import Array, Table

__all__ = [
    "bayes_disagreement",
    "coverage",
    "coverage_scorer",
    "false_alarm_rate",
    "false_alarm_scorer",
    "posterior_error",
    "set_coverage",
    "set_size",
    "set_size_scorer",
]


class Scorer(Protocol):
    """What ``scoring=`` takes."""

    def __call__(self, model: Any, X: Table, y: Any = None, sample_weight: Any = None) -> float:
        """Return the score; higher is better."""


def false_alarm_rate(possibility: Table, alpha: float = 0.1, *, sample_weight: Any = None) -> float:
    """Return the share of healthy rows whose possibility is below `alpha`.

    Parameters
    ----------
    possibility : array-like of shape (n_samples,)
        Possibilities of rows known to be healthy.
    alpha : float in (0, 1), default=0.1
        The promised rate.
    sample_weight : array-like of shape (n_samples,), default=None
        Counts.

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
    possibility = check_array(possibility, ensure_2d=False, input_name="possibility")
    if possibility.ndim != 1 or possibility.min() < 0 or possibility.max() > 1:
        raise ValueError(
            "possibility must be one value in [0, 1] for each row, as a possibilistic "
            "estimator's predict_possibility returns. For a classifier, use set_coverage."
        )
    return float(np.average(possibility < alpha, weights=sample_weight))


def coverage(possibility: Table, alpha: float = 0.1, *, sample_weight: Any = None) -> float:
    """Return the share of healthy rows inside the alpha-cut: one minus the false-alarm rate.

    Parameters
    ----------
    possibility : array-like of shape (n_samples,)
        Possibilities of rows known to be healthy.
    alpha : float in (0, 1), default=0.1
        The level of the cut.
    sample_weight : array-like of shape (n_samples,), default=None
        Counts.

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
        Counts.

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
    sets = check_array(sets, dtype=bool, input_name="sets")
    y_true = check_labels(y_true, len(sets))
    classes = np.unique(y_true) if classes is None else np.asarray(classes)
    if len(classes) != sets.shape[1]:
        raise ValueError(
            f"sets has {sets.shape[1]} columns but there are {len(classes)} classes. "
            "Pass classes=model.classes_."
        )
    covered = (sets & (y_true[:, None] == classes)).any(axis=1)
    return float(np.average(covered, weights=sample_weight))


def set_size(sets: Table, *, sample_weight: Any = None) -> float:
    """Return the mean number of classes in a set.

    Parameters
    ----------
    sets : array-like of bool, of shape (n_samples, n_classes)
        The output of ``predict_set``.
    sample_weight : array-like of shape (n_samples,), default=None
        Counts.

    Returns
    -------
    float
        At equal coverage, smaller is better.
    """
    sizes = check_array(sets, dtype=bool, input_name="sets").sum(axis=1)
    return float(np.average(sizes, weights=sample_weight))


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


def false_alarm_scorer(alpha: float = 0.1) -> Scorer:
    """Return a scorer of minus the false-alarm rate; every scored row counts as healthy.

    Use it to check a model. A search that maximises it alone picks the one that never alarms.

    Parameters
    ----------
    alpha : float in (0, 1), default=0.1
        The promised rate.

    Returns
    -------
    callable
        For ``scoring=``.
    """
    return partial(_score_false_alarms, alpha=alpha)


def coverage_scorer(alpha: float = 0.1) -> Scorer:
    """Return a scorer of coverage: of a classifier's sets, or of a detector's alpha-cut.

    Parameters
    ----------
    alpha : float in (0, 1), default=0.1
        The share of rows that may be missed.

    Returns
    -------
    callable
        For ``scoring=``. Unlabelled rows are skipped.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.model_selection import cross_val_score
    >>> from skposs import RobustProjectedGMMClassifier
    >>> from skposs.metrics import coverage_scorer
    >>> model, (X, y) = RobustProjectedGMMClassifier(random_state=0), load_wine(return_X_y=True)
    >>> bool(cross_val_score(model, X, y, scoring=coverage_scorer(0.1)).mean() > 0.9)
    True
    """
    return partial(_score_coverage, alpha=alpha)


def set_size_scorer(alpha: float = 0.1) -> Scorer:
    """Return a scorer of minus the mean size of a classifier's sets.

    Parameters
    ----------
    alpha : float in (0, 1), default=0.1
        The share of each class's rows whose set may miss it.

    Returns
    -------
    callable
        For ``scoring=``.
    """
    return partial(_score_set_size, alpha=alpha)


def _score_false_alarms(
    model: Any, X: Table, y: Any = None, sample_weight: Any = None, *, alpha: float
) -> float:
    return -false_alarm_rate(predict_possibility(model, X), alpha, sample_weight=sample_weight)


def _score_coverage(
    model: Any, X: Table, y: Any = None, sample_weight: Any = None, *, alpha: float
) -> float:
    estimator, X = unwrap(model, X)
    if not hasattr(estimator, "predict_set"):
        return coverage(predict_possibility(estimator, X), alpha, sample_weight=sample_weight)
    sets = np.asarray(estimator.predict_set(X, alpha))
    y = check_labels(y, len(sets))
    counts = ~is_unlabeled(y, estimator.unlabeled) * (1 if sample_weight is None else sample_weight)
    return set_coverage(y, sets, estimator.classes_, sample_weight=counts)


def _score_set_size(
    model: Any, X: Table, y: Any = None, sample_weight: Any = None, *, alpha: float
) -> float:
    return -set_size(predict_set(model, X, alpha), sample_weight=sample_weight)


def _posteriors(true_posterior: Table, posterior: Table) -> tuple[Array, Array]:
    check_consistent_length(true_posterior, posterior)
    return check_array(true_posterior, dtype=float), check_array(posterior, dtype=float)
