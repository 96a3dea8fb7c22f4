"""The possibilistic Gaussian mixture."""

from dataclasses import replace
from typing import Any, ClassVar

from skposs._alarms.gross_errors import ErrorTest, mixture_error_test
from skposs._base import COUNT_OR_AUTO, MixtureEstimator, StrOptions
from skposs._calibration.estimate import Estimate, estimate_from, too_few_rows
from skposs._calibration.guard import misses_small_groups
from skposs._data.rows import Rows
from skposs._data.training import MERGED_ROWS
from skposs._data.validation import as_generator, check_enough_rows, check_size, most_components
from skposs._mixture.completion import completed, observed_share
from skposs._possibilistic.base import SHARED_METHODS, PossibilisticEstimator
from skposs._search.density import SEARCH_ROWS, Search

# "auto" tries no more components than this.
MOST_AUTO_COMPONENTS = 20


class PossibilisticGMM(PossibilisticEstimator):
    """An alarm with a promised false-alarm rate, for rows that form several groups.

    With probability `confidence_level` over the training sample, a new healthy row has
    ``P(possibility <= a) <= a``. For rows that fit a Gaussian mixture, the possibility is an upper
    confidence bound on the chance of a lower density, at every ``a`` at once. Other rows are scored
    by many small Gaussians, with a bound from held-out ranks that holds level by level.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The number of Gaussians; "auto" chooses up to 20 by BIC.
    confidence_level : float, default=0.95
        The share of training samples in which the promise holds.
    alpha : float, default=0.1
        The false-alarm rate: :meth:`predict` gives -1 below this possibility. It can be changed
        after :meth:`fit`.
    method : {"tolerance", "predictive", "conformal", "trapezoid"}, default="tolerance"
        - "tolerance": the promise above.
        - "predictive": the rate holds on average over training samples.
        - "conformal": on average too, for rows of any distribution. Half of the rows fit and
          half calibrate, so no possibility is below about ``2 / n_samples``.
        - "trapezoid": section 4 of [1]_ for each feature, joined by Bonferroni's rule.
    guard : bool, default=True
        Test the model against the training rows, and where it fails rest the answer on their
        ranks. False trusts the model fully.
    robust : bool, default=False
        Set gross errors in the training rows aside first. The promise is then for rows like
        those that were kept.
    dependence : "auto" or None, default="auto"
        "auto" looks at the order of the training rows, and if neighbours resemble each other it
        widens the answer in the slow directions. None declares that the order means nothing.
    max_iter : int, default=200
        The most EM iterations in a run.
    tol : float, default=1e-3
        EM stops when the mean log-likelihood changes by less.
    random_state : int, RandomState instance or None, default=None
        Seeds the starts of EM. Prediction draws nothing.
    n_jobs : int, default=None
        Threads over blocks of rows; -1 for all cores. The result does not depend on it.
    verbose : bool, default=False
        Show a progress bar, which needs the ``progress`` extra.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        The mixing proportions. Components are in the order of their means in the first column
        that varies.
    means_ : ndarray of shape (n_components, n_features)
        The means.
    covariances_ : ndarray of shape (n_components, n_features, n_features)
        The unbiased covariances; a small component borrows from the pooled one. With fewer than
        about 1.5 rows a feature they are diagonal; the alarm itself keeps shrunken correlations.
    n_components_ : int
        The number of components.
    mean_intervals_ : ndarray of shape (n_components, n_features, 2)
        The paper's intervals for the means, which use the normal quantile.
    variance_intervals_ : ndarray of shape (n_components, n_features, 2)
        The chi-squared intervals for the variances.
    misfit_ : bool
        Whether the rows reject these components, so that a sharper score judges new rows.
    dependent_ : bool
        Whether the answer was widened for the rows' order or for their `groups`.
    support_ : ndarray of shape (n_samples,)
        Which training rows were kept: all but the gross errors that `robust` set aside.
    offset_ : float
        ``log(alpha)``.
    converged_ : bool
        Whether the last run of EM converged.
    n_iter_ : int
        Its number of iterations.
    n_features_in_ : int
        The number of columns seen in :meth:`fit`.
    feature_names_in_ : ndarray of shape (n_features_in,)
        Their names, if `X` had names that are all strings.

    See Also
    --------
    PossibilisticGaussian : The same promise, exactly, for one group.

    References
    ----------
    .. [1] M. Ghasemi Hamed, M. Serrurier and N. Durand, "Building possibility distribution based
       on confidence intervals of parameters of Gaussian mixtures", SUM 2011.

    Examples
    --------
    >>> import numpy as np
    >>> from skposs import PossibilisticGMM
    >>> rng = np.random.default_rng(0)
    >>> healthy = np.r_[rng.normal(-4, 0.8, 140), rng.normal(6, 1.5, 60)][:, None]
    >>> model = PossibilisticGMM(alpha=0.05, random_state=0).fit(healthy)
    >>> model.n_components_
    2
    >>> model.predict([[-4.0], [0.0], [6.0]])
    array([ 1, -1,  1])
    >>> len(model.marginal().cut(0.05))
    2
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **MixtureEstimator._parameter_constraints,
        **PossibilisticEstimator._parameter_constraints,
        "n_components": COUNT_OR_AUTO,
        "method": [StrOptions({*SHARED_METHODS, "trapezoid"})],
    }
    _blurs_ties = True

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        confidence_level: float = 0.95,
        alpha: float = 0.1,
        method: str = "tolerance",
        guard: bool = True,
        robust: bool = False,
        dependence: str | None = "auto",
        max_iter: int = 200,
        tol: float = 1e-3,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ):
        self.n_components = n_components
        self.confidence_level = confidence_level
        self.alpha = alpha
        self.method = method
        self.guard = guard
        self.robust = robust
        self.dependence = dependence
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_rows(self, rows: Rows) -> None:
        if not isinstance(self.n_components, str):
            check_size(self.n_features_in_, self.n_components)
            check_enough_rows(len(rows), "n_components", self.n_components)

    def _estimate_components(self, rows: Rows) -> Estimate:
        search = self._search(rows)
        fit = search.fit(rows)
        self._report_convergence(fit)
        sample = completed(rows.sample(SEARCH_ROWS[0], search.rng), fit.mixture)
        shares = fit.mixture.posterior(sample.block)[0]
        purity = (shares**2 @ sample.counts + 1) / (shares @ sample.counts + 1)
        estimate = estimate_from(
            fit.moments, purity, diagonal=search.diagonal, observed=observed_share(rows)
        ).ordered()
        confidence = self.confidence_level if self.method == "tolerance" else None
        if self.guard and misses_small_groups(rows.total, confidence):
            unseen = self.n_components == "auto" or search.has_spare_component(sample, fit)
            return replace(estimate, may_lack_a_group=unseen)
        return estimate

    def _gross_error_test(self, rows: Rows) -> ErrorTest:
        return mixture_error_test(rows, self._search(rows))

    def _search(self, rows: Rows) -> Search:
        d, n = rows.n_features, observed_share(rows) * min(len(rows), rows.total)
        if isinstance(self.n_components, str):
            most = min(MOST_AUTO_COMPONENTS, most_components(d), int(n / (2 * d + 2)))
            sizes = range(1, max(most, 1) + 1)
        else:
            k = min(self.n_components, len(rows))  # the conformal method fits half of the rows
            sizes = range(k, k + 1)
        diagonal = too_few_rows(n, d, sizes[0])
        rng, rough = as_generator(self.random_state), len(rows) > MERGED_ROWS
        return Search(sizes, diagonal, rng, self.max_iter, self.tol, rough)
