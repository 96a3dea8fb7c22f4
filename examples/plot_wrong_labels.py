"""
Which labels are wrong, and what is none of these?
==================================================

The classifier learns the digits 0 to 4 with 5% of the labels changed. It then meets new images of
those digits, and of the five that it has never seen.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skposs import RobustProjectedGMMClassifier

X, y = load_digits(return_X_y=True)
train, test, truth, test_truth = train_test_split(X[y < 5], y[y < 5], random_state=0)
rng = np.random.default_rng(0)
wrong = rng.random(len(truth)) < 0.05
labels = np.where(wrong, (truth + rng.integers(1, 5, len(truth))) % 5, truth)

model = RobustProjectedGMMClassifier(random_state=0).fit(train, labels)
flagged = model.label_error_proba_ > 0.5
print(f"{wrong.sum()} wrong labels; {flagged.sum()} flagged, {(wrong & flagged).sum()} rightly")

figure, axes = plt.subplots(1, 8, figsize=(10, 2.2), layout="constrained")
for ax, row in zip(axes, np.argsort(-model.label_error_proba_), strict=False):
    ax.imshow(train[row].reshape(8, 8), cmap="gray_r")
    ax.set(title=f"labelled {labels[row]}", xticks=[], yticks=[])
figure.suptitle("The labels most likely to be wrong")

# %%
# An empty set means "none of these". It should be rare for a known digit and common otherwise.

rows, digits = np.vstack([test, X[y >= 5]]), np.r_[test_truth, y[y >= 5]]
empty = ~model.predict_set(rows, alpha=0.05).any(axis=1)
shares = np.bincount(digits, empty) / np.bincount(digits)

_, ax = plt.subplots(figsize=(7, 3.5), layout="constrained")
ax.bar(range(5), shares[:5], color="#0072B2", label="in the training rows")
ax.bar(range(5, 10), shares[5:], color="#E69F00", label="never seen")
ax.set(xlabel="digit", ylabel="share with an empty set", xticks=range(10), ylim=(0, 1))
ax.legend(loc="upper left")
plt.show()
