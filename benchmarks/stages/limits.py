"""The stages of the one-column limits, and of the regressor."""

import numpy as np
from limits import on_real_columns, on_real_tables, our_intervals, populations, simulated
from scipy import stats

from skposs import PossibilisticGMM, PossibilisticRegressor
from skposs._alarms.limits import Terms, guarded_limits
from stages import Study

LIMITS, SPREAD = "skposs._alarms.limits.", "skposs._regression.spread."


def limits(x, rates=(0.05,)):
    """Return what the estimator would, without the time that its fit takes."""
    values, counts = np.unique(x, return_counts=True)
    pi = guarded_limits(values * 1.0, counts * 1.0, Terms("both", 0.95))
    return np.array([pi.cut(rate)[0] for rate in rates]).T


def one_column(seed):
    rng = np.random.default_rng(seed)
    real, large = on_real_columns(limits, 50, 15, seed), on_real_columns(limits, 1000, 3, seed)
    piled = np.maximum(rng.normal(size=(40, 120)), -0.5)
    wild = np.c_[rng.normal(size=(40, 199)), np.full(40, -999)]
    skewed = rng.lognormal(size=(40, 100)) - 50
    return {
        "Real": real[0],
        "Negative": real[1],
        "Error, 1,000": np.mean(large[2:]),
        "Student": simulated(stats.t(5), 50, 200, seed, limits)[1],
        "Lognormal": simulated(stats.lognorm(1), 50, 150, seed, limits)[1],
        "Uniform": simulated(stats.uniform(), 200, 100, seed, limits)[1],
        "Counts": simulated(stats.poisson(5), 120, 100, seed, limits)[1],
        "Gaussian width": simulated(stats.norm(), 30, 150, seed, limits)[3],
        "Pile": np.median([limits(x)[1] for x in piled]),
        "Wild": np.median([limits(x)[0] for x in wild]),
        "Short tail": np.median([limits(x, [0.01])[0] for x in skewed]) + 50,
    }


def mixtures(seed):
    rng = np.random.default_rng(seed)

    def cut(x):
        return PossibilisticGMM(random_state=0).fit(x[:, None]).marginal().cut(0.05)

    real = [(column, cut(rng.choice(column, 200))) for column in populations().values()]
    below = np.clip([np.mean(column < ends[0][0]) for column, ends in real], 2e-4, 0.5)
    two = [
        cut(rng.permutation(np.r_[rng.lognormal(size=150), rng.normal(60, 2, 50)])) for _ in "ab"
    ]
    return {
        "Negative": np.mean([ends[0][0] < 0 for ends in two + [ends for _, ends in real]]),
        "Lower error": np.abs(stats.norm.isf(below) - 1.96).mean(),
        "Length with a gap": np.mean([np.diff(ends).sum() for ends in two]),
    }


def regressor(seed):
    def default(X, y, new):
        return our_intervals(X, y, new, estimator=None)

    rng = np.random.default_rng(seed)
    X = rng.normal(size=(10, 200, 3))
    even = [np.ptp(default(x, x[:, 0] + rng.normal(size=200), x), axis=1) for x in X]
    valid, _, worst, _, score = on_real_tables(our_intervals, 400, 2, seed)
    return {
        "Validity": valid,
        "Worst fifth": worst,
        "Score": score,
        "Default's score": on_real_tables(default, 400, 2, seed)[-1],
        "Uneven width": np.mean(np.std(even, axis=1) / np.mean(even, axis=1)),
    }


def nothing_wild(Z, _):
    return np.zeros(Z.shape[1], bool)


def awkward(seed):
    rng, groups = np.random.default_rng(seed), np.arange(15).repeat(20)
    model, ages = (
        PossibilisticRegressor(alpha=0.05, random_state=0),
        np.linspace(25, 75, 50)[:, None],
    )
    X = rng.uniform(20, 80, (15, 1))[groups]
    y = 0.1 * X[:, 0] + rng.normal(size=15)[groups] + rng.normal(0, 0.2, 300)
    traced = np.std(model.fit(X, y, groups=groups).predict(ages) - 0.1 * ages[:, 0])
    X = np.c_[rng.uniform(20, 90, 2000), np.arange(2000) % 31 == 0]
    y = rng.normal(X[:, 0] / 10 + 200 * X[:, 1])
    model.fit(X[:1000], y[:1000])
    X, y, flagged = X[1000:], y[1000:], X[1000:, 1] == 1
    return {
        "Centre's error, 15 groups": traced,
        "Missed in a rare group": np.mean(model.predict_possibility(X, y)[flagged] < 0.05),
        "Missed without age": np.mean(model.predict_possibility(X * [np.nan, 1], y) < 0.05),
    }


STUDIES = [
    Study(
        "Limits of one column",
        one_column,
        {
            "straightening": {LIMITS + "MOST_LOG_STD": 1e-9},
            "pulling in a short tail": {LIMITS + "SHORT_TAIL_SKEW": np.inf},
            "room for kurtosis": {LIMITS + "KURTOSIS_GAIN": 0},
            "the shared confidence": {LIMITS + "TWO_SIDED_SHARE": 1},
            "the floor of ranks": {LIMITS + "_floor": lambda *_: -np.inf},
            "surer inner ranks": {LIMITS + "INNER_RANK": np.inf, LIMITS + "INNER_RATE": np.inf},
            "the ceiling of ranks": {LIMITS + "_ceiling": lambda *_: np.inf},
            "positivity": {LIMITS + "POSITIVE_REACH": 0},
            "rounding": {LIMITS + "_rounding": lambda *_: 0},
            "piles": {LIMITS + "_has_pile": lambda _: False},
            "wild values": {LIMITS + "wild_rows": nothing_wild},
        },
    ),
    Study(
        "Limits of a mixture",
        mixtures,
        {
            "gaps": {"skposs._alarms.marginals._has_gap": lambda *_: False},
            "telling gaps from skew": {"skposs._alarms.marginals._has_gap": lambda *_: True},
            "outer limits": {"skposs._alarms.marginals.OUTER_SHARE": 1e-300},
        },
    ),
    Study(
        "The regressor",
        regressor,
        {
            "the local spread": {SPREAD + "POWERS": np.zeros(1)},
            "the choice of its power": {SPREAD + "_best_power": lambda *_: 1.0},
            "the logarithm": {"skposs._regression.held_out.suits_logarithm": lambda *_: False},
            "curves": {"skposs._regression.smoother.CURVATURE": 0},
        },
    ),
    Study(
        "The default centre",
        awkward,
        {
            "the design effect": {"skposs._regression.held_out.design_effect": lambda *_: 1.0},
            "keeping an explained wild y": {"skposs._regression.smoother.GAP": np.inf},
            "leeway for empty cells": {"skposs._regression.smoother.TRIED_VALUES": 0},
        },
    ),
]
