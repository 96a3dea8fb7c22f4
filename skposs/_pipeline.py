"""Calls that `Pipeline` and the searches do not forward."""

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skposs._typing import Table


def unwrap(model: Any, X: Table) -> tuple[Any, Table]:
    """Return the estimator inside any pipelines and searches, and X, if any, as it gets there."""
    check_is_fitted(model)
    if isinstance(model, Pipeline):
        transformers = [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
        for transformer in transformers if X is not None else ():
            X = transformer.transform(X)
        return unwrap(model[-1], X)
    if hasattr(model, "cv_results_"):
        if not hasattr(model, "best_estimator_"):
            raise ValueError("This search kept no best estimator. Fit it with refit=True.")
        return unwrap(model.best_estimator_, X)
    return model, X


def predict_possibility(model: Any, X: Table) -> Table:
    """Call ``predict_possibility`` through pipelines and searches.

    Parameters
    ----------
    model : estimator
        A fitted skposs estimator, or a ``Pipeline`` or search that ends in one, at any depth.
    X : array-like of shape (n_samples, n_features)
        Rows, as `model` takes them.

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
    return _call(model, "predict_possibility", X)


def predict_set(model: Any, X: Table, alpha: float = 0.1) -> Table:
    """Call ``predict_set`` through pipelines and searches.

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
    return _call(model, "predict_set", X, alpha)


def _call(model: Any, method: str, X: Table, *args: Any) -> Table:
    estimator, X = unwrap(model, X)
    if not hasattr(estimator, method):
        raise TypeError(f"The model ends in {type(estimator).__name__}, which has no {method}.")
    return getattr(estimator, method)(X, *args)
