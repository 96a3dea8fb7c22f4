"""
How do I monitor a process that drifts?
=======================================

A simulated pump warms up and its load wanders, so later healthy rows lie outside all that training
saw. Then a bearing starts to vibrate: first a little, then a lot.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skposs import PossibilisticGaussian

rng = np.random.default_rng(0)
minute = np.arange(1200)
log = pd.DataFrame(
    {
        "flow": 50 + rng.normal(0, 0.3, 1200).cumsum() + rng.normal(0, 0.5, 1200),
        "temperature": 70 + minute / 400 + rng.normal(0, 0.1, 1200),
        "vibration": rng.normal(2, 0.1, 1200) + 0.3 * (minute >= 950) + 0.5 * (minute >= 1100),
    }
)
watched = {
    "ignoring the order": (PossibilisticGaussian(dependence=None), log),
    "default": (PossibilisticGaussian(), log),
    "default, on a trailing mean": (PossibilisticGaussian(), log.rolling(10).mean().dropna()),
}

_, axes = plt.subplots(4, sharex=True, figsize=(9, 7), layout="constrained")
for ax, name in zip(axes, log, strict=False):
    ax.plot(log[name], color="0.35", linewidth=0.6)
    ax.set_ylabel(name)
for height, (name, (model, rows)) in enumerate(watched.items()):
    model.set_params(alpha=0.01).fit(rows.loc[:599])
    later = rows.loc[600:]
    alarms = later[model.predict(later) == -1]
    suspect = model.explain(alarms).idxmin(axis=1).mode()[0]
    print(f"{name}: {(alarms.index < 950).sum()} false alarms in 350 rows; suspects {suspect}")
    axes[3].plot(alarms.index, np.full(len(alarms), height), "|", color="#D55E00", markersize=14)
axes[3].set(xlabel="minute", title="alarms at 1%", ylim=(2.6, -0.6))
axes[3].set_yticks(range(3), watched)
for ax in axes:
    ax.axvspan(0, 600, color="#0072B2", alpha=0.1, label="training")
    ax.axvspan(950, 1200, color="#E69F00", alpha=0.15, label="fault")
axes[0].legend(loc="upper left")
plt.show()
