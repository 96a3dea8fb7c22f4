"""The stages that handle empty cells."""

import numpy as np
from _shared import real_tables
from sklearn.metrics import adjusted_rand_score

import skposs
from stages import Study


def with_holes(X, rng):
    return np.where(rng.random(X.shape) < 0.2, np.nan, X)


def false_alarms(rng, n=50, d=13):
    X = rng.standard_normal((n + 1000, d)) + rng.standard_normal((n + 1000, 1))
    model = skposs.PossibilisticGaussian(alpha=0.05).fit(with_holes(X[:n], rng))
    return np.mean(model.predict(X[n:]) == -1)


def agreement(X, y, holes):
    model = skposs.RobustProjectedGMM(y.max() + 1, random_state=0).fit(holes)
    return adjusted_rand_score(y, model.predict_proba(X).argmax(axis=1))


def blank_forms(rng):
    """Two groups and a flag; in a third of the rows only the flag was filled in."""
    y = rng.integers(2, size=300)
    X = np.c_[rng.integers(2, size=300), rng.standard_normal((300, 4)) + 3 * y[:, None]]
    holes = X.copy()
    holes[200:, 1:] = np.nan
    return agreement(X, y, holes)


def peaks(rng):
    axis = np.linspace(0, 1, 100)
    X = rng.normal(size=(260, 3)) @ np.cos(np.outer([1, 3, 5], axis))
    X += rng.normal(0, 0.01, X.shape)
    model = skposs.PossibilisticGaussian(alpha=0.05).fit(with_holes(X[:60], rng))
    return np.mean(model.predict(X[60:] + 0.2 * (abs(axis - 0.4) < 0.02)) == -1)


def measure(seed):
    rng = np.random.default_rng(seed)
    rates = np.array([false_alarms(rng) for _ in range(20)])
    real = [agreement(X, y, with_holes(X, rng)) for X, y in real_tables().values()]
    return {
        "False alarms at 0.05": rates.mean(),
        "Samples within 0.05": np.mean(rates <= 0.05),
        "Rand index, real tables": np.mean(real),
        "Rand index, blank forms": np.mean([blank_forms(rng) for _ in range(3)]),
        "Peaks caught in spectra": peaks(rng),
    }


STUDIES = [
    Study(
        "Empty cells in the training rows",
        measure,
        {
            "the holes' degrees of freedom": {"skposs._mixture.e_step._overfit": lambda *_: 0.0},
            "fewer rows behind a covariance": {
                "skposs._possibilistic.gaussian.observed_share": lambda _: 1.0
            },
            "principal components for a wide table": {"skposs._mixture.completion.MOST_RANK": 0},
            "parting rows that are equal for being empty": {
                "skposs._data.training._apart_where_empty": lambda X, w, _: (np.arange(len(X)), w)
            },
        },
    )
]
