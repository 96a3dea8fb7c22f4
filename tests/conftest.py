import os

# SciPy reads this on import; without it scikit-learn skips its array API check.
os.environ["SCIPY_ARRAY_API"] = "1"
os.environ["MPLBACKEND"] = "Agg"

import numpy as np
import pytest
from sklearn.base import clone

import skposs

ESTIMATORS = [
    skposs.PossibilisticGaussian(),
    skposs.PossibilisticGMM(2, random_state=0),
    skposs.RobustProjectedGMM(2, random_state=0),
    skposs.RobustProjectedGMMClassifier(random_state=0),
]
ROW_METHODS = (
    "predict",
    "predict_proba",
    "predict_possibility",
    "predict_noise_proba",
    "score_samples",
    "transform",
    "explain",
)


@pytest.fixture(params=ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def estimator(request):
    return clone(request.param)


@pytest.fixture(scope="session")
def groups():
    """Make rows of unit Gaussians that lie `gap` apart along the first column."""

    def make(sizes=(60, 60), d=3, gap=7.0, seed=0):
        y = np.repeat(np.arange(len(sizes)), sizes)
        X = np.random.default_rng(seed).standard_normal((len(y), d))
        X[:, 0] += gap * y
        return X, y

    return make


@pytest.fixture(scope="session")
def answers():
    """Call every method that answers row by row."""

    def call(model, X):
        names = (name for name in ROW_METHODS if hasattr(model, name))
        return {name: np.asarray(getattr(model, name)(X)) for name in names}

    return call


@pytest.fixture(scope="session")
def assert_same():
    """Compare two sets of answers."""

    def compare(found, expected, tolerance=1e-7, skip=()):
        assert found.keys() == expected.keys()
        for name in found.keys() - set(skip):
            np.testing.assert_allclose(
                found[name], expected[name], rtol=tolerance, atol=tolerance, err_msg=name
            )

    return compare
