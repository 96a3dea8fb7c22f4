from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skposs._calibration.estimate import estimate_from
from skposs._calibration.overlap import equivalent_radii
from skposs._calibration.scores import Depth, LargestDeviation, collect_scores
from skposs._calibration.tails import log_chi_tail
from skposs._data.splits import halves
from skposs._data.training import training_rows
from skposs._mixture.e_step import expect, moments_of
from skposs._mixture.kernels import SingleKernel
from skposs._mixture.model import Mixture
from skposs.distributions import mixture_transform


def one_gaussian(rows, diagonal=False):
    moments = moments_of(rows.block, np.ones((1, len(rows))))
    return estimate_from(moments, np.ones(1), diagonal=diagonal)


def test_held_out_scores_equal_refits_without_the_row():
    rows = training_rows(np.random.default_rng(0).normal(size=(12, 3)), None)
    Z, radii, deviations = rows.block.Z.T, [], []
    for i, z in enumerate(Z):
        others = np.delete(Z, i, axis=0)
        offset = z - others.mean(axis=0)
        radii.append(np.sqrt(offset @ np.linalg.solve(np.cov(others.T), offset)))
        deviations.append(abs(offset / others.std(axis=0, ddof=1)).max())
    full, diagonal = one_gaussian(rows), one_gaussian(rows, diagonal=True)
    assert_allclose(Depth(full.mixture).held_out(full, rows.block), radii)
    assert_allclose(LargestDeviation.of(diagonal).held_out(diagonal, rows.block), deviations)


def test_scores_of_a_large_table_are_binned_upwards():
    rows = training_rows(np.random.default_rng(0).standard_t(4, (60_000, 2)), None)
    score = Depth(one_gaussian(rows).mixture)
    scores, weights = collect_scores(rows, score)
    ratio = (1 + np.repeat(scores, weights.astype(int))) / (1 + np.sort(rows.map(score)))
    assert len(scores) < 5000
    assert ratio.min() >= 1
    assert ratio.max() < 1.002


def test_equivalent_radii_reproduce_the_exact_transform():
    weights, means, stds = np.array([[0.5, 0.3, 0.2], [0.0, 3.0, 7.0], [1.0, 1.5, 0.7]])
    mixture = Mixture.gaussian(weights, means[:, None], stds[:, None, None] ** 2)
    depths, radii = equivalent_radii(Depth(mixture), 4096, 50.0)
    found = weights @ np.exp(log_chi_tail(radii, 1))
    exact = np.exp(mixture_transform(weights, means, stds)._at_depth(depths))
    assert_allclose(found[exact > 1e-6], exact[exact > 1e-6], rtol=0.03)


@pytest.mark.parametrize("weights", [None, np.tile([0.5, 3.0, 1.25], 10)])
def test_split_deals_out_every_copy_and_favours_no_rank(weights):
    rng, largest_held = np.random.default_rng(0), []
    for _ in range(200):
        rows = training_rows(rng.normal(size=(30, 1)), weights)
        fitted, held = halves(rows)
        assert fitted.total + held.total == pytest.approx(rows.total)
        assert 0 <= fitted.total - held.total < 2 * rows.counts.max()
        assert not np.isin(fitted.X, held.X).any()
        largest_held.append(held.X.max() > fitted.X.max())
    assert 0.25 < np.mean(largest_held) < 0.6


@pytest.mark.parametrize("d", [2, 40])
@pytest.mark.parametrize("stray", [0.0, 1e30])
def test_single_precision_sweep_matches_double(d, stray):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(25_000, d))
    X[7] = stray
    rows = training_rows(X, None)
    spread = np.eye(d) + 0.3
    mixture = Mixture.gaussian(np.ones(3) / 3, rng.normal(0, 0.2, (3, d)), np.array([spread] * 3))
    rough = replace(mixture, rough=True)
    (exact, exact_sum), (found, found_sum) = expect(rows, mixture), expect(rows, rough)
    assert isinstance(rough.kernel, SingleKernel)
    assert found_sum == pytest.approx(exact_sum, rel=1e-6)
    assert_allclose(found.covariances, exact.covariances, rtol=1e-5, atol=1e-5)
