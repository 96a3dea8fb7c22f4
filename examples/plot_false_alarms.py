"""
Is the promised false-alarm rate the one you get?
=================================================

Each model learns from 200 handwritten digits, reduced to five columns, and scores the other
1,597. Every alarm is false. The curves pool 20 random splits.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture

from skposs import PossibilisticGMM, plot

X = PCA(5, svd_solver="full").fit_transform(load_digits().data)
rng = np.random.default_rng(0)

found = {"PossibilisticGMM": [], 'method="predictive"': [], "GaussianMixture": []}
for _ in range(20):
    train, test = np.split(rng.permutation(X), [200])
    for name, method in zip(found, ("tolerance", "predictive"), strict=False):
        model = PossibilisticGMM(4, method=method, random_state=0).fit(train)
        found[name].append(model.predict_possibility(test))
    # The usual recipe: take the fitted mixture for the truth, and threshold its density.
    mixture = GaussianMixture(4, random_state=0).fit(train)
    simulated = np.sort(mixture.score_samples(mixture.sample(50_000)[0]))
    found["GaussianMixture"].append(simulated.searchsorted(mixture.score_samples(test)) / 50_000)

_, ax = plt.subplots(layout="constrained")
for name, possibilities in found.items():
    plot.alarm_rates(np.concatenate(possibilities), label=name, ax=ax)
plt.show()

# %%
# A curve above the dashed line breaks its promise. A curve that ends on the left raised no alarm
# at all at those levels.
