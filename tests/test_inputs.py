import subprocess
import sys
import warnings

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skposs import (
    PossibilisticGaussian,
    PossibilisticGMM,
    RobustProjectedGMM,
    RobustProjectedGMMClassifier,
    plot,
)
from skposs._data.frames import column_position, framed_like
from skposs._data.training import training_rows
from skposs._data.validation import check_table, check_weights, feature_names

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
        lambda X: pl.LazyFrame(X, schema=NAMES, orient="row"),
        lambda X: pa.table(dict(zip(NAMES, X.T, strict=True))),
        lambda X: xr.DataArray(X, {"sensor": NAMES}, ("time", "sensor")),
        lambda X: xr.DataArray(X, {"sensor": NAMES}, ("time", "sensor")).chunk(time=50),
        lambda X: xr.Dataset({name: ("time", X[:, j]) for j, name in enumerate(NAMES)}),
        lambda X: dd.from_pandas(pd.DataFrame(X, columns=NAMES).astype({"heat": "Int64"}), 3),
    ],
    ids=[
        "list",
        "int16",
        "float32 far from zero",
        "pandas",
        "polars",
        "lazy polars",
        "arrow",
        "xarray",
        "lazy xarray",
        "dataset",
        "dask frame",
    ],
)
def test_containers_and_types_give_the_same_answers(
    estimator, groups, answers, assert_same, convert
):
    X, y = groups()
    X = (100 * X).round()
    expected = answers(estimator.fit(X, y), X)
    assert_same(answers(estimator.fit(convert(X), y), convert(X)), expected, 1e-5)


def test_a_sparse_encoding_gives_the_answers_of_a_dense_one(estimator, groups):
    X, y = groups()
    X = np.c_[X[:, 0], np.arange(120) % 12]
    predictions = []
    for threshold in (0, 1):
        encoder = make_column_transformer(
            (OneHotEncoder(), [1]), remainder="passthrough", sparse_threshold=threshold
        )
        assert sparse.issparse(encoder.fit_transform(X)) == threshold
        predictions.append(make_pipeline(encoder, estimator).fit(X, y).predict(X))
    assert_array_equal(*predictions)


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
        (lambda X: X.assign(wait=pd.Timedelta("1h")), "not numbers in column 'wait'"),
        (lambda X: pl.DataFrame(X).with_columns(day=pl.date(2020, 1, 1)), "column 'day'"),
        (lambda X: pl.DataFrame(X).with_columns(at=pl.time(9, 30)), "column 'at'"),
        (lambda X: pa.table(X.assign(day=pd.Timestamp("2020-01-01"))), "column 'day'"),
        (lambda X: dd.from_pandas(X.assign(site="north"), 2), "not numbers in column 'site'"),
        (lambda X: dd.from_pandas(X, 2).query("flow > 99"), "0 samples"),
        (lambda X: (lazy := da.from_array(X.to_numpy()))[lazy[:, 0] > 99], "0 samples"),
        (lambda X: X[["flow", "heat", "flow"]], r"duplicate column names: \['flow'\]"),
        (lambda X: X.assign(heat=np.nan), "empty in column 'heat'"),
        (lambda X: X.assign(heat=np.inf).set_axis([7, 5, 1], axis=1), "infinity in column 5"),
        (lambda X: sparse.csr_array((10**6, 1000)), "limit is 100,000,000 cells"),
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


@pytest.mark.parametrize("names", [NAMES, [2, 0, 1], [0, 1, 2], [2019, "total", 2021]])
@pytest.mark.parametrize("kind", [pd.DataFrame, lambda frame: dd.from_pandas(frame, 2)])
def test_names_are_kept_and_reordered_columns_are_refused(estimator, groups, names, kind):
    X, y = groups()
    frame = pd.DataFrame(X, columns=names)
    assert list(feature_names(estimator.fit(kind(frame), y))) == names
    with pytest.raises(ValueError, match="same order"):
        estimator.predict(kind(frame[names[::-1]]))
    assert list(feature_names(estimator.fit(X, y))) == [0, 1, 2]


def test_an_integer_is_a_name_before_it_is_a_position():
    assert [column_position([1, 0, 7], feature) for feature in (1, 0, 7, 2, -1)] == [0, 1, 2, 2, 2]
    with pytest.raises(ValueError, match=r"one of \[1, 0, 7\]"):
        column_position([1, 0, 7], 5)


def test_outputs_get_the_labels_of_their_frame():
    frame = pd.DataFrame(np.arange(12.0).reshape(6, 2), list("uvwxyz"), ["a", "b"])
    pd.testing.assert_frame_equal(framed_like(frame, frame.to_numpy()), frame)
    for other in (pl.DataFrame(frame), pa.Table.from_pandas(frame, preserve_index=False)):
        assert framed_like(other, frame.to_numpy()).equals(other)
    lazy = dd.from_pandas(frame, 3).query("a < 3 or a > 7")  # the middle partition is empty
    values = da.from_array(lazy.compute().to_numpy(), chunks=2)
    pd.testing.assert_frame_equal(framed_like(lazy, values).compute(), lazy.compute())


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: np.ma.masked_equal(np.nan_to_num(X, nan=-999).astype(int), -999),
        lambda X: da.ma.masked_equal(da.from_array(np.nan_to_num(X, nan=-999), 2), -999),
        lambda X: np.where(np.isnan(X), None, X).tolist(),
        lambda X: pd.DataFrame(X).convert_dtypes().to_numpy(),
        lambda X: pd.DataFrame(X).astype({0: "boolean", 1: "category"}),
        lambda X: pd.DataFrame(X).convert_dtypes(dtype_backend="pyarrow"),
        lambda X: pl.DataFrame(X, nan_to_null=True).cast({"column_0": pl.Boolean}),
        lambda X: pa.Table.from_pandas(pd.DataFrame(X).astype("Int64")),
        lambda X: dd.from_pandas(pd.DataFrame(X).convert_dtypes(), 2),
    ],
)
def test_every_kind_of_empty_cell_is_nan(convert):
    X = np.array([[1, np.nan], [0, 5], [np.nan, 6]])
    assert_array_equal(np.asarray(check_table(PossibilisticGaussian(), convert(X), reset=True)), X)


def test_whole_weights_are_counts_and_others_stand_for_effective_rows():
    assert_array_equal(check_weights([0, 0.1 * 30, 2], 3), [0, 3, 2])
    assert_array_equal(check_weights(np.full(3, 1 / 3), 3), 1)
    for unit in (1e-200, 0.1, 1000.5):
        assert_allclose(check_weights(np.array([1, 1, 2]) * unit, 3), np.array([1, 1, 2]) * 4 / 6)


@pytest.mark.parametrize("count", [1e15, 1e300])
def test_enormous_counts_give_finite_answers(estimator, groups, answers, count):
    X, y = groups()
    for name, values in answers(estimator.fit(X, y, sample_weight=count), X).items():
        assert np.isfinite(values).all(), name


@pytest.mark.parametrize("size", [1e-170, 1e160])
def test_columns_whose_squares_leave_the_floats(estimator, groups, answers, assert_same, size):
    X, y = groups()
    expected, other = answers(estimator.fit(X, y), X), X * [size, 1, 1]
    limits = estimator.intervals()[0] if hasattr(estimator, "intervals") else None
    assert_same(answers(estimator.fit(other, y), other), expected, 1e-5, skip=["score_samples"])
    if limits:
        assert_allclose(np.divide(estimator.intervals()[0], size), limits, rtol=1e-5)


@pytest.mark.parametrize("n", [200, 30_000])
def test_a_slight_variation_on_a_large_offset_is_no_constant(n):
    X = np.c_[np.random.default_rng(0).standard_normal(n), np.full((n, 2), 1.7e9)]
    X[[5, 77], 1] += 1
    assert training_rows(X, None).columns.kept.tolist() == [0, 1]


def test_of_one_hot_columns_the_commonest_is_left_out():
    X = np.c_[np.eye(4)[np.repeat([0, 1, 2, 3], [10, 80, 7, 3])], np.arange(100) % 7]
    assert training_rows(X, None).columns.redundant.tolist() == [1]


def test_overlapping_calls_give_blas_its_threads_back():
    program = """
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info, threadpool_limits
from skposs._data.threads import single_threaded_blas

def threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

with ThreadPoolExecutor(1) as setter:
    setter.submit(threadpool_limits, 2).result()
with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
    calls = [(one, single_threaded_blas()), (other, single_threaded_blas())]
    for thread, call in calls:
        thread.submit(call.__enter__).result()
        assert threads() == {1}
    for thread, call in calls:
        thread.submit(call.__exit__, None, None, None).result()
assert threads() == {2}
"""
    subprocess.run([sys.executable, "-c", program], check=True)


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
