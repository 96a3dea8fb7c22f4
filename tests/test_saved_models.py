"""Saved models keep loading. Run this file as a script to save models of a new format."""

import gzip
import inspect
import io
import pickle
import pickletools
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_regressor

import skposs
from skposs._saving.records import _RECORDS
from skposs._saving.upgrade import FORMAT_VERSION

SAVED = Path(__file__).parent / "saved"
KEPT = ("predict", "predict_proba", "predict_interval", "score_samples", "transform")

# A later release may calibrate these afresh.
RECALIBRATED = ("explain", "predict_possibility", "predict_noise_proba", "predict_set")


def saved_models():
    """Yield each saved model with some rows, and what it answered before it was saved."""
    for path in sorted(SAVED.glob("*.pickle.gz")):
        content = pickle.loads(gzip.decompress(path.read_bytes()))
        if path.name == "format1.pickle.gz":  # its models share their rows
            content = [(model, content[0], expected) for model, expected in content[1]]
        for i, each in enumerate(content):
            yield pytest.param(*each, id=f"{path.name}-{i}")


def fitted_models():
    """Return models that between them hold every kind of record, each with some rows."""
    X, y = skposs.datasets.make_contaminated_mixture(90, 3, noise_level=0, random_state=0)
    X = np.column_stack([X[:, :2], X[:, 2].round(), X[:, 0] + X[:, 1]])
    rng = np.random.default_rng(0)
    labels, plain = np.arange(300) % 2, rng.normal(size=(300, 3))
    skewed = np.c_[np.exp(2 * (plain + labels[:, None])), rng.random(300) < 0.04]
    messy = np.where(rng.random(skewed.shape) < 0.03, np.nan, skewed)
    messy[::40, 0] = -1e9
    target = np.exp(plain[:, 0] / 2 + rng.normal(0, 0.05 + 0.5 * (plain[:, 1] > 0)))
    gaussian, mixture = (
        skposs.PossibilisticGaussian,
        partial(skposs.PossibilisticGMM, random_state=0),
    )
    clusterer = partial(skposs.RobustProjectedGMM, random_state=0)
    classifier = partial(skposs.RobustProjectedGMMClassifier, random_state=0)
    shared = ["tolerance", "predictive", "conformal"]
    cases = [
        *((gaussian(method=method), X, y) for method in [*shared, "box"]),
        *((mixture(3, method=method), X, y) for method in [*shared, "trapezoid"]),
        (gaussian(robust=True, alpha=0.9), X[:3], None),
        (gaussian(), plain.cumsum(axis=0), None),
        (gaussian(), skewed[:, :1], None),
        (mixture(), messy, None),
        (clusterer(3), X, y),
        (clusterer(), messy, None),
        (classifier(), X, y),
        (classifier(class_weight="balanced"), messy, labels),
        (skposs.PossibilisticRegressor(random_state=0), plain, target),
    ]
    return [(model.fit(rows, y), 1.5 * rows[:10]) for model, rows, y in cases]


@pytest.mark.parametrize(("model", "X", "expected"), list(saved_models()))
def test_models_of_every_format_load_whole(model, X, expected):
    if hasattr(model, "feature_names_in_"):
        X = pd.DataFrame(X, columns=model.feature_names_in_)
    assert model.get_params().keys() == type(model)().get_params().keys()
    for loaded in (model, pickle.loads(pickle.dumps(model))):
        for name in [name for name in expected if name in KEPT or name.endswith("_")]:
            found = getattr(loaded, name)(X) if name in KEPT else getattr(loaded, name)
            if np.asarray(found).dtype.kind == "f":
                np.testing.assert_allclose(found, expected[name], 1e-5, 1e-5, err_msg=name)
            else:
                np.testing.assert_equal(found, expected[name], err_msg=name)
    for name in [name for name in RECALIBRATED if hasattr(model, name) and not is_regressor(model)]:
        answer = np.asarray(getattr(model, name)(X), float)
        if name == "explain":
            answer = np.where(np.isnan(X), 1, answer)
        assert len(answer) == len(X) and answer.min() >= 0 and answer.max() <= 1


def test_source_can_be_inspected(estimator):
    assert inspect.getsource(type(estimator)).startswith(f"class {type(estimator).__name__}(")


def test_a_saved_model_names_no_module_that_may_move():
    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            if module.partition(".")[0] != "numpy":
                named.add((module, name))
            return super().find_class(module, name)

    for model, _ in fitted_models():
        named = set()
        Recorder(io.BytesIO(pickle.dumps(model))).load()
        assert named == {("skposs._saving", "blank")}


def test_the_newest_saved_models_hold_every_record():
    content = gzip.decompress((SAVED / f"format{FORMAT_VERSION}.pickle.gz").read_bytes())
    texts = {value for _, value, _ in pickletools.genops(content) if isinstance(value, str)}
    assert set(_RECORDS) - texts == set()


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


def record(model, X):
    """Return what a later release must still answer."""
    attributes = {name: value for name, value in vars(model).items() if name.endswith("_")}
    attributes.pop("estimator_", None)  # its predictions stand for it
    return attributes | {name: getattr(model, name)(X) for name in KEPT if hasattr(model, name)}


if __name__ == "__main__":
    models = [(model, X, record(model, X)) for model, X in fitted_models()]
    content = pickle.dumps(models, protocol=4)
    with open(SAVED / f"format{FORMAT_VERSION}.pickle.gz", "xb") as file:
        file.write(gzip.compress(content, mtime=0))
