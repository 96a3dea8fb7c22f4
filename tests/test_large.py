import tracemalloc

import dask.array as da
import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from skposs import PossibilisticGMM, RobustProjectedGMM, RobustProjectedGMMClassifier
from skposs._data.threads import count_threads


@pytest.fixture(scope="module")
def table(groups):
    X, y = groups([45_000, 45_000], d=4)
    order = np.random.default_rng(0).permutation(len(y))
    return X[order], y[order]


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options)
    with cluster, Client(cluster) as client:
        yield client


def test_threads_give_identical_results(estimator, table, answers, assert_same):
    X, y = table
    expected = answers(estimator.fit(X, y), X)
    assert_same(answers(estimator.set_params(n_jobs=2).fit(X, y), X), expected, 0)


def test_no_threads_inside_a_parallel_search():
    assert count_threads(2) == 2
    assert joblib.Parallel(2)(joblib.delayed(count_threads)(-1) for _ in range(2)) == [1, 1]


def test_a_float32_memory_map_is_not_copied(estimator, groups, tmp_path):
    X, y = groups([1_000_000, 1_000_000], d=12)
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    for call, share in [(lambda: estimator.fit(X, y), 0.75), (lambda: estimator.predict(X), 0.5)]:
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < share * X.nbytes
    assert_allclose(estimator.weights_ @ estimator.means_, X.mean(axis=0, dtype=float), atol=1e-3)


@pytest.mark.parametrize("count", [3, "auto"])
@pytest.mark.parametrize("kind", [PossibilisticGMM, RobustProjectedGMM])
def test_a_group_of_one_row_in_a_thousand_is_found(kind, count, groups):
    X, y = groups([100_000, 100_000, 200], d=5)
    X[y == 2] += [-11, 0, 0, 0, 12]
    model = kind(count, random_state=0).fit(X)
    rare = model.weights_.argmin()
    assert model.weights_[rare] == pytest.approx(0.001, rel=0.05)
    assert_allclose(model.means_[rare], X[y == 2].mean(axis=0), atol=0.25)


def test_a_rare_class_and_few_labels_survive_sampling(groups):
    X, y = groups([40_000, 40_000, 30])
    partly = np.where((np.arange(len(y)) % 1000 == 0) | (y == 2), y, -1)
    model = RobustProjectedGMMClassifier(unlabeled=-1, random_state=0).fit(X, partly)
    assert model.score(X, y) > 0.999
    assert model.score(X[y == 2], y[y == 2]) > 0.9


def test_a_column_that_is_rarely_nonzero_is_kept(estimator, table):
    X, y = table
    X = np.column_stack([X, np.zeros(len(X))])
    X[[17, 60_001], -1] = 3e-4
    assert np.trace(estimator.fit(X, y).covariances_[:, -1:, -1:], axis1=1, axis2=2).max() > 0


def test_dask_matches_memory(client, estimator, table, answers, assert_same):
    X, y = table
    weights = np.random.default_rng(0).integers(0, 3, len(y))
    lazy = da.from_array(X, chunks=(20_000, 2))
    expected = clone(estimator).fit(X, y, sample_weight=weights)
    estimator.fit(lazy, da.from_array(y), sample_weight=weights)
    assert isinstance(estimator.predict(lazy), da.Array)
    assert_allclose(estimator.means_, expected.means_, atol=1e-6)
    # Sums in single precision differ in the sixth digit, which can move a rank by one row.
    assert_same(answers(estimator, lazy[:30_000]), answers(expected, X[:30_000]), 2e-3)
    assert estimator.score(lazy, y) == pytest.approx(expected.score(X, y))


def test_dask_rows_stay_on_the_workers(client, estimator, table, monkeypatch):
    X, y = table
    sizes, compute = [], da.Array.compute

    def watched(self, **options):
        sizes.append(self.size)
        return compute(self, **options)

    monkeypatch.setattr(da.Array, "compute", watched)
    estimator.fit(da.from_array(X, chunks=(20_000, -1)), y)
    assert 0 < max(sizes) < X.size / 2


def test_dask_labels_are_lazy_and_bad_values_are_named(client, table):
    X = table[0].copy()
    model = RobustProjectedGMM(2, random_state=0).fit(da.from_array(X, chunks=(20_000, -1)))
    assert_array_equal(model.labels_.compute(), model.predict(X))
    X[70_000, 2] = np.inf
    with pytest.raises(ValueError, match="infinity in column 2"):
        model.fit(da.from_array(X, chunks=(20_000, -1)))


def test_search_under_the_dask_backend(client, groups):
    X = np.random.default_rng(0).permutation(groups([80, 80, 80])[0])
    search = GridSearchCV(PossibilisticGMM(random_state=0), {"n_components": [1, 3]}, n_jobs=-1)
    with joblib.parallel_config(backend="dask"):
        scores = search.fit(X).cv_results_["mean_test_score"]
    assert_allclose(scores, search.set_params(n_jobs=None).fit(X).cv_results_["mean_test_score"])
