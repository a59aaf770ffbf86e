"""Standardising columns, and moving that into a trained layer."""

from typing import Any

import numpy as np


class Scaling:
    """Gives each column mean 0 and spread 1. A constant column becomes 0."""

    def __init__(self, x: Any) -> None:
        size = np.abs(x).max(0)
        size = np.where(size > 0, size, 1.0)  # so that the squares neither overflow nor vanish
        shrunk = x / size
        self.mean, self.spread = size * shrunk.mean(0), size * shrunk.std(0)
        self._divisor = np.where(self.spread > 0, self.spread, np.inf)

    def __call__(self, x: Any) -> Any:
        return (x - self.mean) / self._divisor

    def fold_into(self, first: Any) -> None:
        """Change a layer that takes scaled inputs into one that takes them as they are."""
        first.W.data /= self._divisor
        first.b.data -= first.W.data @ self.mean

    def undo_in(self, last: Any) -> None:
        """Change a linear layer that gives scaled outputs into one that gives the units."""
        last.W.data *= np.reshape(self.spread, (-1, 1))
        last.b.data = last.b.data * self.spread + self.mean
