import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skposs import (
    PossibilisticGaussian,
    PossibilisticRegressor,
    RobustProjectedGMMClassifier,
    datasets,
    metrics,
)


def test_alarm_measures():
    possibility = [0.5, 0.05, 0.01, 0.9]
    assert metrics.false_alarm_rate(possibility, 0.05) == 0.25
    assert metrics.coverage(possibility, 0.1, sample_weight=[5, 1, 1, 1]) == 0.75
    with pytest.raises(ValueError, match=r"in \[0, 1\]"):
        metrics.false_alarm_rate(np.log(possibility))


def test_set_measures():
    sets = [[True, False, True], [False, False, False], [False, True, False]]
    assert metrics.set_coverage(["c", "a", "unseen"], sets, ["a", "b", "c"]) == pytest.approx(1 / 3)
    assert metrics.set_size(sets) == 1
    with pytest.raises(ValueError, match="classes=model"):
        metrics.set_coverage(["a", "a", "b"], sets)


def test_interval_measures():
    y, intervals = [1, 4, 5, -1], [[0, 2], [0, 4], [0, 4], [1, 2]]
    assert metrics.interval_coverage(y, intervals) == 0.5
    assert metrics.interval_score(y, intervals, 0.5) == (2 + 4 + (4 + 4 * 1) + (1 + 4 * 2)) / 4
    open_ended = [[-np.inf, 2], [0, 4]]
    assert metrics.interval_coverage([-1e9, 5], open_ended, sample_weight=[0.3, 0.1]) == (
        pytest.approx(0.75)
    )
    assert metrics.interval_score([1, 1], open_ended) == np.inf
    assert metrics.interval_score([1, 1], open_ended, sample_weight=[0, 1]) == 4


SETS = [[True, False], [False, True]]


@pytest.mark.parametrize(
    ("measure", "arguments", "message"),
    [
        (metrics.false_alarm_rate, [[1, -1]], "predict_possibility"),
        (metrics.false_alarm_rate, [[True, False]], "predict_possibility"),
        (metrics.coverage, [[[0.5, 0.2]]], "set_coverage"),
        (metrics.set_coverage, [[0, 1], [[0.9, 0.01], [0.01, 0.9]]], "predict_set"),
        (metrics.set_size, [[[0.9, 0.01]]], "predict_set"),
        (metrics.set_coverage, [["0", "1"], SETS, [0, 1]], "text"),
        (metrics.set_coverage, [[0, 1], SETS, ["a", "b"]], "text"),
        (metrics.set_coverage, [[0, np.nan], SETS, [0, 1]], "empty"),
        (metrics.interval_coverage, [[1, 2], [1, 2]], "predict_interval"),
        (metrics.interval_coverage, [[1], [[2, 0]]], "low <= high"),
        (metrics.interval_score, [[1], [[np.nan, 0]]], "NaN"),
        (metrics.interval_score, [[np.nan], [[0, 1]]], "y_true"),
        (metrics.interval_score, [[1, 2], [[0, 1]]], "inconsistent"),
        (metrics.posterior_error, [SETS, [[0.9, 0.8], [0.1, 0.2]]], "sum to 1"),
        (metrics.bayes_disagreement, [[[2, -1], [0, 1]], SETS], "true_posterior"),
        (metrics.coverage_scorer, [95], "alpha"),
    ],
)
def test_the_wrong_array_is_refused(measure, arguments, message):
    with pytest.raises(ValueError, match=message):
        measure(*arguments)


@pytest.mark.parametrize("weights", [[2, -1], [0, 0], [1, np.nan], [1, 1, 1]])
@pytest.mark.parametrize(
    ("measure", "arguments"),
    [
        (metrics.false_alarm_rate, [[0.5, 0.01]]),
        (metrics.coverage, [[0.5, 0.01]]),
        (metrics.set_coverage, [[0, 1], SETS]),
        (metrics.set_size, [SETS]),
        (metrics.interval_coverage, [[0, 1], [[0, 1], [2, 3]]]),
        (metrics.interval_score, [[0, 1], [[0, 1], [2, 3]]]),
    ],
)
def test_bad_weights_are_refused(measure, arguments, weights):
    with pytest.raises(ValueError, match="sample_weight"):
        measure(*arguments, sample_weight=weights)


def test_posterior_measures_pair_the_clusters():
    truth = np.array([[0.9, 0.1, 0], [0, 1, 0], [0, 0.2, 0.8], [0, 0, 1]])
    assert metrics.posterior_error(truth, truth[:, [2, 0, 1]]) == pytest.approx(0)
    assert metrics.bayes_disagreement(truth, truth[:, [2, 0, 1]]) == 0
    merged = np.column_stack([truth[:, 2], truth[:, 0] + truth[:, 1]])
    assert metrics.posterior_error(truth, merged) == pytest.approx(0.9 / 4)
    assert metrics.bayes_disagreement(truth, merged) == 0.25


def test_scorers_work_on_pipelines(groups):
    X, y = groups()
    detector = make_pipeline(StandardScaler(), PossibilisticGaussian(alpha=0.4)).fit(X)
    rate = np.mean(detector.predict(X) == -1)
    assert 0 < rate == -metrics.false_alarm_scorer(0.4)(detector, X)
    assert metrics.coverage_scorer(0.4)(detector, X) == 1 - rate

    partly = np.where(np.arange(120) % 3, y, -1)
    classifier = RobustProjectedGMMClassifier(unlabeled=-1, random_state=0)
    model = make_pipeline(StandardScaler(), classifier).fit(X, partly)
    sets = classifier.predict_set(model[0].transform(X), 0.4)
    assert metrics.coverage_scorer(0.4)(model, X, partly) == sets[range(120), y][partly >= 0].mean()
    assert metrics.set_size_scorer(0.4)(model, X, partly) == -sets.sum() / 120


def test_scorers_of_a_regressor(groups):
    X = groups()[0]
    X, y, weights = X[:, :2], X[:, 0] + X[:, 2], np.arange(120)
    model = make_pipeline(StandardScaler(), PossibilisticRegressor(random_state=0)).fit(X, y)
    both, upper = (
        model[1].predict_interval(model[0].transform(X), 0.4, side) for side in ("both", "upper")
    )
    covered = metrics.interval_coverage(y, both, sample_weight=weights)
    for scorer, expected in [
        (metrics.interval_coverage_scorer(0.4), covered),
        (metrics.coverage_scorer(0.4), covered),
        (metrics.false_alarm_scorer(0.4), covered - 1),
        (metrics.interval_coverage_scorer(0.4, "upper"), np.average(y <= upper[:, 1], 0, weights)),
        (
            metrics.interval_score_scorer(0.4),
            -metrics.interval_score(y, both, 0.4, sample_weight=weights),
        ),
    ]:
        assert scorer(model, X, y, sample_weight=weights) == pytest.approx(expected)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("in_dict", [False, True])
def test_scorers_get_the_weights_of_a_search(routing, in_dict, groups):
    if not routing and sklearn.__version__.startswith("1.6."):
        pytest.skip("Before 1.7, a search gives weights to a scorer only by routing.")
    X, weights = groups([150])[0], np.random.default_rng(0).integers(1, 9, 150)
    train, test = np.arange(80), np.arange(80, 150)
    alarm, scorer = PossibilisticGaussian(), metrics.coverage_scorer(0.5)
    possibility = clone(alarm).fit(X[train], None, weights[train]).predict_possibility(X[test])
    expected = metrics.coverage(possibility, 0.5, sample_weight=weights[test])
    assert expected != metrics.coverage(possibility, 0.5)

    with sklearn.config_context(enable_metadata_routing=routing):
        if routing:
            alarm.set_fit_request(sample_weight=True)
            scorer.set_score_request(sample_weight=True)
        scoring = {"score": scorer} if in_dict else scorer
        search = GridSearchCV(alarm, {}, scoring=scoring, refit="score", cv=[(train, test)])
        search = pickle.loads(pickle.dumps(clone(search))).fit(X, sample_weight=weights)
    assert search.best_score_ == pytest.approx(expected)


def test_routed_weights_are_never_lost_in_silence(groups):
    X, weights = groups([150])[0], np.random.default_rng(0).integers(1, 9, 150)
    with pytest.raises(RuntimeError, match="enable_metadata_routing"):
        metrics.coverage_scorer().set_score_request(sample_weight=True)
    with sklearn.config_context(enable_metadata_routing=True):
        alarm = PossibilisticGaussian().set_fit_request(sample_weight=True)
        with pytest.raises(UnsetMetadataPassedError, match="sample_weight"):
            cross_validate(
                alarm, X, scoring=metrics.coverage_scorer(), params={"sample_weight": weights}
            )
        scoring = {
            str(alias): metrics.false_alarm_scorer(0.5).set_score_request(sample_weight=alias)
            for alias in (True, False, "same")
        }
        params = {"sample_weight": weights, "same": weights}
        scores = cross_validate(alarm, X, scoring=scoring, params=params, cv=2)
    assert (scores["test_True"] == scores["test_same"]).all()
    assert (scores["test_True"] != scores["test_False"]).all()


@pytest.mark.parametrize(("noise", "variances"), [("wide", [100] * 3), ("twin", [1, 10, 1])])
def test_contaminated_mixture(noise, variances):
    X, y, posterior = datasets.make_contaminated_mixture(
        100_000, 3, noise=noise, noise_level=0.3, bend=1, return_posterior=True, random_state=0
    )
    clean = y >= 0
    assert clean.mean() == pytest.approx(0.7, abs=0.01)
    assert_allclose(np.cov(X[clean].T), np.eye(3), atol=0.02)
    assert_allclose(X[~clean].var(axis=0), variances, rtol=0.03)
    # True posteriors are right as often as they claim.
    errors = np.mean(posterior[clean].argmax(axis=1) != y[clean])
    assert errors == pytest.approx(1 - posterior[clean].max(axis=1).mean(), rel=0.15)


def test_two_gaussians():
    X, y, posterior = datasets.make_two_gaussians(50_000, return_posterior=True, random_state=0)
    found = [(np.mean(y == j), X[y == j].mean(), X[y == j].std()) for j in (0, 1)]
    assert_allclose(found, [(0.7, -2, 0.8), (0.3, 4, 1.5)], atol=0.03)
    unsure = posterior.max(axis=1) < 0.95
    assert posterior[unsure, 1].mean() == pytest.approx(y[unsure].mean(), abs=0.05)
