"""What the two possibilistic estimators share: everything but finding the components."""

from __future__ import annotations

import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted

from skposs._alarms.alarm import Alarm
from skposs._alarms.dependence import Dependence, find_dependence
from skposs._alarms.explain import explain_alone, explain_given_others
from skposs._alarms.fit import Promise, fit_alarm
from skposs._alarms.gross_errors import ErrorTest
from skposs._base import Interval, MixtureEstimator, StrOptions
from skposs._calibration.estimate import Estimate
from skposs._calibration.intervals import mean_intervals, variance_intervals
from skposs._data.block import Block
from skposs._data.columns import Columns
from skposs._data.dask_rows import gathered, rows_of
from skposs._data.frames import column_position, framed_like
from skposs._data.rows import Rows
from skposs._data.splits import check_groups, time_blocks
from skposs._data.validation import check_alpha, check_table, check_weights, feature_names
from skposs._mixture.completion import completed
from skposs._mixture.e_step import total_log_density
from skposs._mixture.em import bic
from skposs._mixture.linalg import diagonals
from skposs._mixture.m_step import Structure
from skposs._typing import Array, Table
from skposs.distributions import Distribution

SHARED_METHODS = {"tolerance", "predictive", "conformal"}
# More gross errors than this are likelier to be a group that the model lacks.
MOST_ERRORS = 1 / 3


class PossibilisticEstimator(OutlierMixin, MixtureEstimator, metaclass=ABCMeta):
    """Base of the possibilistic estimators."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "confidence_level": [Interval(Real, 0, 1, closed="neither")],
        "alpha": [Interval(Real, 0, 1, closed="neither")],
        "guard": ["boolean"],
        "robust": ["boolean"],
        "dependence": [StrOptions({"auto"}), None],
        "n_jobs": MixtureEstimator._parameter_constraints["n_jobs"],
        "verbose": MixtureEstimator._parameter_constraints["verbose"],
    }
    # With metadata routing on, groups that are given to a search reach `fit` unasked.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    # Whether tied values stand for intervals during the fit.
    _blurs_ties: ClassVar[bool]

    confidence_level: float
    alpha: float
    method: str
    guard: bool
    robust: bool
    dependence: str | None

    def _check_rows(self, rows: Rows) -> None:
        """Refuse rows that do not suit the parameters."""

    @abstractmethod
    def _estimate_components(self, rows: Rows) -> Estimate:
        """Fit the components."""

    @abstractmethod
    def _gross_error_test(self, rows: Rows) -> ErrorTest:
        """Return the function that marks the gross errors in a block."""

    def fit(self, X: Table, y: None = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from healthy rows which rows are possible.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Healthy rows, in time order if they have one. Cells may be empty.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Whole numbers are counts: a weight of 3 equals three copies of the row. Any other
            weights are relative, and stand for Kish's effective number of rows.
        groups : array-like of shape (n_samples,), default=None
            The unit, batch or subject of each row. The promise is then for a row of a new one.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._fitting() as training_rows:
            X = check_table(self, X, reset=True)
            weights = check_weights(sample_weight, X.shape[0])
            units = check_groups(groups, X.shape[0])
            if units is not None and not units.any():
                raise ValueError("groups names one group, which cannot show how groups differ.")
            rows_for = partial(training_rows, X, units=units, blur_ties=self._blurs_ties)
            self._n_rows, self._set_aside = int(X.shape[0]), np.empty(0, int)
            rows = rows_for(weights, blur_ties=self._blurs_ties or self.robust)
            self._check_rows(rows)
            if self.robust:
                weights = self._without_gross_errors(X, weights, units, rows)
                rows = rows_for(weights)
            in_order = rows_of(X)(X, rows.columns.exact, weights, units=units)
            dependence = self._find_dependence(in_order)
            if dependence is not None and units is None:
                rows = replace(
                    rows_for(weights, units=time_blocks(len(in_order), weights)),
                    columns=rows.columns,
                )
            any_count = getattr(self, "n_components", 1) == "auto"
            promise = Promise(self.method, float(self.confidence_level), self.guard, any_count)
            self._alarm = fit_alarm(rows, self._estimate_components, promise, dependence)
            self._columns, self.dependent_ = rows.columns.exact, dependence is not None
            self._describe_alarm()
            warn_if_silent(self.alpha, self._least_rate())
        return self

    def _find_dependence(self, in_order: Rows) -> Dependence | None:
        return find_dependence(in_order, by_order=self.dependence is not None)

    def _without_gross_errors(
        self, X: Table, weights: Array | None, units: Array | None, rows: Rows
    ) -> Array | None:
        """Note the gross errors among the user's rows, and return weights that leave them out."""
        given = rows_of(X)(X, rows.columns.exact, n_jobs=self.n_jobs, units=units)
        test, counts = self._gross_error_test(completed(rows)), 1.0 if weights is None else weights
        gross = gathered(given.map(test))
        if gross.any():
            # Dependent rows show less than they seem to, so a healthy unit may look like errors.
            # In a log, a burst of errors would itself look like drift, so there it is left out.
            examined = weights if units is not None else ~gross * counts
            if dependence := self._find_dependence(replace(given, weights=examined)):
                gross = gathered(given.map(test.widened(dependence.extra)))
        self._set_aside = np.flatnonzero(gross)
        share = np.average(gross, weights=weights)
        if share > MOST_ERRORS:
            warnings.warn(
                f"robust=True set {share:.0%} of the rows aside (see support_), and rows like them "
                "will alarm. If they are a healthy group, use PossibilisticGMM with robust=False.",
                stacklevel=3,
            )
        return ~gross * counts if share else weights

    def _describe_alarm(self) -> None:
        """Set the public attributes."""
        mixture, counts = self._alarm.estimate.mixture, self._alarm.estimate.counts[:, None]
        self.n_components_, self.weights_ = mixture.n_clusters, mixture.weights
        self.means_ = self._columns.user_points(mixture.means)
        self.covariances_ = self._columns.user_covariances(mixture.covariances)
        stds, level = self._columns.user_stds(mixture.covariances), self.confidence_level
        self.mean_intervals_ = mean_intervals(self.means_, stds, counts, level)
        self.variance_intervals_ = variance_intervals(diagonals(self.covariances_), counts, level)
        self.misfit_ = self._alarm.misfit

    def _least_rate(self) -> float:
        return self._alarm.least_rate(self._columns)

    @property
    def offset_(self) -> float:
        """``log(alpha)``. It follows `alpha`, which can therefore change without a new fit."""
        check_is_fitted(self)
        check_alpha(self.alpha)
        return float(np.log(self.alpha))

    @property
    def support_(self) -> Array:
        """Which training rows were kept: all but the gross errors that `robust` set aside."""
        check_is_fitted(self)
        support = np.ones(self._n_rows, bool)
        support[self._set_aside] = False
        return support

    def predict_possibility(self, X: Table) -> Array:
        """Return how possible each row is.

        Read it like a p-value: healthy rows fall at or below `a` at a rate of `a` at most.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            New rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            In [0, 1].
        """
        return self._map_log_possibility(X, np.exp)

    def score_samples(self, X: Table) -> Array:
        """Return the logarithm of each row's possibility, which still ranks far rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            New rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            At most 0, and finite except outside a trapezoid.
        """
        return self._map_log_possibility(X, np.asarray)

    def decision_function(self, X: Table) -> Array:
        """Return ``score_samples(X) - offset_``, which is negative for an alarm.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            New rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            ``log(possibility / alpha)``.
        """
        return self._map_log_possibility(X, partial(np.add, -self.offset_))

    def predict(self, X: Table) -> Array:
        """Raise an alarm for each row whose possibility is below `alpha`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            New rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            -1 for an alarm, otherwise 1.
        """
        return self._map_log_possibility(X, partial(_alarms, self.offset_))

    def _map_log_possibility(self, X: Table, finish: Callable[[Array], Array]) -> Array:
        rows = self._rows(X)
        return rows.map(partial(_log_possibility, self._alarm, self._columns, finish))

    def score(self, X: Table, y: None = None, sample_weight: Any = None) -> float:
        """Return the rows' mean log-density under the fitted components.

        A search can maximise this without labels. Mean possibility would reward being vague.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            New rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Counts of the rows.

        Returns
        -------
        float
            Higher is better.
        """
        rows = self._rows(X, sample_weight)
        return total_log_density(rows, self._alarm.estimate.mixture) / rows.total

    def bic(self, X: Table, sample_weight: Any = None) -> float:
        """Return the Bayesian information criterion of the fitted components.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Usually the training rows.
        sample_weight : array-like of shape (n_samples,), default=None
            Counts of the rows.

        Returns
        -------
        float
            Lower is better.
        """
        rows = self._rows(X, sample_weight)
        mixture = self._alarm.estimate.mixture
        k, d = mixture.means.shape
        size = (
            k * (2 * d + 1) - 1 if self._alarm.estimate.diagonal else Structure().n_parameters(k, d)
        )
        return float(bic(total_log_density(rows, mixture), size, rows.total))

    def explain(self, X: Table, conditional: bool = True) -> Table:
        """Return the possibility of every value. In a row that alarms, the lowest is the suspect.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            New rows.
        conditional : bool, default=True
            Judge each value given the rest of its row, which finds a broken correlation. This is
            a diagnostic under the fitted components, with no promise. If False, judge it on its
            own, by :meth:`marginal`.

        Returns
        -------
        ndarray or frame of shape (n_samples, n_features)
            A frame if `X` is one. An empty cell gets NaN.
        """
        rows = self._rows(X)
        if conditional:
            explain = partial(explain_given_others, self._alarm, self._columns)
        else:
            marginals = [self._marginal(j) for j in range(self.n_features_in_)]
            explain = partial(explain_alone, marginals)
        return framed_like(X, rows.map(explain))

    def marginal(self, feature: int | str = 0, side: str = "both") -> Distribution:
        """Return one feature's possibility distribution, which keeps the same promise.

        Parameters
        ----------
        feature : int or str, default=0
            A column's name or position.
        side : {"both", "upper", "lower"}, default="both"
            "upper" gives an upper limit alone, so that no low value is impossible; "lower" the
            reverse.

        Returns
        -------
        skposs.distributions.Distribution
            Callable, with `cut`, and the `possibility` and `necessity` of an event.
        """
        check_is_fitted(self)
        return self._marginal(column_position(feature_names(self), feature), side)

    def intervals(
        self, alpha: float | None = None, side: str = "both"
    ) -> dict[Any, list[tuple[float, float]]]:
        """Return reference intervals: for each feature, where ``1 - alpha`` of its values lie.

        Parameters
        ----------
        alpha : float, default=None
            The share of healthy values that may fall outside; by default the estimator's.
        side : {"both", "upper", "lower"}, default="both"
            "upper" gives an upper limit alone, so that no low value is impossible; "lower" the
            reverse.

        Returns
        -------
        dict
            From each column's name, or position, to its cut: a list of (low, high).
        """
        check_is_fitted(self)
        alpha = self.alpha if alpha is None else alpha
        return {
            name: self._marginal(j, side).cut(alpha) for j, name in enumerate(feature_names(self))
        }

    def _marginal(self, position: int, side: str = "both") -> Distribution:
        if side not in ("both", "upper", "lower"):
            raise ValueError(f"side must be 'both', 'upper' or 'lower'; got {side!r}.")
        return self._alarm.marginal(self._columns, position, side)


def warn_if_silent(alpha: float, least_rate: float) -> None:
    """Tell the caller of `fit` if an alarm cannot ring."""
    if alpha <= least_rate:
        warnings.warn(
            f"No row can alarm at alpha={alpha:g}: these rows support only rates above "
            f"{least_rate:.3g}. Raise alpha, or fit more rows.",
            stacklevel=3,
        )


def _log_possibility(
    alarm: Alarm, columns: Columns, finish: Callable[[Array], Array], block: Block
) -> Array:
    return finish(alarm.log_possibility(columns, block))


def _alarms(offset: float, log_possibility: Array) -> Array:
    return np.where(log_possibility < offset, -1, 1)
