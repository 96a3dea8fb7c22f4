"""
Do outliers break projection?
=============================

The two experiments of Jakimauskas: three clusters in five columns, with wide outliers (example 1)
or two clumps of them (example 2). EM runs with no projection, on the true directions, and on
pursued directions. Dashed lines have no noise component, as in the paper; solid lines have one.
"""

from itertools import product

import matplotlib.pyplot as plt
import numpy as np

from skposs import RobustProjectedGMM
from skposs.datasets import make_contaminated_mixture
from skposs.metrics import bayes_disagreement, posterior_error

levels, seeds = [0, 0.02, 0.05, 0.1, 0.2], range(5)
# The columns that each method sees, the size of its subspace, and how it is drawn.
methods = {
    "no projection": (slice(None), None, "#0072B2", "o"),
    "true directions": (slice(2), None, "#E69F00", "s"),
    "pursued directions": (slice(None), 2, "#009E73", "^"),
}


def measures(kind, level, seed, columns, n_directions, noise):
    X, y, truth = make_contaminated_mixture(
        noise=kind, noise_level=level, return_posterior=True, random_state=seed
    )
    model = RobustProjectedGMM(3, n_directions=n_directions, noise=noise, random_state=0)
    found = model.fit(X[:, columns]).predict_proba(X[y >= 0, columns])
    return posterior_error(truth[y >= 0], found), bayes_disagreement(truth[y >= 0], found)


figure, axes = plt.subplots(2, 2, figsize=(10, 7), sharex=True, sharey=True, layout="constrained")
for column, kind in zip(axes.T, ("wide", "twin"), strict=True):
    for noise, (name, (*method, color, marker)) in product((False, True), methods.items()):
        runs = [[measures(kind, level, s, *method, noise) for s in seeds] for level in levels]
        style, label = "-" if noise else "--", f"{name}, noise={noise}"
        for ax, curve in zip(column, np.mean(runs, axis=1).T, strict=True):
            ax.plot(levels, curve, style, color=color, marker=marker, label=label)
    column[0].set(title=f"{kind} outliers")
    column[1].set(xlabel="noise level")
axes[0, 0].set(ylabel="posterior error")
axes[0, 0].set_yscale("symlog", linthresh=0.01)
axes[0, 0].set_ylim(0, 1)
axes[1, 0].set(ylabel="disagreement with the Bayes rule")
figure.legend(handles=list(axes[0, 0].lines), loc="outside lower center", ncols=2)
plt.show()

# %%
# Without a noise component, a few wide outliers ruin all three methods, which is the paper's
# finding. With one, the error hardly depends on the noise level.
