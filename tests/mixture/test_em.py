import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.mixture import GaussianMixture

from skposs._data.training import training_rows
from skposs._mixture.e_step import moments_of
from skposs._mixture.em import run_em
from skposs._mixture.m_step import Structure
from skposs._search.kmeans import kmeans


def blobs(n, d, k, seed=0, gap=3.0):
    rng = np.random.default_rng(seed)
    y = rng.integers(k, size=n)
    return rng.normal(0, gap / np.sqrt(d), (k, d))[y] + rng.standard_normal((n, d)), y


def start(rows, k, n_noise=0):
    members = kmeans(rows.block.Z[None], rows.counts, k, np.random.default_rng(0))[0]
    return moments_of(rows.block, np.vstack([members, np.full((n_noise, len(rows)), 0.01)]))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag"])
@pytest.mark.parametrize(("n", "d"), [(400, 1), (25_000, 3), (3000, 30)])
def test_matches_gaussian_mixture_from_the_same_start(n, d, covariance_type):
    X = blobs(n, d, 3)[0] * np.geomspace(0.1, 10, d) + 5
    rows, structure = training_rows(X, None), Structure(covariance_type, ridge=0.0)
    moments = start(rows, 3)
    first, columns = structure(moments), rows.columns
    shaped = {"full": lambda c: c, "tied": lambda c: c[0], "diag": lambda c: c.diagonal(0, 1, 2)}
    shape = shaped[covariance_type]
    peer = GaussianMixture(
        3,
        covariance_type=covariance_type,
        reg_covar=0,
        tol=0,
        max_iter=10,
        weights_init=first.weights,
        means_init=columns.user_points(first.means),
        precisions_init=shape(np.linalg.inv(columns.user_covariances(first.covariances))),
    ).fit(X)
    fit = run_em(rows, moments, structure, max_iter=11, tol=0)
    ours = fit.mixture
    assert_allclose(ours.weights, peer.weights_, atol=1e-8, rtol=0)
    assert_allclose(columns.user_points(ours.means), peer.means_, atol=1e-8, rtol=0)
    covariances = shape(columns.user_covariances(ours.covariances))
    assert_allclose(covariances, peer.covariances_, atol=1e-8, rtol=0)
    assert_allclose(fit.log_likelihood / n + columns.log_jacobian, peer.score(X), atol=1e-8, rtol=0)
    assert_allclose(fit.bic - 2 * n * columns.log_jacobian, peer.bic(X))


def test_a_batch_equals_its_members_run_alone():
    rows = training_rows(blobs(300, 4, 3)[0], None)
    shares = np.random.default_rng(0).dirichlet(np.ones(4), (5, len(rows))).swapaxes(1, 2)
    starts = moments_of(rows.block, shares)
    structure = Structure(n_directions=2, pooling=1, student=True, n_noise=1)
    together = run_em(rows, starts, structure, max_iter=6, tol=0)
    alone = [run_em(rows, starts[i], structure, max_iter=6, tol=0).log_likelihood for i in range(5)]
    assert_allclose(together.log_likelihood, alone)


@pytest.mark.parametrize("size", [1, 2])
def test_likelihood_rises_in_a_tied_subspace(size):
    rows = training_rows(blobs(500, 6, 4)[0], None)
    structure, moments = Structure("tied", size, ridge=0.0), start(rows, 4)
    path = [run_em(rows, moments, structure, max_iter=i, tol=0) for i in range(1, 12)]
    assert (np.diff([fit.log_likelihood for fit in path]) > 0).all()
    means = path[-1].mixture.means
    assert np.linalg.matrix_rank(means - means[0], tol=1e-9) == size


@pytest.mark.parametrize("d", [1, 12])
def test_student_fit_finds_the_tails_and_matches_scipy(d):
    X = stats.multivariate_t(np.zeros(d), df=7, seed=0).rvs(20_000).reshape(-1, d)
    rows = training_rows(X, None)
    fit = run_em(rows, start(rows, 1), Structure(student=True), max_iter=50, tol=1e-8)
    mixture = fit.mixture
    assert fit.converged
    assert mixture.dof[0] == pytest.approx(7, abs=0.7)
    reference = stats.multivariate_t(mixture.means[0], mixture.covariances[0], df=mixture.dof[0])
    assert_allclose(mixture.log_density(rows.block), reference.logpdf(rows.block.Z.T))


@pytest.mark.parametrize("gap", [1e3, 1e6, 1e9])
def test_tight_clusters_far_apart_keep_their_covariances(gap):
    X = np.random.default_rng(0).standard_normal((2000, 2))
    expected = np.cov(X[:1000].T, bias=True)
    X[1000:, 0] += gap
    rows = training_rows(X, None)
    split = np.array([rows.X[:, 0] < gap / 2, rows.X[:, 0] > gap / 2], dtype=float)
    fit = run_em(rows, moments_of(rows.block, split), Structure(), max_iter=5, tol=0)
    assert_allclose(rows.columns.user_covariances(fit.mixture.covariances)[0], expected, atol=2e-4)
