"""The structures that the user's parameters leave open."""

from dataclasses import dataclass, replace
from typing import Literal

from skposs._mixture.m_step import Structure

COVARIANCE_TYPES = ("tied", "full", "diag")
# Clusters are tried in full, and in subspaces up to these sizes: with a covariance each, and tied.
MOST_FREE_DIRECTIONS, MOST_TIED_DIRECTIONS = 6, 18
# Made-up rows, in units of size + 2, that keep a cluster from collapsing on a few real ones.
POOLING = 1.0


@dataclass(frozen=True)
class Family:
    """`n_directions`, `covariance_type` and `noise`, as the estimators take them."""

    n_directions: int | Literal["auto"] | None
    covariance_type: str
    noise: bool
    scarce: bool = False  # too few rows for BIC ever to afford a full covariance for each cluster
    principal: bool = False  # the columns are principal components, whose scales say something

    @property
    def base(self) -> Structure:
        """What all members share."""
        return Structure(pooling=POOLING, student=self.noise, n_noise=int(self.noise))

    @property
    def fixed_size(self) -> int | None:
        """The subspace's size, if the user gave one."""
        return self.n_directions if isinstance(self.n_directions, int) else None

    def scouts(self, base: Structure) -> list[Structure]:
        """Return the one or two members that every start is tried with."""
        types = self.types(("tied", "full"))
        return [replace(base, covariance_type=kind, n_directions=self.fixed_size) for kind in types]

    def members(self, base: Structure, n_clusters: int, n_features: int) -> list[Structure]:
        """Return every member, as a variation of `base`; of each type, the widest comes first."""
        d = base.n_relevant(n_features)
        members = []
        for kind in self.types():
            sizes = [self.fixed_size]
            if self.n_directions == "auto":
                largest = min(n_clusters, MOST_FREE_DIRECTIONS)
                if kind == "tied":
                    largest = min(n_clusters - 2, MOST_TIED_DIRECTIONS)
                sizes = [None, *range(min(largest, d - 1) if n_clusters > 1 else 0, 0, -1)]
            if kind == "diag" and self.covariance_type == "auto":
                # Within a subspace "diagonal" depends on the axes, which need not settle.
                sizes = [size for size in sizes if size is None]
            members += [replace(base, covariance_type=kind, n_directions=size) for size in sizes]
        return members

    def without_correlations(
        self, member: Structure, n_clusters: int, n_features: int
    ) -> Structure:
        """Return `member` for columns that are uncorrelated overall, if it has a subspace."""
        size = subspace_size(member, n_clusters, n_features)
        if self.n_directions is None or size == member.n_relevant(n_features):
            return member
        return replace(member, n_directions=size, uncorrelated=True)

    def types(self, choices: tuple[str, ...] = COVARIANCE_TYPES) -> list[str]:
        """Return the covariance types left open among `choices`, or the one that was fixed."""
        if self.covariance_type != "auto":
            return [self.covariance_type]
        return [kind for kind in choices if kind != "full" or not self.scarce]


def subspace_size(structure: Structure, n_clusters: int, n_features: int) -> int:
    """Return the number of directions in which the clusters of this structure can differ."""
    d = structure.n_relevant(n_features)
    if structure.covariance_type == "tied" or n_clusters == 1:
        d = min(d, max(n_clusters - 1, 1))
    return min(structure.n_directions or d, d)
