import numpy as np
import pytest
from numpy.testing import assert_allclose

from skposs._calibration.ranks import MOST_KNOTS, rank_scores


def naive(scores, weights, new):
    return (1 + (scores >= new[:, None]) @ weights) / (1 + weights.sum())


def test_matches_the_conformal_p_value_with_ties_and_weights():
    rng = np.random.default_rng(0)
    scores, weights = rng.normal(size=80).round(1), rng.integers(0, 4, 80) / 2
    new = np.r_[scores, -9, 9]
    found = rank_scores(scores, weights).log_possibility(new)
    assert_allclose(np.exp(found), naive(scores, weights, new))


def test_many_scores_are_thinned_upwards():
    rng = np.random.default_rng(0)
    scores, new = rng.normal(size=50_000), np.linspace(-5, 5, 200)
    ranks = rank_scores(scores)
    ratio = np.exp(ranks.log_possibility(new)) / naive(scores, np.ones(50_000), new)
    assert len(ranks.scores) <= MOST_KNOTS
    assert ratio.min() >= 1 - 1e-12
    assert ratio.max() <= 1.01


@pytest.mark.parametrize("tail", ["past", "top"])
def test_tail_follows_exponential_scores(tail):
    scores = np.random.default_rng(0).exponential(2, 20_000)
    new = np.linspace(0, 40, 400)
    found = rank_scores(scores, tail=tail).log_possibility(new)
    assert (np.diff(found) <= 0).all()
    assert_allclose(found, -new / 2, rtol=0.25, atol=0.05)


@pytest.mark.parametrize("tail", [None, "past", "top"])
def test_without_rows_everything_is_possible(tail):
    ranks = rank_scores(np.ones(3), np.zeros(3), tail=tail)
    assert (ranks.log_possibility(np.array([[0.0, 1e9]])) == 0).all()
