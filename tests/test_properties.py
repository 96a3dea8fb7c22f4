import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.base import clone

from skposs import PossibilisticGaussian, PossibilisticGMM, RobustProjectedGMM

quick = settings(
    max_examples=8,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],  # every fit starts afresh
)
seeds = st.integers(0, 2**16)
detectors = pytest.mark.parametrize(
    "detector", [PossibilisticGaussian(), PossibilisticGMM(2, random_state=0)], ids=repr
)
tables = arrays(
    float,
    st.tuples(st.integers(4, 25), st.integers(1, 5)),
    elements=st.floats(-1e6, 1e6, width=32) | st.sampled_from([0.0, 1.0]),
).filter(lambda X: len(np.unique(X, axis=0)) > 2)


@settings(quick, max_examples=40)
@given(X=tables, far=st.floats(-1e300, 1e300))
def test_any_table_gives_answers_in_range(estimator, answers, X, far):
    estimator.fit(X, np.arange(len(X)) % 2)
    for name, values in answers(estimator, np.vstack([X, np.full(X.shape[1], far)])).items():
        assert np.isfinite(values).all(), name
        if name.endswith(("proba", "possibility", "explain")):
            assert values.min() >= 0 and values.max() <= 1, name


@settings(quick, max_examples=12)
@given(X=tables, seed=seeds, share=st.floats(0.05, 0.6))
def test_any_holes_give_answers_in_range(estimator, answers, X, seed, share):
    empty = np.random.default_rng(seed).random(X.shape) < share
    empty[np.unique(X, axis=0, return_index=True)[1][:3]] = False
    X = np.where(empty, np.nan, X)
    for name, values in answers(estimator.fit(X, np.arange(len(X)) % 2), X).items():
        values = values[~empty] if name == "explain" else values
        assert np.isfinite(values).all(), name
        if name.endswith(("proba", "possibility", "explain")):
            assert values.min() >= 0 and values.max() <= 1, name


@detectors
@quick
@given(seed=seeds, alphas=st.lists(st.floats(1e-4, 0.9), min_size=2, max_size=2).map(sorted))
def test_cuts_are_nested(detector, groups, seed, alphas):
    marginal = detector.fit(groups(seed=seed)[0]).marginal(0)
    wide, narrow = map(marginal.cut, alphas)
    assert narrow
    for low, high in narrow:
        assert any(start <= low + 1e-9 and high <= stop + 1e-9 for start, stop in wide)


@detectors
@quick
@given(seed=seeds, levels=st.lists(st.floats(0.6, 0.995), min_size=2, max_size=2).map(sorted))
def test_higher_confidence_never_narrows(detector, groups, seed, levels):
    X, new = groups(seed=seed)[0], 2 * groups(seed=seed + 1)[0]
    low, high = (
        clone(detector).set_params(confidence_level=level).fit(X).predict_possibility(new)
        for level in levels
    )
    assert (high >= low * (1 - 1e-6)).all()


@quick
@given(
    seed=seeds,
    scales=arrays(float, 3, elements=st.floats(-9, 9)).map(lambda power: 10**power),
    shifts=arrays(float, 3, elements=st.floats(-1e4, 1e4)),
)
def test_units_change_nothing(estimator, groups, answers, assert_same, seed, scales, shifts):
    X, y = groups(seed=seed)
    expected = answers(estimator.fit(X, y), X)
    means, other = estimator.means_, (X + shifts) * scales
    found = answers(estimator.fit(other, y), other)
    if isinstance(estimator, RobustProjectedGMM):  # a density has units
        found["score_samples"] += np.log(scales).sum()
    assert_same(found, expected, 1e-4)
    np.testing.assert_allclose(estimator.means_ / scales - shifts, means, atol=1e-5)


@quick
@given(seed=seeds)
def test_weights_equal_repeats_in_any_order(estimator, groups, answers, assert_same, seed):
    X, y = groups([30, 30], seed=seed)
    rng = np.random.default_rng(seed)
    weights = rng.integers(0, 4, len(y))
    repeated = rng.permutation(np.repeat(np.arange(len(y)), weights))
    expected = answers(estimator.fit(X[repeated], y[repeated]), X)
    assert_same(answers(estimator.fit(X, y, sample_weight=weights), X), expected, 1e-10)


@quick
@given(seed=seeds, index=st.lists(st.integers(0, 119), min_size=1, max_size=6))
def test_a_row_does_not_depend_on_its_batch(estimator, groups, answers, assert_same, seed, index):
    X, y = groups(seed=seed)
    estimator.fit(X, y)
    whole = answers(estimator, np.vstack([X, [[1e9, 0, 0]]]))
    assert_same(answers(estimator, X[index]), {name: whole[name][index] for name in whole})


@pytest.mark.parametrize("layout", ["read-only", "fortran", "strided"])
def test_any_layout_works_and_is_left_alone(estimator, groups, answers, assert_same, layout):
    X, y = groups()
    weights = np.full(len(y), 1.5)
    expected = answers(estimator.fit(X.copy(), y.copy(), sample_weight=weights.copy()), X.copy())
    if layout == "fortran":
        X = np.asfortranarray(X)
    elif layout == "strided":
        X = np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3]
    for array in (X, y, weights):
        array.flags.writeable = False  # a write would now raise
    assert_same(answers(estimator.fit(X, y, sample_weight=weights), X), expected, 1e-10)
