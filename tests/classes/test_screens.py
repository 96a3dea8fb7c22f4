"""Wild cells, junk rows, runs of near copies and ranks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import rankdata

from skposs._classes.junk import find_junk
from skposs._classes.runs import find_runs
from skposs._classes.warp import fit_warp
from skposs._classes.wild import fenced, find_fences
from skposs._data.columns import Columns
from skposs._data.rows import Rows


def rows_of(X, y):
    return Rows(X, Columns.all_kept(np.zeros(X.shape[1]), np.ones(X.shape[1])), labels=y)


def wild_cells(X, y):
    rows = rows_of(X, y)
    return np.isnan(fenced(rows, find_fences(rows)).block.X)


@pytest.mark.parametrize("share", [0.01, 0.6])
def test_a_code_is_wild_however_common(groups, share):
    X, y = groups([200, 200])
    X[np.random.default_rng(1).random(400) < share, 1] = -999
    assert_array_equal(wild_cells(X, y), X == -999)


def test_a_far_value_that_tells_the_class_is_kept(groups):
    X, y = groups([200, 200, 1])
    X[:40, 1], X[-1, 2] = -999, 500
    assert not wild_cells(X, y).any()


def test_a_row_that_is_mostly_far_has_no_wild_cell(groups):
    X, y = groups([200, 200])
    X[0, :2] = X[1, 0] = 1e4
    assert_array_equal(np.argwhere(wild_cells(X, y)), [[1, 0]])


def test_junk_is_found_beside_skewed_rows():
    rng, y = np.random.default_rng(0), np.arange(1100) % 2
    X = np.exp(rng.standard_normal((1100, 1)) + 0.5 * rng.standard_normal((1100, 6)))
    X[:, 0] *= 1 - 2 * y
    assert find_junk(rows_of(X[:1000], y[:1000])).mean() < 0.01
    X[1000:] = X.mean(axis=0) + np.ptp(X, axis=0) * rng.uniform(-1.5, 1.5, (100, 6))
    junk = find_junk(rows_of(X, y))
    assert junk[1000:].mean() > 0.9
    assert junk[:1000].mean() < 0.01


@pytest.mark.parametrize(("distance", "spread"), [(100, 1), (0, 30)])
def test_a_rare_class_that_is_far_or_diffuse_is_no_junk(groups, distance, spread):
    X, y = groups([200, 200, 15], d=5, gap=0)
    X[y == 2] = distance + spread * X[y == 2]
    assert not find_junk(rows_of(X, y))[y == 2].any()


@pytest.mark.parametrize("d", [1, 2, 10])
def test_shuffled_sorted_and_repeated_tables_have_no_runs(groups, d):
    for seed in range(10):
        X, y = groups([60, 60, 60], d=d, seed=seed)
        shuffled = np.random.default_rng(seed).permutation(180)
        for order in (np.arange(180), shuffled, np.argsort(X[:, 0]), shuffled.repeat(4)):
            assert find_runs(X[order], y[order]) is None


def test_a_table_sorted_by_size_has_no_runs():
    rng = np.random.default_rng(0)
    X = np.sort(rng.standard_normal((2, 100))).reshape(-1, 1) + rng.normal(0, 0.05, (200, 5))
    assert find_runs(X, np.arange(200) // 100) is None


def test_runs_are_the_subjects():
    rng, subject = np.random.default_rng(0), np.arange(600).repeat(5)
    X = rng.standard_normal((600, 8))[subject] + rng.normal(0, 0.1, (3000, 8))
    X[rng.random(X.shape) < 0.05] = np.nan
    starts = np.diff(find_runs(X, subject % 2)) > 0
    assert not starts[np.diff(subject) == 0].any()
    assert starts[np.diff(subject) > 0].mean() > 0.9


def test_a_drifting_class_is_cut_into_several_runs():
    X = np.random.default_rng(0).standard_normal((400, 6)).cumsum(axis=0)
    runs = find_runs(X, np.arange(400) // 200)
    assert 20 <= runs.max() + 1 < 60


def test_the_warp_gives_ranks_and_keeps_far_rows_far():
    rng = np.random.default_rng(0)
    Z = np.vstack([rng.lognormal(size=500), rng.exponential(size=500) * (rng.random(500) < 0.3)])
    warp = fit_warp(Z, np.ones(500))
    mapped = warp.applied(rows_of(Z.T, None).block).Z
    assert_allclose(mapped.std(axis=1), 1)
    assert min(np.corrcoef(a, rankdata(b))[0, 1] for a, b in zip(mapped, Z, strict=True)) > 0.97
    far = warp.applied(rows_of(np.array([[1e4, np.nan]]), None).block)
    assert far.Z[0, 0] > 100
    assert_array_equal(far.holes, [[False], [True]])


@pytest.mark.parametrize(("code", "wild"), [(-999, True), (50, False)])
@pytest.mark.parametrize("levels", [2, 3])
def test_among_few_values_only_a_remote_code_is_wild(groups, levels, code, wild):
    X, y = groups()
    X[:, 0] = np.where(np.arange(len(X)) % 11 == 0, code, np.arange(len(X)) % levels)
    assert_array_equal(wild_cells(X, y)[:, 0], wild & (X[:, 0] == code))


def test_scattered_rows_that_share_a_label_are_no_junk():
    rng, y = np.random.default_rng(0), (np.arange(800) < 80).astype(int)
    X = rng.normal(size=(800, 6)) * np.where(np.arange(800) < 25, 8, 1)[:, None]
    assert find_junk(rows_of(X, y)).sum() <= 1
    assert find_junk(rows_of(X, rng.permutation(y))).sum() >= 22


def test_long_tails_that_meet_by_chance_are_no_junk():
    rng = np.random.default_rng(0)
    tables = np.exp(1.5 * rng.normal(size=(4, 1000, 5))) * (rng.random((4, 1000, 5)) < 0.4)
    assert np.mean([find_junk(rows_of(X, np.arange(1000) % 2)) for X in tables]) < 0.005


def test_runs_are_found_despite_holes():
    found = []
    for seed in range(6):
        rng, subject = np.random.default_rng(seed), np.arange(60).repeat(10)
        X = rng.normal(size=(60, 6))[subject] + rng.normal(0, 0.3, (600, 6))
        X[rng.random(X.shape) < 0.2] = np.nan
        found.append(find_runs(X, subject % 2).max())
    assert np.mean(found) < 110
