"""Time the calls that users make, beside scikit-learn in the same run. Use an idle machine.

One EM sweep is also timed beside gmmx and pomegranate, if they are installed.
"""

import subprocess
import sys
import time
import tracemalloc
from functools import partial
from importlib.util import find_spec

import numpy as np
from _shared import print_table
from sklearn.covariance import EllipticEnvelope
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV

from skposs import PossibilisticGaussian, PossibilisticGMM, RobustProjectedGMM
from skposs import RobustProjectedGMMClassifier as Classifier
from skposs._data.threads import single_threaded_blas
from skposs._data.training import training_rows
from skposs._mixture.e_step import expect, moments_of
from skposs._mixture.m_step import Structure
from skposs.datasets import make_contaminated_mixture

SHAPES = [(10**6, 1, 3), (10**6, 2, 5), (10**6, 5, 8), (200_000, 16, 10), (40_000, 64, 10)]


def blobs(n, d, k, spread=3.0):
    rng = np.random.default_rng(1)
    y = rng.integers(k, size=n)
    return rng.normal(0, spread / np.sqrt(d), (k, d))[y] + rng.standard_normal((n, d)), y


def seconds(call, *args, **options):
    """Return the median of at least three runs, and of more if they are short."""
    runs = []
    while len(runs) < 3 or sum(runs) < 0.3:
        start = time.perf_counter()
        call(*args, **options)
        runs.append(time.perf_counter() - start)
    return float(np.median(runs))


def shown(value):
    return f"{value:.2f} s" if value >= 1 else f"{float(f'{1000 * value:.2g}'):g} ms"


def race(name, peer_name, peer, ours, *args):
    theirs, mine = seconds(peer, *args), seconds(ours, *args)
    return name, shown(mine), peer_name, shown(theirs), f"{float(f'{theirs / mine:.2g}'):g}"


def against_peers():
    for n, d, k in [(300, 2, 3), *SHAPES]:
        X, shape = blobs(n, d, k)[0], f"{n:,} x {d}"
        peer, ours = GaussianMixture(k, random_state=0), PossibilisticGMM(k, random_state=0)
        yield race(
            f"`PossibilisticGMM({k}).fit`, {shape}", "GaussianMixture", peer.fit, ours.fit, X
        )
        calls = "its `score_samples`", peer.score_samples, ours.predict_possibility
        yield race(f"`predict_possibility`, {shape}", *calls, X)
    yield race("`predict_possibility`, one row", *calls, X[:1])

    calls = "EllipticEnvelope", EllipticEnvelope().fit, PossibilisticGaussian(robust=True).fit
    yield race(
        "`PossibilisticGaussian(robust=True).fit`, 50,000 x 5", *calls, blobs(50_000, 5, 1)[0]
    )

    for n, starts in [(300, 10), (10**6, 1)]:
        peer = GaussianMixture(3, n_init=starts, random_state=0)
        calls = (
            f"GaussianMixture, `n_init={starts}`",
            peer.fit,
            RobustProjectedGMM(3, random_state=0).fit,
        )
        X = make_contaminated_mixture(n, random_state=1)[0]
        yield race(f"`RobustProjectedGMM(3).fit`, {n:,} x 5", *calls, X)

    for n in (300, 10**6):
        X, y = blobs(n, 10, 5)
        peer, ours = QuadraticDiscriminantAnalysis(), Classifier(random_state=0)
        yield race(f"Classifier `fit`, {n:,} x 10", "QDA", peer.fit, ours.fit, X, y)
    yield race(
        f"Classifier `predict_proba`, {n:,} x 10", "QDA", peer.predict_proba, ours.predict_proba, X
    )


def other_calls(n):
    X, y = blobs(n, 5, 3, spread=6.0)
    detector, classifier = (
        PossibilisticGMM(3, random_state=0).fit(X),
        Classifier(random_state=0).fit(X, y),
    )
    clusterer = partial(RobustProjectedGMM, random_state=0)
    search = GridSearchCV(PossibilisticGMM(random_state=0), {"n_components": [1, 2, 3]})
    return {
        "`PossibilisticGaussian().fit`": seconds(PossibilisticGaussian().fit, X),
        "`PossibilisticGMM().fit`": seconds(PossibilisticGMM(random_state=0).fit, X),
        "`PossibilisticGMM(3).fit`, weighted": seconds(detector.fit, X, sample_weight=1 + y),
        "`explain`": seconds(detector.explain, X),
        "`marginal`": seconds(detector.marginal, 0),
        "`intervals`": seconds(detector.intervals, 0.05),
        "A grid search of 16 fits": seconds(search.fit, X),
        "`RobustProjectedGMM().fit`": seconds(clusterer().fit, X),
        '`selection="bootstrap"`, 3 clusters': seconds(clusterer(3, selection="bootstrap").fit, X),
        "`predict_set`": seconds(classifier.predict_set, X),
        "`transform`": seconds(classifier.transform, X),
    }


def many_columns():
    classifier = Classifier(random_state=0)
    cases = {
        "`RobustProjectedGMM(6).fit`, 660 x 46": (
            RobustProjectedGMM(6, random_state=0),
            blobs(660, 46, 6, 6),
        ),
        "`RobustProjectedGMM(3).fit`, 200 x 300": (
            RobustProjectedGMM(3, random_state=0),
            blobs(200, 300, 3, 6),
        ),
        "Classifier `fit`, digits": (classifier, load_digits(return_X_y=True)),
        "Classifier `fit`, 200 x 300": (classifier, blobs(200, 300, 3)),
    }
    for name, (model, data) in cases.items():
        yield name, shown(seconds(model.fit, *data))
    X = blobs(200_000, 16, 10)[0]
    for n_jobs in (1, 2):
        model = PossibilisticGMM(10, n_jobs=n_jobs, random_state=0)
        yield (
            f"`PossibilisticGMM(10, n_jobs={n_jobs}).fit`, 200,000 x 16",
            shown(seconds(model.fit, X)),
        )
    for module in ("sklearn.mixture", "skposs"):
        yield (
            f"`import {module}`",
            shown(seconds(subprocess.run, [sys.executable, "-c", f"import {module}"])),
        )


def memory():
    X, y = blobs(5_000_000, 8, 4)
    for model in (
        PossibilisticGaussian(),
        PossibilisticGMM(4),
        RobustProjectedGMM(4),
        Classifier(),
    ):
        shares = []
        for call in (partial(model.fit, X, y), partial(model.predict, X)):
            tracemalloc.start()
            call()
            shares.append(tracemalloc.get_traced_memory()[1] / X.nbytes)
            tracemalloc.stop()
        yield f"`{type(model).__name__}`", *shares


def our_sweep(X, y, rough):
    rows, structure = training_rows(X, None), Structure(rough=rough)
    sample = rows.take(np.arange(5000))
    start = moments_of(sample.block, 1.0 * (y[:5000] == np.unique(y)[:, None]))
    with single_threaded_blas():
        return seconds(lambda: expect(rows, structure(start)))


def gmmx_sweep(X, y):
    import jax
    from gmmx import EMFitter, GaussianMixtureModelJax

    X = jax.numpy.asarray(X)
    members = jax.numpy.asarray(1.0 * (y[:, None] == np.unique(y)))[..., None, None]
    model = GaussianMixtureModelJax.from_responsibilities(
        X[:, None, :, None], members, reg_covar=1e-6
    )
    runs = {n: EMFitter(max_iter=n, tol=0) for n in (2, 12)}
    times = [
        seconds(lambda f=f: jax.block_until_ready(f.fit(x=X, gmm=model).log_likelihood))
        for f in runs.values()
    ]
    return (times[1] - times[0]) / 10


def pomegranate_sweep(X, y):
    import torch
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel

    X = torch.tensor(X, dtype=torch.float32)
    model = GeneralMixtureModel([Normal().fit(X[y == j]) for j in np.unique(y)], check_data=False)
    return seconds(lambda: (model.summarize(X), model.from_summaries()))


def sweeps(peers):
    for n, d, k in [(100_000, 1, 3), (200_000, 2, 5), (200_000, 5, 8), (100_000, 16, 10)]:
        X, y = blobs(n, d, k)
        times = [our_sweep(X, y, False), our_sweep(X, y, True), *(peer(X, y) for peer in peers)]
        yield f"{n:,} x {d}, {k} components", *map(shown, times)


if __name__ == "__main__":
    print_table(["Call", "skposs", "Peer", "Its time", "Speed-up"], against_peers())
    small, large = other_calls(300), other_calls(10**6)
    lines = [(name, shown(small[name]), shown(large[name])) for name in small]
    print_table(["Call, on 5 columns", "300 rows", "1,000,000 rows"], lines)
    print_table(["Call", "Time"], many_columns())
    print_table(["Peak allocation over the input's size", "`fit`", "`predict`"], memory())
    peers = {"gmmx": gmmx_sweep, "pomegranate": pomegranate_sweep}
    peers = {name: sweep for name, sweep in peers.items() if find_spec(name)}
    print_table(
        ["One EM sweep", "skposs, float64", "skposs, float32", *peers], sweeps(peers.values())
    )
