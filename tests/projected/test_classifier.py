import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, cross_val_score, train_test_split

from skposs import RobustProjectedGMMClassifier
from skposs._classes.selection import Selection


def fit(X, y, **parameters):
    return RobustProjectedGMMClassifier(random_state=0, **parameters).fit(X, y)


def test_junk_and_wrong_labels_are_discounted_and_reported():
    X, test, y, truth = train_test_split(*load_wine(return_X_y=True), random_state=0)
    rng, wrong = np.random.default_rng(0), np.arange(len(y) + 13) < 13
    y[:13] = (y[:13] + rng.integers(1, 3, 13)) % 3
    junk = X.mean(axis=0) + np.ptp(X, axis=0) * rng.uniform(-1.5, 1.5, (13, 13))
    model = fit(np.vstack([X, junk]), np.r_[y, rng.integers(3, size=13)])
    assert model.score(test, truth) > 0.95
    assert model.outlier_proba_[:-13].max() < 0.5
    assert np.sum(model.outlier_proba_[-13:] > 0.5) >= 12
    assert np.sum((model.label_error_proba_ > 0.5) != wrong) <= 3


def test_trusting_options_report_no_doubt():
    X, y = load_iris(return_X_y=True)
    y[0] = 2
    model = fit(X, y, noise=False, label_noise=False)
    assert model.outlier_proba_.max() == 0
    assert model.label_error_proba_.max() < 1e-9


def test_digits():
    X, test, y, truth = train_test_split(*load_digits(return_X_y=True), random_state=0)
    assert fit(X, y).score(test, truth) >= 0.975


def test_wide_data_matches_shrinkage_lda():
    rng, y = np.random.default_rng(0), np.arange(1080) % 2
    X = rng.standard_normal((1080, 120)) + rng.standard_normal((1080, 3)) @ rng.random((3, 120))
    X += rng.normal(0, 0.3, (2, 120))[y]
    model = fit(X[:80], y[:80])
    peer = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto").fit(X[:80], y[:80])
    assert model.score(X[80:], y[80:]) > peer.score(X[80:], y[80:]) - 0.02
    assert model.predict_noise_proba(X[80:]).mean() < 0.02


def test_a_class_of_two_groups_gets_two_gaussians(groups):
    X, group = groups([60, 60, 60, 60])
    model = fit(X, group % 2)
    assert model.n_components_.min() >= 2
    assert model.score(X, group % 2) > 0.98


@pytest.mark.parametrize("covariance_type", ["tied", "full", "diag"])
@pytest.mark.parametrize("size", [1, 2, None])
def test_fixed_parameters_are_obeyed(covariance_type, size):
    X, y = load_iris(return_X_y=True)
    fixed = {"n_directions": size, "covariance_type": covariance_type, "shrinkage": 0.1}
    model = fit(X, y, n_components=2, **fixed)
    assert (model.covariance_type_, model.shrinkage_) == (covariance_type, 0.1)
    assert_array_equal(model.n_components_, 2)
    assert model.transform(X).shape == (150, size or 4)
    assert np.linalg.matrix_rank(model.means_ - model.center_, tol=1e-6) == (size or 4)
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.7, 0.2, 0.1)])
def test_random_labels_give_the_frequencies(shares):
    excess = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X, y = rng.standard_normal((2200, 8)), rng.choice(len(shares), 2200, p=shares)
        prior = np.tile(np.bincount(y[:200]) / 200, (2000, 1))
        proba = fit(X[:200], y[:200]).predict_proba(X[200:])
        excess.append(log_loss(y[200:], proba) - log_loss(y[200:], prior))
    assert np.mean(excess) < 0.02


def test_probabilities_are_calibrated_and_respect_frequencies(groups):
    X, y = groups([1600, 400], gap=2)
    model = fit(X, y)
    truth = 1 / (1 + 4 * np.exp(2 - 2 * X[:, 0]))
    assert np.abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.025
    assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))


@pytest.mark.parametrize("gap", [1.5, 8])
@pytest.mark.parametrize("alpha", [0.05, 0.2])
def test_sets_cover_every_class(groups, gap, alpha):
    test, truth = groups([1500, 1500, 1500], gap=gap, seed=99)
    rates = []
    for seed in range(5):
        sets = fit(*groups([200, 100, 50], gap=gap, seed=seed)).predict_set(test, alpha)
        rates.append([sets[truth == j, j].mean() for j in range(3)])
        assert sets.sum(axis=1).mean() < (1.02 if gap == 8 else 2.4)
    assert np.mean(rates, axis=0).min() > 1 - alpha - 0.015


def test_sets_cover_a_diffuse_class(groups):
    (X, y), (test, truth) = groups([200, 100], d=8), groups([500, 500], d=8, seed=1)
    for rows, labels in [(X, y), (test, truth)]:
        rows[labels == 1, 1:] *= np.resize([1, 1, 8], (np.sum(labels), 1))
    assert fit(X, y).predict_set(test[truth == 1], 0.05)[:, 1].mean() > 0.92


def test_an_unseen_class_off_the_subspace_gets_the_empty_set(groups):
    X, y = groups([100, 100])
    model, unseen = fit(X, y, n_directions=1), X[:100] + np.array([0, 9, 0])
    assert not model.predict_set(unseen, 0.05).any()
    assert model.predict_proba([[0, 1e6, 1e6]]).max() < 0.7


def test_unlabelled_rows_help_and_are_not_scored(groups):
    X, y = groups([150, 150], d=10, gap=5)
    partly = np.where(np.arange(300) % 30, -1, y)
    model = fit(X, partly, unlabeled=-1)
    assert model.score(X, y) > max(0.98, fit(X[partly >= 0], y[partly >= 0]).score(X, y))
    assert model.label_error_proba_[partly < 0].max() == 0
    assert cross_val_score(model, X, partly).mean() >= 0.9
    assert_array_equal(fit(X, partly).classes_, [-1, 0, 1])


@pytest.mark.parametrize(
    ("labels", "unlabeled"),
    [
        (np.array(["no", "yes", "?"]), "?"),
        (np.array(["no", "yes", -1], dtype=object), -1),
        (np.array([0.0, 1.0, np.nan]), np.nan),
        (np.array(["no", "yes", "-1"], dtype=object), -1),
        (pd.Series(["no", "yes", None], dtype="category"), np.nan),
        (pd.Series([False, True, pd.NA], dtype="boolean"), np.nan),
        (pd.Series([3, 8, pd.NA], dtype="Int64"), np.nan),
        (pd.array([3, 8, pd.NA], dtype="Int64"), np.nan),
        (pd.Categorical(["no", "yes", None]), np.nan),
        (pd.Categorical([3, 8, None]), np.nan),
        (np.ma.masked_equal([3, 8, 0], 0), np.nan),
    ],
)
def test_kinds_of_label(groups, labels, unlabeled):
    X, y = groups(gap=10)
    given = labels.take(np.where(np.arange(120) % 2, y, 2))
    model = fit(X, given, unlabeled=unlabeled)
    assert list(model.predict(X)) == list(labels.take(y))
    assert model.score(X, given) == 1


def test_a_class_with_one_row(groups):
    X, y = groups([40, 40, 1])
    model = fit(X, y)
    assert model.predict(X[-1:]) == 2
    assert model.predict_set(X[-1:] + 1)[0, 2]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "use RobustProjectedGMM"),
        (np.zeros(120), "1 class"),
        (np.r_[np.nan, np.arange(119) % 2], "unlabeled=np.nan"),
        (["a", "b", np.nan] * 40, "unlabeled=np.nan"),
        (["a", 1] * 60, "mixes text and numbers"),
        (np.linspace(0, 1, 120), "continuous"),
    ],
)
def test_bad_labels(groups, y, message):
    with pytest.raises(ValueError, match=message):
        fit(groups()[0], y)


@pytest.mark.parametrize("alpha", [0, 1, np.nan])
def test_bad_alpha(groups, alpha):
    X, y = groups()
    with pytest.raises(ValueError, match="alpha"):
        fit(X, y).predict_set(X, alpha)


def test_a_table_of_categories():
    rng = np.random.default_rng(0)
    category = rng.integers(6, size=2000)
    y = rng.random(2000) < np.where(category % 2, 0.9, 0.1)
    proba = fit(np.eye(6)[category], y).predict_proba(np.eye(6))[:, 1]
    assert_allclose(proba, [0.1, 0.9] * 3, atol=0.08)


def test_copies_of_rows_do_not_vouch_for_one_another():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((60, 15)), np.arange(60) % 2
    model = fit(np.repeat(X, 5, axis=0), np.repeat(y, 5))
    assert model.predict_proba(rng.standard_normal((500, 15))).max(axis=1).mean() < 0.75


@pytest.mark.parametrize("rows", [np.r_[0:50, 100], [0, 1, 100, 101], [0, 100]])
def test_tiny_classes_that_lie_far_apart(rows):
    X, y = load_iris(return_X_y=True)
    assert fit(X[rows], y[rows]).score(X[y != 1], y[y != 1]) > 0.9


def test_one_label_for_each_class(groups):
    X, y = groups([80, 80, 80])
    X[:, 1] += 7 * (y == 1)
    model = fit(X, np.where(np.arange(240) % 80, -1, y), unlabeled=-1)
    assert model.score(X, y) > 0.98
    assert model.noise_weight_ < 0.02


def test_a_signal_in_the_difference_of_two_nearly_equal_columns():
    rng, y = np.random.default_rng(0), np.arange(1000) % 2
    start = rng.uniform(0, 1000, 1000)
    X = np.column_stack([start, start + rng.normal(1 + 2 * y, 0.3)])
    assert fit(X, y).score(X, y) > 0.99


def test_a_rare_class_is_not_explained_away_as_wrong_labels(groups):
    X, y = groups([60_000, 200], gap=3)
    model = fit(X, y)
    assert np.mean(model.label_error_proba_[y == 1] > 0.5) < 0.03
    assert model.predict_set(groups([1, 2000], gap=3, seed=1)[0][1:], 0.1)[:, 1].mean() > 0.85


def covered(model, X, y, alpha):
    return model.predict_set(X, alpha)[np.arange(len(y)), y].mean()


def test_a_checkerboard():
    X = np.random.default_rng(0).uniform(0, 4, (3000, 2))
    y = X.astype(int).sum(axis=1) % 2
    model = fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.9
    assert len(model.means_) == model.n_components_.sum()
    assert model.n_components_.max() == 3 * model.selection_results_["n_components"][0]


def test_sparse_skewed_columns_are_read_as_ranks_and_described_as_values():
    rng, y = np.random.default_rng(0), np.arange(3000) % 2
    X = rng.lognormal(0, 1.5, (3000, 20)) * (rng.random((3000, 20)) < 0.2 + 0.25 * y[:, None])
    model = fit(X[:600], y[:600], n_components=1)
    assert model.selection_results_["ranks"][0]
    assert model.score(X[600:], y[600:]) > 0.84
    assert covered(model, X[600:], y[600:], 0.05) > 0.93
    assert np.mean(model.outlier_proba_ > 0.5) < 0.01
    assert_allclose(model.means_.mean(axis=1), [X[y == j].mean() for j in (0, 1)], rtol=0.2)
    assert not model.predict_set(np.full((1, 20), 1e4), 0.05).any()


def test_a_wild_cell_leaves_the_verdict_to_the_others(groups):
    (X, y), (test, truth) = groups([200, 200]), groups([500, 500], seed=1)
    X[::5, 1] = test[::5, 1] = -999
    model = fit(X, y)
    assert model.score(test, truth) > 0.99
    assert covered(model, test[::5], truth[::5], 0.1) > 0.88
    assert model.outlier_proba_.max() < 0.5
    test[:, 2] = -999  # no training row was wild here, so the rows are also like no class
    assert model.score(test[1::5], truth[1::5]) > 0.99
    assert not model.predict_set(test[1::5], 0.05).any()


def test_one_class_mistaken_for_the_next():
    rng, truth = np.random.default_rng(0), np.arange(900) % 3
    X = rng.standard_normal((900, 3)) + 5 * np.eye(3)[truth]
    labels = (truth + (rng.random(900) < 0.3)) % 3
    model = fit(X, labels)
    assert np.mean((model.label_error_proba_ > 0.5) != (labels != truth)) < 0.02
    expected = 0.7 * np.eye(3) + 0.3 * np.roll(np.eye(3), 1, axis=1)
    assert_allclose(model.label_confusion_, expected, atol=0.06)
    assert model.predict_proba(X)[np.arange(900), truth].mean() > 0.95


def test_classes_that_cannot_be_told_apart_are_not_wrongly_labelled(groups):
    X, y = groups([300, 300, 300], gap=0.3)
    X[y == 2, 1] += 5
    model = fit(X, y)
    assert np.mean(model.label_error_proba_ > 0.5) < 0.01
    assert model.label_confusion_.diagonal().min() > 0.95


def test_sets_stay_small_and_cover_the_truth_despite_junk_and_wrong_labels(groups):
    (X, y), (test, truth) = groups([330, 330], d=5, gap=5), groups([1000, 1000], d=5, gap=5, seed=1)
    X[::11] = np.random.default_rng(2).uniform(-30, 30, (60, 5))
    model = fit(X, np.where(np.arange(660) % 7, y, 1 - y))
    assert covered(model, test, truth, 0.05) > 0.935
    assert model.predict_set(test, 0.05).sum(axis=1).mean() < 1.05
    assert model.predict_set(test + np.array([0, 7, 0, 0, 0]), 0.05).mean() < 0.02


@pytest.mark.parametrize("named", [True, False])
def test_sets_cover_new_subjects(named):
    rates = []
    for seed in range(3):
        rng, y = np.random.default_rng(seed), np.arange(1040) % 2
        subjects = rng.standard_normal((1040, 12)) + 0.6 * y[:, None]
        own = rng.permutation(np.arange(40).repeat(8)) if named else np.arange(40).repeat(8)
        X = subjects[own] + rng.normal(0, 0.15, (320, 12))
        model = RobustProjectedGMMClassifier(random_state=0)
        model.fit(X, y[own], groups=own if named else None)
        rates.append(covered(model, subjects[40:], y[40:], 0.1))
    assert np.mean(rates) > 0.87


def test_groups_are_routed(groups):
    X, y = groups()
    model, names = RobustProjectedGMMClassifier(1, random_state=0), np.arange(120) % 2
    with config_context(enable_metadata_routing=True), pytest.raises(ValueError, match="one group"):
        cross_val_score(model, X, y, cv=GroupKFold(2), params={"groups": names})


def test_class_weight_moves_the_probabilities_and_not_the_sets(groups):
    X, y = groups([950, 50], gap=1.5)
    plain, balanced, given = (fit(X, y, class_weight=w) for w in (None, "balanced", {1: 19}))
    assert plain.predict(X[y == 1]).mean() < 0.4 < 0.65 < balanced.predict(X[y == 1]).mean()
    assert_allclose(balanced.predict_proba(X), given.predict_proba(X), atol=0.02)
    assert_array_equal(balanced.predict_possibility(X), plain.predict_possibility(X))


@pytest.mark.parametrize(("weights", "message"), [({5: 2}, r"names \[5\]"), ({0: -1}, "negative")])
def test_bad_class_weight(groups, weights, message):
    with pytest.raises(ValueError, match=message):
        fit(*groups(), class_weight=weights)


def test_a_class_without_weight_keeps_its_column(groups):
    X, y = groups([40, 40, 40])
    model = RobustProjectedGMMClassifier(random_state=0).fit(X, y, sample_weight=y != 1)
    assert_array_equal(model.classes_, [0, 1, 2])
    assert_array_equal(model.n_components_, [1, 0, 1])
    assert_array_equal(model.predict_proba(X)[:, 1], 0)
    assert_allclose(model.predict_proba(X)[:, ::2], fit(X[y != 1], y[y != 1]).predict_proba(X))
    assert not model.predict_set(X)[:, 1].any()


def test_score_refuses_labels_of_another_type(groups):
    X, y = groups()
    with pytest.raises(ValueError, match="labels are text, but the classes are numbers"):
        fit(X, y).score(X, y.astype(str))


def test_a_marker_that_an_ensemble_encoded_is_reported(groups):
    X, y = groups()
    model = BaggingClassifier(RobustProjectedGMMClassifier(1, unlabeled=-1), 1, random_state=0)
    with pytest.warns(UserWarning, match="unlabeled=-1 is not among the labels"):
        model.fit(X, np.where(np.arange(120) % 2, y, -1))


def test_boosting(groups):
    X, y = groups(gap=3)
    model = AdaBoostClassifier(RobustProjectedGMMClassifier(), n_estimators=3, random_state=0)
    assert model.fit(X, y).score(X, y) > 0.88


@pytest.mark.parametrize("trained_on_holes", [True, False])
def test_sets_cover_rows_with_holes_and_without(groups, trained_on_holes):
    (X, y), (test, truth) = groups([200, 200], d=4), groups([500, 500], d=4, seed=1)
    rng = np.random.default_rng(0)
    if trained_on_holes:
        X[rng.random(X.shape) < 0.3] = X[::2] = np.nan
    model, holes = fit(X, y), np.where(rng.random(test.shape) < 0.3, np.nan, test)
    assert min(covered(model, rows, truth, 0.05) for rows in (test, holes)) > 0.93
    assert model.score(holes, truth) > 0.82
    nothing = np.full((1, 4), np.nan)
    assert_allclose(model.predict_proba(nothing), 0.5, atol=0.01)
    assert_array_equal(model.predict_possibility(nothing), 1)


def test_more_columns_than_rows():
    rng, y = np.random.default_rng(0), np.arange(1060) % 2
    X = rng.standard_normal((1060, 300)) + rng.normal(0, 0.25, (2, 300))[y]
    model = fit(X[:60], y[:60])
    assert set(model.selection_results_["covariance_type"]) == {"tied"}
    assert model.score(X[60:], y[60:]) > 0.97
    assert log_loss(y[60:], model.predict_proba(X[60:])) < 0.12
    assert covered(model, X[60:], y[60:], 0.1) > 0.88
    assert model.predict_noise_proba(X[60:]).mean() < 0.02


def test_a_column_that_a_class_never_had_cannot_rule_it_out(groups):
    (X, y), (test, truth) = groups([150, 150], d=4), groups([500, 500], d=4, seed=1)
    X[y == 0, 1], test[truth == 0, 1] = np.nan, 9
    assert fit(X, y).predict_set(test[truth == 0], 0.05)[:, 0].mean() > 0.93


def test_transform_reads_a_known_code_as_empty(groups):
    X, y = groups()
    X[::20, 0] = -999
    model = fit(X, y)
    assert_allclose(model.transform(X), model.transform(np.where(X == -999, np.nan, X)))


def test_sampling_a_large_table_invents_no_errors_in_a_rare_class(groups):
    X, y = groups((30_000, 30_000, 15))
    assert fit(X, y).label_confusion_[2, 2] > 0.85


def test_irrelevant_columns_are_left_out_of_a_curved_boundary():
    X = np.random.default_rng(0).normal(size=(1600, 12))
    y = X[:, 1] > np.sin(3 * X[:, 0]) + X[:, 0]
    model = fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.93
    assert model.feature_importances_[2:].max() < 1e-6 and not model.components_[:, 2:].any()


def test_a_column_that_only_helps_another_is_kept():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    X = rng.normal(size=(400, 6))
    X[:, 0] = X[:, 1] + y + rng.normal(0, 0.1, 400)
    assert fit(X, y).score(X, y) > 0.99


def test_wrong_labels_that_em_has_discounted_need_no_second_choice(monkeypatch):
    rng, (X, y), choices = np.random.default_rng(0), load_wine(return_X_y=True), []
    wrong = np.arange(len(y)) % 9 == 0
    y = np.r_[(y + wrong * rng.integers(1, 3, len(y))) % 3, rng.integers(3, size=18)]
    junk = X.mean(axis=0) + np.ptp(X, axis=0) * rng.uniform(-1.5, 1.5, (18, 13))
    run = Selection.run
    monkeypatch.setattr(Selection, "run", lambda self: choices.append(self) or run(self))
    assert np.mean(fit(np.vstack([X, junk]), y).label_error_proba_[: len(X)][wrong] > 0.5) > 0.9
    assert len(choices) == 1


@pytest.mark.parametrize("share", [0.02, 0.05])
def test_a_few_wrong_labels_leave_the_sets_small_and_able_to_refuse(share):
    rng, (X, y) = np.random.default_rng(0), load_digits(return_X_y=True)
    train, test, labels, _ = train_test_split(X[y < 5], y[y < 5], random_state=0)
    moved = (rng.random(len(labels)) < share) * rng.integers(1, 5, len(labels))
    model = fit(train, (labels + moved) % 5)
    assert model.predict_set(test, 0.05).sum(axis=1).mean() < 1.05
    assert np.mean(~model.predict_set(X[y >= 5], 0.05).any(axis=1)) > 0.5
