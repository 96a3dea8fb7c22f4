"""Empty cells given straight to the estimators, beside the same estimators behind an imputer."""

import sys
import time
import warnings

import numpy as np
from _shared import print_table, real_tables
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skposs

WAYS = ["Empty cells as they are", "SimpleImputer", "IterativeImputer"]


def with_holes(X, share, rng):
    return np.where(rng.random(X.shape) < share, np.nan, X)


def three_ways(model):
    imputers = SimpleImputer(), IterativeImputer(random_state=0)
    return [
        clone(model),
        *(make_pipeline(StandardScaler(), each, clone(model)) for each in imputers),
    ]


def groups(n_seeds=3):
    for name, (X, y) in real_tables().items():
        accuracy, agreement = [], []
        for seed in range(n_seeds):
            holes = with_holes(X, 0.2, np.random.default_rng(seed))
            folds = StratifiedKFold(3, shuffle=True, random_state=seed)
            models = three_ways(skposs.RobustProjectedGMMClassifier(random_state=0))
            models.append(HistGradientBoostingClassifier())
            accuracy.append([cross_val_score(each, holes, y, cv=folds).mean() for each in models])
            models = three_ways(skposs.RobustProjectedGMM(y.max() + 1, random_state=0))
            found = (each.fit(holes).predict_proba(holes).argmax(axis=1) for each in models)
            agreement.append([adjusted_rand_score(y, labels) for labels in found])
        yield name, np.mean(accuracy, axis=0), np.mean(agreement, axis=0)


def alarms(n_seeds=10):
    X, y = real_tables()["breast cancer"]
    healthy = X[y == 1, :10]
    for name, share in [("New rows", 0), ("Training rows too", 0.2)]:
        rates = []
        for seed in range(n_seeds):
            rng = np.random.default_rng(seed)
            train, test = np.split(rng.permutation(healthy), [200])
            train, holes = with_holes(train, share, rng), with_holes(test, 0.2, rng)
            shift = np.diag(6 * healthy.std(axis=0))[rng.integers(10, size=len(test))]
            faulty = np.where(shift > 0, test + shift, holes)
            models = [
                each.fit(train) for each in three_ways(skposs.PossibilisticGaussian(alpha=0.05))
            ]
            rates.append(
                [[np.mean(each.predict(Z) == -1) for each in models] for Z in (holes, faulty)]
            )
        false, caught = np.mean(rates, axis=0)
        yield f"{name}: false alarms", *false
        yield f"{name}: faults caught", *caught


def seconds(model, X, y, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        model.fit(X, y)
        times.append(time.process_time() - start)
    return min(times)


def speed(n=100_000, d=10):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=n)
    noise = rng.standard_normal((n, d))
    mixing = np.eye(d) + rng.normal(0, 0.3, (d, d))
    grouped = (noise + rng.normal(0, 1.5, (3, d))[y]) @ mixing
    for model, X in [
        (skposs.PossibilisticGaussian(), noise @ mixing),
        (skposs.PossibilisticGMM(3, random_state=0), grouped),
        (skposs.RobustProjectedGMM(3, random_state=0), grouped),
        (skposs.RobustProjectedGMMClassifier(random_state=0), grouped),
    ]:
        holes = with_holes(X, 0.1, rng)
        complete, empty = seconds(model, X, y), seconds(model, holes, y)
        imputed = seconds(three_ways(model)[2], holes, y, repeats=1)
        times = (f"{1000 * each:,.0f} ms" for each in (complete, empty, imputed))
        yield type(model).__name__, *times, f"{empty / complete:.1f}"


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*IterativeImputer", ConvergenceWarning)
    parts = sys.argv[1:] or ["alarms", "groups", "speed"]
    if "alarms" in parts:
        print_table(["Empty cells in", *WAYS], alarms())
    if "groups" in parts:
        names, accuracy, agreement = zip(*groups(), strict=True)
        for header, table in [
            (["Accuracy", *WAYS, "Gradient boosting"], accuracy),
            (["Adjusted Rand index", *WAYS], agreement),
        ]:
            lines = zip([*names, "Mean"], [*table, np.mean(table, axis=0)], strict=True)
            print_table(header, ((name, *figures) for name, figures in lines))
    if "speed" in parts:
        print_table(
            ["Fit", "Complete", "10% empty", "IterativeImputer", "Empty / complete"], speed()
        )
