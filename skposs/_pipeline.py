"""Calls that `Pipeline`, the searches and the other meta-estimators do not forward."""

from collections.abc import Sequence
from typing import Any

from sklearn.base import is_regressor
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.utils.validation import check_is_fitted

from skposs._data.frames import column_names, framed_like
from skposs._data.validation import feature_names
from skposs._typing import Table

# These keep one fitted `estimator_`, and hand it the rows as they are.
HAND_ON = (FixedThresholdClassifier, TunedThresholdClassifierCV, SelfTrainingClassifier)


def unwrap(model: Any, needs: str | None = None) -> tuple[Any, list[Any]]:
    """Return the estimator that answers for `model`, and the transformers on the way to it.

    `needs` names a method or attribute that the estimator must have.
    """
    check_is_fitted(model)
    steps = []
    if isinstance(model, FrozenEstimator):  # first, since it shows its estimator's attributes
        inner = model.estimator
    elif isinstance(model, Pipeline):
        inner, steps = model[-1], [step for _, step in model.steps[:-1]]
    elif isinstance(model, RFE):  # before the searches, since RFECV has cv_results_ too
        inner, steps = model.estimator_, [model]
    elif isinstance(model, HAND_ON):
        inner = model.estimator_
    elif hasattr(model, "cv_results_") and hasattr(model, "refit"):
        if not model.refit:
            raise ValueError("This search kept no best estimator. Fit it with refit=True.")
        inner = model.best_estimator_
    elif needs is None or hasattr(model, needs):
        return model, []
    else:
        raise TypeError(f"The model ends in {type(model).__name__}, which has no {needs}.")
    estimator, later = unwrap(inner, needs)
    return estimator, [step for step in steps if hasattr(step, "transform")] + later


def transformed(steps: list[Any], X: Table) -> Table:
    """Return X as it leaves these transformers."""
    for step in steps:
        X = step.transform(X)
    return X


def names_reaching(estimator: Any, steps: list[Any], X: Table) -> Sequence[Any]:
    """Return the names of the estimator's columns, though the steps hand it a bare array.

    Where a step does not say what it puts out, the columns keep their positions.
    """
    if not steps or hasattr(estimator, "feature_names_in_"):
        return feature_names(estimator)
    given = column_names(X) or []
    names = [str(name) for name in given] or None  # scikit-learn follows only text
    for step in steps:
        try:
            names = step.get_feature_names_out(
                None if hasattr(step, "feature_names_in_") else names
            )
        except AttributeError:  # also from a pipeline or union with one such step inside
            names = None
    if names is None:
        return feature_names(estimator)
    as_given = {str(name): name for name in given}
    return [as_given.get(name, name) for name in names]


def predict_possibility(model: Any, X: Table, y: Any = None, **params: Any) -> Table:
    """Call ``predict_possibility`` through pipelines, searches and frozen estimators.

    Parameters
    ----------
    model : estimator
        A fitted skposs estimator, or a ``Pipeline`` or search that ends in one, at any depth.
    X : array-like of shape (n_samples, n_features)
        Rows, as `model` takes them.
    y : array-like of shape (n_samples,), default=None
        For a regressor only: the values to judge.
    **params : dict
        Passed on, such as a regressor's `side`.

    Returns
    -------
    ndarray of shape (n_samples,) or (n_samples, n_classes)
        Possibilities, in [0, 1].

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.decomposition import PCA
    >>> from sklearn.pipeline import make_pipeline
    >>> from skposs import PossibilisticGaussian, predict_possibility
    >>> X = load_iris().data
    >>> model = make_pipeline(PCA(2), PossibilisticGaussian()).fit(X[:50])
    >>> predict_possibility(model, X[[0, 100]]) > 0.01
    array([ True, False])
    """
    estimator, steps = unwrap(model, "predict_possibility")
    if is_regressor(estimator) == (y is None):
        need = "needs y, the values to judge" if y is None else "takes no y"
        raise TypeError(f"{type(estimator).__name__}.predict_possibility {need}.")
    if y is not None:
        params["y"] = y
    return estimator.predict_possibility(transformed(steps, X), **params)


def predict_set(model: Any, X: Table, alpha: float = 0.1) -> Table:
    """Call ``predict_set`` through pipelines, searches and frozen estimators.

    Parameters
    ----------
    model : estimator
        A fitted classifier, or a ``Pipeline`` or search that ends in one, at any depth.
    X : array-like of shape (n_samples, n_features)
        Rows, as `model` takes them.
    alpha : float in (0, 1), default=0.1
        The share of each class's rows whose set may miss it.

    Returns
    -------
    ndarray of bool, of shape (n_samples, n_classes)
        Columns follow ``model.classes_``. A row of False means "none of these".
    """
    estimator, steps = unwrap(model, "predict_set")
    return estimator.predict_set(transformed(steps, X), alpha)


def predict_interval(model: Any, X: Table, alpha: float | None = None, side: str = "both") -> Table:
    """Call ``predict_interval`` through pipelines, searches and frozen estimators.

    Parameters
    ----------
    model : estimator
        A fitted ``PossibilisticRegressor``, or a ``Pipeline`` or search that ends in one.
    X : array-like of shape (n_samples, n_features)
        Rows, as `model` takes them.
    alpha : float in (0, 1), default=None
        The share of new y that may fall outside; by default the regressor's.
    side : {"both", "upper", "lower"}, default="both"
        Which limits to give. An open end is infinite.

    Returns
    -------
    ndarray of shape (n_samples, 2)
        Each row's lower and upper limit.
    """
    estimator, steps = unwrap(model, "predict_interval")
    return estimator.predict_interval(transformed(steps, X), alpha=alpha, side=side)


def explain(model: Any, X: Table, conditional: bool = True) -> Table:
    """Call ``explain`` through pipelines, searches and frozen estimators.

    Parameters
    ----------
    model : estimator
        A fitted alarm, or a ``Pipeline`` or search that ends in one, at any depth.
    X : array-like of shape (n_samples, n_features)
        Rows, as `model` takes them.
    conditional : bool, default=True
        Whether to judge each value given the rest of its row, or on its own.

    Returns
    -------
    ndarray or frame of shape (n_samples, n_features_out)
        The possibility of each value that reaches the estimator. If `X` is a frame, so is this,
        with the names that the steps give those columns, or else their positions.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from skposs import PossibilisticGaussian, explain
    >>> X = load_iris(as_frame=True).data[:50]
    >>> model = make_pipeline(StandardScaler(), PossibilisticGaussian()).fit(X)
    >>> explain(model, X[:1].assign(**{"sepal width (cm)": 9.0})).iloc[0].idxmin()
    'sepal width (cm)'
    """
    estimator, steps = unwrap(model, "explain")
    rows = transformed(steps, X)
    values = estimator.explain(rows, conditional)
    if column_names(rows) is not None:
        return values
    return framed_like(X, values, names_reaching(estimator, steps, X))
