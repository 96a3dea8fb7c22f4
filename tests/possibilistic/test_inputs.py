"""Awkward tables, gross errors and large tables, for every method."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from skposs import PossibilisticGaussian, PossibilisticGMM

# These tables have two groups, of which a robust Gaussian rightly keeps one.
pytestmark = pytest.mark.filterwarnings("ignore:robust=True set")

METHODS = ["tolerance", "predictive", "conformal"]
MODELS = [
    *(PossibilisticGaussian(method=method) for method in [*METHODS, "box"]),
    *(PossibilisticGMM(method=method, random_state=0) for method in [*METHODS, "trapezoid"]),
    PossibilisticGaussian(robust=True),
    PossibilisticGMM(2, robust=True, random_state=0),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=str)


def two_groups(n=160, d=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    X[:, 0] += 8 * (rng.random(n) < 0.4)
    return X


@every_model
def test_units_order_and_weights_change_nothing(model):
    rng, X, new = np.random.default_rng(0), two_groups(), 1.5 * two_groups(seed=1)
    counts, units = rng.integers(4, size=len(X)), np.array([1e-6, 1e4])
    expected = clone(model).fit(X, sample_weight=counts).predict_possibility(new)
    repeated = rng.permutation(np.repeat(X, counts, axis=0))
    found = clone(model).fit((repeated + 300) * units).predict_possibility((new + 300) * units)
    assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("model", [MODELS[i] for i in (0, 3, 4, 7, 9)], ids=str)
@pytest.mark.parametrize("n", [30, 160])
def test_higher_confidence_never_narrows(model, n):
    X, new = np.exp(two_groups(n) / 3), np.exp(two_groups(seed=1) / 2)
    found = [
        clone(model).set_params(confidence_level=level).fit(X).predict_possibility(new)
        for level in (0.5, 0.9, 0.97, 0.975, 0.9999)
    ]
    assert np.diff(found, axis=0).min() >= -1e-12
    assert found[-1].mean() > found[0].mean()


@every_model
def test_a_row_that_breaks_a_relation_alarms(model):
    X = np.random.default_rng(0).normal(size=(240, 2))
    X = np.c_[X, X.sum(axis=1), np.full(len(X), 7.0)]
    model = clone(model).fit(X[:160])
    broken = np.array([[0, 0, 0.5, 7], [0, 0, 0, 7.1]])
    assert (model.predict(broken) == -1).all()
    assert list(model.explain(broken).argmin(axis=1)) == [2, 3]
    assert np.mean(model.predict(X[160:]) == -1) < 0.2
    assert model.intervals()[3] == [(7, 7)]


AWKWARD = {
    "two rows": two_groups(2, 3),
    "wide": two_groups(8, 12),
    "binary": np.sign(two_groups(60, 3)),
    "one odd row": np.r_[np.zeros((50, 2)), [[1.0, 2.0]]],
    "heavy": np.exp(3 * two_groups(60)),
    "sentinel": np.r_[two_groups(60), [[1e300, 0.0]]],
}


@every_model
@pytest.mark.parametrize("table", AWKWARD)
def test_degenerate_tables_get_a_sound_answer(model, table):
    X = AWKWARD[table]
    model = clone(model).fit(X)
    new = np.r_[X, X[:3] + 1, np.full((1, X.shape[1]), -1e300)]
    for values in (model.predict_possibility(new), model.explain(new), model.explain(new, False)):
        assert ((values >= 0) & (values <= 1)).all()
    assert np.isfinite(model.score(X))


@pytest.mark.parametrize("model", [m for m in MODELS if m.method != "trapezoid"], ids=str)
def test_far_rows_still_rank(model):
    scores = clone(model).fit(two_groups()).score_samples([[4, 80], [4, 800], [4, 8e6], [4, 1e30]])
    assert np.isfinite(scores).all()
    assert (np.diff(scores) < 0).all()


@pytest.mark.parametrize("model", [PossibilisticGaussian(), PossibilisticGMM(2, random_state=0)])
def test_more_columns_than_rows_still_catches_a_moved_value(model):
    rng = np.random.default_rng(0)
    model, new = clone(model).fit(rng.normal(size=(20, 50))), rng.normal(size=(1000, 50))
    assert np.mean(model.predict(new) == -1) <= 0.1
    assert np.mean(model.predict(new + 15 * np.eye(50)[3]) == -1) > 0.9


def test_rounded_readings_are_one_component():
    X = np.random.default_rng(0).normal(50, 1.5, (200, 1)).round()
    assert PossibilisticGMM(random_state=0).fit(X).n_components_ == 1


@pytest.mark.parametrize(
    ("model", "clean"),
    [
        (PossibilisticGaussian(), np.random.default_rng(0).normal(size=(200, 3))),
        (PossibilisticGaussian(), np.random.default_rng(0).normal(size=(30, 60))),
        (PossibilisticGMM(random_state=0), two_groups(200, 3)),
    ],
)
def test_robust_fit_is_the_fit_to_the_clean_rows(model, clean):
    d = clean.shape[1]
    errors = np.r_[np.random.default_rng(1).normal(0, 80, (8, d)), np.full((3, d), -999.0)]
    robust = clone(model).set_params(robust=True).fit(np.r_[clean, errors])
    assert list(robust.support_) == [True] * len(clean) + [False] * len(errors)
    assert_allclose(robust.score_samples(clean), clone(model).fit(clean).score_samples(clean))
    assert robust.fit(clean).support_.all()


def test_a_large_clump_of_errors_cannot_mask_itself():
    rng = np.random.default_rng(0)
    X = np.r_[rng.normal(size=(140, 4)), rng.normal(6, 0.1, (60, 4))]
    assert list(PossibilisticGaussian(robust=True).fit(X).support_) == [True] * 140 + [False] * 60


def test_setting_a_whole_group_aside_warns():
    with pytest.warns(UserWarning, match="healthy group"):
        PossibilisticGaussian(robust=True).fit(
            np.r_[np.linspace(0, 1, 60), np.linspace(50, 51, 40)][:, None]
        )


def test_warns_only_if_the_returned_fit_did_not_converge():
    X = two_groups()
    with pytest.warns(ConvergenceWarning):
        assert not PossibilisticGMM(3, max_iter=2, tol=1e-12, random_state=0).fit(X).converged_
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert PossibilisticGMM(random_state=0).fit(X).converged_


@pytest.mark.parametrize(("k", "message"), [(4, "distinct rows, but X has 3"), (201, "limit")])
@pytest.mark.parametrize("method", ["tolerance", "conformal"])
def test_too_many_components_are_refused(k, message, method):
    with pytest.raises(ValueError, match=message):
        PossibilisticGMM(k, method=method).fit(np.repeat(two_groups(3), 9, axis=0))


@pytest.mark.parametrize(("d", "k"), [(1, 3), (4, 3), (4, "auto")])
def test_a_large_table_keeps_its_smallest_group(d, k):
    X = two_groups(100_000, d)
    X[::1000] = np.random.default_rng(1).normal(size=(100, d)) - 14 * np.eye(d)[-1]
    model = PossibilisticGMM(k, random_state=0).fit(X)
    smallest = model.weights_.argmin()
    assert model.weights_[smallest] == pytest.approx(0.001, rel=0.2)
    assert model.means_[smallest, -1] == pytest.approx(-14, abs=0.5)


@pytest.mark.parametrize("model", [MODELS[i] for i in (0, 2, 4, 8)], ids=str)
def test_a_large_table_needs_little_state_and_ignores_threads(model):
    X = two_groups(150_000)
    one, two = (clone(model).set_params(n_jobs=n_jobs).fit(X) for n_jobs in (1, 2))
    possibility = one.predict_possibility(X)
    assert (possibility == two.predict_possibility(X)).all()
    assert 0.02 < np.mean(possibility <= 0.05) <= 0.052
    assert len(pickle.dumps(one)) < 80_000
