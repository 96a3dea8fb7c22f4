"""Every estimator with empty cells, through its public methods."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skposs import (
    PossibilisticGaussian,
    PossibilisticGMM,
    RobustProjectedGMM,
    RobustProjectedGMMClassifier,
)

MIXING = np.array([[1, 0.3, 0.2, 0.1], [0, 1, 0.9, 0.5], [0, 0, 0.4, 0.3], [0, 0, 0, 0.8]])
detectors = pytest.mark.parametrize(
    "detector", [PossibilisticGaussian(), PossibilisticGMM(2, random_state=0)], ids=repr
)
projected = pytest.mark.parametrize(
    "model",
    [RobustProjectedGMM(2, random_state=0), RobustProjectedGMMClassifier(random_state=0)],
    ids=repr,
)


def with_holes(X, share=0.2, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


@pytest.fixture(scope="module")
def table(groups):
    """Make two groups in random order, whose four columns are correlated."""

    def make(sizes=(100, 100), seed=0):
        X, y = groups(sizes, d=4, seed=seed)
        order = np.random.default_rng(seed).permutation(len(y))
        return X[order] @ MIXING, y[order]

    return make


def test_every_method_answers_and_leaves_the_input_alone(estimator, table, answers, assert_same):
    X, y = table()
    X = with_holes(X)
    X[0] = np.nan
    X.flags.writeable = False
    found = answers(estimator.fit(X, y), X)
    for name, values in found.items():
        assert_array_equal(np.isnan(values), np.isnan(X) if name == "explain" else False, name)
    assert np.isfinite(estimator.score(X, y))
    assert_same(answers(pickle.loads(pickle.dumps(estimator)), X), found, 0)
    for rows in ([0], [5, 3, 17]):
        assert_same(answers(estimator, X[rows]), {name: found[name][rows] for name in found})


def test_units_change_nothing(estimator, table, answers, assert_same):
    X, y = table()
    X = with_holes(X)
    expected, other = answers(estimator.fit(X, y), X), (X + 50) * [1e-6, 1, 300, 2]
    found = answers(estimator.fit(other, y), other)
    if isinstance(estimator, RobustProjectedGMM):  # a density has the units of the observed cells
        found["score_samples"] += np.isfinite(X) @ np.log([1e-6, 1, 300, 2])
    assert_same(found, expected, 1e-4)


def test_scores_have_the_units_of_the_observed_cells(table):
    X = with_holes(table()[0])
    plain, scaled = (PossibilisticGaussian().fit(Z).score(Z) for Z in (X, X * [1000, 1, 1, 1]))
    assert plain - scaled == pytest.approx(np.isfinite(X[:, 0]).mean() * np.log(1000))


def test_weights_equal_repeats_in_any_order(estimator, table, answers, assert_same):
    (X, y), rng = table(), np.random.default_rng(1)
    X, weights = with_holes(X), rng.integers(0, 4, len(y))
    repeated = rng.permutation(np.repeat(np.arange(len(y)), weights))
    expected = answers(estimator.fit(X[repeated], y[repeated]), X)
    assert_same(answers(estimator.fit(X, y, sample_weight=weights), X), expected, 1e-8)


def test_the_fit_is_unbiased_when_a_test_is_ordered_only_for_high_readings(estimator, table):
    X, y = table((1500, 1500))
    holes = X.copy()
    holes[(X[:, 1] < 2.1 * y) & (np.arange(len(y)) % 4 > 0), 2] = np.nan
    complete = clone(estimator).fit(X, y)
    assert abs(np.nanmean(holes[:, 2]) - X[:, 2].mean()) > 0.3
    assert_allclose(estimator.fit(holes, y).means_, complete.means_, atol=0.06)
    if not isinstance(estimator, RobustProjectedGMMClassifier):  # whose shrinkage may differ
        assert_allclose(estimator.covariances_, complete.covariances_, atol=0.08)


@detectors
def test_a_row_with_no_cell_is_wholly_possible(detector, table):
    detector.fit(table()[0])
    assert detector.predict_possibility(np.full((1, 4), np.nan)) == pytest.approx(1)


@projected
def test_a_row_with_no_cell_gets_the_prior(model, table):
    model.fit(*table((300, 100)))
    assert_allclose(
        np.sort(model.predict_proba(np.full((1, 4), np.nan))), [[0.25, 0.75]], atol=0.02
    )


@pytest.mark.parametrize("method", ["tolerance", "predictive", "conformal", "box"])
def test_emptying_a_cell_never_makes_a_row_less_possible(table, method):
    model, new = PossibilisticGaussian(method=method).fit(table()[0]), 1.5 * table(seed=1)[0]
    assert (model.score_samples(with_holes(new, 0.4)) >= model.score_samples(new) - 1e-5).all()


@detectors
@pytest.mark.parametrize("share", [0.2, 0.4])
def test_the_promise_holds_for_complete_rows_after_training_with_holes(detector, share):
    rng, kept, caught = np.random.default_rng(0), [], []
    for seed in range(20):
        X = rng.standard_normal((2100, 8)) + rng.standard_normal((2100, 1))
        detector.fit(with_holes(X[:100], share, seed))
        kept.append(np.mean(detector.predict_possibility(X[100:]) <= 0.05) <= 0.06)
        caught.append(np.mean(detector.predict_possibility(X[100:] + 25 * np.eye(8)[0]) <= 0.05))
    assert sum(kept) >= 18
    assert np.mean(caught) > 0.9


@projected
def test_transform_uses_conditional_means(model, table):
    X, y = table((500, 500))
    holes = X.copy()
    holes[:, 0] = np.nan  # the column that parts the groups; the others tell much of it
    model.fit(X, y)
    assert np.corrcoef(model.transform(holes)[:, 0], model.transform(X)[:, 0])[0, 1] > 0.6


def test_a_total_stands_in_for_its_empty_part(estimator, table, answers, assert_same):
    X, y = table()
    X = np.c_[X, X[:, 0] + X[:, 1]]
    holes = np.where(np.eye(5)[np.random.default_rng(0).choice([0, 1, 4], len(y))], np.nan, X)
    estimator.fit(X, y)
    assert_same(answers(estimator, holes), answers(estimator, X), 1e-6, skip=["explain"])


def test_columns_never_seen_together_give_a_sound_fit(estimator, table):
    X, y = table((300, 300))
    holes = X.copy()
    holes[np.arange(600), np.random.default_rng(0).choice([1, 2], 600)] = np.nan
    predicted = estimator.fit(holes, y).predict(X)
    assert np.mean(predicted == -1) < 0.12
    assert_allclose(estimator.weights_ @ estimator.means_, X.mean(axis=0), atol=0.15)


@pytest.mark.parametrize("known", [0, 1])
def test_rows_that_are_equal_for_being_empty_are_no_group(table, known):
    X, y = table((150, 150))
    X = np.c_[np.arange(300) % 2, X]
    holes = X.copy()
    holes[200:, known:] = np.nan
    labels = RobustProjectedGMM(2, random_state=0).fit(holes).predict(X)
    assert max(np.mean(labels == y), np.mean(labels == 1 - y)) > 0.97


def test_a_column_seen_in_one_row_with_weight_is_named(estimator, table):
    X, y = table()
    X[2:, 2] = np.nan
    with pytest.raises(ValueError, match="empty in column 'c'"):
        estimator.fit(pd.DataFrame(X, columns=list("abcd")), y, sample_weight=np.arange(200) > 0)


def test_a_large_dask_table_matches_memory(estimator, table):
    X, y = table((20_000, 20_000))
    holes = with_holes(X, 0.1)
    expected, lazy = clone(estimator).fit(holes, y), da.from_array(holes, chunks=(15_000, -1))
    assert_allclose(estimator.fit(lazy, y).means_, expected.means_, atol=0.01)
    assert_allclose(estimator.weights_ @ estimator.means_, X.mean(axis=0), atol=0.02)
    assert np.mean(estimator.predict(lazy).compute() == expected.predict(holes)) > 0.995


def test_holes_beside_a_wild_value_do_not_blind_their_column():
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(200, 3)), rng.normal(size=(500, 3))
    X[0, 0], X[1:41, 0] = -999, np.nan
    model = PossibilisticGaussian(alpha=0.05).fit(rng.permutation(X))
    assert np.mean(model.predict(new) < 0) <= 0.06
    assert np.mean(model.predict(new + np.array([8, 0, 0])) < 0) > 0.95


@pytest.mark.parametrize("share", [0.002, 0.3])
def test_spectra_with_holes_keep_their_correlations(share):
    rng, axis = np.random.default_rng(0), np.linspace(0, 1, 100)
    X = rng.normal(size=(560, 3)) @ np.cos(np.outer([1, 3, 5], axis))
    X += rng.normal(0, 0.01, X.shape)
    model = PossibilisticGaussian(alpha=0.05).fit(with_holes(X[:60], share))
    assert np.mean(model.predict(X[60:]) < 0) <= 0.05
    assert np.mean(model.predict(X[60:] + 0.2 * (abs(axis - 0.4) < 0.02)) < 0) > 0.95


@pytest.mark.parametrize("raised", [0, 2])
def test_a_flag_that_is_seldom_observed_rests_on_its_own_rows(raised):
    X = np.c_[np.random.default_rng(0).normal(size=(400, 3)), np.arange(400) < raised]
    sparse = X.copy()
    sparse[40:, 3] = np.nan
    found = [
        PossibilisticGaussian(dependence=None).fit(each).predict_possibility([[0, 0, 0, 1]])[0]
        for each in (X, sparse)
    ]
    assert found[0] < 0.05 < 0.1 < found[1]
