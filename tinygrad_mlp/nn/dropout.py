"""Dropout (Srivastava et al. 2014)."""

from typing import Any

import numpy as np

from ..engine.operands import operand
from ..engine.raw import dtype_of, shape_of
from .module import Module
from .setup import Seed


class Dropout(Module):
    """While training, silence each entry with probability `p`. After `.eval()`, do nothing.

    The survivors are scaled by 1 / (1 − p), so the average signal is the same in both modes.
    """

    def __init__(self, p: float = 0.5, seed: Seed = None) -> None:
        if not 0 <= p < 1:
            raise ValueError(f"The chance of dropping must be at least 0 and below 1, not {p}.")
        self.p, self.rng = p, np.random.default_rng(seed)

    def forward(self, x: Any) -> Any:
        x = operand(x)
        if not self.training or self.p == 0:
            return x
        kept = self.rng.random(shape_of(x)) >= self.p
        return x * np.asarray(kept / (1 - self.p), dtype_of(x))

    def __repr__(self) -> str:
        return f"Dropout({self.p})"
