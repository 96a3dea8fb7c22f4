import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.signal import lfilter
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PowerTransformer, StandardScaler

from skposs import PossibilisticRegressor

N = 400


def regressor(estimator=None, **parameters):
    return PossibilisticRegressor(estimator, **{"alpha": 0.05, "random_state": 0} | parameters)


def people(n=4 * N, seed=0):
    """Return age and sex, and a positive y that grows with age and varies more in one sex."""
    rng = np.random.default_rng(seed)
    age, sex = rng.uniform(20, 90, n), rng.integers(2, size=n)
    return np.c_[age, sex], np.exp(0.02 * age + rng.normal(0, 0.2 + 0.4 * sex))


def outside(model, X, y):
    low, high = model.predict_interval(X).T
    return (y < low) | (y > high)


def test_the_rate_holds_for_each_fitted_model():
    X, y = people(5000, seed=99)
    rates = [outside(regressor().fit(*people(200, seed)), X, y).mean() for seed in range(25)]
    assert np.mean(np.array(rates) <= 0.05) >= 0.88
    assert np.mean(rates) > 0.018


@pytest.mark.parametrize("method", ["predictive", "conformal"])
def test_the_other_methods_hold_on_average(method):
    X, y = people(3000, seed=99)
    models = (regressor(method=method).fit(*people(200, seed)) for seed in range(10))
    assert 0.025 < np.mean([outside(model, X, y) for model in models]) < 0.058


def test_limits_follow_age_and_sex_and_stay_positive():
    X, y = people(6000)
    model = regressor().fit(X[:1000], y[:1000])
    missed, (age, sex) = outside(model, X, y), X.T
    for part in (age > 80, age < 30, sex == 0, sex == 1):
        assert 0.015 < missed[part].mean() < 0.075
    assert model.predict_interval(X, alpha=1e-4).min() > 0


def test_a_centre_that_extrapolates_may_have_levelled_off():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 3, (N, 1))
    model = regressor(LinearRegression()).fit(x, x[:, 0] + rng.normal(0, 0.1, N))
    assert_allclose(model.predict_interval([[2], [30]]), [[1.8, 2.2], [2.8, 30.2]], atol=0.4)
    assert_array_equal(model.predict_possibility([[30]] * 3, [2, 10, 32]).round(), [0, 1, 0])


def test_even_errors_get_an_even_width():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, 3))
    model = regressor().fit(X, X[:, 0] + rng.normal(size=N))
    assert np.ptp(np.ptp(model.predict_interval(X / 2), axis=1)) < 1e-9


def test_noise_columns_do_not_shrink_the_limits():
    rng = np.random.default_rng(0)
    X = rng.random((4 * N, 30))
    y = rng.normal(size=4 * N) * (0.2 + X[:, 0])
    assert outside(regressor(Ridge()).fit(X[:N], y[:N]), X[N:], y[N:]).mean() < 0.05


def test_the_default_follows_a_curve_and_a_product_past_wild_values_and_holes():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (N, 2))
    truth = np.sin(2 * X[:, 0]) + X[:, 0] * X[:, 1]
    dirty, y = X.copy(), truth + rng.normal(0, 0.1, N)
    dirty[0, 0], y[1] = -999, 999
    dirty[np.abs(X[:, 1]).argmin(), 1] = np.nan
    assert np.std(regressor().fit(dirty, y).predict(X) - truth) < 0.05


@pytest.mark.parametrize(
    "estimator",
    [
        None,
        LinearRegression(),
        TransformedTargetRegressor(func=np.sqrt, inverse_func=np.square),
        TransformedTargetRegressor(func=np.reciprocal, inverse_func=np.reciprocal),
        make_pipeline(
            StandardScaler(), TransformedTargetRegressor(transformer=PowerTransformer("box-cox"))
        ),
    ],
    ids=["default", "linear", "root", "falling", "box-cox"],
)
@pytest.mark.parametrize("side", ["both", "upper", "lower"])
def test_limits_degrees_and_distributions_agree(estimator, side):
    X, y = people()
    model = regressor(estimator).fit(X[:N], y[:N])
    y[-3:] = -999, 0, 1e300
    for alpha in (0.3, 0.05, 0.001):
        low, high = model.predict_interval(X, alpha, side).T
        inside = (low <= y) & (y <= high)
        assert_array_equal(inside, model.predict_possibility(X, y, side) >= alpha)
        assert inside[N:-3].mean() > 1 - 1.3 * alpha - 0.003
        assert (low == -np.inf).all() if side == "upper" else (low >= 0).all()
        assert_allclose(model.distribution(X[0], side).cut(alpha), [(low[0], high[0])])
    low, high = model.predict_interval(X[:1], 0.3, side)[0]
    assert model.distribution(X[:1], side).necessity(low, high) == pytest.approx(0.7, abs=1e-6)


def test_a_transformed_target_gives_limits_on_its_own_scale():
    X, y = people(N)
    logged = TransformedTargetRegressor(func=np.log, inverse_func=np.exp)
    expected = regressor(LinearRegression()).fit(X, np.log(y)).predict_interval(X)
    assert_allclose(regressor(logged).fit(X, y).predict_interval(X), np.exp(expected), 1e-6)


def test_a_text_column_reaches_the_estimator_and_the_spread():
    X, y = people(2 * N)
    frame, y = pd.DataFrame({"age": X[:, 0], "sex": np.where(X[:, 1], "m", "f")}), np.log(y)
    encode = make_column_transformer((OneHotEncoder(), ["sex"]), remainder="passthrough")
    model = regressor(make_pipeline(encode, Ridge())).fit(frame, y)
    widths = np.ptp(model.predict_interval(frame), axis=1)
    assert widths[X[:, 1] == 1].mean() > 2 * widths[X[:, 1] == 0].mean()
    assert_allclose(model.distribution(frame.iloc[3]).cut(0.05), model.predict_interval(frame[3:4]))
    with pytest.raises(ValueError, match="'sex'"):
        regressor().fit(frame, y)


def test_texts_and_sparse_rows_need_no_columns():
    X, y = people()
    texts = [f"decade{age // 10:.0f} sex{sex:.0f}" for age, sex in X]
    reader = make_pipeline(CountVectorizer(), Ridge())
    for estimator, rows in ((reader, texts), (Ridge(), sparse.csr_array(X))):
        model = regressor(estimator).fit(rows[:N], y[:N])
        assert 0.005 < outside(model, rows[N:], y[N:]).mean() < 0.055
        assert_allclose(model.distribution(rows[:1]).cut(0.05), model.predict_interval(rows[:1]))


@pytest.mark.parametrize("estimator", [None, make_pipeline(GridSearchCV(Ridge(), {}, cv=2))])
def test_counts_equal_repeats_in_any_order(estimator):
    X, y = people(150)
    rng = np.random.default_rng(0)
    counts = rng.integers(0, 4, 150)
    index = rng.permutation(np.repeat(np.arange(150), counts))
    weighted = regressor(estimator).fit(X, y, sample_weight=counts)
    repeated = regressor(estimator).fit(X[index], y[index])
    assert_allclose(weighted.predict_interval(X), repeated.predict_interval(X), 1e-6)


def test_an_estimator_without_weights_says_so():
    with pytest.warns(UserWarning, match="KNeighborsRegressor takes no sample_weight"):
        regressor(KNeighborsRegressor()).fit(*people(60), sample_weight=np.arange(60) / 7)


@pytest.mark.parametrize("kin", ["copies", "groups", "neighbours"])
def test_kin_cannot_vouch_for_a_row(kin):
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(8 * N, 3)), rng.normal(size=8 * N)
    index, options = rng.permutation(np.repeat(np.arange(N // 5), 5)), {}
    if kin == "neighbours":
        X, noise = (lfilter([0.45], [1, -0.9], each, axis=0) for each in (X, noise))
        index = np.arange(N)
    y, seen = X[:, 0] + noise, X[index]
    if kin == "groups":
        seen, options = seen + rng.normal(0, 0.02, seen.shape), {"groups": index}
    model = regressor(KNeighborsRegressor(2)).fit(seen, y[index], **options)
    fooled = regressor(KNeighborsRegressor(2), cv=KFold(shuffle=True, random_state=0))
    fooled.set_params(dependence=None).fit(seen, y[index])
    assert outside(model, X[N:], y[N:]).mean() < 0.08 < outside(fooled, X[N:], y[N:]).mean()
    assert model.dependent_ == (kin != "copies")


def test_sorting_the_rows_changes_nothing():
    X, y = people(N)
    expected = regressor(Ridge()).fit(X, y).predict_interval(X)
    for order in (np.argsort(X[:, 0]), np.argsort(y)):
        assert_allclose(
            regressor(Ridge()).fit(X[order], y[order]).predict_interval(X), expected, 0.01
        )


@pytest.mark.parametrize(
    "parameters",
    [
        {"cv": TimeSeriesSplit()},
        {"estimator": Ridge(), "cv": TimeSeriesSplit()},
        {"estimator": Ridge(), "cv": ShuffleSplit(8, test_size=0.3, random_state=0)},
        {"estimator": FrozenEstimator(Ridge().fit(*people(seed=1)))},
    ],
)
def test_any_splitter_or_a_fitted_estimator_will_do(parameters):
    X, y = people()
    assert 0.005 < outside(regressor(**parameters).fit(X[:N], y[:N]), X[N:], y[N:]).mean() < 0.06


@pytest.mark.parametrize("slope", [0, 2])
def test_an_exact_fit_has_limits_of_rounding_width(slope):
    X = people(100)[0]
    y = 3 + slope * X[:, 0]
    model = regressor().fit(X, y)
    assert outside(model, X, y).mean() < 0.1
    assert (model.predict_possibility(X, y + 1e-4) < 0.001).all()


def test_alpha_needs_no_refit_and_a_saved_model_names_no_private_path():
    X, y = people(N)
    model = regressor().fit(X, y)
    saved = pickle.dumps(model)
    assert saved.count(b"skposs.") == saved.count(b"skposs._saving")
    loaded = pickle.loads(saved).set_params(alpha=0.3)
    assert_array_equal(loaded.predict_interval(X), model.predict_interval(X, 0.3))
    assert model.predict_possibility(X[:1], [np.nan]) == 1


def test_bad_input_is_named_and_the_fit_is_kept():
    X, y = people(60)
    model = regressor().fit(X, y)
    expected = model.predict_interval(X)
    for call, message in [
        (lambda: model.fit(X[:, :1], y, groups=np.zeros(60)), "one group"),
        (lambda: model.fit(X, np.where(y > 3, np.nan, y)), "y contains NaN"),
        (lambda: model.fit(X, y[1:]), "inconsistent"),
        (lambda: model.predict_interval(X, alpha=1), "alpha"),
        (lambda: model.predict_interval(X, side="left"), "side"),
        (lambda: model.predict_possibility(X, y[1:]), "inconsistent"),
        (lambda: model.distribution(X), "one row"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert_array_equal(model.predict_interval(X), expected)


def test_an_empty_cell_of_a_new_row_widens_its_limits_alone():
    rng = np.random.default_rng(0)
    X = rng.uniform(20, 90, (1600, 2))
    y = rng.normal(100 + X[:, 0], 5)
    model, new, y = regressor().fit(X[:600], y[:600]), X[600:], y[600:]
    widths = {}
    for column in (0, 1):
        holed = np.where((np.arange(2) == column) & (new > 75), np.nan, new)
        assert outside(model, holed, y).mean() <= 0.05
        widths[column] = np.ptp(model.predict_interval(holed[np.isnan(holed[:, column])]), 1).mean()
    assert widths[1] < 25 < 80 < widths[0]


@pytest.mark.parametrize("wild", [0, 0.01])
def test_the_default_centre_follows_a_rare_group_but_no_wild_y(wild):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=1000), np.arange(1000) % 31 == 0]
    y = rng.normal(100 + 50 * X[:, 1])
    y[rng.random(1000) < wild] = -999
    assert_allclose(regressor().fit(X, y).predict([[0, 0], [0, 1]]), [100, 150], atol=1)


def test_the_default_centre_does_not_trace_the_groups():
    age, errors = np.linspace(25, 75, 50)[:, None], []
    for seed in range(6):
        rng, groups = np.random.default_rng(seed), np.arange(15).repeat(20)
        X = rng.uniform(20, 80, (15, 1))[groups]
        y = 0.1 * X[:, 0] + rng.normal(size=15)[groups] + rng.normal(0, 0.2, 300)
        errors.append(np.std(regressor().fit(X, y, groups=groups).predict(age) - 0.1 * age[:, 0]))
    assert np.mean(errors) < 0.5


def test_a_masked_y_is_empty_and_a_scalar_is_one_value():
    X, y = people(100)
    masked, model = np.ma.masked_array(y, np.arange(100) == 0), regressor().fit(X, y)
    assert model.predict_possibility(X, masked)[0] == 1
    assert model.predict_possibility(X[:1], 3.0) == model.predict_possibility(X[:1], [3.0])
    with pytest.raises(ValueError, match="y contains NaN"):
        model.fit(X, masked)


def test_limits_that_cannot_be_finite_say_so():
    with pytest.warns(UserWarning, match="No row can alarm at alpha=0.01"):
        regressor(method="conformal", alpha=0.01).fit(*people(30))
