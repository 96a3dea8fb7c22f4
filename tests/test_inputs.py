import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from skposs import (
    PossibilisticGaussian,
    PossibilisticGMM,
    RobustProjectedGMM,
    RobustProjectedGMMClassifier,
    plot,
)

NAMES = ["flow", "heat", "load"]


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.tolist(),
        lambda X: X.astype(np.int16),
        lambda X: (X + 101_325).astype(np.float32),
        lambda X: pd.DataFrame(X, columns=NAMES).astype(
            {"flow": "Float64", "heat": "Int64", "load": "category"}
        ),
        lambda X: pl.DataFrame(X, schema=NAMES, orient="row").cast({"heat": pl.Int32}),
    ],
    ids=["list", "int16", "float32 far from zero", "pandas", "polars"],
)
def test_containers_and_types_give_the_same_answers(
    estimator, groups, answers, assert_same, convert
):
    X, y = groups()
    X = (100 * X).round()
    expected = answers(estimator.fit(X, y), X)
    assert_same(answers(estimator.fit(convert(X), y), convert(X)), expected, 1e-5)


def test_timestamps_beside_tiny_concentrations(estimator, groups, answers, assert_same):
    X, y = groups()
    nanoseconds = 1_700_000_000 * 10**9 + (X[:, 1] * 1e15).astype(np.int64)
    frame = pd.DataFrame({"dose": X[:, 0] * 1e-12, "time": nanoseconds, "heat": X[:, 2]})
    expected = answers(estimator.fit(X, y), X)
    assert_same(answers(estimator.fit(frame, y), frame), expected, 1e-5, skip=["score_samples"])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_redundant_columns_change_nothing_until_broken(
    estimator, groups, answers, assert_same, dtype
):
    X, y = groups()
    X = X.astype(dtype)
    wider = np.column_stack([X, X[:, 1], X.sum(axis=1), np.full(len(X), 7, dtype)])
    expected = answers(estimator.fit(X, y), X)
    assert_same(answers(estimator.fit(wider, y), wider), expected, 1e-6, skip=["explain"])
    assert_allclose(estimator.means_[:, 4], estimator.means_[:, :3].sum(axis=1), atol=1e-4)
    broken = wider[0] + np.eye(6)[3:]
    if isinstance(estimator, RobustProjectedGMMClassifier):
        assert not estimator.predict_set(broken, 0.05).any()
    else:
        assert_array_equal(estimator.predict(broken), -1)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X: X.assign(site="north"), "not numbers in column 'site'"),
        (lambda X: X.assign(site=pd.Categorical(["a", "b"] * 60)), "not numbers in column 'site'"),
        (lambda X: X.assign(day=pd.Timestamp("2020-01-01")), "not numbers in column 'day'"),
        (lambda X: pl.DataFrame({**X.to_dict("list"), "site": ["a"] * 120}), "column 'site'"),
        (lambda X: X.assign(heat=np.inf), "infinity in column 'heat'"),
        (lambda X: sparse.csr_array(X.to_numpy()), "toarray"),
        (lambda X: X * 0 + 3, "All training rows are equal"),
    ],
)
def test_bad_table_is_named_and_the_earlier_fit_survives(estimator, groups, spoil, message):
    X, y = groups()
    expected = estimator.fit(X[:, :2], y).predict(X[:, :2])
    with pytest.raises((ValueError, TypeError), match=message):
        estimator.fit(spoil(pd.DataFrame(X, columns=NAMES)), y)
    assert_array_equal(estimator.predict(X[:, :2]), expected)
    assert not hasattr(estimator, "feature_names_in_")


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.zeros(120), "weight is zero"),
        (np.full(120, 1 / 120), "counts of rows"),
        (np.r_[-1, np.ones(119)], "negative"),
        (np.r_[np.nan, np.ones(119)], "sample_weight contains NaN"),
        (np.ones(7), r"expected \(120,\)"),
    ],
)
def test_bad_weights_leave_the_estimator_unfitted(estimator, groups, weights, message):
    X, y = groups()
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, y, sample_weight=weights)
    with pytest.raises(NotFittedError):
        estimator.predict(X)


def test_reordered_columns_are_refused(estimator, groups):
    X, y = groups()
    frame = pd.DataFrame(X, columns=NAMES)
    with pytest.raises(ValueError, match="same order"):
        estimator.fit(frame, y).predict(frame[NAMES[::-1]])


@pytest.mark.parametrize(
    "model", [PossibilisticGaussian(), PossibilisticGMM(), RobustProjectedGMM()], ids=repr
)
def test_two_rows_are_one_group_and_neither_is_an_outlier(model):
    X = [[0.0, 1.0], [2.0, 5.0]]
    assert (model.fit(X).predict(X) >= 0).all()
    assert_allclose(model.means_, [[1.0, 3.0]], atol=0.01)


@pytest.mark.parametrize("kind", [PossibilisticGMM, RobustProjectedGMM])
def test_more_components_than_distinct_rows(kind):
    with pytest.raises(ValueError, match="=4 needs as many distinct rows, but X has 3"):
        kind(4).fit(np.tile([[0.0], [1.0], [5.0]], (10, 1)))


@pytest.mark.parametrize(
    "kind", [PossibilisticGMM, RobustProjectedGMM, RobustProjectedGMMClassifier]
)
def test_warns_exactly_when_the_fit_has_not_converged(kind, groups):
    X, y = groups(gap=3)
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        model = kind(2, max_iter=3, tol=0, random_state=0).fit(X, y)
    assert (model.converged_, model.n_iter_) == (False, 3)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert kind(2, random_state=0).fit(X, y).converged_


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_AS")
def test_limits_are_refused_under_a_memory_cap():
    program = """
import resource, numpy as np, pytest, skposs
wide, tall = np.broadcast_to(np.float32(1), (10**5, 10**5)), np.random.rand(600, 1000)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**28,) * 2)
mixtures = skposs.PossibilisticGMM, skposs.RobustProjectedGMM, skposs.RobustProjectedGMMClassifier
for kind in (skposs.PossibilisticGaussian, *mixtures):
    with pytest.raises(ValueError, match="100000 features; the limit is 2000"):
        kind().fit(wide, np.arange(10**5) % 2)
for kind in mixtures:
    with pytest.raises(ValueError, match="with 1000 features the limit is 20"):
        kind(50).fit(tall, np.arange(600) % 2)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_progress_bar(estimator, groups, capsys):
    clone(estimator).fit(*groups())
    assert capsys.readouterr().err == ""
    estimator.set_params(verbose=True).fit(*groups())
    assert f"{type(estimator).__name__}.fit" in capsys.readouterr().err


def test_a_missing_extra_is_named(groups, monkeypatch):
    for module in ("tqdm.auto", "matplotlib.pyplot"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match="'progress' extra"):
        PossibilisticGaussian(verbose=True).fit(groups()[0])
    with pytest.raises(ImportError, match="'plot' extra"):
        plot.alarm_rates([0.2, 0.5])


def test_a_small_difference_of_large_columns_is_kept_beside_a_flag():
    rng = np.random.default_rng(0)
    start = 1.7e9 + rng.uniform(0, 86_400, 500)
    X = np.column_stack([start, start + rng.normal(1, 0.3, 500), rng.integers(2, size=500)])
    assert PossibilisticGaussian().fit(X).predict_possibility(X[:1] + np.array([0, 9, 0])) < 0.01
