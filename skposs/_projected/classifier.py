"""The classifier."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import compute_class_weight

from skposs._base import COUNT_OR_AUTO, Interval, StrOptions
from skposs._calibration.rarity import Rarity
from skposs._classes.fit import fit_classifier
from skposs._classes.rule import ClassRule
from skposs._classes.runs import find_runs
from skposs._classes.selection import Options
from skposs._classes.sets import ClassRanks
from skposs._classes.wild import Fences
from skposs._data.block import Block
from skposs._data.dask_rows import gathered, rows_of
from skposs._data.labels import check_label_type, check_labels, encode_labels, is_unlabeled
from skposs._data.splits import check_groups
from skposs._data.validation import (
    as_generator,
    check_alpha,
    check_size,
    check_table,
    check_weights,
)
from skposs._mixture.model import Mixture
from skposs._projected.base import ProjectedMixture, breaks_a_relation
from skposs._typing import Array, Table


class RobustProjectedGMMClassifier(ClassifierMixin, ProjectedMixture):
    """Classify despite junk rows, wrong labels and missing labels; say "none of these".

    This is the mixture of :class:`RobustProjectedGMM`, with components that belong to classes.
    Whatever is left at "auto" is chosen inside `fit`, by the likelihood of held-out labels, and
    the result is one model with one subspace. A row with empty cells, or with a wild one such as
    -999, is judged on its other cells.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        Components in each class; "auto" tries 1, 3, 9 and so on, up to 200 in all, and past 3
        may keep three such sets together. A class gets at most one for every two distinct rows.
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
    class_weight : dict, "balanced" or None, default=None
        Multiplies each class's probability, and so moves `predict`; "balanced" makes all classes
        equally likely beforehand. The fit, the possibilities and the sets do not change.
    unlabeled : label or None, default=None
        Rows with this label, which may be NaN, take part without one. By default every value,
        -1 included, is a class.
    max_iter : int, default=200
        The most EM iterations for the chosen model.
    tol : float, default=1e-3
        EM stops when the mean log-likelihood of a row moves by less; on a wide table, of a cell.
    random_state : int, RandomState or None, default=None
        Seeds the folds, k-means and the sample of a large table.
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
    label_confusion_ : ndarray of shape (n_classes, n_classes)
        Entry (i, j) is the probability that a row of true class i was given the label j. Overlap
        between classes does not count.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share in the separation of the components, whatever its units.
    n_directions_ : int
        The size of the subspace.
    components_ : ndarray of shape (n_directions, n_features)
        Its directions, the most separating first.
    center_ : ndarray of shape (n_features,)
        The mean of the rows that are not junk.
    n_components_ : ndarray of shape (n_classes,)
        Components in each class. The next three attributes list them class by class.
    weights_ : ndarray of shape (n_all_components,)
        Each component's share of the rows that are not junk.
    means_ : ndarray of shape (n_all_components, n_features)
        Their means.
    covariances_ : ndarray of shape (n_all_components, n_features, n_features)
        Their Student scale matrices, which are covariances when `dof_` is large.
    covariance_type_ : str
        The structure of the covariances.
    shrinkage_ : float
        Their shrinkage.
    dof_ : float
        The degrees of freedom, at most 10; infinite with ``noise=False``.
    noise_weight_ : float
        The share of junk rows.
    selection_results_ : dict of ndarray
        One entry for each candidate, the chosen one first, ready for ``pandas.DataFrame``.
    n_iter_ : int
        EM iterations of the last run, on all rows; 1 if the table is small and its start is kept.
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
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "unlabeled": [Real, str, "boolean", None],
    }

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        n_directions: int | str | None = "auto",
        covariance_type: str = "auto",
        shrinkage: float | str = "auto",
        noise: bool = True,
        label_noise: bool = True,
        class_weight: dict[Any, float] | str | None = None,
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
        self.class_weight = class_weight
        self.unlabeled = unlabeled
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Table, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose a structure, fit it, and calibrate its probabilities and sets.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Whole numbers are counts: a weight of 3 equals three copies of the row. Any other
            weights are relative.
        groups : array-like of shape (n_samples,), default=None
            The subject or batch of each row. The inner folds keep a group together, so that
            probabilities and sets hold for new groups. By default they keep together any runs
            of adjacent rows that are nearly copies.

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
            self.classes_, self._present, codes = encode_labels(y, weights, self.unlabeled)
            options, class_weights = self._options(), self._given_class_weights()
            units = find_runs(X, codes) if groups is None else check_groups(groups, len(y))
            if groups is not None and units is not None and not units.any():
                raise ValueError("groups names one group, which cannot show how groups differ.")
            rows = training_rows(X, weights, codes, units=units)
            rng = as_generator(self.random_state)
            found = fit_classifier(rows, options, rng, max_iter=self.max_iter, tol=self.tol)

            rule = self._rule = found.rule
            self._ranks, self.selection_results_ = found.ranks, found.table
            self._class_weights = (
                1 / rule.shares if self.class_weight == "balanced" else class_weights
            )
            self._store(found.fit, rows.columns, np.arange(len(rule.owners)))
            self.n_components_ = _for_all_classes(self._present, np.bincount(rule.owners))
            self.shrinkage_ = float(found.fit.structure.shrinkage)
            self.label_confusion_ = np.eye(len(self.classes_))
            self.label_confusion_[np.ix_(self._present, self._present)] = rule.link.confusion
            given = rows_of(X)(X, self._columns, labels=codes, n_jobs=self.n_jobs)
            self.outlier_proba_, self.label_error_proba_ = given.map(found.review).T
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
        return rows.map(partial(_labels, self._proba_of_blocks(), self.classes_))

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
        return rows.map(self._proba_of_blocks())

    def predict_log_proba(self, X: Table) -> Table:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Log-probabilities, which are finite for every class that has weight.
        """
        rows = self._rows(X)
        return rows.map(partial(_log_proba, self._proba_of_blocks()))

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
        return rows.map(partial(_possibility, self._ranks, self._rule, self._present))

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
            Each row's weight.

        Returns
        -------
        float
            The weighted share of right answers.
        """
        predicted = gathered(self.predict(X))
        y = check_labels(y, len(predicted))
        weights = check_weights(sample_weight, len(y))
        labelled = ~is_unlabeled(y, self.unlabeled)
        check_label_type(y[labelled], self.classes_)
        scored = labelled * (1.0 if weights is None else weights)
        if not scored.any():
            raise ValueError("No row to score has a label. Use stratified folds, or fewer.")
        return float(np.average(predicted == y, weights=scored))

    def _coordinates(self) -> Callable[[Block], Array]:
        return partial(_without_codes, self._rule.fences, super()._coordinates())

    def _owners(self) -> Array:
        return self._rule.owners

    def _noise_test(self) -> Callable[[Block], Array]:
        return partial(_noise_proba, self._mixture, self._rule, self._ranks.rarity)

    def _options(self) -> Options:
        n_components = None if self.n_components == "auto" else int(self.n_components)
        check_size(self.n_features_in_, self._present.sum() * (n_components or 1))
        shrinkage = None if self.shrinkage == "auto" else float(self.shrinkage)
        return Options(n_components, self._family(), shrinkage, bool(self.label_noise))

    def _given_class_weights(self) -> Array | None:
        if not isinstance(self.class_weight, dict):
            return None
        named, classes = set(self.class_weight), set(self.classes_.tolist())
        if named - classes and classes - named:  # with all of them named, a fold may just lack one
            raise ValueError(f"class_weight names {list(named - classes)}, which y does not hold.")
        weights = compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_)
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights[self._present].any()):
            raise ValueError("class_weight must be finite, not negative and not all zero.")
        return weights[self._present]

    def _proba_of_blocks(self) -> Callable[[Block], Array]:
        return partial(_proba, self._rule, self._class_weights, self._present)


def _without_codes(fences: Fences, function: Callable[[Block], Array], block: Block) -> Array:
    return function(fences.applied(block, fences.crossed) if fences.crossed.any() else block)


def _noise_proba(mixture: Mixture, rule: ClassRule, rarity: Rarity, block: Block) -> Array:
    """Judge a row as `outlier_proba_` does, but count a wild cell in a column that had none."""
    if not mixture.n_noise:
        return np.zeros(len(block.X))
    rule = rule if rule.mixture.n_noise else replace(rule, mixture=mixture)
    noise = rule.weigh(block, where=rule.fences.crossed).noise.clip(0, 1)
    return np.where(breaks_a_relation(rarity, block.columns, block), 1.0, noise)


def _proba(rule: ClassRule, class_weights: Array | None, present: Array, block: Block) -> Array:
    proba = rule.proba(block)
    if class_weights is not None:
        proba *= class_weights
        proba /= proba.sum(axis=1, keepdims=True)
    return _for_all_classes(present, proba)


def _log_proba(proba: Callable[[Block], Array], block: Block) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(proba(block))


def _labels(proba: Callable[[Block], Array], classes: Array, block: Block) -> Array:
    return classes[proba(block).argmax(axis=1)]


def _possibility(ranks: ClassRanks, rule: ClassRule, present: Array, block: Block) -> Array:
    return _for_all_classes(present, ranks.possibility(rule, block))


def _for_all_classes(present: Array, values: Array) -> Array:
    """Add zeros to `values` (..., fitted classes) for the classes that had no weight."""
    if present.all():
        return values
    out = np.zeros((*values.shape[:-1], len(present)), values.dtype)
    out[..., present] = values
    return out
