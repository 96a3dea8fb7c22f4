"""The estimators against naive formulas."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.mixture import GaussianMixture

from skposs import PossibilisticGaussian, PossibilisticGMM
from skposs.distributions import gaussian_box, mixture_transform, mixture_trapezoid

N, D = 40, 3


@pytest.fixture
def X():
    return np.random.default_rng(0).normal(size=(N, D)) @ [[1, 2, 0], [0, 1, 5], [0, 0, 9]] + 7


@pytest.fixture
def new(X):
    return X.mean(axis=0) + (X - X.mean(axis=0)) * np.linspace(0.1, 4, N)[:, None]


@pytest.fixture
def groups():
    rng = np.random.default_rng(0)
    return np.r_[rng.normal([4, 0], 1.5, (120, 2)), rng.normal([-4, 1], 0.8, (280, 2))]


def test_attributes_are_the_textbook_estimates(X):
    model = PossibilisticGaussian(confidence_level=0.9).fit(X)
    mean, variance = X.mean(axis=0), X.var(axis=0, ddof=1)
    assert_allclose(model.means_, [mean])
    assert_allclose(model.covariances_, [np.cov(X.T)])
    assert_allclose(model.mean_intervals_[0].T, stats.norm.interval(0.9, mean, stats.sem(X)))
    quantiles = stats.chi2.ppf([0.95, 0.05], N - 1)
    assert_allclose(model.variance_intervals_[0], (N - 1) * variance[:, None] / quantiles)
    assert model.score(X) == pytest.approx(
        stats.multivariate_normal(mean, np.cov(X.T)).logpdf(X).mean()
    )
    assert model.support_.all()


def test_predictive_is_hotellings_test(X, new):
    offsets = new - X.mean(axis=0)
    squares = (offsets @ np.linalg.inv(np.cov(X.T)) * offsets).sum(axis=1)
    expected = stats.f.sf(squares * N * (N - D) / (D * (N**2 - 1)), D, N - D)
    model = PossibilisticGaussian(method="predictive", guard=False).fit(X)
    assert_allclose(model.predict_possibility(new), expected, rtol=1e-5)


def test_box_joins_the_features_by_bonferroni(X, new):
    boxes = [gaussian_box(x.mean(), x.std(ddof=1), n_samples=N) for x in X.T]
    each = np.transpose([box(x) for box, x in zip(boxes, new.T, strict=True)])
    model = PossibilisticGaussian(method="box").fit(X)
    assert_allclose(model.predict_possibility(new), np.minimum(1, D * each.min(axis=1)))
    assert_allclose(model.explain(new, conditional=False), each)


def test_trapezoid_is_built_from_the_fitted_components(groups):
    model = PossibilisticGMM(2, method="trapezoid", random_state=0).fit(groups)
    stds = np.sqrt(model.covariances_[:, 0, 0])
    expected = mixture_trapezoid(model.weights_, model.means_[:, 0], stds, n_samples=400)
    assert_allclose(model.marginal(0).corners, expected.corners)
    assert model.predict_possibility([[50.0, 0]]) == 0


def test_conformal_gives_ranks_among_half_of_the_rows(X, new):
    ranks = PossibilisticGaussian(method="conformal").fit(X).predict_possibility(new) * (N / 2 + 1)
    assert_allclose(ranks, ranks.round(), atol=1e-6)
    assert ranks.min() == pytest.approx(1)


def test_mixture_matches_scikit_learn_and_orders_its_components(groups):
    model = PossibilisticGMM(random_state=0).fit(groups)
    peer = GaussianMixture(2, random_state=0).fit(groups)
    order = np.argsort(peer.means_[:, 0])
    assert_allclose(model.means_, peer.means_[order], atol=0.01)
    assert_allclose(model.covariances_, peer.covariances_[order], atol=0.04)
    assert model.bic(groups) == pytest.approx(peer.bic(groups), abs=0.1)


def test_with_many_rows_the_answer_nears_the_exact_transform():
    rng, x = np.random.default_rng(0), np.linspace(-5.5, 10, 32)
    X = np.r_[rng.normal(-2, 0.8, 70_000), rng.normal(4, 1.5, 30_000)][:, None]
    model = PossibilisticGMM(2, guard=False, random_state=0).fit(X)
    exact = mixture_transform([0.7, 0.3], [-2, 4], [0.8, 1.5]).log_possibility(x)
    assert_allclose(model.score_samples(x[:, None]), exact, rtol=0.06, atol=0.03)


@pytest.mark.parametrize("method", ["tolerance", "predictive", "conformal", "trapezoid"])
def test_with_one_feature_the_marginal_is_the_prediction(groups, method):
    model = PossibilisticGMM(2, method=method, random_state=0).fit(groups[:, :1])
    x, pi = np.linspace(-9, 12, 211), model.marginal()
    assert_allclose(pi(x), model.predict_possibility(x[:, None]), atol=2e-3)
    inside = np.any([(low <= x) & (x <= high) for low, high in model.intervals(0.05)[0]], axis=0)
    assert (inside == (pi(x) >= 0.05)).all()


def test_a_cut_below_the_lowest_rank_is_the_whole_line(X):
    assert PossibilisticGaussian(method="conformal").fit(X).intervals(0.01)[0] == [
        (-np.inf, np.inf)
    ]


def test_explain_is_the_t_test_of_a_regression_on_the_other_features(X, new):
    design, query = (np.c_[np.ones(N), rows[:, 1:]] for rows in (X, new))
    slopes, (squares,) = np.linalg.lstsq(design, X[:, 0], rcond=None)[:2]
    leverage = (query @ np.linalg.inv(design.T @ design) * query).sum(axis=1)
    t = (new[:, 0] - query @ slopes) / np.sqrt(squares / (N - D) * (1 + leverage))
    found = PossibilisticGaussian().fit(X).explain(new)[:, 0]
    assert_allclose(found, 2 * stats.t.sf(abs(t), N - D), rtol=0.01)


def test_explain_knows_which_group_the_other_values_point_to():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 4)) + 10 * rng.integers(2, size=(400, 1))
    model, row = PossibilisticGMM(2, random_state=0).fit(X), [[0.0, 10.0, 0.0, 0.0]]
    assert model.explain(row, conditional=False).min() > 0.3
    assert list(model.explain(row)[0] < 0.01) == [False, True, False, False]


def test_explain_names_the_suspect_where_probabilities_underflow():
    X = np.random.default_rng(0).normal(size=(5000, 3)) @ [[1, 1, 1], [0, 1, 0], [0, 0, 1]]
    assert PossibilisticGaussian().fit(X).explain([[0, 0, 1e3]]).argmin() == 2


@pytest.mark.parametrize("library", [pd, pl])
def test_output_carries_the_column_names(X, library):
    names = ["flow", "heat", "load"]
    frame = library.DataFrame(dict(zip(names, X.T, strict=True)))
    model = PossibilisticGaussian().fit(frame)
    assert list(model.explain(frame).columns) == list(model.intervals()) == names
    assert (
        model.marginal("heat").cut(0.1) == model.marginal(1).cut(0.1) == model.intervals()["heat"]
    )
    for feature in ("speed", 3, 1.0):
        with pytest.raises(ValueError, match="'flow', 'heat', 'load'"):
            model.marginal(feature)
