import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skposs import PossibilisticGaussian, PossibilisticGMM
from skposs._alarms.limits import Terms, conformal_limits, guarded_limits

ALPHAS = np.array([0.5, 0.2, 0.1, 0.05, 0.01, 0.001])


def limits(x, side="both", confidence=0.95, **terms):
    values, counts = np.unique(x, return_counts=True)
    return guarded_limits(values * 1.0, counts * 1.0, Terms(side, confidence, **terms))


def ends(pi, alphas=ALPHAS):
    return np.array([pi.cut(alpha)[0] for alpha in alphas]).T


def drawn_limits(truth, n, repeats=400, alphas=ALPHAS, **terms):
    """Return the lower and the upper limits (repeats, alphas) of seeded samples."""
    samples = truth.rvs((repeats, n), random_state=0)
    return np.stack([ends(limits(x, **terms), alphas) for x in samples], axis=1)


def misses(truth, n, **options):
    low, high = drawn_limits(truth, n, **options)
    return truth.cdf(np.nextafter(low, -np.inf)) + truth.sf(high)


def marginal(model, x, side="both", **options):
    return model.fit(np.asarray(x)[:, None], **options).marginal(0, side)


@pytest.mark.parametrize(
    ("truth", "n", "least"),
    [
        (stats.norm(), 30, 0.92),
        (stats.t(5), 50, 0.86),
        (stats.lognorm(1), 50, 0.85),
        (stats.expon(), 200, 0.9),
        (stats.poisson(5), 120, 0.86),
        (stats.uniform(), 200, 0.9),
    ],
    ids=["gaussian", "student", "lognormal", "exponential", "poisson", "uniform"],
)
def test_all_rates_hold_at_once(truth, n, least):
    assert (misses(truth, n) <= ALPHAS).all(axis=1).mean() >= least


def test_gaussian_limits_stay_close_to_normal_theory():
    low, high = drawn_limits(stats.norm(), 30, alphas=[0.05])
    assert 1.29 < np.median(high - low) / 3.92 < 1.39


@pytest.mark.parametrize("side", ["both", "upper"])
@pytest.mark.parametrize(
    ("confidence", "least", "most"), [(0.5, 0.45, 0.75), (0.8, 0.76, 0.93), (0.99, 0.97, 1)]
)
def test_validity_follows_the_confidence(confidence, least, most, side):
    missed = misses(stats.lognorm(0.5), 100, alphas=[0.05], confidence=confidence, side=side)
    assert least <= np.mean(missed <= 0.05) <= most


@pytest.mark.parametrize("truth", [stats.norm(), stats.t(5), stats.lognorm(0.5)])
def test_predictive_limits_hold_on_average(truth):
    spent = misses(truth, 60, alphas=ALPHAS[:-1], confidence=None).mean(axis=0) / ALPHAS[:-1]
    assert (spent <= 1).all()
    assert (spent[:-1] > 0.5).all()


def test_limits_are_nested_in_rate_and_in_confidence():
    x = np.random.default_rng(0).lognormal(size=80).round(1) + 0.1
    found = np.array([ends(limits(x, confidence=level)) for level in (0.1, 0.5, 0.9, 0.999)])
    for axis in (0, 2):
        steps = np.diff(found, axis=axis)
        assert (steps[:, 0] <= 0).all()
        assert (steps[:, 1] >= 0).all()


@pytest.mark.parametrize("n", [5, 10, 100])
def test_a_one_sided_limit_is_no_looser_than_an_interval(n):
    x = np.random.default_rng(0).normal(10, 1, n)
    low, high = ends(limits(x))
    assert (ends(limits(x, "upper"))[1] <= high).all()
    assert (ends(limits(x, "lower"))[0] >= low).all()


def test_a_short_tail_is_pulled_in_whatever_the_origin():
    low, high = drawn_limits(stats.lognorm(1, loc=-50), 100, 100, alphas=[0.01])
    assert np.median(low) > -54 and np.median(high) > -30  # the truth is -49.9 to -36.9


def test_ranks_overrule_a_model_that_is_too_wide_or_too_narrow():
    rng = np.random.default_rng(0)
    assert_allclose(limits(rng.random(4000)).cut(0.05), [(0.02, 0.98)], atol=0.012)
    assert limits(np.r_[rng.normal(size=3980), rng.normal(4, 0.1, 20)]).cut(0.005)[0][1] > 4


@pytest.mark.parametrize("method", ["tolerance", "predictive", "conformal"])
@pytest.mark.parametrize("model", [PossibilisticGaussian(), PossibilisticGMM(random_state=0)])
def test_a_positive_skewed_quantity_gets_positive_limits(model, method):
    x = np.random.default_rng(0).lognormal(np.log(1000), 0.8, 200)
    pi = marginal(model.set_params(method=method), x)
    assert 60 < pi.cut(0.05)[0][0] < 300
    assert pi(10) < 0.05


def test_a_small_positive_sample_stays_positive_at_any_rate():
    assert (drawn_limits(stats.lognorm(1), 40, 50)[0] > 0).all()


def test_far_from_zero_the_units_do_not_matter():
    x = np.random.default_rng(0).gamma(3, size=60) - 3
    for scale, shift in ((1e-150, 0), (1.8, 1e4), (1e150, 0)):
        assert_allclose((ends(limits(scale * x + shift)) - shift) / scale, ends(limits(x)), 1e-6)
    assert_allclose(-ends(limits(-x))[::-1], ends(limits(x)))


@pytest.mark.parametrize("wild", [-999, -np.finfo(float).max])
@pytest.mark.parametrize("decimals", [0, 3])
def test_one_wild_value_barely_moves_the_limits(wild, decimals):
    x = np.random.default_rng(0).normal(140, 2.5, 199).round(decimals)
    clean, dirty = ends(limits(x)), ends(limits(np.r_[x, wild]))
    assert_allclose(dirty[:, :4], clean[:, :4], atol=0.5)
    assert_allclose(dirty[1], clean[1], atol=0.1)
    assert dirty[0, -1] < max(wild, -1e306)  # one row in 200 was like that


def test_a_pile_at_a_detection_limit_does_not_inflate_the_other_tail():
    samples = np.maximum(np.random.default_rng(0).normal(5, 1, (40, 120)), 4.5)
    low, high = np.array([limits(x).cut(0.05)[0] for x in samples]).T
    assert (low <= 4.5).all()
    assert 7 < np.median(high) < 7.7


def test_zeros_are_inside_and_nothing_below_them():
    rng = np.random.default_rng(0)
    pi = limits(rng.exponential(size=60) * (rng.random(60) < 0.4))
    assert_array_equal(ends(pi)[0], 0)
    assert pi(0) == 1 and pi(-1e-9) < 1e-7


@pytest.mark.parametrize(("side", "sign"), [("upper", 1), ("lower", -1)])
@pytest.mark.parametrize("n", [20, 6000])
def test_one_sided_limits_without_the_guard_are_the_noncentral_t(side, sign, n):
    x = np.random.default_rng(0).normal(140, 2.5, n)
    pi = marginal(PossibilisticGaussian(guard=False), x, side)
    factors = stats.nct.ppf(0.95, n - 1, stats.norm.isf(ALPHAS) * np.sqrt(n)) / np.sqrt(n)
    open_end, limit = ends(pi)[::sign]
    assert_allclose(limit, x.mean() + sign * factors * x.std(ddof=1), rtol=1e-9 if n < 99 else 1e-5)
    assert (open_end == -sign * np.inf).all()
    assert pi(140 - sign * 1e9) == 1


@pytest.mark.parametrize("side", ["both", "upper", "lower"])
def test_conformal_limits_are_the_p_values_of_ranks(side):
    x = np.random.default_rng(0).poisson(9, 59) * 1.0
    values, counts = np.unique(x, return_counts=True)
    pi, new = conformal_limits(values, counts * 1.0, Terms(side, None)), np.arange(0, 25, 0.5)
    high, low = (
        (1 + f(x, new[:, None]).sum(axis=1)) / 60 for f in (np.greater_equal, np.less_equal)
    )
    expected = {"upper": high, "lower": low, "both": np.minimum(2 * np.minimum(low, high), 1)}
    assert_allclose(pi(new), expected[side], rtol=1e-8)
    assert pi.cut(0.01) == [(-np.inf, np.inf)]


@pytest.mark.parametrize("build", [guarded_limits, conformal_limits])
def test_widening_stretches_the_limits_and_keeps_them_positive(build):
    values = np.sort(np.random.default_rng(0).lognormal(0, 0.6, 400))
    plain, wide = (build(values, np.ones(400), Terms("both", 0.95, w)).cut(0.05)[0] for w in (1, 2))
    assert 0 < wide[0] < 0.6 * plain[0]
    assert wide[1] > 1.5 * plain[1]


def test_a_mixture_keeps_its_gap_and_a_positive_end():
    rng = np.random.default_rng(0)
    x = rng.permutation(np.r_[rng.lognormal(0, 0.8, 200), rng.normal(40, 2, 100)])
    model = PossibilisticGMM(random_state=0)
    pi = marginal(model, x)
    assert pi(28) < 0.02 and pi(40) > 0.05
    assert pi.cut(0.01)[0][0] > 0
    grid = np.linspace(-5, 60, 300)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict_possibility(grid[:, None]), pi(grid))


def test_a_stray_value_is_no_group():
    x = np.r_[np.random.default_rng(0).normal(140, 2.5, 199), -999]
    found = marginal(PossibilisticGMM(2, random_state=0), x).cut(0.05)
    assert_allclose(found, marginal(PossibilisticGaussian(), x).cut(0.05))


def test_a_small_sample_keeps_room_for_a_group_that_it_missed():
    x = np.random.default_rng(0).normal(size=50)
    assert marginal(PossibilisticGMM(random_state=0), x)(10) > 0.01
    assert marginal(PossibilisticGaussian(), x)(10) < 0.001


@pytest.mark.parametrize("guard", [True, False])
def test_counts_are_repeats_and_empty_cells_are_no_rows(guard):
    rng = np.random.default_rng(0)
    X, counts = rng.lognormal(size=(700, 2)), rng.integers(0, 4, 700)
    model = PossibilisticGaussian(guard=guard, dependence=None)
    repeated = ends(marginal(model, np.repeat(X[:, 0], counts)))
    assert_allclose(ends(marginal(model, X[:, 0], sample_weight=counts)), repeated)
    holed = rng.normal(size=(100, 2))
    holed[12:, 0] = np.nan
    widths = []
    for table in (holed, holed[:12, :1]):
        spread = 1 if guard else np.sqrt(model.fit(table).covariances_[0, 0, 0])
        widths.append(np.ptp(ends(model.fit(table).marginal(0)), axis=0) / spread)
    assert_allclose(*widths, 0.01)


def test_a_large_column_is_tight_and_stays_positive():
    truth = stats.lognorm(0.6)
    pi = marginal(PossibilisticGaussian(), truth.rvs(200_000, random_state=0))
    low, high = ends(pi)
    spent = (truth.cdf(low) + truth.sf(high)) / ALPHAS
    assert (spent <= 1).all() and (spent[:4] > 0.85).all()
    assert pi.cut(1e-7)[0][0] >= 0


def test_cuts_and_degrees_agree_and_far_values_rank():
    rng = np.random.default_rng(0)
    pi = limits(rng.normal(size=500).round(1))
    x = np.r_[pi.knots, rng.normal(0, 3, 20_000)]
    for alpha in (0.93, 0.33, 0.047, 1e-4, 1e-10):
        [(low, high)] = pi.cut(alpha)
        assert_array_equal(pi(x) >= alpha * (1 - 1e-9), (low <= x) & (x <= high))
    for sign in (1, -1):
        assert (np.diff(pi.log_possibility(sign * np.geomspace(4, 1e300, 2000))) < 0).all()
