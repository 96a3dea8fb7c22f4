from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PowerTransformer,
    StandardScaler,
)

import skposs
from skposs import plot

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def ax():
    yield plt.subplots()[1]
    plt.close("all")


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def drawn(ax, label):
    (artist,) = (artist for artist in ax.get_children() if artist.get_label() == label)
    return artist


def contour_lines(ax):
    return [each.allsegs[0] for each in ax.collections if hasattr(each, "allsegs")]


def closed(line):
    return np.array_equal(line[0], line[-1])


def test_possibility_draws_the_marginal(ax, groups):
    X = pd.DataFrame(groups(d=2)[0], columns=["flow", "heat"])
    model = skposs.PossibilisticGaussian().fit(X)
    assert plot.possibility(model, X, feature="heat", alpha=1e-6, ax=ax) is ax
    x, heights = ax.lines[0].get_data()
    assert_allclose(heights, model.marginal(1)(x))
    assert_allclose(drawn(ax, "rows").get_xdata(), X.heat)
    assert_allclose(drawn(ax, "1e-06-cut").get_segments()[0][:, 0], model.marginal(1).cut(1e-6)[0])
    assert (ax.get_xlabel(), legend(ax)) == ("heat", ["possibility", "1e-06-cut", "rows"])
    with pytest.raises(ValueError, match="order"):
        plot.possibility(model, X[["heat", "flow"]], feature="heat", ax=ax)


@pytest.mark.parametrize("names", [[1, 0], ["flow", "heat"]])
@pytest.mark.parametrize("steps", [[], [StandardScaler(with_mean=False, with_std=False)]])
def test_possibility_finds_a_column_by_its_name(ax, groups, names, steps):
    X = pd.DataFrame(groups([60], d=2)[0] + [0, 100], columns=names)
    model = make_pipeline(*steps, skposs.PossibilisticGaussian()).fit(X)
    plot.possibility(model, X, feature=names[1], ax=ax)
    assert ax.get_xlabel() == str(names[1])
    assert_allclose(drawn(ax, "rows").get_xdata(), X[names[1]])
    assert ax.lines[0].get_xdata().min() > 80


@pytest.mark.parametrize(
    ("method", "side", "arrowheads"),
    [("tolerance", "both", ""), ("tolerance", "upper", "<"), ("conformal", "both", "<>")],
)
@pytest.mark.filterwarnings("ignore:.*alpha")
def test_an_infinite_cut_has_arrowheads(ax, groups, method, side, arrowheads):
    model = skposs.PossibilisticGaussian(method=method).fit(groups([40], d=1)[0])
    plot.possibility(model, alpha=0.001, side=side, ax=ax)
    assert "".join(line.get_marker() for line in ax.lines[1:]) == arrowheads
    assert ("unbounded" in legend(ax)[1]) == bool(arrowheads)


def test_a_narrow_peak_is_drawn_at_its_height(ax):
    spike = skposs.distributions.Trapezoid((1.2345,) * 4)
    plot.possibility(spike, [0, np.nan, 100], alpha=0.1, ax=ax)
    assert ax.lines[1].get_xydata().tolist() == [[1.2345, 0.1]]
    assert ax.lines[0].get_ydata().max() == 1
    assert_array_equal(drawn(ax, "rows").get_xdata(), [0, 100])


def test_users_text_stays_text(ax, groups):
    X, y = groups(d=2)
    names = ["_cost", "a_$_per_$"]
    X, y = pd.DataFrame(X, columns=names), np.array(names)[y]
    alarm = skposs.PossibilisticGaussian().fit(X)
    classifier = skposs.RobustProjectedGMMClassifier(1, random_state=0).fit(X, y)
    for draw in (
        lambda name: plot.possibility(alarm, X, feature=name, label=name, ax=ax),
        lambda name: plot.alarm_rates([0.2, 0.7], label=name, ax=ax),
        lambda name: plot.subspace(classifier, X, ax=ax),
        lambda name: plot.contours(classifier, X, ax=ax),
    ):
        ax.clear()
        for name in names:
            draw(name)
        ax.figure.canvas.draw()
        assert [text for text in legend(ax) if text in names] == names
    assert [ax.get_xlabel(), ax.get_ylabel()] == names


@pytest.mark.parametrize(
    "steps",
    [
        [StandardScaler()],
        [FunctionTransformer(np.log)],
        [FunctionTransformer(np.log), StandardScaler()],
        [PowerTransformer("box-cox")],
    ],
)
def test_contours_follow_a_pipeline_in_the_users_units(ax, groups, steps):
    X = pd.DataFrame(50 * np.exp(0.7 * groups([40], d=2)[0]), columns=["flow", "heat"])
    model = make_pipeline(*steps, skposs.PossibilisticGaussian()).fit(X)
    plot.contours(model, X, levels=[0.02], ax=ax)
    ((line,),) = contour_lines(ax)
    assert closed(line)
    heights = skposs.predict_possibility(model, pd.DataFrame(line, columns=X.columns))
    assert_allclose(heights, 0.02, atol=0.005)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("flow", "heat")


@pytest.mark.parametrize("frame", [pl.DataFrame, pa.table])
def test_contours_of_a_few_rows_are_whole(ax, groups, frame):
    X = frame(dict(zip("ab", groups([8], d=2)[0].T, strict=True)))
    plot.contours(skposs.PossibilisticGaussian().fit(X), X, levels=[0.5, 0.001], ax=ax)
    assert [closed(line) for (line,) in contour_lines(ax)] == [True, True]
    assert ax.get_xlabel() == "a"


def test_contours_name_a_cut_that_has_no_end(ax, groups):
    X = groups([60], d=2)[0]
    model = skposs.PossibilisticGaussian(method="conformal").fit(X)
    plot.contours(model, X, levels=[0.001, 0.2], ax=ax)
    assert legend(ax) == ["rows", "possibility 0.001 (unbounded)", "possibility 0.2"]
    assert np.abs(ax.get_xlim()).max() < 6


def test_contours_surround_each_class(ax, groups):
    X, y = groups(d=2)
    model = skposs.RobustProjectedGMMClassifier(1, random_state=0).fit(X, y)
    plot.contours(model, X, levels=[0.3], ax=ax)
    centers = [np.vstack(lines).mean(axis=0) for lines in contour_lines(ax)]
    assert_allclose(centers, [[0, 0], [7, 0]], atol=0.7)


def test_contours_refuse_what_they_cannot_draw(groups):
    X = groups()[0]
    with pytest.raises(ValueError, match="2 features"):
        plot.contours(skposs.PossibilisticGaussian().fit(X), X)
    with pytest.raises(TypeError, match="no predict_possibility"):
        plot.contours(skposs.RobustProjectedGMM(2, random_state=0).fit(X[:, :2]), X[:, :2])


@pytest.mark.parametrize(("bend", "ylabel"), [(0, "row"), (2, "direction 2")])
def test_subspace_marks_every_row(ax, bend, ylabel):
    X, _ = skposs.datasets.make_contaminated_mixture(bend=bend, random_state=0)
    model = skposs.RobustProjectedGMM(3, random_state=0).fit(X)
    plot.subspace(model, X, ax=ax)
    sizes = [len(points.get_offsets()) for points in ax.collections]
    assert sizes == [np.sum(model.labels_ == label) for label in (0, 1, 2, -1)]
    assert (legend(ax)[-1], ax.get_ylabel()) == ("outlier", ylabel)


@pytest.mark.parametrize(
    ("classes", "marker", "dtype"),
    [([0, 1], -1, int), ([0, 1], np.nan, float), (["0", "1"], np.nan, object)],
)
def test_subspace_keeps_unlabelled_rows(ax, groups, classes, marker, dtype):
    X, y = groups()
    y = np.array(classes, dtype)[y]
    y[::3] = marker
    model = skposs.RobustProjectedGMMClassifier(1, noise=False, unlabeled=marker, random_state=0)
    plot.subspace(model.fit(X, y), X, y, ax=ax)
    assert legend(ax) == ["0", "1", "unlabelled"]
    assert [len(points.get_offsets()) for points in ax.collections] == [40, 40, 40]


def test_subspace_gives_each_group_its_own_colour(ax, groups):
    X = groups()[0]
    model = skposs.RobustProjectedGMM(2, noise=False, random_state=0).fit(X)
    plot.subspace(model, X, np.arange(120) % 26, ax=ax)
    assert len({tuple(points.get_facecolor()[0]) for points in ax.collections}) == 26


def test_alarm_rates_compare_models(ax):
    uniform = (np.arange(10_000) + 0.5) / 10_000
    plot.alarm_rates(uniform / 2, label="twice", ax=plot.alarm_rates(uniform, ax=ax))
    alphas, rates = drawn(ax, "twice").get_data()
    assert_allclose(rates, 2 * alphas, atol=1e-4)
    assert legend(ax) == ["promised", "95% of samples of 10,000 rows", "observed", "twice"]


def test_the_band_of_alarm_rates_holds_exact_p_values(ax):
    plot.alarm_rates(np.ones(400), ax=ax)
    alpha = drawn(ax, "observed").get_xdata()[30]
    corners = ax.collections[0].get_paths()[0].vertices
    ends = corners[corners[:, 0] == alpha, 1]
    rates = (np.random.default_rng(0).random((4000, 400)) < alpha).mean(axis=1)
    assert 0.94 < np.mean((ends.min() <= rates) & (rates <= ends.max())) < 0.975
    assert ax.get_ylim()[0] < 0  # a model that never alarms is in the picture


@pytest.mark.parametrize("n", [5, 120, 900, 50_000])
def test_the_ticks_of_alarm_rates_do_not_collide(ax, n):
    plot.alarm_rates(np.linspace(0, 1, n), ax=ax).figure.canvas.draw()
    for axis in (ax.xaxis, ax.yaxis):
        boxes = [text.get_window_extent() for text in axis.get_ticklabels(which="both")]
        assert len(boxes) > 3
        assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


@pytest.mark.parametrize(
    ("model", "by", "chosen"),
    [
        (skposs.RobustProjectedGMM(), None, "n_clusters_"),
        (skposs.RobustProjectedGMM(2, selection="bootstrap", n_bootstrap=2), None, "n_directions_"),
        (skposs.RobustProjectedGMMClassifier(), None, "n_components_"),
        (skposs.RobustProjectedGMMClassifier(), "n_directions", "n_directions_"),
    ],
)
def test_selection_circles_the_choice_at_its_size(ax, groups, model, by, chosen):
    plot.selection(model.set_params(random_state=0).fit(*groups(gap=4.5)), by=by, ax=ax)
    assert ax.collections[0].get_offsets()[0, 0] == np.max(getattr(model, chosen))
    assert ax.get_xlabel() == chosen[2:-1]


def test_rows_with_empty_cells_are_drawn(ax, groups):
    X, y = groups(d=2)
    X[:5, 0] = X[4:8, 1] = np.nan
    X = pd.DataFrame(X, columns=["a", "b"]).astype("Float64")
    alarm = skposs.PossibilisticGaussian().fit(X)
    plot.possibility(alarm, X, ax=ax)
    assert len(drawn(ax, "rows").get_xdata()) == 115
    ax.clear()
    plot.contours(alarm, X, levels=[0.1], ax=ax)
    assert len(drawn(ax, "rows").get_offsets()) == 112
    assert_array_equal(ax.lines[0].get_xdata(), X.a[5:8])
    assert_array_equal(ax.lines[1].get_ydata(), X.b[:4])
    assert legend(ax) == ["rows", "rows with an empty cell", "possibility 0.1"]
    ax.clear()
    plot.subspace(skposs.RobustProjectedGMMClassifier(1, random_state=0).fit(X, y), X, ax=ax)
    assert np.isfinite(np.vstack([each.get_offsets() for each in ax.collections])).sum() == 240


@pytest.fixture(scope="module")
def patients():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"sex": rng.choice(["F", "M"], 150), "age": rng.uniform(20, 90, 150)})
    y = pd.Series(rng.normal(X.age + 30 * (X.sex == "M"), 5), name="_$_level_$")
    encode = make_column_transformer((OneHotEncoder(), ["sex"]), remainder="passthrough")
    return make_pipeline(encode, skposs.PossibilisticRegressor(random_state=0)).fit(X, y), X, y


def test_band_draws_each_sex_and_marks_the_rows_outside(ax, patients):
    model, X, y = patients
    X = X.assign(age=X.age.mask(X.index < 3))
    plot.band(model, X, y, feature="age", alpha=0.2, ax=ax).figure.canvas.draw()
    assert legend(ax) == ["80% limits, sex = F", "80% limits, sex = M", "rows", "outside"]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("age", y.name)
    men = X[X.sex == "M"].dropna().sort_values("age")
    edges = [line.get_ydata() for line in ax.lines[-2:]]
    assert_allclose(np.transpose(edges), skposs.predict_interval(model, men, 0.2))
    outside = (skposs.predict_possibility(model, X, y) < 0.2) & X.age.notna()
    assert sorted(drawn(ax, "outside").get_offsets()[:, 1]) == sorted(y[outside])
    with pytest.raises(ValueError, match="numbers in sex"):
        plot.band(model, X, y)


def test_an_open_end_of_a_band_runs_off_the_frame(ax, patients):
    model, X, _ = patients
    plot.band(model, X[X.sex == "F"], feature=1, side="upper", label="women", ax=ax)
    assert legend(ax) == ["women"]
    assert np.isnan(ax.lines[1].get_ydata()).all()
    assert drawn(ax, "women").get_paths()[0].vertices[:, 1].min() == ax.get_ylim()[0]


def test_limits_that_follow_other_columns_are_bars(ax, groups):
    X = groups()[0]
    X, y = X[:, :2], X.sum(axis=1)
    model = skposs.PossibilisticRegressor(Ridge(), random_state=0).fit(X, y)
    bars = np.array(drawn(plot.band(model, X, ax=ax), "90% limits").get_segments())
    assert_allclose(bars[:, :, 1], model.predict_interval(X[X[:, 0].argsort()]))
    ax.clear()
    assert len(drawn(plot.band(model, X[:3], ax=ax), "90% limits").get_segments()) == 3
    with pytest.raises(TypeError, match=r"plot\.band"):
        plot.contours(model, X)


def test_selection_tells_components_from_the_clusters_that_they_form(ax, groups):
    X = np.exp(0.7 * groups([400], d=2)[0])
    model = skposs.RobustProjectedGMM(random_state=0).fit(X)
    assert model.n_clusters_ == 1 < model.n_components_[0]
    assert plot.selection(model, ax=ax).get_xlabel() == "components"
    assert legend(ax)[-1].startswith(f"chosen: 1 cluster, {model.n_components_[0]} components")


def test_band_leaves_out_masked_cells(ax, groups):
    X, y = np.hsplit(groups(d=2)[0], 2)
    X[:10] = -999
    X = np.ma.masked_equal(X, -999)
    plot.band(skposs.PossibilisticRegressor(random_state=0).fit(X, y[:, 0]), X, y, ax=ax)
    assert_array_equal(ax.lines[0].get_xdata(), np.sort(X.compressed()))
