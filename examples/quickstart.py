"""Grid-search a pipeline for each half of skposs, on data that comes with scikit-learn."""

import numpy as np
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import PowerTransformer, StandardScaler

import skposs

print("1. An alarm with a promised rate, learnt from 200 benign tumours alone")
X, benign = load_breast_cancer(return_X_y=True)
X = X[:, 20:28]  # the worst-case measurements of size and shape
train, held_back = train_test_split(X[benign == 1], train_size=200, random_state=0)
steps = [("unskew", PowerTransformer()), ("alarm", skposs.PossibilisticGMM(random_state=0))]
search = GridSearchCV(Pipeline(steps), {"alarm__n_components": [1, 2, 3]}).fit(train)
print(f"   components chosen without labels: {search.best_params_['alarm__n_components']}")
healthy, ill = (skposs.predict_possibility(search, rows) for rows in (held_back, X[benign == 0]))
for alpha in (0.1, 0.05):
    print(
        f"   promised at most {alpha:.0%} false alarms, observed {np.mean(healthy < alpha):.1%};"
        f" malignant tumours caught: {np.mean(ill < alpha):.0%}"
    )

print("\n2. A classifier of wines, trained with 12 wrong labels and 12 junk rows")
X, y = load_wine(return_X_y=True)
train, test, labels, truth = train_test_split(X, y, stratify=y, random_state=0)
rng = np.random.default_rng(0)
labels[:12] = (labels[:12] + 1) % 3
junk = rng.normal(X.mean(axis=0), 5 * X.std(axis=0), (12, X.shape[1]))
train, labels = np.vstack([train, junk]), np.r_[labels, rng.integers(3, size=12)]
steps = [("scale", StandardScaler()), ("wine", skposs.RobustProjectedGMMClassifier(random_state=0))]
search = GridSearchCV(Pipeline(steps), {"wine__n_directions": [1, 2, None]}).fit(train, labels)
model = search.best_estimator_[-1]
wrong, outlier = model.label_error_proba_ > 0.5, model.outlier_proba_ > 0.5
print(f"   directions chosen: {model.n_directions_} of {X.shape[1]}")
print(f"   accuracy on clean wines: {search.score(test, truth):.1%}")
print(f"   wrong labels found: {wrong[:12].sum()} of 12, and {wrong[12:].sum()} others doubted")
print(f"   junk rows found: {outlier[-12:].sum()} of 12, and {outlier[:-12].sum()} others doubted")
refused = ~skposs.predict_set(search, junk, alpha=0.05).any(axis=1)
print(f'   junk rows answered "none of these": {refused.sum()} of 12')

print("\n3. The same wines and junk, with no labels at all")
clusterer = skposs.RobustProjectedGMM(3, random_state=0).fit(np.vstack([X, junk]))
agreement = adjusted_rand_score(y, clusterer.predict(X))
print(f"   agreement with the three cultivars (adjusted Rand index): {agreement:.2f}")
print(f"   junk rows marked as outliers: {np.sum(clusterer.labels_[-12:] == -1)} of 12")
