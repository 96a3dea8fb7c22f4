"""From labelled rows to the classifier: screen, choose on a sample, correct labels, finish."""

from dataclasses import dataclass, replace

import numpy as np

from skposs._calibration.rarity import fit_rarity
from skposs._classes.held_out import ALL_ROWS, FOLDS, Folds
from skposs._classes.junk import find_junk
from skposs._classes.link import EXCEPTIONS, Link, core_slips, fit_link, no_slips, wrong_share
from skposs._classes.review import Review
from skposs._classes.rule import ClassRule
from skposs._classes.sample import in_memory, label_shares, stratified_sample
from skposs._classes.selection import GROWTH, NEGLIGIBLE, STEP_COST, Candidate, Options, Selection
from skposs._classes.sets import ClassRanks, rank_classes
from skposs._classes.shapes import Shape
from skposs._classes.span import MOST_VALUES
from skposs._classes.starts import corrected_memberships, first_memberships
from skposs._classes.wild import fenced, find_fences
from skposs._data.rows import Rows
from skposs._data.splits import deal_folds
from skposs._data.ties import Ties
from skposs._data.training import MERGED_ROWS
from skposs._mixture.completion import completed
from skposs._mixture.e_step import Moments, moments_of
from skposs._mixture.em import Fit, run_em
from skposs._mixture.model import normalize
from skposs._typing import Array

# The choice is made on this many rows, or on this many for each class and feature if that is more.
SAMPLED_ROWS = 5000
ROWS_PER_UNKNOWN = 5
# With fewer rows than this beyond one for each class, nothing shows the classes' spread, and this
# share of a column's variance stands in.
FEWEST_SPARE_ROWS, UNSEEN_VARIANCE = 5, 0.1
# Labels are corrected and the choice is made again at most this many times.
CORRECTIONS = 3
# Where k-means cuts a class into many parts is luck, so the result keeps this many partitions.
PARTITIONS = 3


@dataclass(frozen=True, eq=False)
class Classifier:
    """All that `fit_classifier` finds."""

    fit: Fit
    rule: ClassRule
    ranks: ClassRanks
    review: Review
    table: dict[str, Array]


@dataclass(frozen=True, eq=False)
class _Round:
    """One choice among the candidates, and the link fitted to the winner."""

    selection: Selection
    best: Candidate
    link: Link

    @property
    def wrong_share(self) -> float:
        return wrong_share(self.link.confusion, self.selection.shares)


def fit_classifier(
    rows: Rows, options: Options, rng: np.random.Generator, *, max_iter: int, tol: float
) -> Classifier:
    """Fit rows whose class codes run from 0 without gaps."""
    frequencies, rarity = label_shares(rows), fit_rarity(rows, None)
    if rows.total < len(frequencies) + FEWEST_SPARE_ROWS:
        blur = np.full(rows.n_features, UNSEEN_VARIANCE)
        rows = replace(rows, columns=replace(rows.columns, ties=Ties.of_rounding(blur)))
    wanted = ROWS_PER_UNKNOWN * len(frequencies) * rows.n_features
    size = max(SAMPLED_ROWS, min(wanted, MOST_VALUES // rows.n_features))
    sample, sampled = stratified_sample(rows, size, rng), len(rows) > size
    fences = find_fences(sample)
    rows, sample = fenced(rows, fences), in_memory(fenced(sample, fences))
    boost = frequencies / label_shares(sample)  # a sample is topped up with rare classes
    folds = _screened_folds(sample, options.family.noise, boost, rng)
    if folds.categorical:  # it has no depth, by which to tell wrong labels from overlap
        options = replace(options, label_noise=False)

    memberships = first_memberships(folds.filled, folds.junk)
    chosen = _choose(Selection(folds, memberships, no_slips(len(frequencies)), options, rng))
    if options.label_noise:
        chosen = _with_labels_corrected(chosen)
    needs_em = sampled or (options.n_components or 1) > 1
    best = chosen.selection.refined(chosen.best, chosen.link.confusion, needs_em=needs_em)
    link = chosen.link if best is chosen.best else _choose(chosen.selection, best).link

    warp = best.folds.warp
    if chosen.selection.wide:  # EM crawls there, and each step is dear
        tol *= rows.n_features
    fit = _fit_all(rows if warp is None else warp.rows(rows), best, boost, max_iter, tol)
    owners = np.repeat(best.owners, fit.mixture.n_clusters // len(best.owners))
    rule = ClassRule(fences, warp, fit.mixture, owners, link.reweighted(boost))
    held_out = replace(folds.rows, weights=folds.weights / folds.design_effect)
    ranks = rank_classes(rule, rarity, best.held_out, held_out)
    review = Review.of(rule, folds, best.held_out if len(rows) <= MERGED_ROWS else None)
    if chosen.selection.wide:  # as in its folds, the background has no vote
        rule = replace(rule, mixture=replace(fit.mixture[: len(best.owners)], n_noise=0))
    described = fit if warp is None else _in_values(fit, folds, best.folds)
    return Classifier(described, rule, ranks, review, chosen.selection.table(best))


def _screened_folds(sample: Rows, noise: bool, boost: Array, rng: np.random.Generator) -> Folds:
    rows, fold = deal_folds(sample, FOLDS, rng)
    filled = completed(rows)
    junk = find_junk(filled) if noise else np.zeros(len(rows), bool)
    return Folds(rows, filled, fold, junk, noise, boost)


def _choose(selection: Selection, best: Candidate | None = None) -> _Round:
    best = best or selection.run()
    labelled = selection.labelled(best.held_out)
    return _Round(
        selection, best, fit_link(labelled, selection.slips, selection.options.label_noise)
    )


def _with_labels_corrected(first: _Round) -> _Round:
    """Suppose that the other labels in each class's core are wrong, move those rows, and refit.

    The result stands if its link still finds them wrong, which overlap does not allow, and finds
    more than exceptions: each fold has then seen labels that the others corrected.
    """
    last, labelled = first, first.selection.labelled(first.best.held_out)
    chance = np.log(labelled.shares)[labelled.labels] @ labelled.weights
    if first.best.score < chance + STEP_COST:  # nothing is known to correct them by
        return first
    harmless = _already_discounted(first)
    for _ in range(CORRECTIONS):
        selection, held_out = last.selection, last.best.held_out
        slips = core_slips(selection.labelled(held_out), last.link)
        if wrong_share(slips, selection.shares) < max(EXCEPTIONS, harmless + NEGLIGIBLE):
            break
        folds = selection.folds
        posterior = last.link.true_proba(held_out.log_ratios) * slips[:, folds.labels]
        labels = np.where(folds.fold >= 0, folds.labels, -1)
        memberships = corrected_memberships(first.selection.memberships, labels, posterior)
        last = _choose(Selection(folds, memberships, slips, selection.options, selection.rng))
    return last if last.wrong_share > EXCEPTIONS else first


def _already_discounted(first: _Round) -> float:
    """Return the share of wrong labels that no correction is worth the time for.

    EM gives one Student component a class little weight on them, and cannot explain them away.
    """
    return first.wrong_share if first.best.parts.max() == 1 and first.selection.spoiled else 0.0


def _fit_all(rows: Rows, best: Candidate, boost: Array, max_iter: int, tol: float) -> Fit:
    """Take the steps that the folds took on all rows, so that what they measured holds."""
    if best.em_shape is None:
        return _pooled(best, PARTITIONS if best.parts.max() > GROWTH else 1, rows.total)
    moments, owners = best.start(ALL_ROWS)[0], best.owners

    def for_all_rows(shape: Shape) -> Shape:
        table, frequencies = shape.label_probs * boost, shape.frequencies * boost
        table /= table.sum(axis=1, keepdims=True)
        return replace(shape, label_probs=table, frequencies=frequencies)

    counts = moments.counts[: len(owners)] * boost[owners]
    start = replace(moments, counts=counts * (rows.total / counts.sum()))
    em_shape = replace(for_all_rows(best.em_shape), rough=len(rows) > MERGED_ROWS)
    fit, shape = run_em(rows, start, em_shape, max_iter=max_iter, tol=tol), for_all_rows(best.shape)
    return replace(fit, mixture=shape(fit.moments), structure=shape)


def _pooled(best: Candidate, n_partitions: int, n_rows: float) -> Fit:
    """Return the one mixture of the components from all rows and from the last few folds."""
    found = best.start(range(ALL_ROWS.stop - n_partitions, ALL_ROWS.stop))
    stacks = (each.swapaxes(0, 1) for each in (found.counts, found.means, found.covariances))
    counts, means, covariances = (each.reshape(-1, *each.shape[2:]) for each in stacks)
    assert best.shape.label_probs is not None
    shape = replace(best.shape, label_probs=best.shape.label_probs.repeat(n_partitions, axis=0))
    moments = Moments(counts, means, covariances, found.dof[0])
    return Fit(shape(moments), moments, np.array(np.nan), np.array(True), 1, n_rows, shape)


def _in_values(fit: Fit, plain: Folds, ranked: Folds) -> Fit:
    """Describe components that were fitted to ranks by the values of the rows that they hold."""
    assert isinstance(fit.structure, Shape)
    mixture, block = fit.mixture, ranked.rows.block
    log_joint = mixture.evaluate(block)[1] + mixture.log_label_prior(ranked.labels)
    moments = moments_of(plain.filled.block, normalize(log_joint)[0])
    shape = replace(fit.structure, junk=plain.base.junk)
    return replace(fit, mixture=replace(shape(moments), weights=mixture.weights))
