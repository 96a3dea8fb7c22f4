"""The one link from a mixture's densities to the labels, fitted to rows that it has not seen.

P(true class | x) = softmax(sharpness * log density + log prior), and a row of true class c gets
the label l with probability slips[c, l]. The sharpness accounts for errors that fade with depth
in a class; the slips for those that do not. Slips are wrong labels only between classes that
stand apart. Between others they are overlap, and stay in the probabilities.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import minimize

from skposs._saving.records import saved_as
from skposs._typing import Array

# Candidates are compared at the best of these sharpnesses and of these shares of random labels.
SHARPNESSES = np.geomspace(0.03, 2.0, 9)
RANDOM_SHARES = np.array([0.003, 0.05, 0.15, 0.3])
# Made-up rows in each class: with its label, and with another.
RIGHT_LABELS, WRONG_LABELS = 5.0, 0.5
# The core of a class is this share of its rows, the deepest.
CORE_SHARE = 0.3
# Slips count as wrong labels from not at all to wholly as the share of rows in which two classes
# are told apart goes through this range.
APART = (0.65, 0.75)
# Real tables have exceptions at any depth, up to about this share of their rows. So slips leave
# the probabilities only above it, and wholly at twice as many.
EXCEPTIONS = 0.05
# No slip is wholly one thing or the other.
UNCERTAIN = 0.02


@dataclass(frozen=True, eq=False)
class Labelled:
    """Labelled rows, with what mixtures that had not seen them say of each class."""

    log_ratios: Array  # (classes, n)
    labels: Array  # (n,)
    weights: Array  # (n,)
    shares: Array  # (classes,): the true classes' shares, as far as they are known
    boost: Array | float = 1.0  # (classes,): each label's share in the table, over that in these


@saved_as("link")
@dataclass(frozen=True, eq=False)
class Link:
    """The fitted link. Its methods take the log-ratios (classes, m) of `Evidence`."""

    sharpness: float
    log_priors: Array  # (classes,)
    slips: Array  # (classes, classes): P(label | true class)
    wrong: Array  # (classes, classes): the part of each slip that is a wrong label
    correction: float  # the part of those that is taken out of the probabilities

    @property
    def confusion(self) -> Array:
        """P(recorded label | true class), counting wrong labels alone."""
        return _with_diagonal(self.slips * self.wrong)

    def true_proba(self, log_ratios: Array) -> Array:
        """Return the classes' probabilities (classes, m) before any slip."""
        return _softmax(self.sharpness * log_ratios + self.log_priors[:, None])

    def proba(self, log_ratios: Array) -> Array:
        """Return the probabilities (m, classes) to report: overlap stays, wrong labels go."""
        return self.true_proba(log_ratios).T @ self._overlap

    def corrections(self, log_ratios: Array, labels: Array) -> Array:
        """Return (classes, m): the probability that a row's label is wrong and this class right."""
        joint = self.true_proba(log_ratios) * self.slips.take(labels, axis=1)
        joint *= (labels >= 0) / joint.sum(axis=0)
        return joint * self._wrong_others.take(labels, axis=1)

    def reweighted(self, boost: Array) -> "Link":
        """Return the link for a table in which each label is `boost` times as common."""
        slips = self.slips * boost
        totals = slips.sum(axis=1)
        return replace(
            self, log_priors=self.log_priors + np.log(totals), slips=slips / totals[:, None]
        )

    @cached_property
    def _overlap(self) -> Array:
        return _with_diagonal(self.slips * (1 - self.correction * self.wrong))

    @cached_property
    def _wrong_others(self) -> Array:
        return self.wrong * (1 - np.eye(len(self.wrong)))


def best_likelihood(rows: Labelled, slips: Array) -> float:
    """Return the labels' log-likelihood on a coarse grid of links, to compare candidates by."""
    logits = SHARPNESSES[:, None, None] * rows.log_ratios + np.log(rows.shares)[:, None]
    given = np.einsum("scn,cn->sn", _softmax(logits), slips.take(rows.labels, axis=1))
    at_random = RANDOM_SHARES[:, None, None]
    given = (1 - at_random) * given + at_random * rows.shares[rows.labels]
    return float((np.log(given) @ rows.weights - np.square(np.log(SHARPNESSES))).max())


def fit_link(rows: Labelled, slips: Array, label_noise: bool) -> Link:
    """Find the most probable link, starting from `slips`, and tell wrong labels from overlap."""
    sharpness, log_priors, slips = _most_probable(rows, slips)
    link = Link(sharpness, log_priors, slips, np.zeros_like(slips), 0.0)
    if not label_noise or not len(rows.labels):
        return link
    link = replace(link, wrong=np.maximum(_apartness(rows, link), UNCERTAIN))
    share = max(wrong_share(link.confusion, rows.shares), 0)
    excess = (share - np.sqrt(share / rows.weights.sum())) / EXCEPTIONS - 1  # less a standard error
    return replace(link, correction=float(np.clip(excess, 0, 1 - UNCERTAIN)))


def core_slips(rows: Labelled, link: Link) -> Array:
    """Return the labels' shares in the core of each class (Liu and Tao, 2016).

    Components can explain wrong labels away, and the fitted slips then miss them. But no held-out
    rule can tell which rows of a core they hit, so they show here.
    """
    n_classes = len(rows.shares)
    logits = link.sharpness * rows.log_ratios + link.log_priors[:, None]
    second, first = np.partition(logits, -2, axis=0)[-2:]
    depths = logits - np.where(logits == first, second, first)
    counts = _made_up(rows) / RIGHT_LABELS
    for own, depth, size in zip(counts, depths, rows.shares * rows.weights.sum(), strict=True):
        order = np.argsort(-depth.round(6), kind="stable")
        core = order[np.cumsum(rows.weights[order]) - rows.weights[order] < CORE_SHARE * size]
        own += np.bincount(rows.labels[core], rows.weights[core], n_classes)
    return counts / counts.sum(axis=1, keepdims=True)


def wrong_share(slips: Array, shares: Array) -> float:
    """Return the share of the rows whose label is not their class."""
    return float(1 - slips.diagonal() @ shares)


def no_slips(n_classes: int) -> Array:
    """Return the table that takes every label at its word."""
    return _with_diagonal(np.zeros((n_classes, n_classes)))


def _apartness(rows: Labelled, link: Link) -> Array:
    """Return, for each pair of classes, how far they stand apart, from 0 to 1.

    The rule must get most of each class right, had no label slipped. A sharp rule can cut any
    crowd in halves, so the labels must tell the two apart as well.
    """
    proba, kept = link.true_proba(rows.log_ratios), link.slips.diagonal()[:, None]
    by_rule = (proba * (proba == proba.max(axis=0))) @ rows.weights / (proba @ rows.weights)
    by_rule = (by_rule + by_rule.mean()) / 2  # a class may overlap one neighbour and no other
    by_labels = kept / (kept + link.slips)
    least = np.minimum(np.minimum.outer(by_rule, by_rule), (by_labels + by_labels.T) / 2)
    return np.interp(least, APART, (0, 1))


def _most_probable(rows: Labelled, slips: Array) -> tuple[float, Array, Array]:
    """Maximise the posterior over the log-sharpness, the priors' offsets and the slips' logits.

    The first two have Gaussian priors around 0; each line of the slips has a Dirichlet one.
    """
    n_classes, labels, weights = len(rows.shares), rows.labels, rows.weights
    made_up, log_shares = _made_up(rows), np.log(rows.shares)
    given = np.eye(n_classes)[labels]

    def unpacked(point: Array) -> tuple[float, Array, Array]:
        logits = point[1 + n_classes :].reshape(n_classes, n_classes)
        return np.exp(point[0]), point[1 : 1 + n_classes], _softmax(logits.T.copy()).T

    def cost(point: Array) -> tuple[float, Array]:
        sharpness, offsets, slips = unpacked(point)
        before = _softmax(sharpness * rows.log_ratios + (log_shares + offsets)[:, None])
        after = before * slips.take(labels, axis=1)
        likelihoods = after.sum(axis=0)
        after *= weights / likelihoods
        residuals, counts = after - before * weights, after @ given + made_up
        log_prior = np.vdot(made_up, np.log(slips)) - offsets @ offsets - point[0] ** 2 / 2
        slopes = (
            [sharpness * np.vdot(residuals, rows.log_ratios) - point[0]],
            residuals.sum(axis=1) - 2 * offsets,
            (counts - slips * counts.sum(axis=1, keepdims=True)).ravel(),
        )
        return -(np.log(likelihoods) @ weights + log_prior), -np.concatenate(slopes)

    slips = slips + made_up / RIGHT_LABELS
    start = np.r_[np.log(0.5), np.zeros(n_classes), np.log(slips).ravel()]
    options = {"maxiter": 50, "ftol": 1e-7}
    found = minimize(cost, start, jac=True, method="L-BFGS-B", options=options)
    sharpness, offsets, slips = unpacked(found.x)
    return float(sharpness), log_shares + offsets, slips


def _made_up(rows: Labelled) -> Array:
    """Wrong labels follow the classes' shares, or a common class would explain a rare one away.

    Where a sample is topped up with a rare class, they must not multiply on the way back.
    """
    shares, boost = rows.shares, rows.boost * np.ones(len(rows.shares))
    counts = WRONG_LABELS * shares * np.minimum(boost[:, None] / boost, 1) / (1 - 1 / len(shares))
    np.fill_diagonal(counts, RIGHT_LABELS)
    return counts


def _with_diagonal(table: Array) -> Array:
    """Return the table with its diagonal set so that each line sums to 1, and no entry 0."""
    others = np.maximum(table, 1e-300) * (1 - np.eye(len(table)))
    return others + np.diag(1 - others.sum(axis=1))


def _softmax(logits: Array) -> Array:
    """Normalise along the classes, in place."""
    logits -= logits.max(axis=-2, keepdims=True)
    np.exp(logits.clip(-300, 0, out=logits), out=logits)
    logits *= 1 / logits.sum(axis=-2, keepdims=True)
    return logits
