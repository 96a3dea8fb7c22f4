import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from skposs import RobustProjectedGMM
from skposs._search import bootstrap
from skposs.datasets import make_contaminated_mixture
from skposs.metrics import posterior_error


def recovery(X, y):
    """Return the adjusted Rand index on the rows that y covers; a row called noise is lost."""
    labels = RobustProjectedGMM(y.max() + 1, random_state=0).fit_predict(X)
    return adjusted_rand_score(y, labels[: len(y)])


@pytest.mark.parametrize(
    ("options", "limit"),
    [
        ({"noise_level": 0.2}, 0.008),
        ({"noise": "twin"}, 0.012),
        ({"n_features": 20, "hide": True}, 0.02),
    ],
)
def test_posteriors_on_the_papers_model(options, limit):
    errors = []
    for seed in range(4):
        X, y, truth = make_contaminated_mixture(return_posterior=True, random_state=seed, **options)
        found = RobustProjectedGMM(3, random_state=0).fit(X).predict_proba(X)
        errors.append(posterior_error(truth[y >= 0], found[y >= 0]))
    assert np.mean(errors) < limit


@pytest.mark.parametrize(("bend", "size"), [(0, 1), (2, 2)])
def test_finds_everything_with_nothing_given(bend, size):
    X, y = make_contaminated_mixture(bend=bend, hide=True, random_state=1)
    model = RobustProjectedGMM(random_state=0).fit(X)
    assert (model.n_clusters_, model.n_directions_) == (3, size)
    assert np.mean((model.labels_ < 0) != (y < 0)) < 0.01
    assert model.noise_weight_ == pytest.approx(np.mean(y < 0), abs=0.01)
    table = pd.DataFrame(model.selection_results_)
    assert table.bic.idxmin() == 0
    assert table.bic[0] == pytest.approx(model.bic(X), abs=1)
    assert set(table.n_clusters) >= {1, 2, 3, 4}


def test_one_gaussian_is_one_cluster(groups):
    assert RobustProjectedGMM(random_state=0).fit(groups([300], d=5)[0]).n_clusters_ == 1


def test_bootstrap_prefers_the_true_size_to_too_small_a_one():
    X, _ = make_contaminated_mixture(bend=-2, hide=True, random_state=0)
    model = RobustProjectedGMM(3, selection="bootstrap", n_bootstrap=3, random_state=0).fit(X)
    table = model.selection_results_
    assert list(table["n_directions"]) == [1, 2, 3, None]
    assert table["posterior_error"][0] > table["posterior_error"][1]
    assert model.n_directions_ == 2


@pytest.mark.parametrize("covariance_type", ["tied", "full", "diag"])
@pytest.mark.parametrize("size", [1, 2])
def test_posteriors_depend_on_the_subspace_alone(covariance_type, size):
    X = load_iris().data
    model = RobustProjectedGMM(
        3, n_directions=size, covariance_type=covariance_type, noise=False, random_state=0
    ).fit(X)
    assert_allclose(model.transform(X), (X - model.center_) @ model.components_.T, atol=1e-9)
    off = np.linalg.svd(model.components_)[2][size:].sum(axis=0)
    assert_allclose(model.predict_proba(X + 0.3 * off), model.predict_proba(X), atol=1e-4)
    parts = zip(model.weights_, model.means_, model.covariances_, strict=True)
    density = sum(w * stats.multivariate_normal(mean, cov).pdf(X) for w, mean, cov in parts)
    assert_allclose(model.score_samples(X), np.log(density), atol=1e-6)


def test_without_noise_or_projection_it_is_a_plain_mixture(groups):
    X = groups([150, 100], gap=4)[0]
    options = {"covariance_type": "tied", "tol": 1e-10, "random_state": 0}
    model = RobustProjectedGMM(2, n_directions=None, noise=False, **options).fit(X)
    peer = GaussianMixture(2, **options).fit(X)
    assert_allclose(model.score_samples(X), peer.score_samples(X), atol=1e-3)
    assert model.bic(X) == pytest.approx(peer.bic(X))
    assert (model.n_directions_, model.predict_noise_proba(1e3 * X).max()) == (3, 0)


def test_numbering_does_not_depend_on_the_seed(groups):
    X, y = groups([50, 50, 50], gap=10)
    for seed in range(4):
        model = RobustProjectedGMM(3, random_state=seed)
        assert_array_equal(model.fit_predict(X), y)
        assert_array_equal(model.predict(X), y)


def test_real_table_with_outliers_and_irrelevant_columns():
    X, y = load_wine(return_X_y=True)
    rng = np.random.default_rng(0)
    X = np.vstack([X, X.mean(axis=0) + np.ptp(X, axis=0) * rng.uniform(-1.5, 1.5, (18, 13))])
    assert recovery(np.hstack([X, rng.standard_normal((len(X), 10))]), y) > 0.8


@pytest.mark.parametrize(
    "outliers",
    [
        lambda rng: rng.normal(30, 3, (8, 3)),
        lambda rng: rng.normal(0, 1e4, (7, 3)),
        lambda rng: rng.normal([3, 9, 0], 0.1, (25, 3)),
        lambda rng: np.full((15, 3), -20.0),
        lambda rng: rng.normal([3, -9999, 0], [3, 0, 1], (12, 3)),
        lambda rng: np.full((1, 3), 1e300),
    ],
    ids=["handful", "scattered", "clump", "repeated row", "sentinel", "overflow"],
)
def test_outliers_take_no_cluster(groups, outliers):
    X, y = groups([100, 100], gap=6)
    bad = outliers(np.random.default_rng(0))
    model = RobustProjectedGMM(2, random_state=0).fit(np.vstack([X, bad]))
    assert adjusted_rand_score(y, model.predict(X)) > 0.93
    assert_array_equal(model.predict(bad), -1)


@pytest.mark.parametrize(
    "tie",
    [
        lambda X: np.maximum(X[:, 1] + 0.4, 0),
        lambda X: np.exp(X[:, 1] / 2) * (X[:, 2] < 0.5),
        lambda X: (0.6 * X[:, 1]).round(),
        lambda X: X[:, 1] > 0,
        lambda X: X[:, 0] + X[:, 3],
    ],
    ids=["floor", "exact zeros", "scores", "binary", "rounded total"],
)
def test_ties_make_no_cluster(groups, tie):
    X, y = groups([150, 150], d=4, gap=6)
    assert recovery(np.column_stack([X[:, [0, 3]], tie(X)]).round(1), y) > 0.9


@pytest.mark.parametrize("smallest", [100, 20])
def test_a_small_real_cluster_is_not_noise(groups, smallest):
    X, y = groups([320, 150, smallest], gap=12)
    X[:160, 1] += 4
    assert recovery(X, y) > 0.97


@pytest.mark.parametrize("seed", range(3))
def test_a_small_cluster_among_outliers_is_found(groups, seed):
    X, y = groups([150, 150, 15], d=5, seed=seed)
    X[y == 2] += [-10, 0, 0, 0, 12]
    assert (
        recovery(np.vstack([X, np.random.default_rng(seed + 10).normal(0, 25, (35, 5))]), y) > 0.97
    )


def test_a_concentric_diffuse_group_is_not_noise(groups):
    X, y = groups([200, 150], d=5, gap=0)
    X[y == 1] *= 5
    assert recovery(X, y) > 0.9


def test_a_diffuse_group_beside_a_curved_one_is_not_noise():
    rng = np.random.default_rng(0)
    waves = np.cos(rng.uniform(0, 0.5, (220, 1)) * np.arange(1, 21))
    curved = waves + 0.03 * rng.standard_normal((220, 20)) / rng.uniform(0.1, 1, (220, 1))
    X = np.vstack([curved, rng.uniform(-1, 1, (130, 20))])
    model = RobustProjectedGMM(2, random_state=0).fit(X)
    assert adjusted_rand_score(np.repeat([0, 1], [220, 130]), model.labels_) > 0.7
    assert model.dof_ == np.inf  # heavy tails would let the curved group fade into the other


def test_more_columns_than_rows():
    rng, y = np.random.default_rng(0), np.arange(120) % 3
    X = rng.standard_normal((3, 80))[y] + rng.standard_normal((120, 80))
    model = RobustProjectedGMM(3, random_state=0).fit(X[:60])
    assert adjusted_rand_score(y[60:], model.predict(X[60:])) > 0.9


def test_too_many_directions(groups):
    with pytest.raises(ValueError, match="n_directions=4 is more than the 3 feature"):
        RobustProjectedGMM(n_directions=4).fit(groups()[0])


@pytest.mark.parametrize("draw", ["gamma", "lognormal"])
def test_a_skewed_group_is_one_cluster_of_several_components(draw):
    rng, y = np.random.default_rng(0), np.arange(900) % 2
    X = rng.gamma(3, size=(900, 2)) if draw == "gamma" else rng.lognormal(0, 0.7, (900, 2))
    X += 25 * y[:, None]
    model = RobustProjectedGMM(random_state=0).fit(X)
    assert model.n_clusters_ == 2 < model.n_components_.sum()
    assert np.mean(model.labels_ == y) > 0.97
    assert_allclose(model.predict_proba(X), np.eye(2)[y], atol=0.05)
    assert_allclose(model.means_, [X[y == 0].mean(axis=0), X[y == 1].mean(axis=0)], atol=0.3)
    assert (model.weights_.shape, model.covariances_.shape) == ((2,), (2, 2, 2))


def test_a_tight_group_inside_a_broad_one_stays_apart(groups):
    X, y = groups([300, 300], d=12, gap=0)
    X[y == 1] *= 2.5
    assert adjusted_rand_score(y, RobustProjectedGMM(random_state=0).fit_predict(X)) > 0.85


def test_a_few_rows_of_one_gaussian_are_one_cluster():
    samples = np.random.default_rng(0).standard_normal((10, 15, 3))
    assert sum(RobustProjectedGMM(random_state=0).fit(X).n_clusters_ > 1 for X in samples) <= 2


def test_a_few_rows_do_not_make_new_ones_noise():
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((500, 4)) + rng.standard_normal((500, 1))
        few = RobustProjectedGMM(random_state=0).fit(X[: 5 + seed])
        weights = np.exp(3 * rng.standard_normal(200))
        uneven = RobustProjectedGMM(random_state=0).fit(X[:200], sample_weight=weights)
        assert max(np.mean(model.predict(X[200:]) < 0) for model in (few, uneven)) < 0.2


@pytest.mark.parametrize(("column", "count"), [("codes", "auto"), ("codes", 2), ("zeros", 2)])
def test_repeated_values_do_not_pass_for_the_clusters(column, count):
    rng, y = np.random.default_rng(2), np.arange(400) % 2
    X = rng.standard_normal((400, 4)) + 2 * y[:, None]
    zeros, codes = rng.exponential(size=400) * (rng.random(400) < 0.5), rng.choice([0, 1, 10], 400)
    X = np.column_stack([X, codes if column == "codes" else zeros])
    assert adjusted_rand_score(y, RobustProjectedGMM(count, random_state=0).fit_predict(X)) > 0.8


def test_coarse_readings_still_show_their_gaps(groups):
    X, y = groups([100, 100, 100], d=4, gap=6)
    labels = RobustProjectedGMM(random_state=0).fit_predict((X / 2).round())
    assert adjusted_rand_score(y, labels) > 0.9


def test_a_skewed_tail_is_not_noise_but_rows_past_a_gap_are():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(600, 4))
    model = RobustProjectedGMM(1, random_state=0).fit(X)
    assert max(np.mean(model.labels_ < 0), model.noise_weight_) < 0.03
    assert_array_equal(model.predict_noise_proba(X) > 0.5, model.labels_ < 0)
    labels = model.fit_predict(np.vstack([X, rng.uniform(200, 2000, (30, 4))]))
    assert_array_equal(labels[600:], -1)
    assert np.mean(labels[:600] < 0) < 0.03


def test_noise_on_all_sides_needs_no_gap(groups):
    X = groups([200, 200], d=2)[0]
    box = np.random.default_rng(1).uniform([-6, -8], [13, 8], (100, 2))
    labels = RobustProjectedGMM(2, random_state=0).fit_predict(np.vstack([X, box]))
    assert np.mean(labels[400:] < 0) > 0.65


def test_a_flag_that_was_never_raised_is_no_law(groups):
    def table(sizes, seed):
        X = groups(sizes, d=2, seed=seed)[0]
        return np.column_stack([X, np.random.default_rng(seed).random((len(X), 20)) < 0.005])

    model = RobustProjectedGMM(2, random_state=0).fit(table([50, 50], 0))
    assert np.mean(model.predict(table([1000, 1000], 1)) < 0) < 0.02
    X = groups()[0]
    assert model.fit(np.column_stack([X, X.sum(axis=1)])).predict([[0, 0, 0, 1]]) == -1


def test_idle_columns_are_left_out_but_not_that_of_a_small_cluster(groups):
    X, y = groups([150, 150, 15], d=12)
    X[y == 2] += 12 * np.eye(12)[4] - 14 * np.eye(12)[0]
    model = RobustProjectedGMM(3, random_state=0).fit(X)
    assert_array_equal(np.flatnonzero(model.components_.any(axis=0)), [0, 4])


def test_groups_that_cross_need_starts_with_their_own_covariances():
    rng, y = np.random.default_rng(0), np.arange(600) % 3
    X = rng.standard_normal((600, 5)) * np.array([0.3, 1.5, 6])[y, None]
    assert recovery(X, y) > 0.85


def test_feature_importances_have_no_units_and_select_columns(groups):
    X, y = groups([100, 100], d=4, gap=6)
    X[:, 2] += 3 * y
    X = np.column_stack([X, np.ones(200)])
    model = RobustProjectedGMM(2, random_state=0)
    importances = model.fit(X).feature_importances_
    assert_allclose(importances, [0.8, 0, 0.2, 0, 0], atol=0.08)
    assert_allclose(
        model.fit(X * [1e-4, 1, 1e5, 3, 1]).feature_importances_, importances, atol=1e-6
    )
    assert_array_equal(
        SelectFromModel(model, threshold=0.05).fit(X).get_support(indices=True), [0, 2]
    )
    assert not RobustProjectedGMM(1).fit(X).feature_importances_.any()


def test_the_bootstrap_simulates_no_more_rows_than_a_search_sees(groups, monkeypatch):
    sizes, simulate = [], bootstrap.simulate
    monkeypatch.setattr(
        bootstrap, "simulate", lambda m, n, rng: sizes.append(n) or simulate(m, min(n, 1500), rng)
    )
    model = RobustProjectedGMM(2, selection="bootstrap", n_bootstrap=1, random_state=0)
    model.fit(groups()[0], sample_weight=np.full(120, 10**7))
    assert sizes == [1500]


def test_an_empty_cell_is_transformed_at_its_conditional_mean():
    X = load_iris().data
    model = RobustProjectedGMM(1, n_directions=2, noise=False).fit(X)
    (mean,), (covariance,) = model.means_, model.covariances_
    empty, filled = X.copy(), X.copy()
    slopes = np.linalg.solve(covariance[1:, 1:], covariance[1:, 0])
    empty[:, 0], filled[:, 0] = np.nan, mean[0] + (X[:, 1:] - mean[1:]) @ slopes
    assert_allclose(model.transform(empty), model.transform(filled), atol=1e-8)


def test_empty_cells_do_not_join_two_groups(groups):
    X, y = groups([150, 150], d=6, gap=5)
    X[:, 1:3] += 5 * y[:, None]
    X[np.random.default_rng(0).random(X.shape) < 0.7] = np.nan
    assert RobustProjectedGMM(random_state=0).fit(X).n_clusters_ == 2


def test_all_rows_may_support_more_than_the_sample_did(groups):
    X, y = groups([20_000, 20_000], d=4, gap=5)
    X[y == 1, 1] *= 1.08
    model = RobustProjectedGMM(2, random_state=0).fit(X)
    assert model.covariances_[1, 1, 1] / model.covariances_[0, 1, 1] == pytest.approx(
        1.17, abs=0.05
    )


@pytest.mark.parametrize(
    ("columns", "factor"), [(4, 0.0), (120, 0.7)], ids=["few", "beside a factor"]
)
def test_groups_in_some_columns_of_a_wide_table(columns, factor):
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    X = rng.standard_normal((60, 600)) + factor * rng.standard_normal((60, 1))
    X[:, :columns] += (3 if factor else 5) * y[:, None]
    tracemalloc.start()
    agreement, peak = recovery(X, y), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert agreement == 1
    assert peak < 150e6


@pytest.mark.parametrize("seed", [0, 1])
def test_groups_hidden_among_correlated_columns(seed):
    X, y = make_contaminated_mixture(300, 20, hide=True, random_state=seed)
    X = X @ np.random.default_rng(seed).standard_normal((20, 20))
    assert adjusted_rand_score(y, RobustProjectedGMM(3, random_state=0).fit_predict(X)) > 0.85


def test_small_groups_beside_broad_ones_each_get_a_cluster():
    rng, y = np.random.default_rng(2), np.repeat(np.arange(8), [300] * 2 + [30] * 6)
    X = rng.standard_normal((780, 3)) * np.where(y < 2, 3, 0.5)[:, None]
    assert recovery(X + rng.normal(0, 9, (8, 3))[y], y) > 0.9


def test_skewed_real_groups_with_and_without_empty_cells():
    X, y = load_breast_cancer(return_X_y=True)
    assert recovery(X, y) > 0.6
    for seed in (0, 2):
        empty = np.random.default_rng([4, seed]).random(X.shape) < 0.2
        assert recovery(np.where(empty, np.nan, X), y) > 0.6


def test_outliers_do_not_spoil_the_search_in_fewer_columns():
    # One of the few samples on which the search in all columns goes wrong.
    X, y = make_contaminated_mixture(240, noise_level=0, random_state=53)
    assert recovery(np.vstack([X, np.random.default_rng(53).uniform(-5, 5, (80, 5))]), y) > 0.8
