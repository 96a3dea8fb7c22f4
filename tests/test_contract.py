import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_regressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks as checks

import skposs
from skposs import (
    PossibilisticGaussian,
    PossibilisticGMM,
    PossibilisticRegressor,
    RobustProjectedGMM,
    RobustProjectedGMMClassifier,
)

FOLDS = KFold(3, shuffle=True, random_state=0)


@checks.parametrize_with_checks(
    [
        PossibilisticGaussian(),
        PossibilisticGaussian(method="predictive"),
        PossibilisticGaussian(method="conformal"),
        # The checks want an alarm among clean rows, which the paper's wide methods rarely give.
        PossibilisticGaussian(method="box", alpha=0.3),
        PossibilisticGaussian(robust=True),
        PossibilisticGMM(),
        PossibilisticGMM(method="predictive"),
        PossibilisticGMM(method="conformal"),
        PossibilisticGMM(method="trapezoid", alpha=0.3),
        PossibilisticRegressor(),
        PossibilisticRegressor(Ridge()),
        RobustProjectedGMM(),
        RobustProjectedGMM(selection="bootstrap", n_bootstrap=1),
        RobustProjectedGMM(n_directions=None, noise=False),
        RobustProjectedGMMClassifier(),
        RobustProjectedGMMClassifier(n_directions=2, noise=False, label_noise=False),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_checks_that_check_estimator_omits(estimator):
    name = type(estimator).__name__
    checks.check_dataframe_column_names_consistency(name, estimator)
    checks.check_param_validation(name, estimator)


def test_regressor_checks_that_check_estimator_omits():
    test_checks_that_check_estimator_omits(PossibilisticRegressor())


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("kind", [RobustProjectedGMM, RobustProjectedGMMClassifier])
@pytest.mark.parametrize(
    "check",
    [
        checks.check_get_feature_names_out_error,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_global_output_transform_pandas,
        checks.check_set_output_transform_polars,
        checks.check_global_set_output_transform_polars,
    ],
)
def test_transformer_checks_that_check_estimator_omits(kind, check):
    check(kind.__name__, kind())


def test_pipeline_cross_validation_clone_and_pickle(estimator, groups):
    X, y = groups()
    pipeline = make_pipeline(StandardScaler(), estimator)
    assert np.isfinite(cross_val_score(pipeline, X, y, cv=FOLDS, error_score="raise")).all()
    expected = clone(estimator).fit(X, y).predict(X)
    assert_array_equal(pickle.loads(pickle.dumps(pipeline.fit(X, y))).predict(X), expected)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (PossibilisticGMM(random_state=0), "n_components"),
        (RobustProjectedGMM(random_state=0), "n_clusters"),
    ],
)
def test_search_without_labels_finds_the_groups(model, name, groups):
    search = GridSearchCV(model, {name: [1, 2, 3]}, cv=FOLDS).fit(groups([70, 70, 70])[0])
    assert search.best_params_ == {name: 3}


def test_search_without_labels_sets_gross_errors_aside(groups):
    X = groups([120])[0]
    X[0] = 500
    clean_tests = [(np.arange(80), np.arange(80, 120))]
    search = GridSearchCV(PossibilisticGaussian(), {"robust": [False, True]}, cv=clean_tests)
    assert search.fit(X).best_params_ == {"robust": True}


def test_sample_weight_is_routed(estimator, groups):
    X, y = groups()
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    expected = clone(estimator).fit(X, y, sample_weight=weights).means_
    with sklearn.config_context(enable_metadata_routing=True):
        estimator.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        search = GridSearchCV(estimator, {}, cv=FOLDS, error_score="raise")
        make_pipeline(search).fit(X, y, sample_weight=weights)
    assert_allclose(search.best_estimator_.means_, expected)
    assert not np.allclose(clone(estimator).fit(X, y).means_, expected)


@pytest.mark.parametrize("routing", [True, False])
@pytest.mark.parametrize(
    "model",
    [
        PossibilisticGaussian(),
        PossibilisticGMM(1, random_state=0),
        PossibilisticRegressor(Ridge(), random_state=0),
        RobustProjectedGMMClassifier(1, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_groups_reach_the_estimator_in_a_searched_pipeline(model, routing, groups):
    rng, (centers, labels) = np.random.default_rng(0), groups([20, 20], gap=3)
    subject = rng.permutation(np.repeat(np.arange(40), 4))
    X, y = centers[subject] + 0.2 * rng.standard_normal((160, 3)), labels[subject]

    def possibility(fitted):
        return skposs.predict_possibility(fitted, X, y if is_regressor(model) else None)

    pipeline = Pipeline([("scale", StandardScaler()), ("model", clone(model))])
    expected = possibility(clone(pipeline).fit(X, y, model__groups=subject))
    assert not np.allclose(possibility(clone(pipeline).fit(X, y)), expected)
    search = GridSearchCV(pipeline, {}, cv=GroupKFold(2), error_score="raise")
    with sklearn.config_context(enable_metadata_routing=routing):
        search.fit(X, y, groups=subject, **({} if routing else {"model__groups": subject}))
    assert_allclose(possibility(search), expected)
