import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skposs
from skposs import plot


@pytest.fixture
def ax():
    yield plt.subplots()[1]
    plt.close("all")


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_possibility_draws_the_marginal(ax, groups):
    X = pd.DataFrame(groups(d=2)[0], columns=["flow", "heat"])
    model = skposs.PossibilisticGaussian().fit(X)
    assert plot.possibility(model, X, feature="heat", alpha=0.05, ax=ax) is ax
    x, heights = ax.lines[0].get_data()
    assert_allclose(heights, model.marginal(1)(x))
    assert_allclose(ax.lines[1].get_xdata(), X.heat)
    assert (ax.get_xlabel(), legend(ax)) == ("heat", ["possibility", "0.05-cut", "rows"])


@pytest.mark.filterwarnings("error")
def test_contours_follow_a_pipeline_in_the_users_units(ax, groups):
    X = pd.DataFrame(50 * groups([100], d=2)[0] + 300, columns=["flow", "heat"])
    model = make_pipeline(StandardScaler(), skposs.PossibilisticGaussian()).fit(X)
    plot.contours(model, X, levels=[0.2], ax=ax)
    line = pd.DataFrame(ax.collections[-1].get_paths()[0].vertices, columns=X.columns)
    assert_allclose(skposs.predict_possibility(model, line), 0.2, atol=0.02)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("flow", "heat")
    with pytest.raises(ValueError, match="2 features"):
        plot.contours(skposs.PossibilisticGaussian().fit(groups()[0]), groups()[0])


@pytest.mark.parametrize(("bend", "ylabel"), [(0, "row"), (2, "direction 2")])
def test_subspace_marks_every_row(ax, bend, ylabel):
    X, _ = skposs.datasets.make_contaminated_mixture(bend=bend, random_state=0)
    model = skposs.RobustProjectedGMM(3, random_state=0).fit(X)
    plot.subspace(model, X, ax=ax)
    sizes = [len(points.get_offsets()) for points in ax.collections]
    assert sizes == [np.sum(model.labels_ == label) for label in (0, 1, 2, -1)]
    assert (legend(ax)[-1], ax.get_ylabel()) == ("outlier", ylabel)


def test_alarm_rates_compare_models(ax):
    uniform = (np.arange(10_000) + 0.5) / 10_000
    plot.alarm_rates(uniform / 2, label="twice", ax=plot.alarm_rates(uniform, ax=ax))
    alphas, rates = ax.lines[2].get_data()
    assert_allclose(rates, 2 * alphas, atol=1e-4)
    assert legend(ax) == ["promised", "observed", "twice"]


@pytest.mark.parametrize(
    ("model", "chosen"),
    [
        (skposs.RobustProjectedGMM(), "n_clusters_"),
        (skposs.RobustProjectedGMM(2, selection="bootstrap", n_bootstrap=2), "n_directions_"),
        (skposs.RobustProjectedGMMClassifier(), "n_directions_"),
    ],
)
def test_selection_circles_the_choice(ax, groups, model, chosen):
    plot.selection(model.set_params(random_state=0).fit(*groups(gap=4.5)), ax=ax)
    place = int(ax.collections[0].get_offsets()[0, 0])
    assert ax.get_xticklabels()[place].get_text() == str(getattr(model, chosen))
