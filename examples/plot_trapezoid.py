"""
What does a small sample cost?
==============================

Figure 1 of Ghasemi Hamed, Serrurier and Durand (2011): the trapezoid that covers a mixture whose
parameters were estimated from 200 rows, and from 50. Beside it are the transform of the true
mixture, which needs infinitely many rows, and the default method fitted to a sample of each size.
"""

import matplotlib.pyplot as plt

from skposs import PossibilisticGMM, distributions, plot
from skposs.datasets import make_two_gaussians

mixture = [0.7, 0.3], [-2.0, 4.0], [0.8, 1.5]

_, axes = plt.subplots(1, 2, figsize=(11, 4), sharex=True, sharey=True, layout="constrained")
for ax, n in zip(axes, (200, 50), strict=True):
    X, _ = make_two_gaussians(n, random_state=0)
    plot.possibility(distributions.mixture_transform(*mixture), label="true mixture", ax=ax)
    trapezoid = distributions.mixture_trapezoid(*mixture, n_samples=n)
    plot.possibility(trapezoid, label="the paper's trapezoid", ax=ax)
    plot.possibility(PossibilisticGMM(2, random_state=0).fit(X), X, label="tolerance", ax=ax)
    ax.set(title=f"n = {n}", xlabel="x", xlim=(-6, 11))
plt.show()

# %%
# The trapezoid covers the gap between the groups and calls everything past its corners
# impossible. The tolerance method keeps the gap, and its tails never reach zero.
