"""The classifier."""

from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin

from skposs._base import COUNT_OR_AUTO, Interval, StrOptions
from skposs._classes.fit import fit_classifier
from skposs._classes.rule import ClassRule
from skposs._data.block import Block
from skposs._data.dask_rows import gathered, rows_of
from skposs._data.labels import check_labels, encode_labels, is_unlabeled
from skposs._data.validation import (
    as_generator,
    check_alpha,
    check_size,
    check_table,
    check_weights,
)
from skposs._projected.base import ProjectedMixture
from skposs._typing import Array, Table


class RobustProjectedGMMClassifier(ClassifierMixin, ProjectedMixture):
    """Classify despite junk rows, wrong labels and missing labels; say "none of these".

    This is the model and the EM of :class:`RobustProjectedGMM`, with each label as a prior on its
    row's component. Whatever is left at "auto" is chosen inside `fit`, by the likelihood of
    held-out labels, and the result is one model with one subspace.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        Gaussians in each class; "auto" tries up to 3. A class gets at most one for every two
        distinct labelled rows.
    n_directions : int, "auto" or None, default="auto"
        The size of the subspace in which classes differ. None is the original space.
    covariance_type : {"auto", "tied", "full", "diag"}, default="auto"
        One covariance for all components, one each, or one each that is diagonal (in the
        subspace's coordinates if there is one).
    shrinkage : float in [0, 1] or "auto", default="auto"
        The share of each covariance that is replaced by a common diagonal one.
    noise : bool, default=True
        Whether to model junk rows and heavy tails.
    label_noise : bool, default=True
        Whether training labels may be wrong.
    unlabeled : label or None, default=None
        Rows with this label, which may be NaN, take part without one. By default every value,
        -1 included, is a class.
    max_iter : int, default=200
        The most EM iterations for the chosen model.
    tol : float, default=1e-3
        EM stops when the mean log-likelihood of a row moves by less.
    random_state : int, RandomState or None, default=None
        Seeds the folds and the sample of a large table.
    n_jobs : int or None, default=None
        Threads over blocks of rows; -1 uses every core. Results do not depend on it.
    verbose : bool, default=False
        Show a progress bar. Needs the ``progress`` extra.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    outlier_proba_ : ndarray of shape (n_samples,)
        The probability that each training row is junk.
    label_error_proba_ : ndarray of shape (n_samples,)
        The probability that it is no junk but has a wrong label; 0 if it has none.
    n_directions_ : int
        The size of the subspace.
    components_ : ndarray of shape (n_directions, n_features)
        Its directions, the most separating first.
    center_ : ndarray of shape (n_features,)
        The mean of the rows that are not junk.
    n_components_ : ndarray of shape (n_classes,)
        Gaussians in each class. The next three attributes list them class by class.
    weights_ : ndarray of shape (n_gaussians,)
        Each Gaussian's share of the rows that are not junk.
    means_ : ndarray of shape (n_gaussians, n_features)
        Their means.
    covariances_ : ndarray of shape (n_gaussians, n_features, n_features)
        Their Student scale matrices, which are covariances when `dof_` is large.
    covariance_type_ : str
        The structure of the covariances.
    shrinkage_ : float
        Their shrinkage.
    dof_ : float
        The degrees of freedom, from 4 to 1000; infinite with ``noise=False``.
    noise_weight_ : float
        The share of junk rows.
    selection_results_ : dict of ndarray
        One entry for each candidate, best first, ready for ``pandas.DataFrame``.
    n_iter_ : int
        EM iterations of the last run, on all rows.
    converged_ : bool
        Whether that run converged.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in,)
        Their names, if `X` had any.

    See Also
    --------
    RobustProjectedGMM : The same model, without labels.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skposs import RobustProjectedGMMClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> y[0] = 2
    >>> model = RobustProjectedGMMClassifier(random_state=0).fit(X, y)
    >>> int(model.label_error_proba_.argmax())
    0
    >>> model.predict_set([X[1], [9.0, 9.0, 1.0, 3.0]], alpha=0.05)
    array([[ True, False, False],
           [False, False, False]])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **ProjectedMixture._parameter_constraints,
        "n_components": COUNT_OR_AUTO,
        "shrinkage": [Interval(Real, 0, 1, closed="both"), StrOptions({"auto"})],
        "label_noise": ["boolean"],
        "unlabeled": [Real, str, "boolean", None],
    }

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        n_directions: int | str | None = "auto",
        covariance_type: str = "auto",
        shrinkage: float | str = "auto",
        noise: bool = True,
        label_noise: bool = True,
        unlabeled: Any = None,
        max_iter: int = 200,
        tol: float = 1e-3,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ):
        self.n_components = n_components
        self.n_directions = n_directions
        self.covariance_type = covariance_type
        self.shrinkage = shrinkage
        self.noise = noise
        self.label_noise = label_noise
        self.unlabeled = unlabeled
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Table, y: Any = None, sample_weight: Any = None) -> Self:
        """Choose a structure, fit it, and calibrate its probabilities and sets.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Counts: a weight of 3 equals three copies of the row.

        Returns
        -------
        self
            The fitted estimator.
        """
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. "
                "To find groups without labels, use RobustProjectedGMM."
            )
        with self._fitting() as training_rows:
            X = check_table(self, X, reset=True)
            weights = check_weights(sample_weight, X.shape[0])
            y = check_labels(y, X.shape[0])
            self.classes_, codes = encode_labels(y, weights, self.unlabeled)
            n_components = None if self.n_components == "auto" else int(self.n_components)
            check_size(X.shape[1], len(self.classes_) * (n_components or 1))
            family, rows = self._family(), training_rows(X, weights, codes)
            found = fit_classifier(
                rows,
                n_components,
                family,
                None if self.shrinkage == "auto" else float(self.shrinkage),
                bool(self.label_noise),
                as_generator(self.random_state),
                max_iter=self.max_iter,
                tol=self.tol,
            )
            self._store(found.fit, rows.columns, np.arange(len(found.rule.owners)))
            self._rule, self._ranks, self.selection_results_ = found.rule, found.ranks, found.table
            self.n_components_ = np.bincount(found.rule.owners)
            self.shrinkage_ = float(found.table["shrinkage"][0])
            given = rows_of(X)(X, self._columns, labels=codes, n_jobs=self.n_jobs)
            self.outlier_proba_, self.label_error_proba_ = given.map(self._rule.doubts).T
            self._report_convergence(found.fit)
        return self

    def predict(self, X: Table) -> Table:
        """Return the most probable class of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels.
        """
        rows = self._rows(X)
        return rows.map(partial(_labels, self._rule, self.classes_))

    def predict_proba(self, X: Table) -> Table:
        """Return each class's probability, calibrated on held-out labels.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Rows sum to 1. Far from every class they are unsure.
        """
        rows = self._rows(X)
        return rows.map(self._rule.proba)

    def predict_log_proba(self, X: Table) -> Table:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Finite log-probabilities.
        """
        rows = self._rows(X)
        return rows.map(self._rule.log_proba)

    def predict_possibility(self, X: Table) -> Table:
        """Return how possible each class is for each row.

        This is a p-value. It is low if the row is farther from the class in the full space, or
        more like another class, than the class's own held-out rows were.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Values in [0, 1], which need not sum to 1.
        """
        rows = self._rows(X)
        return rows.map(partial(self._ranks.possibility, self._rule, self._columns))

    def predict_set(self, X: Table, alpha: float = 0.1) -> Table:
        """Return the classes whose possibility is at least `alpha`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows.
        alpha : float in (0, 1), default=0.1
            The share of each class's rows whose set may miss it.

        Returns
        -------
        ndarray of bool, of shape (n_samples, n_classes)
            Columns follow `classes_`. A row of False means "none of these".
        """
        check_alpha(alpha)
        return self.predict_possibility(X) >= alpha

    def score(self, X: Table, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the rows that have a label.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows.
        y : array-like of shape (n_samples,)
            Their labels; those equal to `unlabeled` are skipped.
        sample_weight : array-like of shape (n_samples,), default=None
            Counts.

        Returns
        -------
        float
            The weighted share of right answers.
        """
        predicted = gathered(self.predict(X))
        y = check_labels(y, len(predicted))
        weights = check_weights(sample_weight, len(y), training=False)
        scored = ~is_unlabeled(y, self.unlabeled) * (1.0 if weights is None else weights)
        if not scored.any():
            raise ValueError("No row to score has a label. Use stratified folds, or fewer.")
        return float(np.average(predicted == y, weights=scored))


def _labels(rule: ClassRule, classes: Array, block: Block) -> Array:
    return classes[rule.best_class(block)]
