"""The stages of the search for a mixture, and of the clusterer's answer."""

import numpy as np
from _shared import with_junk
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.metrics import adjusted_rand_score

from skposs import PossibilisticGMM, RobustProjectedGMM
from skposs._mixture.completion import completed
from skposs._search import family, views
from skposs.datasets import make_contaminated_mixture
from stages import Study

SEARCH = "skposs._search."
MOVES = SEARCH + "clusters.Clusterings."
scouts, nested_inliers = family.Family.scouts, views._nested_inliers


def blobs(rng, sizes, d, gap):
    y = np.repeat(np.arange(len(sizes)), sizes)
    return rng.standard_normal((len(y), d)) + gap * np.outer(y, np.eye(d)[0]), y


def agreement(X, y, seed, auto=False):
    """Return the adjusted Rand index on the rows that y covers; a row called noise is lost."""
    model = RobustProjectedGMM("auto" if auto else y.max() + 1, random_state=seed)
    return adjusted_rand_score(y, model.fit_predict(X)[: len(y)])


def starts(seed):
    rng = np.random.default_rng(seed)
    hidden, labels = make_contaminated_mixture(
        n_features=20, noise_level=0, hide=True, random_state=seed
    )
    iris, species = load_iris(return_X_y=True)
    small, group = blobs(rng, [320, 150, 20], 3, 12)
    small[:160, 1] += 4
    kind = rng.integers(16, size=1200)
    grid = 5 * np.column_stack([kind // 4, kind % 4]) + rng.standard_normal((1200, 2))
    cancer, benign = load_breast_cancer(return_X_y=True)
    return {
        "Hidden in 20 columns": agreement(hidden, labels, seed),
        "Iris, 10 irrelevant columns": agreement(
            np.c_[iris, rng.standard_normal((150, 10))], species, seed
        ),
        "Breast cancer": agreement(cancer, benign, seed),
        "A small far group": agreement(small, group, seed),
        "16 groups": agreement(grid, kind, seed),
    }


def noise(seed):
    rng = np.random.default_rng(seed)
    X, y = blobs(rng, [100, 100], 3, 6)
    small, group = blobs(rng, [150, 150, 15], 5, 7)
    small[group == 2] += [-10, 0, 0, 0, 12]
    waves = np.cos(rng.uniform(0, 0.5, (220, 1)) * np.arange(1, 21))
    curved = waves + 0.03 * rng.standard_normal((220, 20)) / rng.uniform(0.1, 1, (220, 1))
    diffuse = np.vstack([curved, rng.uniform(-1, 1, (130, 20))])
    skewed = RobustProjectedGMM(1, random_state=seed).fit(rng.lognormal(size=(500, 4)))
    return {
        "Beside a clump": agreement(np.vstack([X, rng.normal([3, 9, 0], 0.1, (25, 3))]), y, seed),
        "Small group in outliers": agreement(
            np.vstack([small, rng.normal(0, 25, (35, 5))]), group, seed
        ),
        "Diffuse group": agreement(diffuse, np.repeat([0, 1], [220, 130]), seed),
        "Clean skewed rows kept": np.mean(skewed.labels_ >= 0),
    }


def counts(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=400)
    X = rng.standard_normal((400, 4)) + 2.2 * y[:, None]
    codes = np.column_stack([X, rng.choice([0, 1, 10], 400), rng.choice([3, 6, 7], 400)])
    zeros = np.column_stack([X, rng.exponential(size=400) * (rng.random(400) < 0.5)])
    tiny = [RobustProjectedGMM(random_state=seed).fit(rng.normal(size=(15, 3))) for _ in range(4)]
    return {
        "Two skewed groups": agreement(
            rng.gamma(3, size=(400, 2)) + 20 * y[:, None], y, seed, True
        ),
        "Beside codes": agreement(codes, y, seed, True),
        "Beside exact zeros": agreement(zeros, y, seed),
        "15 rows are one cluster": np.mean([model.n_clusters_ == 1 for model in tiny]),
    }


def shapes(seed):
    rng = np.random.default_rng(seed)
    rare, group = blobs(rng, [30_000, 30_000, 60], 4, 7)
    rare[group == 2] += [-11, 0, 0, 12]
    unequal, y = blobs(rng, [20_000, 20_000], 4, 5)
    unequal[y == 1, 1] *= 1.08
    wide, side = rng.standard_normal((60, 600)), np.arange(60) % 2
    wide[:, :4] += 5 * side[:, None]
    wine, cultivar = load_wine(return_X_y=True)
    return {
        "Group of 0.1% found": RobustProjectedGMM(3, random_state=seed).fit(rare).weights_.min()
        < 0.002,
        "Unequal spreads seen": RobustProjectedGMM(2, random_state=seed)
        .fit(unequal)
        .covariance_type_
        != "tied",
        "4 columns of 600": agreement(wide, side, seed),
        "Wine, junk, 20% empty": agreement(
            np.where(rng.random((195, 13)) < 0.2, np.nan, with_junk(wine, rng)), cultivar, seed
        ),
    }


def density(seed):
    """Return the mean log-density of new rows; higher is better."""
    rng = np.random.default_rng(seed)
    nested = rng.standard_normal((1200, 3)) * rng.choice([1, 3], (1200, 1))
    column = rng.standard_normal((1200, 10)) + 5 * np.outer(
        rng.integers(2, size=1200), np.eye(10)[0]
    )
    column[:, 1:] += 2 * rng.standard_normal((1200, 1))
    kind = rng.integers(9, size=2400)
    grid = 5 * np.column_stack([kind // 3, kind % 3]) + rng.standard_normal((2400, 2))
    cases = {
        "Nested": (nested, 2),
        "Gap in one column": (column, 2),
        "Nine groups, auto": (grid, "auto"),
        "Nested, auto": (nested, "auto"),
        "Gap, auto": (column, "auto"),
    }
    return {
        name: PossibilisticGMM(k, random_state=seed).fit(X[::2]).score(X[1::2])
        for name, (X, k) in cases.items()
    }


def nothing(*_):
    return None


STUDIES = [
    Study(
        "Starts and structures (adjusted Rand index)",
        starts,
        {
            "projection pursuit": {SEARCH + "views.pursue": lambda *_: []},
            "sharpening": {SEARCH + "pursuit.SHARP_STEPS": 0},
            "wider bulks": {SEARCH + "views._nested_inliers": lambda *a: nested_inliers(*a)[:1]},
            "the tied race": {SEARCH + "family.Family.scouts": lambda *a: scouts(*a)[-1:]},
            "the full race": {SEARCH + "family.Family.scouts": lambda *a: scouts(*a)[:1]},
            "free uncorrelated columns": {SEARCH + "contest.looks_uncorrelated": nothing},
            "dropping columns": {MOVES + "_with_fewer_columns": nothing},
            "split and merge": {MOVES + "_split_and_merged": nothing},
        },
    ),
    Study(
        "Group or noise (adjusted Rand index, and a share)",
        noise,
        {
            "clumps": {MOVES + "_with_clump": nothing},
            "newcomers": {MOVES + "_with_newcomer": nothing},
            "keeping separating columns": {SEARCH + "screening.PLAINLY_APART": np.inf},
            "diffuse groups": {SEARCH + "clusters.background_is_group": nothing},
            "tails": {"skposs._projected.partition.tail_reach": lambda *_: 0.0},
        },
    ),
    Study(
        "Counts and repeated values (adjusted Rand index, and a share)",
        counts,
        {
            "joining": {SEARCH + "groups.SAME_GROUP": np.inf},
            "blurring levels": {SEARCH + "clustering.with_levels_blurred": lambda rows: rows},
            "taking back a pile's gain": {SEARCH + "contest.unearned_gain": lambda *_: 0.0},
            "the small-sample term": {SEARCH + "contest.LUCK": 0.0},
        },
    ),
    Study(
        "Large, wide and incomplete tables (shares, then adjusted Rand index)",
        shapes,
        {
            "the survey": {SEARCH + "large.MOST_MISSED_GROUPS": 0},
            "reconsidering": {SEARCH + "clustering._reconsider_structure": lambda _, fit, __: fit},
            "screening wide tables": {
                SEARCH + "span.promising_columns": lambda Z: np.ones(len(Z), bool)
            },
            "filling again": {SEARCH + "large.completed": lambda rows, *_: completed(rows)},
        },
    ),
    Study(
        "PossibilisticGMM (mean log-density of new rows)",
        density,
        {
            "shells": {SEARCH + "partitions._shells": lambda Z, _, k: np.empty((0, k, Z.shape[1]))},
            "single columns": {SEARCH + "partitions._lumpiest_columns": lambda Z, _: Z[-1:]},
            "splits": {SEARCH + "density.splits": lambda *_: []},
            "a fresh start for each count": {
                SEARCH + "density.merged_kmeans": lambda Z, _, k, __: np.empty((0, k, Z.shape[1]))
            },
        },
    ),
]
