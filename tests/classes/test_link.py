import numpy as np
from numpy.testing import assert_allclose

from skposs._classes.link import Labelled, core_slips, fit_link, no_slips
from skposs._classes.starts import corrected_memberships


def drawn(gap, slips, overconfidence=1.0, n=6000):
    """Return two unit Gaussians' log-ratios, with labels that went through `slips`."""
    rng, truth = np.random.default_rng(0), np.arange(n) % 2
    log_odds = gap * (rng.standard_normal(n) + gap * (truth - 0.5))
    labels = (rng.random(n) < np.array(slips)[truth, 1]).astype(int)
    log_ratios = overconfidence * np.array([-log_odds, log_odds]) / 2
    return Labelled(log_ratios, labels, np.ones(n), np.full(2, 0.5))


def test_the_link_recovers_the_sharpness_and_the_confusion():
    slips = [[0.75, 0.25], [0.05, 0.95]]
    link = fit_link(drawn(3, slips, overconfidence=4), no_slips(2), True)
    assert abs(link.sharpness - 0.25) < 0.05
    assert_allclose(link.confusion, slips, atol=0.025)
    assert link.proba(np.array([[50.0], [-50.0]]))[0, 0] > 0.98


def test_overlap_that_fades_is_no_wrong_label():
    link = fit_link(drawn(1.5, np.eye(2)), no_slips(2), True)
    assert_allclose(link.confusion, np.eye(2), atol=0.015)


def test_slips_between_classes_that_are_not_apart_stay_in_the_probabilities():
    rows = drawn(0.3, np.eye(2))
    outer = np.arange(6000) < 300  # a few rows are deep, and a fifth of those have the other label
    rows.log_ratios[:, outer] = drawn(6, np.eye(2), n=300).log_ratios
    rows.labels[outer] ^= np.arange(300) % 5 == 0
    link = fit_link(rows, no_slips(2), True)
    assert link.slips[0, 1] > 0.1
    assert link.confusion[0, 1] < 0.02
    assert link.proba(np.array([[50.0], [-50.0]]))[0, 0] < 0.9


def test_a_few_exceptions_are_reported_but_stay_in_the_probabilities():
    link = fit_link(drawn(6, [[0.97, 0.03], [0.03, 0.97]]), no_slips(2), True)
    deep = np.array([[50.0], [-50.0]])
    assert link.corrections(deep, np.array([1]))[0, 0] > 0.99
    assert abs(link.proba(deep)[0, 1] - 0.03) < 0.01


def test_cores_show_wrong_labels_that_the_components_explained_away():
    rows = drawn(8, [[0.7, 0.3], [0, 1]])
    # The rule has learnt the labels' own odds in class 0, with some noise.
    plateau = np.log(0.7 / 0.3) + np.random.default_rng(1).normal(0, 0.2, 6000)
    log_odds = np.minimum(rows.log_ratios[0] - rows.log_ratios[1], plateau)
    rows.log_ratios[:] = log_odds / 2, -log_odds / 2
    link = fit_link(rows, no_slips(2), True)
    assert_allclose(core_slips(rows, link), [[0.7, 0.3], [0, 1]], atol=0.04)


def test_a_reweighted_link_follows_bayes():
    rows, boost = drawn(3, [[0.8, 0.2], [0.1, 0.9]], n=500), np.array([5.0, 0.2])
    link = fit_link(rows, no_slips(2), False)
    expected = link.proba(rows.log_ratios) * boost
    found = link.reweighted(boost).proba(rows.log_ratios)
    assert_allclose(found, expected / expected.sum(axis=1, keepdims=True))


def test_a_class_without_a_core_keeps_its_rows():
    labels = np.array([0, 0, 0, 1, 1, 1])
    posterior = np.array([[0.9, 0.9, 0.01, 0.9, 0.9, 0.1], [0.1, 0.1, 0.99, 0.1, 0.1, 0.9]])
    found = corrected_memberships(np.eye(2)[:, labels], labels, posterior)
    assert_allclose(found, np.eye(2)[:, [0, 0, 1, 1, 1, 1]])
