"""Scorers that reach, through pipelines and searches, the methods that those do not forward."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.metadata_routing import MetadataRequest

from skposs._data.labels import check_labels, is_unlabeled
from skposs._data.validation import check_alpha, check_weights
from skposs._pipeline import predict_interval, predict_possibility, predict_set, unwrap
from skposs._typing import Table
from skposs.metrics._measures import (
    false_alarm_rate,
    interval_coverage,
    interval_score,
    set_coverage,
    set_size,
)


class Scorer:
    """What ``scoring=`` takes, alone or in a dict. The ``*_scorer`` functions make one.

    Call it as ``scorer(model, X, y, sample_weight=None)``; higher is better. Unlike a scorer from
    ``make_scorer``, it reaches the methods that pipelines and searches do not forward.
    """

    def __init__(self, name: str, score: Callable[..., float], alpha: float, **options: Any):
        check_alpha(alpha)
        self._name, self._score, self._options = name, score, {"alpha": alpha, **options}
        self._weight_request: bool | str | None = None

    def __call__(self, model: Any, X: Table, y: Any = None, sample_weight: Any = None) -> float:
        """Return the score of a fitted model on these rows."""
        return self._score(model, X, y, sample_weight, **self._options)

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self._options.items())
        return f"{self._name}({options})"

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether metadata routing should bring this scorer the weights.

        Parameters
        ----------
        sample_weight : bool, str or None
            Whether to take them, or the name that they are passed under. With None, as at first,
            passing weights is an error.

        Returns
        -------
        self
            The scorer.
        """
        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError(
                "set_score_request needs sklearn.set_config(enable_metadata_routing=True)."
            )
        self._weight_request = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the request that scikit-learn's routers read."""
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self._weight_request)
        return request

    def _accept_sample_weight(self) -> bool:
        # Without routing, scikit-learn asks this of every scorer in a dict.
        return True


def false_alarm_scorer(alpha: float = 0.1) -> Scorer:
    """Return a scorer of minus the false-alarm rate; every scored row counts as healthy.

    Use it to check a model. A search that maximises it alone picks the one that never alarms.

    Parameters
    ----------
    alpha : float in (0, 1), default=0.1
        The promised rate.

    Returns
    -------
    Scorer
        For ``scoring=``.
    """
    return Scorer("false_alarm_scorer", _score_false_alarms, alpha)


def coverage_scorer(alpha: float = 0.1) -> Scorer:
    """Return a scorer of coverage: of a classifier's sets, or else of the alpha-cut.

    Parameters
    ----------
    alpha : float in (0, 1), default=0.1
        The share of rows that may be missed.

    Returns
    -------
    Scorer
        For ``scoring=``. Unlabelled rows are skipped.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.model_selection import KFold, cross_val_score
    >>> from skposs import RobustProjectedGMMClassifier
    >>> from skposs.metrics import coverage_scorer
    >>> model, (X, y) = RobustProjectedGMMClassifier(random_state=0), load_wine(return_X_y=True)
    >>> folds = KFold(shuffle=True, random_state=0)
    >>> bool(cross_val_score(model, X, y, cv=folds, scoring=coverage_scorer(0.1)).mean() > 0.9)
    True
    """
    return Scorer("coverage_scorer", _score_coverage, alpha)


def set_size_scorer(alpha: float = 0.1) -> Scorer:
    """Return a scorer of minus the mean size of a classifier's sets.

    Parameters
    ----------
    alpha : float in (0, 1), default=0.1
        The share of each class's rows whose set may miss it.

    Returns
    -------
    Scorer
        For ``scoring=``.
    """
    return Scorer("set_size_scorer", _score_set_size, alpha)


def interval_coverage_scorer(alpha: float = 0.1, side: str = "both") -> Scorer:
    """Return a scorer of the share of y inside a regressor's intervals.

    Parameters
    ----------
    alpha : float in (0, 1), default=0.1
        The share of y that may fall outside.
    side : {"both", "upper", "lower"}, default="both"
        Which limits the intervals have.

    Returns
    -------
    Scorer
        For ``scoring=``.
    """
    return Scorer("interval_coverage_scorer", _score_interval_coverage, alpha, side=side)


def interval_score_scorer(alpha: float = 0.1) -> Scorer:
    """Return a scorer of minus the :func:`interval_score` of a regressor's intervals.

    Parameters
    ----------
    alpha : float in (0, 1), default=0.1
        The share of y that may fall outside.

    Returns
    -------
    Scorer
        For ``scoring=``.
    """
    return Scorer("interval_score_scorer", _score_intervals, alpha)


# A saved search refers to `Scorer` and to the next five functions by module and name.


def _score_false_alarms(
    model: Any, X: Table, y: Any = None, sample_weight: Any = None, *, alpha: float
) -> float:
    possibility = predict_possibility(model, X, y if is_regressor(model) else None)
    return -false_alarm_rate(possibility, alpha, sample_weight=sample_weight)


def _score_coverage(
    model: Any, X: Table, y: Any = None, sample_weight: Any = None, *, alpha: float
) -> float:
    if not is_classifier(model):
        return 1 + _score_false_alarms(model, X, y, sample_weight, alpha=alpha)
    sets, classifier = np.asarray(predict_set(model, X, alpha)), unwrap(model)[0]
    y = check_labels(y, len(sets))
    weights = check_weights(sample_weight, len(y))
    labelled = ~is_unlabeled(y, classifier.unlabeled)
    if not labelled.any():
        raise ValueError("No row to score has a label. Use stratified folds, or fewer.")
    weights = None if weights is None else weights[labelled]
    return set_coverage(y[labelled], sets[labelled], classifier.classes_, sample_weight=weights)


def _score_set_size(
    model: Any, X: Table, y: Any = None, sample_weight: Any = None, *, alpha: float
) -> float:
    return -set_size(predict_set(model, X, alpha), sample_weight=sample_weight)


def _score_interval_coverage(
    model: Any, X: Table, y: Any, sample_weight: Any, *, alpha: float, side: str
) -> float:
    intervals = predict_interval(model, X, alpha, side)
    return interval_coverage(y, intervals, sample_weight=sample_weight)


def _score_intervals(model: Any, X: Table, y: Any, sample_weight: Any, *, alpha: float) -> float:
    return -interval_score(y, predict_interval(model, X, alpha), alpha, sample_weight=sample_weight)
