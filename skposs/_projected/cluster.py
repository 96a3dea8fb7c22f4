"""The clusterer."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import ClusterMixin

from skposs._base import COUNT_OR_AUTO, Interval, StrOptions
from skposs._data.block import Block
from skposs._data.dask_rows import rows_of
from skposs._data.rows import Rows
from skposs._data.validation import as_generator, check_size, check_table, check_weights
from skposs._mixture.e_step import total_log_density, user_log_density
from skposs._mixture.em import bic
from skposs._mixture.projection import grouped
from skposs._projected.base import ProjectedMixture
from skposs._projected.partition import fit_partition
from skposs._search.clustering import Request, select_clustering
from skposs._typing import Array, Table


class RobustProjectedGMM(ClusterMixin, ProjectedMixture):
    """Cluster rows in the subspace that separates the groups, despite outliers.

    The clusters differ only within a subspace and share everything else. A broad noise component
    takes the outliers, and Student tails keep stray rows from pulling a cluster. Robust projection
    pursuit proposes the subspace and EM refines it. Every candidate has a likelihood in the full
    space, so one criterion chooses the number of clusters, the subspace and the covariances.

    Parameters
    ----------
    n_clusters : int or "auto", default="auto"
        The number of clusters. "auto" chooses up to 20 components by BIC, and counts those that
        overlap as one cluster, so that a skewed group is not cut up.
    n_directions : int, "auto" or None, default="auto"
        The size of the subspace. None runs EM in the original space.
    selection : {"bic", "bootstrap"}, default="bic"
        How ``n_directions="auto"`` is settled. "bootstrap" simulates from the fit with the best
        BIC and takes the size, or no projection, that recovers its posteriors best.
    covariance_type : {"auto", "tied", "full", "diag"}, default="auto"
        One covariance for all clusters, one each, or one each that is diagonal (in the
        subspace's coordinates if there is one).
    noise : bool, default=True
        Whether to model outliers. False gives a plain Gaussian mixture.
    n_bootstrap : int, default=10
        Simulated samples for ``selection="bootstrap"``.
    max_iter : int, default=200
        The most EM iterations for the chosen model.
    tol : float, default=1e-4
        EM stops when the mean log-likelihood of a row moves by less.
    random_state : int, RandomState or None, default=None
        Seeds the starts, the samples of a large table and the bootstrap.
    n_jobs : int or None, default=None
        Threads over blocks of rows; -1 uses every core. Results do not depend on it.
    verbose : bool, default=False
        Show a progress bar. Needs the ``progress`` extra.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each training row's cluster, or -1 for an outlier. Clusters are numbered by their means,
        from the first column on; one that wins no row comes last.
    n_clusters_ : int
        The number of clusters.
    n_components_ : ndarray of shape (n_clusters,)
        The components in each; more than one only with ``n_clusters="auto"``.
    n_directions_ : int
        The size of the subspace.
    components_ : ndarray of shape (n_directions, n_features)
        Its directions, the most separating first.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share in the separation, whatever its units.
    center_ : ndarray of shape (n_features,)
        The mean of the rows that are not outliers.
    weights_ : ndarray of shape (n_clusters,)
        Each cluster's share of those rows.
    means_ : ndarray of shape (n_clusters, n_features)
        The clusters' means.
    covariances_ : ndarray of shape (n_clusters, n_features, n_features)
        Their Student scale matrices, which are covariances when `dof_` is large. That of a cluster
        with several components includes the spread of their means.
    covariance_type_ : str
        The structure of the covariances.
    dof_ : float
        The clusters' degrees of freedom, from 4 to 1000; infinite for Gaussian clusters.
    noise_weight_ : float
        The share of outliers.
    selection_results_ : dict of ndarray
        One entry for each candidate, the chosen one first, ready for ``pandas.DataFrame``. Its
        ``n_clusters`` counts components, before any are joined. The figures are those of what
        was searched: a sample of a large table, or the principal components of a wide one. The
        bootstrap lists one candidate of each size and adds ``posterior_error``.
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
    RobustProjectedGMMClassifier : The same model, with labels.

    Examples
    --------
    >>> from skposs import RobustProjectedGMM
    >>> from skposs.datasets import make_contaminated_mixture
    >>> X, y = make_contaminated_mixture(noise_level=0.1, random_state=0)
    >>> model = RobustProjectedGMM(random_state=0).fit(X)
    >>> model.n_clusters_, model.n_directions_
    (3, 1)
    >>> bool((model.labels_[y == -1] == -1).all())
    True
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **ProjectedMixture._parameter_constraints,
        "n_clusters": COUNT_OR_AUTO,
        "selection": [StrOptions({"bic", "bootstrap"})],
        "n_bootstrap": [Interval(Integral, 1, None, closed="left")],
    }

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        n_directions: int | str | None = "auto",
        selection: str = "bic",
        covariance_type: str = "auto",
        noise: bool = True,
        n_bootstrap: int = 10,
        max_iter: int = 200,
        tol: float = 1e-4,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ):
        self.n_clusters = n_clusters
        self.n_directions = n_directions
        self.selection = selection
        self.covariance_type = covariance_type
        self.noise = noise
        self.n_bootstrap = n_bootstrap
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Table, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters, their subspace and the outliers.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows. Cells may be empty.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Whole numbers are counts: a weight of 3 equals three copies of the row. Any other
            weights are relative, and stand for Kish's effective number of rows.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._fitting() as training_rows:
            X = check_table(self, X, reset=True)
            n_clusters = None if self.n_clusters == "auto" else int(self.n_clusters)
            check_size(X.shape[1], n_clusters or 1)
            family, rng = self._family(), as_generator(self.random_state)
            rows = training_rows(X, check_weights(sample_weight, X.shape[0]))
            bootstrap = self.selection == "bootstrap" and self.n_directions == "auto"
            n_bootstrap = self.n_bootstrap if bootstrap else 0
            request = Request(n_clusters, family, n_bootstrap, self.max_iter, self.tol)
            fit, self.selection_results_ = select_clustering(rows, request, rng)
            self._partition, order, noise = fit_partition(fit.mixture, rows, not n_clusters, rng)
            self._store(fit, rows.columns, order)
            self._describe_clusters(noise)
            self._n_parameters = float(fit.n_parameters)
            self._report_convergence(fit)
            del fit  # on a wide table it takes as much memory as the model
            self.labels_ = self._label(rows_of(X)(X, self._columns, n_jobs=self.n_jobs))
        return self

    def predict(self, X: Table) -> Table:
        """Return each row's cluster, or -1 if it is more likely an outlier than not.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels.
        """
        return self._label(self._rows(X))

    def predict_proba(self, X: Table) -> Table:
        """Return each cluster's probability, given that the row is no outlier.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows, which must not be sparse.

        Returns
        -------
        ndarray of shape (n_samples, n_clusters)
            Rows sum to 1.
        """
        if issparse(X):  # scikit-learn's contract lets only a classifier give these for sparse X
            raise TypeError(
                "predict_proba takes no sparse X. Pass X.toarray(), or give the "
                "ColumnTransformer sparse_threshold=0."
            )
        rows = self._rows(X)
        return rows.map(partial(self._partition.proba, self._mixture))

    def score_samples(self, X: Table) -> Table:
        """Return each row's log-density in the full space, noise included.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Log-densities over the observed cells, in the columns that are not constant or exact
            sums of others.
        """
        rows = self._rows(X)
        return rows.map(partial(user_log_density, self._mixture))

    def score(self, X: Table, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean log-density, which a search without labels can maximise.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Counts.

        Returns
        -------
        float
            Higher is better.
        """
        rows = self._rows(X, sample_weight)
        return total_log_density(rows, self._mixture) / rows.total

    def bic(self, X: Table, sample_weight: Any = None) -> float:
        """Return the Bayesian information criterion.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows.
        sample_weight : array-like of shape (n_samples,), default=None
            Counts.

        Returns
        -------
        float
            Lower is better.
        """
        rows = self._rows(X, sample_weight)
        return float(bic(total_log_density(rows, self._mixture), self._n_parameters, rows.total))

    def _label(self, rows: Rows) -> Table:
        return rows.map(partial(self._partition.labels, self._mixture, self._columns))

    def _describe_clusters(self, noise_weight: float) -> None:
        """Describe each cluster as the union of its components."""
        self.n_components_, self.noise_weight_ = np.bincount(self._owners()), noise_weight
        self.n_clusters_ = len(self.n_components_)
        if self.n_components_.max() > 1:
            self.weights_, means, covariances = grouped(self._mixture, self._owners())
            self.means_ = self._columns.user_points(means)
            self.covariances_ = self._columns.user_covariances(covariances)

    def _owners(self) -> Array:
        return self._partition.owners

    def _noise_test(self) -> Callable[[Block], Array]:
        return partial(self._partition.noise_proba, self._mixture, self._columns)
