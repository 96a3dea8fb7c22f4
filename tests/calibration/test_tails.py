import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skposs._calibration.curve import Curve, knots
from skposs._calibration.scale import scale_quantiles, tolerance_scale
from skposs._calibration.tails import chi_curve, log_chi_tail, log_hotelling_tail


def test_far_tails_match_their_closed_forms_in_two_dimensions():
    radii, n = np.geomspace(0.1, 1e4, 60), 500
    assert_allclose(log_chi_tail(radii, 2), -(radii**2) / 2, rtol=1e-9)
    expected = -(n - 2) / 2 * np.log1p(radii**2 * n / (n**2 - 1))
    assert_allclose(log_hotelling_tail(radii, n, 2), expected, rtol=1e-9)


def test_far_tail_of_one_variable_matches_scipy():
    radii = np.geomspace(0.1, 1e3, 60)
    assert_allclose(log_chi_tail(radii, 1), np.log(2) + stats.norm.logsf(radii), rtol=1e-8)


@pytest.mark.parametrize("d", [1, 7, 300])
def test_table_follows_the_function(d):
    radii = np.sqrt(stats.chi2.isf(np.geomspace(0.999, 1e-12, 200), d))
    assert_allclose(chi_curve(d)(radii), log_chi_tail(radii, d), atol=2e-4)


def test_a_curve_keeps_falling_past_its_table_even_if_flat():
    flat = Curve(2.0, np.zeros(len(knots(2.0))))
    for curve in (flat, chi_curve(1)):
        values = curve(np.geomspace(2e3, 1e60, 30))
        assert np.isfinite(values).all()
        assert (np.diff(values) < 0).all()


@pytest.mark.parametrize(("n", "confidence"), [(5, 0.8), (30, 0.95), (200, 0.99)])
def test_scale_is_enough_in_the_stated_share_of_samples(n, confidence):
    x = np.random.default_rng(0).normal(size=(20_000, n))
    mean, std = x.mean(axis=1), x.std(axis=1, ddof=1)
    alphas = np.array([0.999, 0.5, 0.05, 1e-6])[:, None]
    reach = tolerance_scale(n, 1, confidence) * std * stats.norm.isf(alphas / 2)
    outside = stats.norm.sf(mean + reach) + stats.norm.cdf(mean - reach)
    error = np.sqrt(confidence * (1 - confidence) / len(x))
    assert (outside <= alphas).all(axis=0).mean() == pytest.approx(confidence, abs=4 * error)


@pytest.mark.parametrize("n", [8, 30, 1000])
def test_simulated_scale_agrees_with_the_exact_one(n):
    for confidence in (0.5, 0.95, 0.99):
        exact = np.log(tolerance_scale(n, 1, confidence))
        simulated = np.log(scale_quantiles(n, 1, stats.norm.ppf(confidence)))
        assert simulated == pytest.approx(exact, abs=0.15 / np.sqrt(n))
