import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE, RFECV, VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier

import skposs
from skposs import PossibilisticGaussian, PossibilisticRegressor, RobustProjectedGMMClassifier

FOLDS = KFold(3, shuffle=True, random_state=0)


def test_helpers_reach_through_nested_pipelines_and_searches(groups):
    X, y = groups()
    inner = make_pipeline("passthrough", RobustProjectedGMMClassifier(random_state=0))
    grid = {"robustprojectedgmmclassifier__covariance_type": ["tied", "full"]}
    model = make_pipeline(StandardScaler(), GridSearchCV(inner, grid, cv=FOLDS))
    with pytest.raises(NotFittedError):
        skposs.predict_set(model, X)
    best, scaled = model.fit(X, y)[-1].best_estimator_[-1], model[0].transform(X)
    assert_array_equal(skposs.predict_possibility(model, X), best.predict_possibility(scaled))
    assert_array_equal(skposs.predict_set(model, X, 0.3), best.predict_set(scaled, 0.3))


def test_helpers_name_what_is_missing(groups):
    X = groups()[0]
    with pytest.raises(TypeError, match="ends in PossibilisticGaussian, which has no predict_set"):
        skposs.predict_set(make_pipeline(PossibilisticGaussian()).fit(X), X)
    with pytest.raises(ValueError, match="refit=True"):
        skposs.predict_possibility(GridSearchCV(PossibilisticGaussian(), {}, refit=False).fit(X), X)
    with pytest.raises(TypeError, match="takes no y"):
        skposs.predict_possibility(PossibilisticGaussian().fit(X), X, X[:, 0])


def test_helpers_reach_through_frozen_models(groups):
    X = 100 * groups()[0]
    pipeline = make_pipeline(StandardScaler(), PossibilisticGaussian())
    search = GridSearchCV(pipeline, {}, cv=FOLDS).fit(X)
    scaler, alarm = search.best_estimator_
    expected = alarm.predict_possibility(scaler.transform(X))
    for model in (
        FrozenEstimator(search),
        FrozenEstimator(search.best_estimator_),
        make_pipeline(FrozenEstimator(scaler), FrozenEstimator(alarm)).fit(X[:3]),
    ):
        assert_array_equal(skposs.predict_possibility(model, X), expected)


def fewest_columns(model, X, y):
    return -X.shape[1]


@pytest.mark.parametrize(
    ("selector", "options"), [(RFE, {}), (RFECV, {"cv": 2, "scoring": fewest_columns})]
)
def test_helpers_drop_the_columns_that_elimination_dropped(selector, options, groups):
    X, y = groups(gap=12)
    X = X[:, ::-1]
    classifier = RobustProjectedGMMClassifier(1, random_state=0)
    model = selector(classifier, **options).fit(X, y)
    assert model.support_.tolist() == [False, False, True]
    assert_array_equal(skposs.predict_set(model, X), model.estimator_.predict_set(X[:, 2:]))


@pytest.mark.parametrize("wrapper", [FixedThresholdClassifier, SelfTrainingClassifier])
def test_helpers_reach_through_wrappers_of_one_classifier(wrapper, groups):
    X, y = groups()
    labels = np.where(np.arange(120) == 0, -1, y) if wrapper is SelfTrainingClassifier else y
    model = wrapper(RobustProjectedGMMClassifier(1, random_state=0)).fit(X, labels)
    assert_array_equal(skposs.predict_set(model, X), model.estimator_.predict_set(X))


@pytest.mark.parametrize(
    ("columns", "steps", "expected"),
    [
        ("abc", [], ["a", "b", "c"]),
        ("abc", [StandardScaler(), VarianceThreshold()], ["a", "c"]),
        ("abc", [VarianceThreshold().set_output(transform="pandas")], ["a", "c"]),
        ("abc", [FunctionTransformer(np.exp), StandardScaler()], ["a", "b", "c"]),
        ("abc", [StandardScaler(), FunctionTransformer(np.fliplr)], [0, 1, 2]),
        ("abc", [PCA(2)], ["pca0", "pca1"]),
        (
            "abc",
            [make_column_transformer(("passthrough", ["c", "a"]))],
            ["passthrough__c", "passthrough__a"],
        ),
        ([7, 0, 1], [StandardScaler(), VarianceThreshold()], [7, 1]),
    ],
)
def test_explain_names_the_columns_that_reach_the_estimator(columns, steps, expected, groups):
    X = pd.DataFrame(groups([80])[0] * [1, 0, 1], columns=list(columns), index=np.arange(80) + 500)
    model = make_pipeline(*steps, "passthrough", PossibilisticGaussian()).fit(X)
    found = skposs.explain(FrozenEstimator(model), X[5:9], conditional=False)
    assert (list(found.columns), list(found.index)) == (expected, [505, 506, 507, 508])
    assert_allclose(found, model[-1].explain(model[:-1].transform(X[5:9]), conditional=False))


def test_explain_answers_in_the_kind_of_table_it_was_given(groups):
    X = groups()[0]
    model = make_pipeline(PCA(2), PossibilisticGaussian())
    assert type(skposs.explain(model.fit(X), X)) is np.ndarray
    frame = pl.DataFrame(X, schema=["a", "b", "c"])
    found = skposs.explain(model.fit(frame), frame)
    assert (type(found), found.columns) == (pl.DataFrame, ["pca0", "pca1"])


def test_helpers_reach_a_regressor(groups):
    X = 100 * groups()[0]
    X, y = X[:, :2], X[:, 0] + X[:, 2]
    pipeline = make_pipeline(StandardScaler(), PossibilisticRegressor(Ridge(), alpha=0.3))
    search = GridSearchCV(pipeline, {}, cv=FOLDS).fit(X, y)
    scaler, regressor = search.best_estimator_
    scaled = scaler.transform(X)
    assert_array_equal(skposs.predict_interval(search, X), regressor.predict_interval(scaled, 0.3))
    assert_array_equal(
        skposs.predict_interval(search, X, 0.05, "upper"),
        regressor.predict_interval(scaled, 0.05, "upper"),
    )
    assert_array_equal(
        skposs.predict_possibility(search, X, y, side="lower"),
        regressor.predict_possibility(scaled, y, "lower"),
    )
    with pytest.raises(TypeError, match="needs y"):
        skposs.predict_possibility(search, X)
