"""The one loop that decides how many components a model gets."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Growth stops once this many sizes in a row have failed to beat the best so far.
PATIENCE = 2


def grow(
    first: T,
    enlarged: Callable[[T], T | None],
    cost: Callable[[T], float],
    patience: int = PATIENCE,
) -> list[T]:
    """Return `first` and the ever larger models that follow from it, cheapest first.

    `enlarged` builds the next model from the one before, so that it can start warm, or returns
    None when there is no room for one. Of two models that cost the same, the smaller comes first.
    """
    models, costs = [first], [round(cost(first), 6)]
    while (model := enlarged(models[-1])) is not None:
        models.append(model)
        costs.append(round(cost(model), 6))
        if costs.index(min(costs)) < len(costs) - patience:
            break
    return [models[i] for i in sorted(range(len(costs)), key=costs.__getitem__)]
