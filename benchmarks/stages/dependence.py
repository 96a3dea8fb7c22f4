"""The stages that widen an alarm for dependent rows, and that spare sorted tables."""

import numpy as np
from _shared import real_tables
from monitoring import METHODS, SOURCES, real_logs, remembering, replay, simulate
from possibility import keeps_promise, moved

from skposs import PossibilisticGaussian
from stages import Study

DEPENDENCE, ORDER = "skposs._alarms.dependence", "skposs._alarms.order"
alarm = METHODS["`PossibilisticGaussian`"]


def dependent(seed):
    names = "autocorrelation 0.99", "straight trend", "random walk"
    runs = {name: simulate(alarm, SOURCES[name], 5, seed) for name in names}
    rng = np.random.default_rng(seed)
    test = rng.standard_normal((20_000, 1))
    alone = [keeps_promise(alarm(remembering(0.9)(1500, 1, rng))(test)) for _ in range(30)]
    new, groups, grouped = rng.standard_normal((4000, 3)), np.arange(120) // 10, []
    for _ in range(20):
        X = rng.standard_normal((12, 3))[groups] + 0.1 * rng.standard_normal((120, 3))
        grouped.append(PossibilisticGaussian().fit(X, groups=groups).predict_possibility(new))
    many = remembering(0.9)(400, 150, rng)
    return {
        "false at 5%, 150 sensors": np.mean(alarm(many[:200])(many[200:]) <= 0.05),
        "validity, 12 groups": np.mean(list(map(keeps_promise, grouped))),
        **{f"validity, {name}": run[0] for name, run in runs.items()},
        "validity, one column": np.mean(alone),
        "caught": np.mean([run[2] for run in runs.values()]),
        "false at 1%, indices": replay(alarm, real_logs()["four stock indices"])[0],
    }


def sorted_tables(seed):
    rng, found = np.random.default_rng(seed), []
    for X, y in real_tables().values():
        faulty, mixed = moved(X, rng, 4), rng.permutation(len(X))
        orders = mixed, mixed[np.argsort(y[mixed], kind="stable")], np.argsort(X[:, 0])
        found.append([np.mean(alarm(X[order])(faulty) <= 0.05) for order in orders])
    names = "caught, shuffled", "caught, sorted by class", "caught, sorted by a column"
    walks = simulate(alarm, SOURCES["random walk"], 5, seed)[0]
    shifts = simulate(alarm, SOURCES["level shifts"], 5, seed)[0]
    valid = {"validity, random walk": walks, "validity, level shifts": shifts}
    return dict(zip(names, np.mean(found, axis=0), strict=True)) | valid


STUDIES = [
    Study(
        "Dependent rows",
        dependent,
        {
            "any widening": {f"{DEPENDENCE}.runs_differ": lambda *_: False},
            "held-out variances": {
                f"{DEPENDENCE}._held_out_variances": lambda white: np.ones(white.shape[1])
            },
            "their margin": {f"{DEPENDENCE}.UNSURE_EXCESS": np.inf},
            "the error of the mean": {f"{DEPENDENCE}._error_of_mean": lambda *_: 0.0},
            "drift": {f"{DEPENDENCE}.DRIFT": 0.0},
            "sensors that drift alone": {f"{DEPENDENCE}.LONE_SHARE": 0.0},
            "directions left unexamined": {f"{DEPENDENCE}._unforeseen": lambda X: 0 * X[0]},
            "watching single columns": {"skposs._alarms.fit.SINGLE_COLUMN_SHARE": 1e-300},
            "their allowance for drift": {"skposs._alarms.fit.HIDDEN_DRIFT": 1.0},
            "the factor for groups": {f"{DEPENDENCE}.tolerance_scale": lambda *_: 1.0},
        },
    ),
    Study(
        "Sorted tables",
        sorted_tables,
        {
            "the excuse for a sorted column": {f"{ORDER}.sort_keys": lambda _: []},
            "the excuse for classes": {f"{ORDER}.STEP_HEIGHT": np.inf},
            "a least height of a step": {f"{ORDER}.STEP_HEIGHT": 0.0},
            "the check between steps": {f"{ORDER}.MOST_MEMORY": 1.0},
        },
    ),
]
