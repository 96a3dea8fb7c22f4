"""RobustProjectedGMMClassifier beside LDA, QDA and logistic regression, on real tables."""

import numpy as np
from _shared import print_table, real_tables, with_junk
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skposs import RobustProjectedGMMClassifier
from skposs.metrics import set_coverage, set_size

FOLDS = RepeatedStratifiedKFold(n_splits=5, n_repeats=3, random_state=0)
PEERS = {
    "LDA": LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto"),
    "QDA": QuadraticDiscriminantAnalysis(reg_param=0.01),
    "Logistic": LogisticRegression(max_iter=1000),
}


def ours(X, y, **parameters):
    return RobustProjectedGMMClassifier(random_state=0, **parameters).fit(X, y)


def spoil(X, y, rng):
    """Change 10% of the labels and add junk; also return which rows are which."""
    k, dirty = y.max() + 1, with_junk(X, rng)
    labels, junk = (
        np.r_[y, rng.integers(k, size=len(dirty) - len(X))],
        np.arange(len(dirty)) >= len(X),
    )
    wrong = np.isin(np.arange(len(dirty)), rng.permutation(len(X))[: len(X) // 10])
    labels[wrong] = (labels[wrong] + rng.integers(1, k, wrong.sum())) % k
    return dirty, labels, junk, wrong


def accuracy():
    for name, (X, y) in real_tables().items():
        rng, runs = np.random.default_rng(0), []
        for train, test in FOLDS.split(X, y):
            for rows in [(X[train], y[train]), spoil(X[train], y[train], rng)[:2]]:
                peers = [
                    make_pipeline(StandardScaler(), peer).fit(*rows) for peer in PEERS.values()
                ]
                runs.append([model.score(X[test], y[test]) for model in [ours(*rows), *peers]])
        means = np.reshape(runs, (-1, 2, 4)).mean(axis=0)
        yield name, *(f"{clean:.3f} / {spoiled:.3f}" for clean, spoiled in means.T)


def doubts():
    for name, (X, y) in real_tables().items():
        rng, runs = np.random.default_rng(0), []
        for train, test in FOLDS.split(X, y):
            dirty, labels, junk, wrong = spoil(X[train], y[train], rng)
            model, run = ours(dirty, labels), []
            for proba, truth in [(model.outlier_proba_, junk), (model.label_error_proba_, wrong)]:
                run += [truth[proba > 0.5].sum() / max(np.sum(proba > 0.5), 1)]
                run += [np.mean(proba[truth] > 0.5)]
            partly = np.full(len(train), -1)
            for label in np.unique(y):
                partly[rng.permutation(np.flatnonzero(y[train] == label))[:5]] = label
            runs.append([*run, ours(X[train], partly, unlabeled=-1).score(X[test], y[test])])
        yield name, *np.mean(runs, axis=0)


def sets():
    for name, (X, y) in real_tables().items():
        folds, classes = list(FOLDS.split(X, y)), np.unique(y)
        found = np.vstack([ours(X[a], y[a]).predict_set(X[b], 0.05) for a, b in folds])
        truth = np.concatenate([y[test] for _, test in folds])
        rates = [set_coverage(truth[truth == j], found[truth == j], classes) for j in classes]
        unseen = [
            np.mean(~ours(X[y != j], y[y != j]).predict_set(X[y == j], 0.05).any(axis=1))
            for j in (classes if len(classes) > 2 else ())
        ]
        yield name, np.mean(rates), min(rates), set_size(found), np.mean(unseen) if unseen else ""


if __name__ == "__main__":
    print_table(["Clean / spoiled", "skposs", *PEERS], accuracy())
    found = [
        f"{what}: {how}" for what in ("Junk", "Wrong labels") for how in ("precision", "recall")
    ]
    print_table(["Table", *found, "Accuracy from 5 labels a class"], doubts())
    print_table(["Table", "Coverage", "Worst class", "Set size", "Unseen class refused"], sets())
