"""The possibilistic regressor."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import check_cv
from sklearn.utils import check_array, check_consistent_length, column_or_1d, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skposs._alarms.limits import is_positive
from skposs._alarms.order import sort_keys
from skposs._base import Interval, SavedEstimator, StrOptions
from skposs._data.dask_rows import gathered
from skposs._data.splits import check_groups, time_blocks
from skposs._data.validation import as_generator, check_alpha, check_table, check_weights
from skposs._data.weighted import distinct_values
from skposs._pipeline import unwrap
from skposs._possibilistic.base import warn_if_silent
from skposs._possibilistic.gaussian import PossibilisticGaussian
from skposs._regression.conditional import Conditional, Link, Logarithm
from skposs._regression.encoding import fit_encoding
from skposs._regression.held_out import (
    Splits,
    cross_fit,
    cross_fit_smoother,
    splits_by_unit,
    units_of_copies,
)
from skposs._regression.smoother import Smoother
from skposs._regression.spread import fit_spread
from skposs._typing import Array, Table
from skposs.distributions import Distribution

# The order of the rows is examined in y and in this many columns of X.
EXAMINED_COLUMNS = 20
# Errors below this share of the largest y are rounding.
ROUNDING = 1e-12


class PossibilisticRegressor(MetaEstimatorMixin, RegressorMixin, SavedEstimator):
    """Limits for y that follow X, with a promised rate, around any regressor.

    With probability `confidence_level` over the training sample, at most `alpha` of new y fall
    outside :meth:`predict_interval`. Cross-validation gives honest errors, random trees learn
    where they are large, and the scaled errors get the limits of :class:`PossibilisticGaussian`,
    which follow skew. This is the local estimate of the error that [1]_ closes with.

    Parameters
    ----------
    estimator : regressor, default=None
        Gives the centre; `X` goes to it untouched. With a ``TransformedTargetRegressor`` the
        limits are found on its scale and mapped back. The default is a smooth curve in numeric
        columns, fitted to log y if the errors of a positive y grow with it.
    confidence_level : float, default=0.95
        The share of training samples in which the promise holds.
    alpha : float, default=0.1
        The share of new y that may fall outside. It can be changed without a refit.
    method : {"tolerance", "predictive", "conformal"}, default="tolerance"
        - "tolerance": the promise above.
        - "predictive": the rate holds on average over training samples.
        - "conformal": on average too, from the ranks of the errors alone.
    cv : int, splitter or iterable of splits, default=5
        A number of folds, which keep together a group, copies of a row, or neighbours in time.
    dependence : "auto" or None, default="auto"
        If neighbouring rows resemble each other, "auto" holds out whole stretches and widens the
        limits. None declares the rows independent, whatever their order.
    random_state : int, RandomState instance or None, default=None
        Seeds the folds and the trees, but not `estimator`. Prediction draws nothing.

    Attributes
    ----------
    estimator_ : regressor
        The centre, fitted to all rows.
    dependent_ : bool
        Whether the order of the rows, or their groups, called for wider limits.
    n_features_in_ : int
        The number of columns seen in :meth:`fit`.
    feature_names_in_ : ndarray of shape (n_features_in,)
        Their names, if `X` had names that are all strings.

    See Also
    --------
    PossibilisticGaussian : Limits that are the same for everyone.

    References
    ----------
    .. [1] M. Ghasemi Hamed, M. Serrurier and N. Durand, "Building possibility distribution based
       on confidence intervals of parameters of Gaussian mixtures", SUM 2011.

    Examples
    --------
    >>> import numpy as np
    >>> from skposs import PossibilisticRegressor
    >>> rng = np.random.default_rng(0)
    >>> age = rng.uniform(20, 90, (400, 1))
    >>> pressure = rng.normal(100 + 0.5 * age[:, 0], 6)
    >>> model = PossibilisticRegressor(alpha=0.05, random_state=0).fit(age, pressure)
    >>> model.predict_interval([[30], [80]]).round(-1)
    array([[100., 130.],
           [130., 150.]])
    >>> model.predict_possibility([[30], [80]], [145, 145]) < 0.05
    array([ True, False])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "estimator": [BaseEstimator, None],
        "confidence_level": [Interval(Real, 0, 1, closed="neither")],
        "alpha": [Interval(Real, 0, 1, closed="neither")],
        "method": [StrOptions({"tolerance", "predictive", "conformal"})],
        "cv": ["cv_object"],
        "dependence": [StrOptions({"auto"}), None],
        "random_state": ["random_state"],
    }
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        estimator: Any = None,
        *,
        confidence_level: float = 0.95,
        alpha: float = 0.1,
        method: str = "tolerance",
        cv: Any = 5,
        dependence: str | None = "auto",
        random_state: Any = None,
    ):
        self.estimator = estimator
        self.confidence_level = confidence_level
        self.alpha = alpha
        self.method = method
        self.cv = cv
        self.dependence = dependence
        self.random_state = random_state

    def fit(self, X: Table, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn the centre, and how far from it a healthy y may lie.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Whatever `estimator` takes. The default takes numbers and empty cells.
        y : array-like of shape (n_samples,)
            Finite numbers.
        sample_weight : array-like of shape (n_samples,), default=None
            Whole numbers are counts, and other weights are relative. `estimator` gets them too.
        groups : array-like of shape (n_samples,), default=None
            Each row's subject or batch. The promise is then for a row of a new one.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._safely():
            if y is None:
                raise ValueError(
                    "This estimator requires y to be passed, but the target y is None."
                )
            X, y = self._checked(X, reset=True), _checked_target(y)
            check_consistent_length(X, y)
            weights = check_weights(sample_weight, len(y))
            counts = np.ones(len(y)) if weights is None else weights
            rng = as_generator(self.random_state)

            self._encoding = fit_encoding(X, counts > 0)
            features = self._encoding(X, len(y))
            units, in_time = self._units(features, y, counts, groups)
            splits = self._splits(X, y, counts, groups, units, rng)
            if self.estimator is None:
                related = units if in_time or groups is not None else None
                self.estimator_, held_out = cross_fit_smoother(X, y, counts, splits, related)
            else:
                given = None if weights is None else np.resize(np.asarray(sample_weight), len(y))
                self.estimator_, held_out = cross_fit(self.estimator, X, y, given, splits)

            self._link = self._find_link(y[counts > 0], counts[counts > 0])
            used = (counts > 0) & ~np.isnan(held_out)
            features, counts, units = features[used], counts[used], units[used]
            y, centers = self._link.forward(y[used]), self._link.forward(held_out[used])
            self._spread, errors = fit_spread(features, centers, y, counts, units, rng)
            errors = _with_some_spread(errors, y)
            # In a sorted table the errors may have a trend, which says nothing of dependence.
            keys = (table := np.column_stack([features, y]))[:, sort_keys(table)]
            by_order = in_time or not keys.size or self._in_time(keys, errors, counts)
            self._errors = PossibilisticGaussian(
                confidence_level=self.confidence_level,
                alpha=0.999,  # never used, so it must never be too small for these rows
                method=self.method,
                dependence=self.dependence if by_order else None,
            ).fit(errors[:, None], sample_weight=counts, groups=None if groups is None else units)
            self.dependent_ = in_time or self._errors.dependent_
            warn_if_silent(self.alpha, self._errors._least_rate())
        return self

    def _checked(self, X: Table, reset: bool) -> Table:
        if self.estimator is None if reset else isinstance(self.estimator_, Smoother):
            return gathered(check_table(self, X, reset=reset))
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _units(self, features: Array, y: Array, counts: Array, groups: Any) -> tuple[Array, bool]:
        """Return the units that are held out together, and whether they are stretches of time."""
        table = np.column_stack([features, np.unique(y, return_inverse=True)[1]])
        units, in_time = check_groups(groups, len(y)), False
        if units is None:
            units = units_of_copies(table, counts)
            in_time = self._in_time(features, y, counts)
            if in_time:
                units = time_blocks(len(y), counts).astype(int)
        if not np.ptp(units[counts > 0]):
            what = "X and y amount to 1 sample" if groups is None else "groups names one group"
            raise ValueError(f"{what}, so nothing can be held out to measure the errors.")
        return units, in_time

    def _in_time(self, features: Array, y: Array, counts: Array) -> bool:
        """Tell whether neighbouring rows resemble each other, by more than sorting explains."""
        if self.dependence is None or not np.ptp(y[counts > 0]):
            return False
        seen = np.count_nonzero(~np.isnan(features[counts > 0]), axis=0) > 2
        table = np.column_stack([features[:, np.flatnonzero(seen)[:EXAMINED_COLUMNS]], y])
        return PossibilisticGaussian(guard=False).fit(table, sample_weight=counts).dependent_

    def _splits(
        self, X: Table, y: Array, counts: Array, groups: Any, units: Array, rng: np.random.Generator
    ) -> Splits:
        if self.cv is None or isinstance(self.cv, Integral):
            return splits_by_unit(units, counts, check_cv(self.cv).get_n_splits(), rng)
        index = np.arange(len(y))
        return [
            (index[train], index[test]) for train, test in check_cv(self.cv).split(X, y, groups)
        ]

    def _find_link(self, y: Array, counts: Array) -> Link:
        transformer = None
        if isinstance(self.estimator_, Smoother):
            if self.estimator_.logarithmic:
                transformer = Logarithm()
        elif isinstance(inner := unwrap(self.estimator_)[0], TransformedTargetRegressor):
            transformer = inner.transformer_
        # Ranks alone cannot rule out a negative value.
        positive = self.method != "conformal" and is_positive(*distinct_values(y, counts))
        return Link.of(transformer, y, positive)

    def predict(self, X: Table) -> Array:
        """Return the centre.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            New rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions of `estimator_`.
        """
        check_is_fitted(self)
        if isinstance(self.estimator_, Smoother):
            X = self._checked(X, reset=False)
        return self.estimator_.predict(X)

    def score(self, X: Table, y: Any, sample_weight: Any = None) -> float:
        """Return the centre's coefficient of determination. `skposs.metrics` scores the limits.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            New rows.
        y : array-like of shape (n_samples,)
            Their true values.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.

        Returns
        -------
        float
            At most 1; higher is better.
        """
        return float(super().score(X, y, sample_weight))

    def predict_interval(self, X: Table, alpha: float | None = None, side: str = "both") -> Array:
        """Return the limits between which ``1 - alpha`` of new y lie.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            New rows.
        alpha : float, default=None
            The share of new y that may fall outside; by default the estimator's.
        side : {"both", "upper", "lower"}, default="both"
            "upper" gives an upper limit alone, and "lower" the reverse. The open end is infinite.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            Each row's lower and upper limit.
        """
        alpha = self.alpha if alpha is None else alpha
        check_alpha(alpha)
        return self._conditional(X, side).limits(alpha)

    def predict_possibility(self, X: Table, y: Any, side: str = "both") -> Array:
        """Return how possible each y is, given its row: the largest alpha whose limits hold it.

        Read it like a p-value: healthy rows fall below `a` at a rate of `a` at most.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            New rows.
        y : array-like of shape (n_samples,)
            The values to judge. An empty one is fully possible.
        side : {"both", "upper", "lower"}, default="both"
            With "upper" only a high y is suspect, and with "lower" only a low one.

        Returns
        -------
        ndarray of shape (n_samples,)
            In [0, 1].
        """
        conditional, y = self._conditional(X, side), _checked_target(y, "allow-nan")
        check_consistent_length(conditional.spreads, y)
        return np.where(np.isnan(y), 1.0, conditional(np.nan_to_num(y, nan=1.0)))

    def distribution(self, row: Table, side: str = "both") -> Distribution:
        """Return the possibility distribution of y for one row.

        Parameters
        ----------
        row : array-like of shape (n_features,) or (1, n_features)
            One row, or a table of one row.
        side : {"both", "upper", "lower"}, default="both"
            Which limits its cuts have.

        Returns
        -------
        skposs.distributions.Distribution
            Callable, with `cut`, and the `possibility` and `necessity` of an event.
        """
        check_is_fitted(self)
        if hasattr(row, "infer_objects") and row.ndim == 1:  # a pandas series has the names
            row = row.to_frame().T.infer_objects()
        elif np.ndim(row) == 0:
            row = [[row]] if isinstance(row, Real) else [row]
        elif np.ndim(row) == 1 and hasattr(self, "n_features_in_"):  # else it is a list of texts
            row = [row]
        conditional = self._conditional(row, side)
        if len(conditional.spreads) != 1:
            raise ValueError(f"Expected one row, got {len(conditional.spreads)}.")
        return conditional

    def _conditional(self, X: Table, side: str) -> Conditional:
        check_is_fitted(self)
        errors, X = self._errors.marginal(0, side=side), self._checked(X, reset=False)
        centers = self._link.forward(np.ravel(self.estimator_.predict(X)).astype(float))
        spreads = self._spread(self._encoding(X, len(centers)), centers)
        ranges = np.array([centers, centers])
        if isinstance(self.estimator_, Smoother):
            ranges += self.estimator_.leeway(X)
        # A centre beyond all that were seen may as well have levelled off at the last.
        least, greatest = self._spread.centers.levels[0][[0, -1]]
        ranges = np.array([ranges[0].clip(max=greatest), ranges[1].clip(min=least)])
        return Conditional(errors, self._link, ranges, spreads, side)

    def __sklearn_is_fitted__(self) -> bool:
        return "_errors" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self.estimator is None:
            tags.input_tags.allow_nan = tags.input_tags.sparse = True
        else:
            tags.input_tags = replace(get_tags(self.estimator).input_tags)
        return tags


def _checked_target(y: Any, finite: bool | str = True) -> Array:
    y = np.ma.filled(y.astype(float), np.nan) if np.ma.isMaskedArray(y) else gathered(y)
    y = [y] if isinstance(y, Real) else y
    y = check_array(y, ensure_2d=False, ensure_all_finite=finite, input_name="y")
    return column_or_1d(y, dtype=float, warn=True)


def _with_some_spread(errors: Array, y: Array) -> Array:
    """Give the errors of an exact fit the spread of rounding, which new rows will have too."""
    rounding = ROUNDING * (np.abs(y).max() or 1.0)
    if np.ptp(errors) > rounding:
        return errors
    return errors + np.random.default_rng(0).uniform(-rounding, rounding, len(y))
