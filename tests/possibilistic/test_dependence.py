"""Rows in time order, rows in groups, and tables that are merely sorted."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal
from sklearn.base import clone
from sklearn.datasets import load_iris, load_wine

from skposs import PossibilisticGaussian, PossibilisticGMM
from skposs._data.splits import deal_folds, halves
from skposs._data.training import training_rows

MODELS = [
    PossibilisticGaussian(),
    PossibilisticGaussian(method="predictive"),
    PossibilisticGaussian(method="conformal"),
    PossibilisticGaussian(robust=True),
    PossibilisticGMM(random_state=0),
]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def slow(n, memories, rng):
    """Stationary standard Gaussian columns with these correlations between neighbours."""
    shocks = rng.normal(size=(len(memories), n))
    shocks[:, 1:] *= np.sqrt(1 - np.square(memories))[:, None]
    return np.transpose(
        [signal.lfilter([1], [1, -m], x) for m, x in zip(memories, shocks, strict=True)]
    )


def subjects(n_subjects, each, rng):
    groups = rng.permutation(np.arange(n_subjects).repeat(each))
    own = rng.normal(size=(n_subjects, 4)) * [1, 1, 1, 0]
    return own[groups] + rng.normal(size=(len(groups), 4)) * [0.1, 0.1, 0.1, 1], groups


def rate(model, X, alpha=0.05):
    return np.mean(model.predict_possibility(X) <= alpha)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:robust=True set")
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_only_the_slow_directions_widen(model, rng):
    new, found = rng.normal(size=(2000, 4)), []
    for _ in range(12):
        X = slow(400, [0.99, 0.99, 0.99, 0], rng)
        widened, plain = (clone(model).set_params(dependence=d).fit(X) for d in ("auto", None))
        assert widened.dependent_ and not plain.dependent_
        found.append([rate(plain, new), rate(widened, new), rate(widened, new + 7 * np.eye(4)[3])])
    before, after, caught = np.mean(found, axis=0)
    assert before > 0.15
    assert after <= 0.05
    assert caught >= 0.9


@pytest.mark.parametrize("method", ["tolerance", "conformal", "box"])
def test_intervals_and_explanations_widen_in_the_slow_column(method, rng):
    X = slow(400, [0.99, 0], rng)
    widened, plain = (
        PossibilisticGaussian(method=method, dependence=d).fit(X) for d in ("auto", None)
    )
    growth = [np.ptp(widened.intervals()[j]) / np.ptp(plain.intervals()[j]) for j in (0, 1)]
    assert growth[0] > 1.3 and growth[1] < 1.1
    if method != "box":
        row = [X.mean(axis=0) + 3 * X.std(axis=0)]
        assert widened.explain(row)[0, 0] > 0.02 > widened.explain(row)[0, 1]


@pytest.mark.parametrize("hole_rate", [0, 0.1])
def test_a_trend_is_covered_for_as_long_again_despite_a_wild_value(hole_rate, rng):
    X = rng.normal(size=(800, 3)) + np.outer(np.linspace(0, 20, 800), [1, 0, 0])
    train = np.where(rng.random((400, 3)) < hole_rate, np.nan, X[:400])
    train[50, 0] = -999
    model = PossibilisticGaussian().fit(train)
    assert rate(model, X[400:]) <= 0.05
    assert rate(model, X[400:] + np.array([0, 0, 7])) >= 0.9


def test_a_fast_column_stays_sharp_beside_slow_ones_that_cancelled(rng):
    caught = []
    for _ in range(10):
        X = np.c_[rng.normal(size=(300, 6)).cumsum(axis=0), slow(300, [0.8], rng)]
        caught.append(rate(PossibilisticGaussian().fit(X), X + 11 * np.eye(7)[6], 0.01))
    assert np.mean(caught) >= 0.85


def test_sensors_that_drifted_together_may_part(rng):
    time = np.linspace(0, 2, 800)
    apart = 1.5 * time**2 + 10 * np.maximum(time - 1, 0)
    X = np.c_[20 * time, 20 * time + apart, np.zeros(800)] + rng.normal(0, 0.1, (800, 3))
    assert PossibilisticGaussian().fit(X[:400]).predict_possibility(X[410:440]).min() > 0.01


@pytest.mark.slow
def test_a_long_but_stationary_log_still_pays_for_its_mean(rng):
    X = slow(4000, [0.9], rng)
    widened, plain = (PossibilisticGaussian(dependence=d).fit(X) for d in ("auto", None))
    assert widened._alarm.marginals.widening[0] ** 2 - 1 > 0.03
    assert 1.015 < np.ptp(widened.intervals()[0]) / np.ptp(plain.intervals()[0]) < 1.15


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_the_promise_is_for_a_new_group(model, rng):
    new, found = subjects(2000, 1, rng)[0], []
    for _ in range(10):
        X, groups = subjects(15, 12, rng)
        grouped = clone(model).fit(X, groups=groups.astype(str))
        assert grouped.dependent_
        found.append([rate(clone(model).fit(X), new), rate(grouped, new)])
    before, after = np.mean(found, axis=0)
    assert before > 0.07 and after <= 0.05


@pytest.mark.slow
def test_a_few_groups_are_as_sharp_as_one_row_of_each(rng):
    new, caught = subjects(500, 1, rng)[0] + np.array([8, 0, 0, 0]), []
    for _ in range(20):
        X, groups = subjects(15, 12, rng)
        first = np.unique(groups, return_index=True)[1]
        models = (
            PossibilisticGaussian().fit(X, groups=groups),
            PossibilisticGaussian().fit(X[first]),
        )
        caught.append([rate(model, new) for model in models])
    grouped, thinned = np.mean(caught, axis=0)
    assert grouped >= thinned - 0.15


def test_adjacent_rows_of_one_unit_need_no_groups(rng):
    X, groups = subjects(30, 10, rng)
    assert PossibilisticGaussian().fit(X[np.argsort(groups)]).dependent_
    assert PossibilisticGaussian(dependence=None).fit(X, groups=groups).dependent_
    assert not PossibilisticGaussian().fit(X, groups=np.arange(300)).dependent_


@pytest.mark.parametrize(
    ("groups", "message"),
    [(np.zeros(30), "one group"), (np.arange(29), "shape"), (["a", None] * 15, "empty")],
)
def test_bad_groups_are_refused(groups, message, rng):
    with pytest.raises(ValueError, match=message):
        PossibilisticGaussian().fit(rng.normal(size=(30, 2)), groups=groups)


def test_splits_keep_a_unit_together(rng):
    X, groups = subjects(12, 5, rng)
    rows = training_rows(X, None, units=groups)
    fitted, held = halves(rows)
    assert len(fitted) == len(held) and not np.isin(fitted.units, held.units).any()
    rows, fold = deal_folds(rows, 4, rng)
    assert len(set(zip(rows.units, fold, strict=True))) == 12
    assert list(np.bincount(fold)) == [15] * 4


@pytest.mark.slow
def test_shuffled_rows_pay_nothing(rng):
    draws = [
        lambda: rng.normal(size=(60, 3)),
        lambda: rng.standard_t(1.5, (100, 2)),
        lambda: rng.poisson(1, (80, 2)),
        lambda: rng.normal(size=(30, 40)),
    ]
    model = PossibilisticGaussian(guard=False)
    assert np.mean([model.fit(draw()).dependent_ for draw in draws * 150]) < 0.01


@pytest.mark.parametrize("load", [load_iris, load_wine])
@pytest.mark.parametrize("key", ["class", "column"])
def test_a_sorted_table_gets_the_answer_of_a_shuffled_one(load, key, rng):
    X, y = load(return_X_y=True)
    order = rng.permutation(len(X))
    X, y = X[order], y[order]
    order = np.argsort(y if key == "class" else X[:, 0], kind="stable")
    model = PossibilisticGaussian().fit(X[order])
    assert not model.dependent_
    assert_allclose(model.score_samples(X), PossibilisticGaussian().fit(X).score_samples(X))


def test_steps_that_are_low_or_amid_wandering_are_no_classes(rng):
    steps = np.outer(np.arange(400) >= 200, [1, 0])
    assert PossibilisticGaussian().fit(rng.normal(size=(400, 2)) + steps).dependent_
    X = slow(400, [0.8, 0.8], rng) + 10 * steps
    assert PossibilisticGaussian().fit(X).predict_possibility([[20, 0]]) > 0.05


def test_repeated_rows_are_counts(rng):
    X, counts = rng.normal(size=(60, 2)), rng.integers(1, 6, 60)
    assert not PossibilisticGaussian().fit(X.repeat(counts, axis=0)).dependent_


def test_a_large_log_on_disk_or_in_dask(rng, tmp_path):
    np.save(tmp_path / "log.npy", slow(60_000, [0.9999, 0], rng))
    X, new = np.load(tmp_path / "log.npy", mmap_mode="r"), rng.normal(size=(2000, 2))
    mapped, lazy = (PossibilisticGaussian().fit(each) for each in (X, da.from_array(X, 20_000)))
    assert mapped.dependent_ and lazy.dependent_
    assert rate(mapped, new) <= 0.05
    assert_allclose(lazy.predict_possibility(new), mapped.predict_possibility(new), atol=1e-3)


def test_a_log_with_more_sensors_than_it_can_examine(rng):
    X = slow(400, [0.9] * 150, rng)
    model = PossibilisticGaussian().fit(X[:200])
    assert rate(model, X[200:]) <= 0.05
    assert rate(model, X[200:] + 20 * np.eye(150)[0]) > 0.9


def test_sorting_by_two_columns_or_by_one_with_holes_is_excused(rng):
    X = np.c_[rng.normal(size=(500, 3)), rng.integers(3, size=500)]
    assert not PossibilisticGaussian().fit(X[np.lexsort([X[:, 1], X[:, 3]])]).dependent_
    X[:20, 0] = np.nan
    assert not PossibilisticGaussian().fit(X[np.argsort(X[:, 0])]).dependent_
