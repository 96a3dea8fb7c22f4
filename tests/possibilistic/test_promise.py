"""Simulated coverage. A method with validity 0.8 passes the main tests once in 25 at most."""

import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import load_diabetes

from skposs import PossibilisticGaussian, PossibilisticGMM

pytestmark = pytest.mark.slow

ALPHAS = np.array([0.5, 0.2, 0.05, 0.01, 0.001])


def mixture(d, weights=(1.0,), means=(0.0,), stds=(1.0,)):
    def draw(n, rng):
        which = rng.choice(len(weights), n, p=weights)
        X = rng.normal(0, np.take(stds, which)[:, None], (n, d))
        X[:, 0] += np.take(means, which)
        return X

    return draw


PAPER = ((0.7, 0.3), (-2.0, 4.0), (0.8, 1.5))
OVERLAPPING = mixture(2, (0.5, 0.3, 0.2), (0.0, 3.0, 7.0), (1.0, 1.5, 0.7))
RARE = mixture(1, (0.98, 0.02), (0.0, 8.0), (1.0, 1.0))
CONCENTRIC = mixture(20, (0.8, 0.2), (0.0, 0.0), (1.0, 3.0))


def student(n, rng):
    return rng.normal(size=(n, 3)) / np.sqrt(rng.chisquare(5, (n, 1)) / 5)


def lognormal(n, rng):
    return rng.lognormal(0, 0.5, (n, 2))


def uniform(n, rng):
    return rng.random((n, 1))


def alarm_rates(model, draw, n, repeats, n_test=10_000):
    rng = np.random.default_rng(0)
    test = draw(n_test, rng)
    found = (model.fit(draw(n, rng)).predict_possibility(test) for _ in range(repeats))
    return np.array([(possibility[:, None] <= ALPHAS).mean(axis=0) for possibility in found])


def validity(model, draw, n, repeats):
    slack = 2 * np.sqrt(ALPHAS * (1 - ALPHAS) / 10_000)
    return (alarm_rates(model, draw, n, repeats) <= ALPHAS + slack).all(axis=1).mean()


@pytest.mark.parametrize(("d", "n"), [(1, 10), (3, 30), (40, 12)])
def test_gaussian_keeps_the_promise(d, n):
    assert validity(PossibilisticGaussian(guard=False), mixture(d), n, 150) >= 0.9


def test_lower_confidence_is_not_wasted():
    model = PossibilisticGaussian(confidence_level=0.7, guard=False)
    assert 0.6 <= validity(model, mixture(1), 20, 200) <= 0.85


@pytest.mark.parametrize(
    ("draw", "n", "k"),
    [
        (mixture(1, *PAPER), 50, 2),
        (OVERLAPPING, 200, "auto"),
        (RARE, 50, 2),
        (RARE, 50, "auto"),
        (CONCENTRIC, 100, 2),
    ],
    ids=["paper", "overlapping", "rare", "rare-auto", "concentric"],
)
def test_mixture_keeps_the_promise(draw, n, k):
    assert validity(PossibilisticGMM(k, random_state=0), draw, n, 80) >= 0.88


@pytest.mark.parametrize("draw", [student, lognormal, uniform])
def test_guard_restores_the_promise_on_rows_that_are_not_gaussian(draw):
    assert validity(PossibilisticGaussian(guard=False), draw, 200, 60) <= 0.2
    assert validity(PossibilisticGaussian(), draw, 200, 200) >= 0.86


def test_misfit_is_reported_for_skewed_rows_and_seldom_for_gaussian_ones():
    rng, model = np.random.default_rng(0), PossibilisticGaussian()
    assert np.mean([model.fit(rng.normal(size=(100, 2))).misfit_ for _ in range(100)]) <= 0.1
    assert all(model.fit(lognormal(200, rng)).misfit_ for _ in range(10))


@pytest.mark.parametrize(
    ("model", "draw", "n"),
    [
        (PossibilisticGaussian(method="predictive"), mixture(2), 25),
        (PossibilisticGaussian(method="conformal"), lognormal, 60),
        (PossibilisticGMM(2, method="predictive", random_state=0), mixture(1, *PAPER), 100),
        (PossibilisticGMM(2, method="conformal", random_state=0), student, 60),
    ],
)
def test_average_methods_are_right_on_average(model, draw, n):
    rates = alarm_rates(model, draw, n, 100, n_test=4000)
    mean, error = rates.mean(axis=0), rates.std(axis=0) / 10 + np.sqrt(ALPHAS / 4000)
    assert (mean <= ALPHAS + 3 * error).all()
    assert (mean[:2] >= 0.75 * ALPHAS[:2]).all()


@pytest.mark.parametrize(
    ("model", "draw", "n", "true_width", "limit"),
    [
        (PossibilisticGaussian(), mixture(1), 30, 3.92, 1.4),
        (PossibilisticGMM(random_state=0), mixture(1, *PAPER), 200, 8.33, 1.25),
    ],
)
def test_cuts_are_tight(model, draw, n, true_width, limit):
    rng = np.random.default_rng(0)
    cuts = [model.fit(draw(n, rng)).intervals(0.05)[0] for _ in range(3000 // n)]
    assert 1 < np.median([np.diff(cut).sum() for cut in cuts]) / true_width < limit


def test_marginal_bounds_the_true_probability_of_events():
    rng, (weights, means, stds) = np.random.default_rng(0), PAPER
    events = [*np.sort(rng.uniform(-6, 10, (12, 2))), (-4.5, 8), (-np.inf, 7), (6, np.inf)]
    truths = [np.diff(stats.norm.cdf(np.c_[list(e)], means, stds) @ weights)[0] for e in events]
    held = []
    for _ in range(20):
        pi = PossibilisticGMM(2, random_state=0).fit(mixture(3, *PAPER)(200, rng)).marginal(0)
        bounds = np.array([(pi.necessity(*event), pi.possibility(*event)) for event in events])
        held.append(((bounds[:, 0] <= truths) & (truths <= bounds[:, 1])).all())
        assert pi.necessity(-4.5, 8) > 0.8
    assert np.mean(held) >= 0.85


@pytest.mark.parametrize("model", [PossibilisticGaussian(), PossibilisticGMM(random_state=0)])
def test_blood_tests_alarm_rarely_unless_a_value_is_moved(model):
    X, rng = load_diabetes(scaled=False).data[:, 4:], np.random.default_rng(0)
    healthy, moved = [], []
    for _ in range(8):
        train, test = np.split(rng.permutation(X), [200])
        healthy.append(model.fit(train).predict_possibility(test))
        moved.append(model.predict_possibility(test + 6 * X.std(axis=0) * np.eye(6)[2]))
    for alpha in (0.05, 0.01):  # one row of this table is already 0.2% of it
        assert np.mean(np.ravel(healthy) <= alpha) <= alpha
    assert np.mean(np.ravel(moved) <= 0.01) >= 0.75


def test_room_for_an_unseen_group_is_kept_only_where_one_could_hide():
    rng = np.random.default_rng(0)
    X = mixture(1, *PAPER)(400, rng)

    def beside_the_data(k, n, **options):
        model = PossibilisticGMM(k, random_state=0, **options).fit(X[:n])
        return model.predict_possibility([[-12.0]])[0]

    assert beside_the_data("auto", 100) > 0.01
    assert beside_the_data(3, 100) > 0.01
    assert beside_the_data(2, 100) < 0.001
    assert beside_the_data("auto", 400) < 0.001
    assert beside_the_data("auto", 100, guard=False) < 1e-6


@pytest.mark.parametrize("method", ["tolerance", "conformal"])
def test_rare_flags_that_were_constant_by_luck(method):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.standard_normal((5100, 2)), rng.random((5100, 20)) < 0.005])
    assert (X[:100].std(axis=0) == 0).any()
    possibility = PossibilisticGaussian(method=method).fit(X[:100]).predict_possibility(X[100:])
    alarms, flagged = possibility <= 0.02, X[100:, 2:].any(axis=1)
    assert alarms[flagged].mean() <= alarms[~flagged].mean() + 0.03


@pytest.mark.parametrize("seed", range(4))
def test_intervals_cover_a_far_group_too_rare_for_the_sample(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(300_000) + 30 * (rng.random(300_000) < 3e-4)
    assert np.mean(PossibilisticGaussian().fit(x[:, None]).marginal()(x) < 1e-4) <= 1e-4


def test_guard_allows_for_a_tail_that_the_tests_cannot_prove():
    rates = alarm_rates(PossibilisticGaussian(), student, 50, 200)[:, -1]
    assert np.mean(rates <= 0.0016) >= 0.85


def test_guard_leaves_the_usual_cuts_of_gaussian_rows_alone():
    rng, new = np.random.default_rng(0), np.array([[2.6, 0.0]])
    pairs = [
        [PossibilisticGaussian(guard=g).fit(X).predict_possibility(new)[0] for g in (True, False)]
        for X in rng.normal(size=(100, 50, 2))
    ]
    guarded, exact = np.transpose(pairs)
    assert np.mean(np.isclose(guarded, exact, rtol=0.02)[exact > 0.03]) >= 0.8


def test_skew_is_seen_before_its_tail():
    rng = np.random.default_rng(0)
    samples = rng.beta(2, 8, (30, 150, 3))
    assert np.mean([PossibilisticGaussian().fit(X).misfit_ for X in samples]) >= 0.9


def test_components_that_overlap_rest_on_fewer_rows_than_they_hold():
    def share_of_rows(gap):
        X = mixture(2, (0.5, 0.5), (0.0, gap), (1.0, 1.0))(100, np.random.default_rng(0))
        estimate = PossibilisticGMM(2, random_state=0).fit(X)._alarm.estimate
        return estimate.effective_rows.sum() / estimate.total

    assert share_of_rows(20.0) == pytest.approx(1)
    assert share_of_rows(2.0) < 0.9


def test_a_mixture_that_only_describes_a_shape_is_guarded():
    def heavy(n, rng):
        return student(n, rng)[:, :2]

    rates = alarm_rates(PossibilisticGMM(2, random_state=0), heavy, 200, 100)[:, -1]
    assert np.mean(rates <= 0.0016) >= 0.9
