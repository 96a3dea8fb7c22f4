import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skposs import PossibilisticGaussian, RobustProjectedGMMClassifier, datasets, metrics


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
