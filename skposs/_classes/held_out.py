"""Cross-validation inside `fit`. Each fold has its own EM, so no held-out label leaks."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from skposs._classes.rule import ClassRule, Evidence, label_table, temper
from skposs._data.rows import Rows
from skposs._data.splits import deal_folds
from skposs._mixture.model import Mixture
from skposs._typing import Array

FOLDS = 5
SHARPNESSES = np.array([0.01, 0.04, 0.1, 0.2, 0.35, 0.5, 0.7, 1.0, 1.4])
FLIP_RATES = np.array([0.002, 0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3])
# Between structures, one that needs no correction of its sharpness is preferred this much.
SHARPNESS_PRIOR = 2.0
# The mean log-density of a row counts this much beside the labels: it decides when they are few.
DENSITY_WEIGHT = 3.0
# A blunt rule and wrong labels explain errors about equally well; this prefers the first.
FLIP_PRIOR = 10.0


class Folds:
    """Stratified folds of rows in memory. A class's only row stays in all of them."""

    def __init__(self, rows: Rows, frequencies: Array, label_noise: bool, rng: np.random.Generator):
        self.frequencies = frequencies
        self.flip_rates = FLIP_RATES if label_noise else np.zeros(1)
        rows, fold = deal_folds(rows, FOLDS, rng)
        assert rows.labels is not None
        self.rows, labels = rows, rows.labels
        # One weighting for each fold, and last the one of all rows.
        self.training = replace(rows, weights=rows.counts * (fold != np.arange(FOLDS + 1)[:, None]))
        self.weights = rows.counts * (fold >= 0)
        self._positions = [np.flatnonzero(fold == i) for i in range(FOLDS)]
        exact = replace(rows, columns=rows.columns.exact)
        self._held = [exact.take(index) for index in self._positions]
        self._scored = np.flatnonzero((fold >= 0) & (labels >= 0))
        self._labels = labels[self._scored]
        tables = np.array([label_table(frequencies, rate) for rate in self.flip_rates])
        self._label_probs = tables.take(self._labels, axis=2)  # (rates, classes, n)
        self._unlabelled_share = rows.counts[labels < 0].sum() / rows.total

    def predict(self, mixtures: Mixture, owners: Array) -> Evidence:
        """Apply member i of a batch to the rows of fold i; the result is in the rows' order."""
        shape = (len(self.frequencies), len(self.weights))
        out = Evidence(np.ones(shape), np.ones(shape), np.zeros(shape[1]), np.zeros(shape[1]))
        for i, (index, held) in enumerate(zip(self._positions, self._held, strict=True)):
            if len(held):
                part = ClassRule(mixtures[i], owners, self.frequencies).weigh(held.block)
                for name, values in vars(part).items():
                    getattr(out, name)[..., index] = values
        return out

    def score(self, held: Evidence) -> float:
        """Return the log-likelihood of the held-out labels at the best sharpness and flip rate."""
        labels = self._log_likelihoods(held) - SHARPNESS_PRIOR * np.square(np.log(SHARPNESSES))
        density = held.log_density @ self.weights / max(self.weights.sum(), 1)
        return float(labels.max() + DENSITY_WEIGHT * self._unlabelled_share * density)

    def calibrate(self, held: Evidence, n_tried: int) -> tuple[float, float]:
        """Return the sharpness and flip rate that the held-out labels support."""
        if not len(self._scored):
            return 1.0, float(self.flip_rates[0])
        scores = self._log_likelihoods(held) - FLIP_PRIOR * self.flip_rates[:, None]
        scores -= SHARPNESS_PRIOR / 20 * np.square(np.log(SHARPNESSES))
        i, j = np.unravel_index(scores.round(6).argmax(), scores.shape)
        # The best of many looks good even on random labels, so it must beat the bare frequencies
        # by odds of more than their number, if there are enough labels to give such odds.
        chance = np.log(self.frequencies[self._labels]) @ self.weights[self._scored]
        belief = expit(scores[i, j] - chance - min(np.log(n_tried), -chance / 4))
        return float(SHARPNESSES[j] * belief), float(self.flip_rates[i])

    def _log_likelihoods(self, held: Evidence) -> Array:
        """Return the labels' log-likelihood for each flip rate and sharpness."""
        proba = held.proba.take(self._scored, axis=1)
        tempered = np.array([temper(proba, self.frequencies, each) for each in SHARPNESSES])
        given = np.einsum("rcn,scn->rsn", self._label_probs, tempered)
        return np.log(given) @ self.weights[self._scored]
