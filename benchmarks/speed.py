"""Time the calls that users make, beside scikit-learn in the same run. Use an idle machine.

One EM sweep is also timed beside gmmx and pomegranate, if they are installed.
"""

import time
import tracemalloc
from functools import partial
from importlib.util import find_spec
from itertools import product

import numpy as np
from _keel import keel_table
from _shared import print_table, real_tables
from scipy.signal import lfilter
from sklearn.covariance import EllipticEnvelope
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from skposs import (
    PossibilisticGaussian,
    PossibilisticGMM,
    PossibilisticRegressor,
    RobustProjectedGMM,
)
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


def once(call, *args):
    start = time.perf_counter()
    call(*args)
    return time.perf_counter() - start


def seconds(call, *args):
    """Return the median of at least three runs, and of more if they are short."""
    runs = []
    while len(runs) < 3 or sum(runs) < 0.3:
        runs.append(once(call, *args))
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


def by_bic(X, _, most, kinds=("full",)):
    """Do what a user does for want of an automatic count."""
    for k, kind in product(range(1, most + 1), kinds):
        GaussianMixture(k, covariance_type=kind, random_state=0).fit(X).bic(X)


def everyday():
    """Time cold fits: each has another number of rows, as the folds of a search do."""
    small = list(real_tables().values())
    medium = [keel_table(name, 2000) for name in ("magic", "satimage", "texture", "twonorm")]
    restarts = "ten restarts", GaussianMixture(3, n_init=10, random_state=0).fit
    grid = partial(by_bic, most=9, kinds=("full", "tied", "diag"))
    for name, model, (peer_name, peer) in [
        ("`PossibilisticGMM(3)`", PossibilisticGMM(3), restarts),
        ("`PossibilisticGMM()`", PossibilisticGMM(), ("BIC, 1 to 6", partial(by_bic, most=6))),
        ("`RobustProjectedGMM(3)`", RobustProjectedGMM(3), restarts),
        ("`RobustProjectedGMM()`", RobustProjectedGMM(), ("BIC, 1 to 9, three types", grid)),
        ("The classifier", Classifier(), ("boosting", HistGradientBoostingClassifier().fit)),
    ]:
        cells, rng = [], np.random.default_rng(0)
        for tables in (3 * small, 2 * medium):
            logs = []
            for X, y in tables:
                rows = rng.permutation(len(y))[rng.integers(20) :]
                data = scale(X[rows]), y[rows]
                times = [once(model.set_params(random_state=0).fit, *data), once(peer, *data)]
                with threadpool_limits(1):
                    logs.append(np.log([*times, once(peer, *data)]))
            ours, both, one = np.exp(np.mean(logs, axis=0))
            cells += [shown(ours), f"{both / ours:.1f} / {one / ours:.1f}"]
        yield name, peer_name, *cells


def features(n):
    """Return the times of `fit` and of each prediction, for tables that take different paths."""
    (X, y), rng = blobs(n, 5, 3, spread=6.0), np.random.default_rng(0)
    holes, skewed = np.where(rng.random(X.shape) < 0.1, np.nan, X), np.exp(X / 2)
    plain = rng.standard_normal(X.shape)
    log = lfilter([0.14], [1, -0.99], plain, axis=0)
    target = X[:, 0] + np.sin(X[:, 1]) + rng.normal(0, np.exp(X[:, 2] / 4))
    gaussian, mixture = PossibilisticGaussian, partial(PossibilisticGMM, random_state=0)
    clusterer = partial(RobustProjectedGMM, random_state=0)
    classifier = partial(Classifier, random_state=0)
    regressor = partial(PossibilisticRegressor, random_state=0)
    alarm = "predict", "explain"
    clustering, classing = ("predict", "transform"), ("predict", "predict_set")
    for name, make, methods, rows, labels in [
        ("`PossibilisticGaussian`", gaussian, alarm, plain, None),
        ("with empty cells", gaussian, alarm, plain + 0 * holes, None),
        ("on a log", gaussian, alarm, log, None),
        ("on one skewed column", gaussian, alarm, skewed[:, :1], None),
        ("`PossibilisticGMM`", mixture, alarm, X, None),
        ("on skewed rows, by cells", mixture, alarm, skewed, None),
        ("`RobustProjectedGMM`", clusterer, clustering, X, None),
        ("with empty cells", clusterer, clustering, holes, None),
        ("The classifier", classifier, classing, X, y),
        ("with empty cells", classifier, classing, holes, y),
        ("`PossibilisticRegressor`", regressor, ("predict", "predict_interval"), X, target),
    ]:
        model = make()
        times = [seconds(model.fit, rows, labels)]
        times += [seconds(getattr(model, method), rows) for method in methods]
        yield name, f"`{methods[1]}`", times, seconds(model.predict, rows[:1])


def many_columns():
    shrunken = "shrunken LDA", LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto").fit
    loop = "BIC, 1 to 6", partial(by_bic, most=6)
    for model, (peer_name, peer), shape in [
        (Classifier(), shrunken, (80, 900, 2)),
        (Classifier(), shrunken, (1200, 120, 80)),
        (RobustProjectedGMM(), loop, (80, 500, 2)),
        (RobustProjectedGMM(), loop, (3000, 57, 4)),
        (PossibilisticGMM(), loop, (80, 500, 2)),
    ]:
        data, (n, d, k) = blobs(*shape, spread=2 * shape[1] ** 0.5), shape
        name = f"`{type(model).__name__}`, {n:,} x {d}, {k} groups"
        line = race(name, peer_name, peer, model.set_params(random_state=0).fit, *data)
        yield *line, f"{peak(model.fit, *data) / 1e6:.0f} MB"


def threads():
    for make, shape in [
        (partial(PossibilisticGMM, 8), (10**6, 5, 8)),
        (partial(PossibilisticGMM, 10), (40_000, 64, 10)),
        (partial(RobustProjectedGMM, 8), (10**6, 5, 8)),
        (Classifier, (10**6, 10, 5)),
    ]:
        (X, y), times = blobs(*shape), []
        for n_jobs in (1, 2):
            model = make(n_jobs=n_jobs, random_state=0)
            times.append([seconds(model.fit, X, y), seconds(model.predict, X)])
        gains = (f"{gain:.1f}" for gain in np.divide(*times))
        yield f"`{type(model).__name__}`, {shape[0]:,} x {shape[1]}", *gains


def peak(call, *args):
    tracemalloc.start()
    call(*args)
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return most


def memory():
    X, y = blobs(5_000_000, 8, 4)
    for model in (
        PossibilisticGaussian(),
        PossibilisticGMM(4),
        RobustProjectedGMM(4),
        Classifier(),
    ):
        peaks = peak(model.fit, X, y), peak(model.predict, X)
        yield f"`{type(model).__name__}`", *(each / X.nbytes for each in peaks)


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
    print_table(["Fit", "Peer", "Small", "Speed-up", "2,000 rows", "Speed-up"], everyday())
    lines = (
        (
            name,
            method,
            *(f"{shown(a)} / {shown(b)}" for a, b in zip(few, many, strict=True)),
            shown(one),
        )
        for (name, method, few, one), (_, _, many, _) in zip(
            features(300), features(10**6), strict=True
        )
    )
    print_table(
        ["300 / 1,000,000 rows", "Other method", "`fit`", "`predict`", "That method", "One row"],
        lines,
    )
    print_table(["Fit", "skposs", "Peer", "Its time", "Speed-up", "Peak memory"], many_columns())
    print_table(["Speed-up from `n_jobs=2`", "`fit`", "`predict`"], threads())
    print_table(["Peak allocation over the input's size", "`fit`", "`predict`"], memory())
    peers = {"gmmx": gmmx_sweep, "pomegranate": pomegranate_sweep}
    peers = {name: sweep for name, sweep in peers.items() if find_spec(name)}
    print_table(
        ["One EM sweep", "skposs, float64", "skposs, float32", *peers], sweeps(peers.values())
    )
