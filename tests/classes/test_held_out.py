from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skposs._classes import held_out
from skposs._classes.held_out import FOLDS, Folds
from skposs._classes.link import no_slips
from skposs._classes.shapes import wide_shapes
from skposs._classes.span import predict_in_span
from skposs._classes.starts import first_memberships, kmeans_start
from skposs._data.splits import deal_folds
from skposs._data.training import training_rows


def folds_of(X, y, units=None):
    rows, fold = deal_folds(training_rows(X, None, y, units=units), FOLDS, np.random.default_rng(0))
    return Folds(rows, rows, fold, np.zeros(len(rows), bool), noise=True)


def predicted(folds, shape, count):
    parts, memberships = np.full(2, count), first_memberships(folds.rows, folds.junk)
    start = kmeans_start(folds.rows, memberships, folds.training, parts, np.random.default_rng(0))
    owners = np.repeat([0, 1], count)
    return folds.predict(start, [replace(shape, label_probs=no_slips(2)[owners])], owners)[0]


def test_no_row_vouches_for_itself(groups):
    folds = folds_of(*groups([150, 150], d=6, gap=0))
    evidence = predicted(folds, replace(folds.base, made_up_rows=0.1), 27)
    assert np.mean(evidence.log_ratios.argmax(axis=0) == folds.labels) < 0.58


@pytest.mark.parametrize("name", ["BATCH_VALUES", "SMALL_PRODUCT"])
def test_batching_changes_nothing(groups, monkeypatch, name):
    folds = folds_of(*groups(gap=2))
    shape = replace(folds.base, made_up_rows=0.5)
    together = predicted(folds, shape, 3)
    monkeypatch.setattr(held_out, name, 0)
    for field, values in vars(predicted(folds, shape, 3)).items():
        assert_allclose(values, getattr(together, field), atol=1e-5)


@pytest.mark.parametrize("d", [5, 80])
def test_the_span_gives_the_m_step_s_own_answer(groups, d):
    X, y = groups([15, 20], d=d, gap=2)
    X[:, 1] = X[:, 1].round()
    folds = folds_of(X, y)
    shapes = wide_shapes(replace(folds.base, n_noise=0, junk=None), None)
    memberships = first_memberships(folds.rows, folds.junk)
    for shape, found in zip(shapes, predict_in_span(folds, memberships, shapes), strict=True):
        expected = predicted(folds, shape, 1)
        assert_allclose(found.distances, expected.distances, rtol=1e-7)
        assert_allclose(found.log_ratios, expected.log_ratios, atol=1e-5)


@pytest.mark.parametrize(("own_spread", "expected"), [(0.05, 8), (100, 1)])
def test_the_design_effect_counts_the_rows_that_repeat_a_subject(own_spread, expected):
    rng, subject = np.random.default_rng(0), np.arange(100).repeat(8)
    X = rng.standard_normal((100, 6))[subject] + rng.normal(0, own_spread, (800, 6))
    assert folds_of(X, subject % 2, subject).design_effect == pytest.approx(expected, rel=0.15)
