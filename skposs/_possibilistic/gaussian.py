"""The possibilistic Gaussian."""

from typing import Any, ClassVar

import numpy as np

from skposs._alarms.gross_errors import ErrorTest, gaussian_error_test
from skposs._base import StrOptions
from skposs._calibration.estimate import Estimate, estimate_from, too_few_rows
from skposs._data.rows import Rows
from skposs._mixture.completion import observed_share, one_component
from skposs._possibilistic.base import SHARED_METHODS, PossibilisticEstimator


class PossibilisticGaussian(PossibilisticEstimator):
    """An alarm with a promised false-alarm rate, for rows that form one group.

    With probability `confidence_level` over the training sample, a new healthy row has
    ``P(possibility <= a) <= a``. For rows that fit one Gaussian, the possibility is the chi-squared
    tail of the Mahalanobis radius, widened just enough for that to hold at every ``a`` at once.
    For other rows it is a bound from the ranks of held-out radii, which holds level by level.

    Parameters
    ----------
    confidence_level : float, default=0.95
        The share of training samples in which the promise holds.
    alpha : float, default=0.1
        The false-alarm rate: :meth:`predict` gives -1 below this possibility. It can be changed
        after :meth:`fit`.
    method : {"tolerance", "predictive", "conformal", "box"}, default="tolerance"
        - "tolerance": the promise above.
        - "predictive": the rate holds on average over training samples (Hotelling's F).
        - "conformal": on average too, for rows of any distribution. Half of the rows fit and
          half calibrate, so no possibility is below about ``2 / n_samples``.
        - "box": Proposition 1 of [1]_ for each feature, joined by Bonferroni's rule.
    guard : bool, default=True
        Test the model against the training rows, and where it fails rest the answer on their
        ranks. False trusts the model fully.
    robust : bool, default=False
        Set gross errors in the training rows aside first. The promise is then for rows like
        those that were kept.
    dependence : "auto" or None, default="auto"
        "auto" looks at the order of the training rows, and if neighbours resemble each other it
        widens the answer in the slow directions. None declares that the order means nothing.
    n_jobs : int, default=None
        Threads over blocks of rows; -1 for all cores. The result does not depend on it.
    verbose : bool, default=False
        Show a progress bar, which needs the ``progress`` extra.

    Attributes
    ----------
    weights_ : ndarray of shape (1,)
        Always 1; the shapes are those of :class:`PossibilisticGMM`.
    means_ : ndarray of shape (1, n_features)
        The mean.
    covariances_ : ndarray of shape (1, n_features, n_features)
        The unbiased covariance. With fewer than about 1.5 rows a feature it is diagonal; the alarm
        itself keeps shrunken correlations.
    n_components_ : int
        Always 1.
    mean_intervals_ : ndarray of shape (1, n_features, 2)
        The paper's intervals for the means, which use the normal quantile.
    variance_intervals_ : ndarray of shape (1, n_features, 2)
        The chi-squared intervals for the variances.
    misfit_ : bool
        Whether the rows reject these components, so that a sharper score judges new rows.
    dependent_ : bool
        Whether the answer was widened for the rows' order or for their `groups`.
    support_ : ndarray of shape (n_samples,)
        Which training rows were kept: all but the gross errors that `robust` set aside.
    offset_ : float
        ``log(alpha)``.
    n_features_in_ : int
        The number of columns seen in :meth:`fit`.
    feature_names_in_ : ndarray of shape (n_features_in,)
        Their names, if `X` had names that are all strings.

    See Also
    --------
    PossibilisticGMM : The same promise for rows that form several groups.

    References
    ----------
    .. [1] M. Ghasemi Hamed, M. Serrurier and N. Durand, "Building possibility distribution based
       on confidence intervals of parameters of Gaussian mixtures", SUM 2011.

    Examples
    --------
    >>> import numpy as np
    >>> from skposs import PossibilisticGaussian
    >>> healthy = np.random.default_rng(0).normal([37.0, 70.0], [0.4, 9.0], size=(60, 2))
    >>> model = PossibilisticGaussian(alpha=0.01).fit(healthy)
    >>> model.predict([[37.2, 75.0], [40.5, 72.0]])
    array([ 1, -1])
    >>> int(model.explain([[40.5, 72.0]]).argmin())
    0
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **PossibilisticEstimator._parameter_constraints,
        "method": [StrOptions({*SHARED_METHODS, "box"})],
    }
    _blurs_ties = False  # one Gaussian cannot collapse on ties

    def __init__(
        self,
        *,
        confidence_level: float = 0.95,
        alpha: float = 0.1,
        method: str = "tolerance",
        guard: bool = True,
        robust: bool = False,
        dependence: str | None = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ):
        self.confidence_level = confidence_level
        self.alpha = alpha
        self.method = method
        self.guard = guard
        self.robust = robust
        self.dependence = dependence
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _estimate_components(self, rows: Rows) -> Estimate:
        observed = observed_share(rows)
        diagonal = too_few_rows(observed * min(len(rows), rows.total), rows.n_features)
        moments = one_component(rows, diagonal=diagonal)
        return estimate_from(moments, np.ones(1), diagonal=diagonal, observed=observed)

    def _gross_error_test(self, rows: Rows) -> ErrorTest:
        return gaussian_error_test(rows)
