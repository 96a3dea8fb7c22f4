"""The parts of the search, each on its own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skposs._data.training import training_rows
from skposs._mixture.e_step import moments_of
from skposs._mixture.em import likeliest, run_em
from skposs._mixture.m_step import Structure
from skposs._search import race as racing
from skposs._search.bulk import concentrate, find_bulk, whiten
from skposs._search.groups import join_components
from skposs._search.growth import grow
from skposs._search.levels import with_levels_blurred
from skposs._search.moves import merges, splits
from skposs._search.partitions import starting_memberships
from skposs._search.pursuit import pursue
from skposs._search.screening import promising_columns


def fitted(X, labels):
    """Return the rows, and one step of EM from a partition given as a function of them."""
    rows = training_rows(X, None)
    codes = labels(rows.X)
    start = moments_of(rows.block, (codes == np.unique(codes)[:, None]).astype(float))
    return rows, run_em(rows, start, Structure(), max_iter=1, tol=0)


def test_growth_outlasts_one_failure_but_not_two():
    costs = [9, 5, 6, 4, 4, 7, 0]
    assert grow(0, lambda i: i + 1, costs.__getitem__) == [3, 4, 1, 2, 5, 0]
    assert grow(0, lambda i: i + 1 if i < 1 else None, costs.__getitem__) == [1, 0]


@pytest.mark.parametrize("batch_values", [1, 2**20])
def test_the_race_is_won_by_the_one_good_start_in_any_heat(groups, monkeypatch, batch_values):
    monkeypatch.setattr(racing, "BATCH_VALUES", batch_values)
    rows = training_rows(groups([80, 80], d=9)[0], None)
    sides = rows.block.Z[[1, 2, 3, 4, 0, 5, 6, 7, 8]] > 0
    starts = racing.starts_from(rows, np.stack([sides, ~sides], axis=1).astype(float))
    fit = racing.race(rows, starts, Structure("tied"), max_iter=0, tol=1e-3)
    assert_allclose(np.sort(rows.columns.user_points(fit.mixture.means)[:, 0]), [0, 7], atol=0.3)


def test_the_race_drops_losers_early(groups, monkeypatch):
    rows, sizes, resume = (
        training_rows(groups([80, 80], d=9, gap=0)[0], None),
        [],
        racing.continue_em,
    )

    def watched(rows, fit, **options):
        sizes.append(fit.log_likelihood.size)
        return resume(rows, fit, **options)

    monkeypatch.setattr(racing, "continue_em", watched)
    sides = rows.block.Z > 0
    starts = racing.starts_from(rows, np.stack([sides, ~sides], axis=1).astype(float))
    racing.race(rows, starts, Structure(), max_iter=5, tol=0)
    assert sizes == [2, 1]


def test_the_first_split_parts_the_groups_that_share_a_component(groups):
    X = groups([100, 100, 100], gap=8)[0]
    X[:, 1:] += 3 * np.random.default_rng(1).standard_normal((300, 1))
    rows, fit = fitted(X, lambda X: X[:, 0] > 4)
    start = next(splits(rows, rows.block.Z, fit))
    assert_allclose(np.sort(rows.columns.user_points(start.means)[:, 0]), [0, 8, 16], atol=0.4)


def test_the_last_split_is_into_a_core_and_a_shell():
    X = np.random.default_rng(0).standard_normal((400, 5)) * np.repeat([1, 4], 200)[:, None]
    rows, fit = fitted(X, lambda X: np.zeros(len(X)))
    shell, core = np.trace(list(splits(rows, rows.block.Z, fit))[-1].covariances, axis1=1, axis2=2)
    assert shell > 4 * core


def test_the_first_merge_mends_a_group_that_was_cut(groups):
    X, y = groups([100, 100], gap=12)
    rows, fit = fitted(X, lambda X: np.digitize(X[:, 0], [0, 6]))
    start = next(merges(fit))
    assert_allclose(start.counts, [100, 100], atol=1e-6)
    assert_allclose(
        rows.columns.user_covariances(start.covariances)[0], np.cov(X[y == 0].T, bias=True)
    )


@pytest.mark.parametrize("spread", ["one column", "radius"])
def test_some_start_of_the_density_search_is_right(spread):
    rng, y = np.random.default_rng(0), np.arange(600) % 10 < 3
    X = rng.standard_normal((600, 10))
    if spread == "radius":
        X[y] *= 4
    else:
        X[:, 1:] += 2 * rng.standard_normal((600, 1))
        X[y, 0] += 6
    rows = training_rows(X, None, y.astype(int))
    agreement = (
        starting_memberships(rows, rows.counts, 2, rng).argmax(axis=1) == rows.labels
    ).mean(1)
    assert np.maximum(agreement, 1 - agreement).max() > 0.95


def test_the_bulk_sheds_rows_that_only_break_a_correlation():
    rng = np.random.default_rng(0)
    Z = rng.standard_normal(300) + 0.1 * rng.standard_normal((4, 300))
    Z[:, :40] = rng.standard_normal((4, 40))
    assert concentrate(Z, np.ones(300), 0.5)[0].sum() == 150
    bulk = find_bulk(Z, np.ones(300))[0]
    assert bulk[:40].sum() <= 2
    assert bulk[40:].mean() > 0.98


def test_the_bulk_of_a_wide_table_is_judged_by_its_columns():
    Z = 50 + np.random.default_rng(0).standard_normal((40, 20))
    Z[:, :3] *= 1.2
    assert_array_equal(find_bulk(Z, np.ones(20))[0], np.arange(20) >= 3)


@pytest.mark.parametrize(
    ("shares", "kind"), [([1 / 3] * 3, 0), ([0.9, 0.1], 1)], ids=["flat", "skewed"]
)
def test_pursuit_finds_groups_in_whitened_rows(shares, kind):
    rng = np.random.default_rng(0)
    y, Z = rng.choice(len(shares), 400, p=shares), rng.standard_normal((15, 400))
    Z[0] += 6 * y
    white = whiten(rng.standard_normal((15, 15)) @ Z, np.ones(400))
    assert abs(np.corrcoef(pursue(white, 1, rng)[kind] @ white, y)[0, 1]) > 0.8


def test_screening_keeps_lumpy_and_correlated_columns():
    Z = np.random.default_rng(0).standard_normal((6, 400))
    Z[0, :200] += 4
    Z[2] += 0.5 * Z[1]
    assert_array_equal(promising_columns(Z), [True, True, True, False, False, False])


@pytest.mark.parametrize(("gap", "owners"), [(2.0, [0, 0, 1]), (4.0, [0, 1, 2])])
def test_components_are_joined_only_where_rows_confuse_them(gap, owners):
    means = np.array([[0], [gap], [20]])
    x = (means + np.random.default_rng(0).standard_normal((3, 500))).ravel()
    density = stats.norm.pdf(x, means)
    assert_array_equal(join_components(density / density.sum(axis=0), np.ones(1500)), owners)


def test_a_split_between_blurred_levels_gains_nothing():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.choice([3.0, 6, 7], 600, p=[0.5, 0.1, 0.4]), rng.normal(size=600)])
    rows = with_levels_blurred(training_rows(X, None))
    z, blur = rows.block.Z[0], rows.block.blur[0].mean()
    low = rows.X[:, 0] < 5
    within = low.mean() * z[low].var() + (~low).mean() * z[~low].var()
    gain = np.log((z.var() + blur) / (within + blur)) / 2
    assert gain == pytest.approx(stats.entropy([low.sum(), (~low).sum()]))
    assert not rows.block.blur[1].any()


@pytest.mark.parametrize(("stretch", "wanted"), [(1, "tied"), (3, "full")])
def test_moments_alone_choose_the_structure(groups, stretch, wanted):
    X, y = groups([200, 200], gap=12)
    X[y == 1, 1] *= stretch
    moments = fitted(X, lambda X: X[:, 0] > 6)[1].moments
    assert likeliest([Structure("full"), Structure("tied")], moments).covariance_type == wanted


def test_pursuit_mostly_succeeds_with_nine_rows_for_each_column():
    rng, found = np.random.default_rng(0), 0
    for _ in range(40):
        y, Z = rng.integers(3, size=180), rng.standard_normal((20, 180))
        Z[0] += 5 * y
        white = whiten(Z, np.ones(180))
        found += abs(np.corrcoef(pursue(white, 4, rng)[0] @ white, y)[-1, :-1]).max() > 0.85
    assert found >= 28
