"""Puts inputs on a common scale, so that a model's defaults suit data in any units."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ...training.scaling import Scaling


@dataclass
class Rescaling:
    """z = (x − centre) / spread, column by column."""

    centre: Any
    spread: Any

    @classmethod
    def standard(cls, X: Any, wanted: bool = True) -> Self:
        """To mean 0 and variance 1. If that is not `wanted`, it changes nothing."""
        if not wanted:
            return cls(np.zeros(X.shape[1]), np.ones(X.shape[1]))
        columns = Scaling(np.asfortranarray(X))  # which makes its sums down columns quick
        return cls(columns.mean, np.where(columns.spread > 0, columns.spread, 1.0))

    def __call__(self, x: Any) -> Any:
        return (x - self.centre) / self.spread

    def undo(self, z: Any) -> Any:
        return z * self.spread + self.centre

    def absorbed(self, W: Any, b: Any) -> tuple[Any, Any]:
        """Weights and biases that do to x what `W` and `b` do to z."""
        return W / self.spread, b - W @ (self.centre / self.spread)


def check_spans(**spans: Any) -> None:
    """For models that multiply numbers in their own units, where products could overflow."""
    for name, span in spans.items():
        if np.any((span > 1e60) | ((span > 0) & (span < 1e-60))):
            raise ValueError(f"Rescale {name}: a column must span between 1e-60 and 1e60.")
