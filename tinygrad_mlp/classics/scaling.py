"""Puts inputs on a common scale, so that a model's defaults suit data in any units."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np


@dataclass
class Scaling:
    """z = (x − centre) / spread, column by column."""

    centre: Any
    spread: Any

    @classmethod
    def standard(cls, X: Any, wanted: bool = True) -> Self:
        """To mean 0 and variance 1. If that is not `wanted`, it changes nothing."""
        if not wanted:
            return cls(np.zeros(X.shape[1]), np.ones(X.shape[1]))
        # Measured from the first row, a constant column is exactly 0, with no rounding to magnify.
        offsets = X - X[0]
        mean = np.einsum("ni->i", offsets) / len(X)
        offsets -= mean
        variance = np.einsum("ni,ni->i", offsets, offsets) / len(X)
        if not np.isfinite(variance).all():
            raise ValueError("The data hold numbers too large to square. Rescale them first.")
        return cls(X[0] + mean, np.where(variance > 0, np.sqrt(variance), 1.0))

    def __call__(self, x: Any) -> Any:
        return (x - self.centre) / self.spread

    def undo(self, z: Any) -> Any:
        return z * self.spread + self.centre

    def absorbed(self, W: Any, b: Any) -> tuple[Any, Any]:
        """Weights and biases that do to x what `W` and `b` do to z."""
        return W / self.spread, b - W @ (self.centre / self.spread)


def principal_axes(Z: Any) -> tuple[Any, Any]:
    """For centred rows: the standard deviation along each axis, largest first, and the axes as
    columns. A deviation that is only rounding comes back as 0."""
    if len(Z) < Z.shape[1]:
        _, singular, rows = np.linalg.svd(Z, full_matrices=False)
        squares, axes = singular**2, rows.T
    else:
        squares, axes = (part[..., ::-1] for part in np.linalg.eigh(Z.T @ Z))
    squares = np.where(squares > 1e-15 * len(squares) * squares[0], squares, 0.0)
    return np.sqrt(squares / len(Z)), axes
