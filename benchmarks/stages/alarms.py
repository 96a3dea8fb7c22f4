"""The stages of the alarms, on independent rows."""

import detection
import numpy as np
from possibility import (
    OVERLAPPING,
    RARE,
    Truth,
    keeps_promise,
    lognormal,
    moved,
    ours,
    student,
)

from stages import Study

CELLS = "skposs._alarms.cells"
GUARD, MISFIT = (
    "skposs._calibration.guard",
    "skposs._calibration.misfit",
)


def validity(seed):
    """Validity on rows that strain the model, and the faults caught on rows that do not."""
    rng, found = np.random.default_rng(seed), {}
    for name, draw, n, k in [
        ("Student, n=50", student(2), 50, 1),
        ("Student, n=200, auto", student(2), 200, "auto"),
        ("lognormal, n=50", lognormal(2), 50, 1),
        ("uniform, n=200", lambda n, rng: rng.random((n, 2)), 200, 1),
        ("2% group, n=50", Truth(2, *RARE), 50, "auto"),
        ("overlapping, n=200", Truth(2, *OVERLAPPING), 200, "auto"),
    ]:
        test = draw(10_000, rng)
        found[name] = np.mean([keeps_promise(ours(draw(n, rng), k)(test)) for _ in range(20)])
    faulty = moved(rng.standard_normal((500, 2)), rng, 4)
    caught = [ours(rng.standard_normal((50, 2)), 1)(faulty) <= 0.05 for _ in range(20)]
    return found | {"caught, Gaussian n=50": np.mean(caught)}


def power(seed):
    """Real anomalies, then one awkward table for each stage that exists for it."""
    rng = np.random.default_rng(seed)

    def caught(train, faulty, alpha=0.05):
        return np.mean(ours(train, 1)(faulty) <= alpha)

    real = detection.measure(detection.METHODS["`PossibilisticGMM`"], 200, seed)
    X = rng.standard_normal((1200, 3))
    flag = np.arange(1200) % 25 == 0
    flagged, spoiled = np.c_[X + 10 * flag[:, None], flag], X[:200].copy()
    spoiled[0, 0] = -999
    axis, noise = np.linspace(0, 1, 150), rng.standard_normal((560, 150))
    spectra = rng.normal(size=(560, 3)) @ np.cos(np.outer([1, 3, 5], axis)) + 0.02 * noise
    sparse = rng.lognormal(size=(650, 40)) * (rng.random((650, 40)) < 0.03)
    sparse[:, :5] = rng.standard_normal((650, 5))
    counts = rng.poisson(0.2, (5200, 4)).astype(float)
    return {
        "real, AUROC": real[0],
        "real, caught at 5%": real[2],
        "beside a flag": caught(flagged[:200], flagged[200:] + np.array([5, 0, 0, 0])),
        "beside -999, at 1%": caught(spoiled, X[200:] + np.array([5, 0, 0]), 0.01),
        "peak in spectra": caught(spectra[:60], spectra[60:] + 0.2 * (abs(axis - 0.4) < 0.02)),
        "one of 150 columns": caught(noise[:60], noise[60:] + 7 * np.eye(150)[0]),
        "beside sparse columns": caught(sparse[:150], sparse[150:] + 30 * np.eye(40)[0]),
        "counts": np.mean(ours(counts[:200], "auto")(counts[200:] + 3 * np.eye(4)[0]) <= 0.05),
    }


STUDIES = [
    Study(
        "Validity",
        validity,
        {
            "the guard's tail": {f"{GUARD}.TAIL_EVIDENCE": (1e-9, 1e-10)},
            "sparing the usual rates": {f"{GUARD}.USUAL_RATES": (1e-9, 1e-9)},
            "the guard for overlap": {f"{GUARD}.OVERLAP": 1.0},
            "room for an unseen group": {f"{GUARD}.UNSEEN_SHARE": 0.5},
            "the margin on the tail's index": {"skposs._calibration.ranks.TAIL_MARGIN": 0.0},
            "the test of skewness": {f"{MISFIT}._log_skewness_p_value": lambda *_: 0.0},
            "the test of hollowness": {f"{MISFIT}.HIGHEST_TESTED": 0.0},
        },
    ),
    Study(
        "Faults caught",
        power,
        {
            "many cells": {f"{CELLS}.MOST_CELLS": 1},
            "made-up rows": {f"{CELLS}.MADE_UP_ROWS": 0.01},
            "the choice of shrinkage (0.1)": {f"{CELLS}.best_shrinkage": lambda *_: 0.1},
            "the floor for rounding": {f"{CELLS}.find_ties": lambda *_: None},
            "the floor for sparse columns": {f"{CELLS}.SPARSE_SHARE": 0.0},
            "a cell for wild rows": {f"{CELLS}.wild_rows": lambda Z, _: np.zeros(Z.shape[1], bool)},
            "a tail without wild rows": {"skposs._calibration.ranks.LARGEST_EXCESS": np.inf},
            "the rule for rare flags": {"skposs._calibration.rarity.RARE_SHARE": 0.0},
            "the flags' effects": {f"{CELLS}.CLEAR_EFFECT": np.inf},
            "watching single columns": {"skposs._alarms.fit.SINGLE_COLUMN_SHARE": 1e-300},
        },
    ),
]
