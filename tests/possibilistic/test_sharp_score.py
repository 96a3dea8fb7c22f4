"""Tables on which the small mixture would be blunt: curved, wide, flagged or with a wild value."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone

from skposs import PossibilisticGaussian, PossibilisticGMM
from skposs._mixture.shrinkage import SHRINKAGES, best_shrinkage

both = pytest.mark.parametrize(
    "model", [PossibilisticGaussian(), PossibilisticGMM(random_state=0)], ids=str
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def rate(model, X, alpha=0.05):
    return np.mean(model.predict_possibility(X) <= alpha)


@pytest.mark.parametrize("method", ["tolerance", "predictive", "conformal"])
def test_many_cells_follow_a_curve_that_few_components_cannot(rng, method):
    def ring(n, radius):
        angles = rng.uniform(0, 2 * np.pi, n)
        X = rng.standard_t(4, (n, 24))
        return X + radius * np.c_[np.cos(angles), np.sin(angles)].repeat(12, axis=1)

    model = PossibilisticGMM(method=method, random_state=0).fit(ring(200, 20))
    assert model.misfit_ and model.n_components_ <= 4
    assert rate(model, ring(3000, 20)) <= 0.1
    assert rate(model, ring(500, 4)) >= 0.9


def test_cells_keep_a_gap_that_one_column_of_many_shows(rng):
    X = rng.standard_t(4, (1100, 25))
    X[:600:2, 0] += 30
    X[600:, 0] = 15
    model = PossibilisticGMM(random_state=0).fit(rng.permutation(X[:600]))
    assert model.misfit_
    assert rate(model, X[600:]) >= 0.95


@both
def test_very_uneven_weights_keep_the_promise(model, rng):
    mix, rates = rng.normal(size=(4, 4)), []
    for X in rng.normal(size=(20, 200, 4)) @ mix:
        model = clone(model).fit(X, sample_weight=np.exp(3 * rng.normal(size=200)))
        rates.append(rate(model, rng.normal(size=(500, 4)) @ mix, 0.1))
    assert np.mean(rates) <= 0.1


def test_rows_that_fit_keep_the_exact_answer(rng):
    X, new = rng.normal(size=(300, 3)), rng.normal(size=(50, 3)) * 0.4 + [2, 0, 0]
    exact = PossibilisticGaussian(guard=False).fit(X).predict_possibility(new)
    usual = (exact > 0.03) & (exact < 0.2)
    found = PossibilisticGaussian().fit(X).predict_possibility(new)
    assert usual.any()
    assert_allclose(found[usual], exact[usual])


@both
def test_the_attributes_describe_the_small_mixture(model, rng):
    X = rng.lognormal(0, 0.5, (300, 3))
    sharp, plain = (clone(model).set_params(guard=guard).fit(X) for guard in (True, False))
    assert_allclose(sharp.covariances_, plain.covariances_)
    assert_allclose(sharp.explain(X), plain.explain(X))
    assert sharp.bic(X) == plain.bic(X)


@both
def test_skewed_and_tied_rows_give_one_answer_in_any_units_and_order(model, rng):
    X = np.c_[rng.poisson(1, (300, 2)), rng.lognormal(size=300), rng.random(300) < 0.04]
    units = np.array([1e-3, 7, 1e5, 0.1])
    expected = clone(model).fit(X).score_samples(X)
    found = clone(model).fit(rng.permutation(X + 5) * units).score_samples((X + 5) * units)
    assert_allclose(found, expected, atol=1e-4)


def test_counts_do_not_collapse_into_spikes(rng):
    X = rng.poisson(0.2, (20, 700, 4)).astype(float)
    models = [(PossibilisticGMM(random_state=0).fit(each[:200]), each[200:]) for each in X[:8]]
    assert np.mean([rate(model, new + 3 * np.eye(4)[0]) for model, new in models]) >= 0.9


@both
def test_wide_spectra_keep_their_correlations(model, rng):
    axis = np.linspace(0, 1, 150)
    X = rng.normal(size=(560, 3)) @ np.cos(np.outer([1, 3, 5], axis))
    X += rng.normal(0, 0.02, X.shape)
    peak = abs(axis - 0.4) < 0.02
    model = clone(model).fit(X[:60])
    assert rate(model, X[60:]) <= 0.08
    assert rate(model, X[60:] + 0.2 * peak) >= 0.95
    assert peak[model.explain(X[60:80] + 0.2 * peak).argmin(axis=1)].all()


@both
def test_one_wild_column_among_hundreds_is_caught(model, rng):
    X = rng.normal(size=(360, 400))
    assert rate(clone(model).fit(X[:60]), X[60:] + 9 * np.eye(400)[0]) >= 0.85


def test_the_shrinkage_is_that_of_refits_without_each_row(rng):
    Z = rng.normal(size=(12, 3)) @ rng.normal(size=(3, 20)) + rng.normal(0, 0.3, (12, 20))
    Z /= np.linalg.norm(Z - Z.mean(axis=0), axis=0)

    def loss(shrinkage, i):
        others = np.delete(Z, i, axis=0)
        scatter = (1 - shrinkage) * 10 * np.cov(others.T) + shrinkage * np.eye(20)
        offset = Z[i] - others.mean(axis=0)
        return np.linalg.slogdet(scatter)[1] + 20 * np.log(
            offset @ np.linalg.solve(scatter, offset)
        )

    losses = [sum(loss(shrinkage, i) for i in range(12)) for shrinkage in SHRINKAGES[:12]]
    assert best_shrinkage(Z.T, np.ones((1, 12)), np.zeros(20)) == SHRINKAGES[np.argmin(losses)]


@both
def test_one_wild_value_costs_only_its_own_share(model, rng):
    new, caught = rng.normal(size=(1000, 3)) + np.array([4.5, 0, 0]), []
    for X in rng.normal(size=(8, 200, 3)):
        spoiled = X.copy()
        spoiled[7, 0] = -999
        fitted = [clone(model).fit(each) for each in (X, spoiled)]
        caught.append([[rate(each, new, alpha) for alpha in (0.05, 0.01)] for each in fitted])
    clean, dirty = np.mean(caught, axis=0)
    assert dirty[0] >= clean[0] - 0.04
    assert dirty[1] >= 0.5
    assert fitted[1].support_.all()
    assert fitted[1].explain([[8, 1, 1]])[0, 0] < 1e-6


@both
@pytest.mark.parametrize("effect", [0, 10])
def test_a_rare_flag_blunts_nothing_and_draws_no_alarms(model, effect, rng):
    flag = np.arange(10_400) % 25 == 0
    X = np.c_[rng.normal(size=(len(flag), 2)) + effect * flag[:, None], flag]
    model, new, flag = clone(model).fit(X[:400]), X[400:], flag[400:]
    assert rate(model, new[flag]) <= 0.12
    assert rate(model, new) <= 0.06
    assert rate(model, new + np.array([5, 5, 0])) >= 0.95


@both
def test_a_rare_category_draws_no_alarms(model, rng):
    category = rng.choice(4, 10_400, p=[0.5, 0.3, 0.16, 0.04])
    X = np.c_[rng.normal(size=(len(category), 2)) + category[:, None], np.eye(4)[category]]
    assert rate(clone(model).fit(X[:400]), X[400:][category[400:] == 3]) <= 0.12


@both
def test_a_value_is_as_impossible_as_the_sample_can_show(model, rng):
    X = np.c_[rng.normal(size=200), np.arange(200) < 8, np.arange(200) % 2, np.full(200, 2e6)]
    model = clone(model).fit(rng.permutation(X))
    new = [[0, 1, 0, 2e6], [0, 0.5, 0, 2e6], [0, 0, 0.5, 2e6], [0, 0, 0, 2e6 + 1]]
    rare, unseen = stats.beta.ppf(0.95, [9, 1], [192, 200])
    alone = [rare, unseen, unseen, unseen]
    for found, share in [(model.explain(new), 2), (model.explain(new, conditional=False), 1)]:
        assert_allclose(found[range(4), [1, 1, 2, 3]], share * np.array(alone))
    assert_allclose(model.predict_possibility(new)[[0, 1, 3]], [2 * rare, 2 * unseen, 2 * unseen])
    assert model.predict_possibility(new)[2] <= 2 * unseen * (1 + 1e-9)
    assert model.intervals(0.05)[1] == [(0, 0), (1, 1)]
    assert model.intervals(0.2)[1] == [(0, 0)]
    assert model.intervals(0.05, side="upper")[2] == [(-np.inf, 1)]
    assert model.intervals(0.01)[3] == [(-np.inf, np.inf)]


@both
def test_a_sum_is_a_law_but_one_hot_columns_may_lack_a_category(model, rng):
    X = rng.normal(size=(100, 2))
    X = np.c_[X, X.sum(axis=1), np.eye(3)[rng.integers(3, size=100)]]
    broken_sum, new_category = clone(model).fit(X).score_samples([[0, 0, 1, 1, 0, 0], [0] * 6])
    assert broken_sum < -100
    assert np.log(0.01) < new_category < np.log(0.1)


def test_a_table_of_rare_flags_alarms_on_many_at_once(rng):
    X = rng.random((3000, 12)) < 0.05
    model = PossibilisticGaussian().fit(X[:1000])
    assert rate(model, X[1000:]) <= 0.05
    assert rate(model, [np.arange(12) < 6]) == 1


@pytest.mark.parametrize(
    ("method", "X", "least"),
    [
        ("conformal", np.random.default_rng(0).normal(size=(30, 2)), "0.0625"),
        ("predictive", np.eye(39)[:, :1], "0.1"),
    ],
)
def test_an_alarm_that_cannot_ring_says_so(method, X, least):
    with pytest.warns(UserWarning, match=f"only rates above {least}"):
        PossibilisticGaussian(method=method, alpha=0.05).fit(X)


@pytest.mark.filterwarnings("error")
def test_alpha_takes_effect_without_a_new_fit(rng):
    model = PossibilisticGaussian().fit(rng.normal(size=(200, 2)))
    assert model.predict([[3, 0]]) == -1
    narrow = np.ptp(model.intervals()[0])
    assert model.set_params(alpha=1e-6).predict([[3, 0]]) == 1
    assert np.ptp(model.intervals()[0]) > narrow
    with pytest.raises(ValueError, match="alpha"):
        model.set_params(alpha=2).predict([[3, 0]])


@pytest.mark.slow
@pytest.mark.parametrize(("method", "n", "d"), [("conformal", 200, 25), ("tolerance", 100, 4)])
def test_holes_in_training_do_not_flatter_whole_new_rows(method, n, d, rng):
    mix, rates = np.eye(d) + rng.normal(size=(d, d)) / np.sqrt(d), []
    for _ in range(10):
        X = np.where(rng.random((n, d)) < 0.2, np.nan, rng.normal(size=(n, d)) @ mix)
        model = PossibilisticGaussian(method=method).fit(X)
        rates.append(rate(model, rng.normal(size=(1000, d)) @ mix))
    assert 0.003 <= np.mean(rates) <= 0.05


@both
def test_a_huge_fill_value_is_named_by_explain(model, rng):
    possibility = clone(model).fit(rng.normal(size=(200, 3))).explain([[0, 1e20, 0]])[0]
    assert possibility[1] < 1e-6 < possibility[[0, 2]].min()


def test_columns_that_are_seldom_nonzero_do_not_drown_the_others(rng):
    found = []
    for _ in range(10):
        X = rng.lognormal(size=(650, 40)) * (rng.random((650, 40)) < 0.03)
        X[:, :5] = rng.normal(size=(650, 5))
        model = PossibilisticGaussian().fit(X[:150])
        found.append([rate(model, X[150:] + shift * np.eye(40)[0]) for shift in (0, 30)])
    false, caught = np.mean(found, axis=0)
    assert false < 0.03 and caught > 0.6
