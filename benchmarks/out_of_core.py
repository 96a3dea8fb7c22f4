"""Fit a Dask array that is larger than its workers' memory, on a cluster on this machine."""

import resource
import time

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

from skposs import PossibilisticGMM, RobustProjectedGMM

CHUNKS, CHUNK_ROWS, COLUMNS = 128, 500_000, 8
MEANS = 6 * np.eye(3, COLUMNS)


def chunk(block_id):
    rng = np.random.default_rng(block_id[0])
    return MEANS[rng.integers(3, size=CHUNK_ROWS)] + rng.standard_normal((CHUNK_ROWS, COLUMNS))


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


if __name__ == "__main__":
    options = {"memory_limit": "1GB", "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        X = da.map_blocks(chunk, chunks=((CHUNK_ROWS,) * CHUNKS, (COLUMNS,)), meta=np.empty((0, 0)))
        print(f"{X.shape[0]:,} rows, {X.nbytes / 1e9:.1f} GB; two workers of 1 GB")
        for model in (PossibilisticGMM(3, random_state=0), RobustProjectedGMM(3, random_state=0)):
            start = time.perf_counter()
            found = model.fit(X).means_
            error = np.abs(found[np.argsort(found.argmax(axis=1))] - MEANS).max()
            took = time.perf_counter() - start
            print(f"{type(model).__name__}: {took:.0f} s, largest error in a mean {error:.4f}")
        print("peak MB of the workers:", list(client.run(peak_megabytes).values()))
        print("peak MB of the client:", peak_megabytes())
