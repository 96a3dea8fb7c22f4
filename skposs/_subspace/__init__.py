"""Finding the clusters and their subspace without labels: starts, then a choice among fits."""
