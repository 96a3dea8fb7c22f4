"""Marginals, completions and EM with empty cells, against formulas applied row by row."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import kstest, multivariate_normal, multivariate_t

from skposs._data.columns import Columns
from skposs._data.dask_rows import DaskRows
from skposs._data.rows import Rows
from skposs._data.training import training_rows
from skposs._mixture import conditional, e_step
from skposs._mixture.completion import completed, observed_share, one_component, pair_shares
from skposs._mixture.e_step import expect, moments_of
from skposs._mixture.em import run_em
from skposs._mixture.m_step import Structure
from skposs._mixture.model import Mixture


def plain_rows(X, weights=None, kind=Rows):
    return kind(X, Columns.all_kept(np.zeros(X.shape[1]), np.ones(X.shape[1])), weights)


def some_mixture(rng, shape, d, dof=None):
    factors = rng.standard_normal((*shape, d, 2 * d)) / np.sqrt(2 * d)
    weights = rng.dirichlet(np.full(shape[-1], 9), shape[:-1])
    means, covariances = rng.normal(0, 1.5, (*shape, d)), factors @ factors.swapaxes(-1, -2)
    mixture = Mixture.gaussian(weights, means, covariances)
    return replace(mixture, dof=dof and np.full(shape, dof))


def drawn(rng, mixture, n):
    labels = rng.choice(len(mixture.weights), n, p=mixture.weights)
    factors = np.linalg.cholesky(mixture.covariances)[labels]
    noise = np.einsum("nij,nj->ni", factors, rng.standard_normal((n, mixture.n_features)))
    if mixture.dof is not None:
        noise *= np.sqrt(mixture.dof[0] / rng.chisquare(mixture.dof[0], (n, 1)))
    return mixture.means[labels] + noise, labels


def with_holes(rng, X, share=0.3):
    return np.where(rng.random(X.shape) < share, np.nan, X)


def by_hand(mixture, row):
    """Return each component's distance, log-joint, completion and conditional covariance."""
    seen, results = ~np.isnan(row), []
    for k, (mean, covariance) in enumerate(zip(mixture.means, mixture.covariances, strict=True)):
        own, offset = covariance[np.ix_(seen, seen)], (row - mean)[seen]
        slopes = covariance[:, seen] @ np.linalg.inv(own)
        log_joint = np.log(mixture.weights[k])
        if seen.any() and mixture.dof is None:
            log_joint += multivariate_normal(cov=own).logpdf(offset)
        elif seen.any():
            log_joint += multivariate_t(shape=own, df=mixture.dof[k]).logpdf(offset)
        distance = offset @ np.linalg.solve(own, offset)
        spread = covariance - slopes @ covariance[seen]
        results.append((distance, log_joint, mean + slopes @ offset, spread))
    return [np.array(part) for part in zip(*results, strict=True)]


@pytest.mark.parametrize("dof", [None, 6.0])
@pytest.mark.parametrize(("d", "piece"), [(1, 2**21), (4, 2**21), (4, 200), (24, 2**21)])
def test_one_pass_matches_the_formulas(monkeypatch, d, piece, dof):
    monkeypatch.setattr(conditional, "PIECE_VALUES", piece)
    monkeypatch.setattr(e_step, "_overfit", lambda *_: 0.0)
    rng = np.random.default_rng(d)
    mixture = some_mixture(rng, (3,), d, dof)
    X, counts = with_holes(rng, drawn(rng, mixture, 40)[0]), rng.integers(1, 4, 40).astype(float)
    X[0], X[1] = np.nan, 0.5
    rows = plain_rows(X, counts)
    parts = zip(*(by_hand(mixture, row) for row in X), strict=True)
    distances, log_joint, filled, spreads = map(np.array, parts)
    log_density = np.logaddexp.reduce(log_joint, axis=1)
    shares = np.exp(log_joint - log_density[:, None])

    assert_allclose(mixture.evaluate(rows.block), [distances.T, log_joint.T], atol=1e-8)
    assert_allclose(
        mixture.expected(rows.block), np.einsum("mk,mkd->dm", shares, filled), atol=1e-8
    )
    shares *= counts[:, None]
    weights = shares
    if dof:
        weights = shares * np.minimum((dof + np.isfinite(X).sum(1))[:, None] / (dof + distances), 3)
    means = np.einsum("mk,mkd->kd", weights, filled) / weights.sum(0)[:, None]
    scatters = np.einsum("mk,mki,mkj->kij", weights, filled - means, filled - means)
    scatters += np.einsum("mk,mkij->kij", shares, spreads)
    moments, log_likelihood = expect(rows, mixture)
    assert_allclose(log_likelihood, counts @ log_density)
    assert_allclose(moments.counts, shares.sum(0))
    assert_allclose(moments.means, means, atol=1e-8)
    assert_allclose(moments.covariances, scatters / weights.sum(0)[:, None, None], atol=1e-8)


def test_single_precision_keeps_four_digits():
    rng = np.random.default_rng(0)
    mixture = some_mixture(rng, (3,), 6, 8.0)
    rows, rough = (
        plain_rows(with_holes(rng, drawn(rng, mixture, 5000)[0])),
        replace(mixture, rough=True),
    )
    assert rough.distances(rows.block).dtype == np.float32
    (found, _), (expected, _) = expect(rows, rough), expect(rows, mixture)
    assert_allclose(found.covariances, expected.covariances, atol=1e-4)
    assert_allclose(found.dof, expected.dof, rtol=1e-3)


def test_a_batch_is_its_members():
    rng = np.random.default_rng(0)
    batch, weights = some_mixture(rng, (2, 3), 4, 8.0), rng.random((2, 50))
    X = with_holes(rng, rng.standard_normal((50, 4)))
    moments, block = expect(plain_rows(X, weights), batch)[0], plain_rows(X).block
    for i in range(2):
        alone = expect(plain_rows(X, weights[i]), batch[i])[0]
        assert_allclose(moments.covariances[i], alone.covariances)
        assert_allclose(moments.dof[i], alone.dof)
        assert_allclose(batch.expected(block)[i], batch[i].expected(block))
        assert_allclose(batch.given_others(block)[0][i], batch[i].given_others(block)[0])


def test_a_cell_adds_its_squared_residual_to_the_distance():
    rng = np.random.default_rng(1)
    mixture = some_mixture(rng, (2,), 5)
    block = plain_rows(with_holes(rng, rng.standard_normal((60, 5)))).block
    squares, sharpness = mixture.given_others(block)
    distances, log_joint = mixture.evaluate(block)
    for j, seen in enumerate(~block.holes):
        rest = mixture.evaluate(block.without(np.outer(np.arange(5) == j, np.ones(60, bool))))
        assert_allclose(squares[:, j], distances - rest[0], atol=1e-9)
        log_conditional = (np.log(sharpness[:, j] / (2 * np.pi)) - squares[:, j]) / 2
        assert_allclose(log_conditional[:, seen], (log_joint - rest[1])[:, seen], atol=1e-9)


@pytest.mark.parametrize("dof", [None, 6.0])
def test_em_finds_the_truth_when_holes_depend_on_observed_cells(dof):
    rng = np.random.default_rng(2)
    truth = some_mixture(rng, (2,), 4, dof)
    X, labels = drawn(rng, truth, 12_000)
    X[:, 1:][rng.random((len(X), 3)) < 0.1 + 0.5 * (X[:, :1] > np.median(X[:, 0]))] = np.nan
    rows = plain_rows(X)
    start = moments_of(rows.block, np.eye(2)[labels].T)
    fitted = run_em(rows, start, Structure(student=bool(dof)), max_iter=200, tol=1e-6).mixture
    assert_allclose(fitted.means, truth.means, atol=0.08)
    assert_allclose(fitted.covariances, truth.covariances, atol=0.12)
    assert dof is None or 5.3 < fitted.dof[0] < 6.8


@pytest.mark.parametrize("dof", [None, 5.0])
@pytest.mark.parametrize("n", [4000, 24_000])
def test_completed_rows_have_the_law_of_complete_ones(n, dof):
    rng = np.random.default_rng(3)
    mixture = some_mixture(rng, (2,), 4, dof)
    X = with_holes(rng, drawn(rng, mixture, n)[0], 0.5)
    filled, fresh = completed(plain_rows(X), mixture), plain_rows(drawn(rng, mixture, n)[0])
    values = filled.map(lambda block: block.X)
    assert not filled.has_holes
    assert_array_equal(values[np.isfinite(X)], X[np.isfinite(X)])
    assert_array_equal(values, filled.map(lambda block: block.X))
    assert np.isfinite(filled.sample(100, rng).X).all()
    assert kstest(filled.map(mixture.log_density), fresh.map(mixture.log_density)).pvalue > 0.01


def test_cells_emptied_on_reading_are_completed_too():
    X = np.random.default_rng(0).standard_normal((21_000, 2))
    X[::7, 0] = -999
    rows = replace(plain_rows(X), fill=lambda block: np.where(block.X < -99, np.nan, block.X))
    assert rows.has_holes
    assert_allclose(one_component(completed(rows)).covariances[0], np.eye(2), atol=0.05)


def test_dask_rows_give_the_same_moments_and_are_completed_lazily():
    rng = np.random.default_rng(4)
    X = with_holes(rng, drawn(rng, some_mixture(rng, (1,), 3), 21_000)[0], 0.1)
    X[:7000] = np.nan_to_num(X[:7000])
    lazy = plain_rows(da.from_array(X, chunks=(7000, 3)), kind=DaskRows)
    moments = one_component(plain_rows(X))
    assert_allclose(one_component(lazy).covariances, moments.covariances)
    assert isinstance(completed(lazy).X, da.Array)
    assert_allclose(one_component(completed(lazy)).covariances, moments.covariances, atol=0.03)


@pytest.mark.parametrize("sparse_column", [False, True])
def test_few_complete_rows_do_not_make_the_covariance_singular(sparse_column):
    rng = np.random.default_rng(6)
    truth = some_mixture(rng, (1,), 13)
    for _ in range(5):
        X = with_holes(rng, drawn(rng, truth, 50)[0], 0.02 if sparse_column else 0.25)
        X[10 if sparse_column else 50 :, 0] = np.nan
        fitted = one_component(plain_rows(X)).covariances[0]
        # New rows' mean squared distance, per column; plain EM gives from 10 to thousands.
        assert np.trace(np.linalg.solve(fitted, truth.covariances[0])) / 13 < 4
        assert (fitted.diagonal() < 4 * truth.covariances[0].diagonal()).all()


def test_two_columns_never_seen_together_still_count_as_evidence():
    X = np.random.default_rng(0).standard_normal((600, 2))
    X[:300, 0] = X[300:, 1] = np.nan
    assert_allclose(one_component(plain_rows(X)).covariances[0], np.eye(2), atol=0.15)
    assert 10 < 600 * observed_share(plain_rows(X)) < 300


def test_a_relation_that_only_the_complete_rows_keep_is_no_relation():
    rng = np.random.default_rng(7)
    X = rng.standard_normal((100, 4))
    X[:20, 1], X[20:, 0] = X[:20, 2], np.nan
    X[:, 3] = X[:, 1] + 1
    columns = training_rows(X, None).columns
    assert {0, 1, 2} <= set(columns.kept)
    assert not columns.breaches(X).any()


def test_a_column_that_the_sample_of_a_large_table_misses_gets_its_spread():
    X = np.random.default_rng(8).normal(1e6, 1, (200_000, 2))
    X[12:, 1] = np.nan
    columns = training_rows(X, None).columns
    assert_allclose([columns.center - 1e6, columns.scale], [[0, 0], [1, 1]], atol=0.8)


def test_evidence_shrinks_with_the_pairs_observed():
    X = np.array([[1, 2], [np.nan, 1], [2, np.nan], [3, 5]])
    rows = plain_rows(X, np.array([1.0, 2, 3, 4]))
    assert_allclose(pair_shares(rows), [[0.8, 0.5], [0.5, 0.7]])
    assert_allclose(observed_share(rows), 4 / (1 / 0.8 + 1 / 0.7 + 2 / 0.56))
    assert observed_share(plain_rows(X[[0, 3]])) == 1


def test_a_total_gives_its_one_empty_part_and_is_checked_only_where_it_can_be():
    rng = np.random.default_rng(5)
    parts = rng.standard_normal((200, 3))
    X = np.c_[parts, parts[:, 0] + parts[:, 1], np.full(200, 7.0)]
    rows = training_rows(with_holes(rng, X, 0.2), None)
    columns, nan = rows.columns, np.nan
    assert columns.kept.tolist() == [0, 1, 2]
    new = np.array([[nan, 1, 0, 3, 7], [nan, nan, 0, 3, nan], [1, 1, nan, 3, 7], [1, 1, 0, nan, 8]])
    assert_allclose(
        columns.user_points(columns.standardize(new)[1:, 0]), [2, 1, 0, 3, 7], atol=1e-9
    )
    assert_array_equal(columns.breaches(new) > 0, [[0, 0, 1, 0], [0, 0, 0, 1]])
    assert_array_equal(columns.unchecked(new), [[1, 1, 0, 1], [0, 1, 0, 0]])
    filled = completed(rows).X
    assert_allclose(
        filled[:, 3:], np.c_[filled[:, 0] + filled[:, 1], X[: len(filled), 4]], atol=1e-9
    )
