"""Two ways to get a block's squared distances and weighted moments, and the choice between them.

Both treat the components of a whole batch as one flat list of c components. Sums over rows use
`np.dot`: `@` keeps other threads waiting when its result is small, however long it takes.
"""

from functools import cached_property

import numpy as np

from skposs._data.block import Block, lifted_pairs
from skposs._mixture.linalg import diagonals, transposed
from skposs._typing import Array

# Lifting loses about (distance from the origin / spread)**2 * 1e-16; this bounds the square.
LIFTED_CANCELLATION = 1e7
SINGLE_CANCELLATION = 300.0
# A row that weighs less than this in a component is left out of its moments.
NEGLIGIBLE = 1e-9
# Whitened values computed in one product; more would leave the cache.
WHITENED_VALUES = 2**17
# Thinner bands of a whitener skip more zeros but make inefficient products.
BAND_ROWS = 16


class LiftedKernel:
    """One matrix product for all distances and one for all moments. Best for few features."""

    def __init__(self, centers: Array, whiteners: Array):
        self.centers, self.d = centers, centers.shape[1]
        maps, (first, second) = _affine(centers, whiteners), lifted_pairs(self.d)
        forms = transposed(maps) @ maps
        self.coefficients = forms[:, first, second] * np.where(first == second, 1.0, 2.0)

    def distances(self, block: Block) -> Array:
        """Return squared Mahalanobis distances (c, m)."""
        return self.coefficients.astype(block.Z.dtype, copy=False) @ block.lifted

    def accumulate(self, block: Block, weights: Array) -> Array:
        """Return sums that add over blocks, given each row's weights (c, m)."""
        return np.dot(weights, block.lifted.T)

    def from_centered(self, sums: Array) -> Array:
        """Turn sums (c, 1 + d, 1 + d) about the centers into sums like those of `accumulate`."""
        shifts = np.tile(np.eye(1 + self.d), (len(sums), 1, 1))
        shifts[:, 1:, 0] = self.centers
        return (shifts @ sums @ transposed(shifts))[:, *lifted_pairs(self.d)]

    def moments(self, sums: Array) -> tuple[Array, Array, Array]:
        """Turn the total of `accumulate` into total weights, means and covariances."""
        return _central_moments(_unlifted(sums, self.d))


class CenteredKernel:
    """Moments about each component's own center. Best for many features or tight components."""

    def __init__(self, centers: Array):
        self.centers = centers

    def accumulate(self, block: Block, weights: Array) -> Array:
        """Return sums that add over blocks, given each row's weights (c, m)."""
        size, m = block.affine.shape
        sums = np.empty((len(weights), size, size), block.Z.dtype)
        shifts = np.zeros((len(weights), size, 1), sums.dtype)
        shifts[:, 1:, 0] = self.centers
        for out, shift, weight in zip(sums, shifts, weights, strict=True):
            counted = np.flatnonzero(weight > NEGLIGIBLE)
            if 2 * len(counted) < m:
                rows, weight = block.affine.take(counted, axis=1) - shift, weight[counted]
            else:
                rows = block.affine - shift
            rows *= np.sqrt(weight)
            np.dot(rows, rows.T, out=out)
        if block.blur is not None:
            diagonals(sums)[:, 1:] += weights @ np.broadcast_to(block.blur, block.Z.shape).T
        return sums

    def from_centered(self, sums: Array) -> Array:
        """Return sums about the centers as they are."""
        return sums

    def moments(self, sums: Array) -> tuple[Array, Array, Array]:
        """Turn the total of `accumulate` into total weights, means and covariances."""
        mass, shifts, covariances = _central_moments(sums)
        return mass, self.centers + shifts, covariances


class WhitenedKernel(CenteredKernel):
    """A `CenteredKernel` that gets distances by whitening the rows for each component."""

    def __init__(self, centers: Array, whiteners: Array):
        super().__init__(centers)
        self.whiteners = whiteners

    def distances(self, block: Block) -> Array:
        """Return squared Mahalanobis distances (c, m)."""
        m = block.Z.shape[1]
        out = np.zeros((len(self.centers), m), block.Z.dtype)
        for band in self._bands:
            _, height, width = band.shape
            step = max(WHITENED_VALUES // (height * m), 1)
            for start in range(0, len(out), step):
                part = slice(start, start + step)
                white = band[part].reshape(-1, width).astype(out.dtype, copy=False)
                white = white @ block.affine[:width]
                white = white.reshape(-1, height, m)
                out[part] += np.einsum("cdm,cdm->cm", white, white)
        if block.blur is not None:
            out += self._precision_diagonals @ block.blur
        return out

    @cached_property
    def _bands(self) -> list[Array]:
        """Runs of the whiteners' rows, less the zeros to their right: they are triangular."""
        d = self.centers.shape[1]
        height = max(BAND_ROWS, d // 4)
        return [
            _affine(self.centers[:, :end], self.whiteners[:, end - height : end, :end])
            for end in range(height, d + height, height)
        ]

    @cached_property
    def _precision_diagonals(self) -> Array:
        return _sharpness(self.whiteners)


class SingleKernel:
    """Another kernel run in single precision, which is twice as fast. Blocks add up in double."""

    def __init__(self, kernel: LiftedKernel | WhitenedKernel):
        self.kernel, self.moments, self.from_centered = kernel, kernel.moments, kernel.from_centered

    def distances(self, block: Block) -> Array:
        """Return squared Mahalanobis distances (c, m)."""
        return self.kernel.distances(block.single)

    def accumulate(self, block: Block, weights: Array) -> Array:
        """Return sums that add over blocks, given each row's weights (c, m)."""
        return self.kernel.accumulate(block.single, weights).astype(float)


Kernel = LiftedKernel | WhitenedKernel | SingleKernel


def choose_kernel(means: Array, whiteners: Array, rough: bool = False) -> Kernel:
    """Return the fastest kernel that is accurate for means (c, d) and whiteners (c, d, d).

    If `rough`, four or five digits are accurate enough.
    """
    c, d = means.shape
    few = _lifting_pays(c, d)
    cancellation = np.inf
    if few or rough:
        cancellation = (_sharpness(whiteners) * (1 + np.square(means))).max()
    lifted = few and cancellation < LIFTED_CANCELLATION
    kernel = (LiftedKernel if lifted else WhitenedKernel)(means, whiteners)
    return SingleKernel(kernel) if rough and cancellation < SINGLE_CANCELLATION else kernel


def weighted_moments(block: Block, weights: Array) -> tuple[Array, Array]:
    """Return the means (c, d) and covariances (c, d, d) of the rows under each of `weights`."""

    def centered(means: Array, weights: Array) -> tuple[Array, Array]:
        kernel = CenteredKernel(means)
        return kernel.moments(kernel.accumulate(block, weights))[1:]

    if not _lifting_pays(len(weights), d := len(block.Z)):
        return centered(weights @ block.Z.T / weights.sum(axis=1).clip(1e-100)[:, None], weights)
    _, means, covariances = _central_moments(_unlifted(weights @ block.lifted.T, d))
    lost = (np.square(means) > LIFTED_CANCELLATION * diagonals(covariances)).any(axis=1)
    if lost.any():
        means[lost], covariances[lost] = centered(means[lost], weights[lost])
    return means, covariances


def _affine(centers: Array, whiteners: Array) -> Array:
    """Return the maps (c, rows, 1 + d) that take (1, z) to its whitened offsets."""
    return np.concatenate([-(whiteners @ centers[:, :, None]), whiteners], axis=2)


def _sharpness(whiteners: Array) -> Array:
    """Return the diagonals (c, d) of the precisions."""
    return np.einsum("cij,cij->cj", whiteners, whiteners)


def _lifting_pays(n_components: int, d: int) -> bool:
    return d <= min(2 * n_components, 48)


def _unlifted(sums: Array, d: int) -> Array:
    """Turn sums of lifted features (c, size) into sums of (1, z)(1, z)', (c, 1 + d, 1 + d)."""
    first, second = lifted_pairs(d)
    products = np.empty((len(sums), d + 1, d + 1))
    products[:, first, second] = products[:, second, first] = sums
    return products


def _central_moments(products: Array) -> tuple[Array, Array, Array]:
    """Overwrite weighted sums of (1, z)(1, z)'; return total weights, means and covariances."""
    mass = products[:, 0, 0].copy()
    products /= np.maximum(mass, 1e-100)[:, None, None]
    means = products[:, 0, 1:].copy()
    covariances = means[:, :, None] * means[:, None, :]
    np.subtract(products[:, 1:, 1:], covariances, out=covariances)
    # Cover the subtraction's rounding error, so that no variance comes out negative.
    diagonals(covariances)[...] += 1e-14 * means.shape[1] * diagonals(products)[:, 1:]
    return mass, means, covariances
