import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skposs.distributions import Tabulated, gaussian_box, mixture_transform, mixture_trapezoid

PAPER = ([0.7, 0.3], [-2.0, 4.0], [0.8, 1.5])
MIXTURES = [
    PAPER,
    ([0.5, 0.3, 0.2], [0.0, 3.0, 7.0], [1.0, 1.5, 0.7]),
    ([0.5, 0.5], [0.0, 0.0], [0.1, 5.0]),
    ([0.5, 0.5], [-3.0, 3.0], [1.0, 1.0]),
    ([0.9, 0.1], [0.0, 2.0], [3.0, 0.05]),
]


def probability(mixture, low, high):
    weights, means, stds = mixture
    return (stats.norm.cdf(high, means, stds) - stats.norm.cdf(low, means, stds)) @ weights


@pytest.mark.parametrize("mixture", MIXTURES)
def test_transform_is_the_mass_of_lower_densities(mixture):
    weights, means, stds = mixture
    grid = np.linspace(-35, 35, 700_001)
    density = stats.norm.pdf(grid[:, None], means, stds) @ weights
    chosen = np.arange(290_137, 430_000, 2503)
    expected = [density[density <= density[i]].sum() / density.sum() for i in chosen]
    assert_allclose(mixture_transform(*mixture)(grid[chosen]), expected, atol=3e-4)


@pytest.mark.parametrize("mixture", MIXTURES)
@pytest.mark.parametrize("alpha", [0.9, 0.3, 0.05, 1e-6])
def test_a_cut_of_the_transform_leaves_out_exactly_alpha(mixture, alpha):
    pi = mixture_transform(*mixture)
    cut = pi.cut(alpha)
    assert 1 - sum(probability(mixture, *piece) for piece in cut) == pytest.approx(alpha, rel=1e-6)
    assert_allclose(pi(cut), alpha, rtol=1e-6)


def test_transform_of_one_gaussian_is_its_two_sided_tail_however_far():
    z = np.array([0, 0.01, -1, 6, -40, 1e4])
    found = mixture_transform([1], [5], [2]).log_possibility(5 + 2 * z)
    assert_allclose(found, np.log(2) + stats.norm.logsf(abs(z)), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("mixture", MIXTURES)
def test_necessity_and_possibility_bound_the_probability(mixture):
    pi = mixture_transform(*mixture)
    events = np.sort(np.random.default_rng(0).normal(1, 6, (25, 2)))
    for low, high in [*events, (-np.inf, 0.5), (0.5, np.inf)]:
        truth = probability(mixture, low, high)
        assert pi.necessity(low, high) - 1e-9 <= truth <= pi.possibility(low, high) + 1e-9
    assert pi.necessity() == pi.possibility() == 1


def test_possibility_of_an_event_is_its_greatest_value():
    pi = mixture_transform(*PAPER)
    for low, high in [(-1, 0), (0, 8), (-9, -3), (3, 3)]:
        expected = pi(np.linspace(low, high, 4001)).max()
        assert pi.possibility(low, high) == pytest.approx(expected, abs=1e-3)


def test_box_is_the_envelope_of_the_gaussians_in_its_intervals():
    n, x = 25, np.linspace(-8, 14, 89)
    half = stats.norm.ppf(0.975) * 2 / np.sqrt(n)
    stds = 2 * np.sqrt((n - 1) / stats.chi2.ppf([0.975, 0.025], n - 1))
    means = np.r_[np.linspace(3 - half, 3 + half, 9), x[abs(x - 3) < half]]
    envelope = np.max([2 * stats.norm.sf(abs(x - m) / s) for m in means for s in stds], axis=0)
    pi = gaussian_box(3, 2, n_samples=n)
    assert_allclose(pi(x), envelope, atol=1e-12)
    assert_allclose(pi(pi.cut(0.05)), 0.05)
    assert pi.necessity(*pi.cut(0.05)[0]) == pytest.approx(0.95)


@pytest.mark.parametrize("n", [50, 200])
def test_trapezoid_has_the_papers_two_properties(n):
    weights, means, stds = map(np.array, PAPER)
    half = stats.norm.ppf(0.975) * stds / np.sqrt(weights * n)
    dof = weights * n - 1
    narrowest, widest = (stds * np.sqrt(dof / stats.chi2.ppf(q, dof)) for q in (0.975, 0.025))
    pi = mixture_trapezoid(*PAPER, n_samples=n)

    left = mixture_transform(weights, means - half, widest).cut(0.05)[0][0]
    right = mixture_transform(weights, means + half, widest).cut(0.05)[-1][1]
    assert_allclose(pi.cut(0.05), [(left, right)])
    # Each side touches the mean that decides it.
    height = mixture_transform(weights, means, [widest[0], narrowest[1]])(means[1])
    assert pi(means[1] + half[1]) == pytest.approx(height, abs=1e-3)
    assert pi.corners[1] == pytest.approx(means[0] - half[0])
    assert (pi([pi.corners[0], pi.corners[3] + 1]) == 0).all()


@pytest.mark.parametrize("n", [50, 1000])
@pytest.mark.parametrize(
    "mixture", [([0.96, 0.04], [0, 5], [1, 0.3]), ([0.01, 0.99], [-9, 0], [2, 1]), *MIXTURES]
)
def test_trapezoid_covers_every_mode_and_region_of_its_estimate(mixture, n):
    pi, exact = mixture_trapezoid(*mixture, n_samples=n), mixture_transform(*mixture)
    assert (pi(mixture[1]) >= exact(mixture[1]) - 1e-9).all()
    assert (pi(exact.cut(0.05)) >= 0.05).all()


def test_a_table_is_interpolated_in_logarithms_and_holds_its_steps():
    knots, logs = np.array([0.0, 0, 1, 3, 3, 4]), np.log([0.01, 0.2, 1, 0.5, 0.1, 0.01])
    pi = Tabulated(knots, logs, (1.0, 2.0))
    x = np.random.default_rng(0).uniform(0, 4, 50_000)
    assert_allclose(pi.log_possibility(x), np.interp(x, knots, logs))
    assert_allclose(pi([-4, 0, 3, 8]), [0.01 / 2, 0.2, 0.5, 0.01 / 4])
    assert pi.cut(0.15) == [(0, 3)]
    assert_allclose(pi.cut(0.0025), [(-12, 8)])


@pytest.mark.parametrize(
    "pi",
    [
        mixture_transform(*PAPER),
        gaussian_box(0, 1, n_samples=9),
        mixture_trapezoid(*PAPER, n_samples=60),
    ],
)
def test_calls_keep_their_shape_and_refuse_nonsense(pi):
    assert np.ndim(pi(1.0)) == 0
    assert pi(np.zeros((2, 3))).shape == (2, 3)
    assert pi([]).shape == (0,)
    assert (pi([-np.inf, np.inf, 1e308]) == 0).all()
    assert_allclose(pi(pi.cut(1)), 1, atol=1e-5)
    for alpha in (0, 1.5, np.nan):
        with pytest.raises(ValueError, match="alpha"):
            pi.cut(alpha)
    with pytest.raises(ValueError, match="low <= high"):
        pi.necessity(2, 1)
    with pytest.raises(ValueError, match="NaN"):
        pi([np.nan])


@pytest.mark.parametrize(
    ("parameters", "n", "message"),
    [
        (([0.5, 0.4], [0, 1], [1, 1]), 9, "sum to 1"),
        (([0.5, 0.5], [0, 1], [1, 0]), 9, "positive"),
        (([0.5, 0.5], [0], [1, 1]), 9, "each component"),
        (([1], [np.nan], [1]), 9, "finite"),
        (PAPER, 1, "n_samples"),
    ],
)
def test_bad_parameters_are_named(parameters, n, message):
    with pytest.raises(ValueError, match=message):
        mixture_trapezoid(*parameters, n_samples=n)
