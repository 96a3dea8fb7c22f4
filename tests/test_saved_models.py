"""Saved models keep loading. Run this file as a script to save models of a new format."""

import gzip
import io
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest

import skposs
from skposs._records import FORMAT_VERSION

SAVED = Path(__file__).parent / "saved"
ROW_METHODS = ("predict", "predict_proba", "predict_possibility", "score_samples", "transform")


def fitted_models():
    """Return rows, and models that between them hold every kind of record."""
    X, y = skposs.datasets.make_contaminated_mixture(90, 3, noise_level=0, random_state=0)
    X = np.column_stack([X[:, :2], X[:, 2].round(), X[:, 0] + X[:, 1]])
    shared = ["tolerance", "predictive", "conformal"]
    models = [
        *(skposs.PossibilisticGaussian(method=method) for method in [*shared, "box"]),
        *(skposs.PossibilisticGMM(3, method=m, random_state=0) for m in [*shared, "trapezoid"]),
        skposs.RobustProjectedGMM(3, random_state=0),
        skposs.RobustProjectedGMMClassifier(random_state=0),
    ]
    fitted = [model.fit(X, y) for model in models]
    return 1.5 * X[:10], [*fitted, skposs.PossibilisticGaussian(robust=True).fit(X[:3])]


def predictions(model, X):
    found = {name: getattr(model, name)(X) for name in ROW_METHODS if hasattr(model, name)}
    if hasattr(model, "explain"):
        found |= {"given others": model.explain(X), "alone": model.explain(X, conditional=False)}
    return found


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_models_of_every_format_load_whole(version, assert_same):
    X, saved = pickle.loads(gzip.decompress((SAVED / f"format{version}.pickle.gz").read_bytes()))
    for (model, expected), fresh in zip(saved, fitted_models()[1], strict=True):
        assert vars(model).keys() == vars(fresh).keys()
        assert_same(predictions(model, X), expected, 1e-5)


def test_a_saved_model_names_only_its_public_class_and_numpy():
    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            if module.partition(".")[0] != "numpy":
                named.add((module, name))
            return super().find_class(module, name)

    for model in fitted_models()[1]:
        named = set()
        Recorder(io.BytesIO(pickle.dumps(model))).load()
        assert named == {("skposs", type(model).__name__)}


def test_joblib_memory_map(estimator, groups, answers, assert_same, tmp_path):
    X, y = groups()
    joblib.dump(estimator.fit(X, y), tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_same(answers(loaded, X), answers(estimator, X))


def test_a_newer_format_is_refused(estimator, groups, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("skposs._base.FORMAT_VERSION", FORMAT_VERSION + 1)
        saved = pickle.dumps(estimator.fit(*groups()))
    with pytest.raises(ValueError, match=r"by a newer skposs.*Upgrade"):
        pickle.loads(saved)


if __name__ == "__main__":
    X, models = fitted_models()
    content = pickle.dumps((X, [(model, predictions(model, X)) for model in models]), protocol=4)
    with open(SAVED / f"format{FORMAT_VERSION}.pickle.gz", "xb") as file:
        file.write(gzip.compress(content, mtime=0))
