"""Gradient descent."""

from collections.abc import Iterable
from typing import Any

from ..engine.value import Value
from .base import Optimizer, setting_in_range


class SGD(Optimizer):
    """Step against the gradient: w ← w − lr · m, where m ← momentum · m + ∂E/∂w + weight_decay · w.

    >>> w = Value(1.0)
    >>> opt = optim.SGD([w], lr=0.25)
    >>> (w * w).backward()
    >>> opt.step()
    >>> w.data
    0.5
    """

    def __init__(
        self,
        parameters: Iterable[Value],
        lr: float = 0.1,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(parameters)
        self.lr = setting_in_range("lr", lr)
        self.momentum = setting_in_range("momentum", momentum, below=1)
        self.weight_decay = setting_in_range("weight_decay", weight_decay)
        self.velocities: list[Any] = [0.0] * len(self.parameters)

    def step(self) -> None:
        """Change every parameter, using the gradients from the last `backward()`."""
        for k, p in enumerate(self.parameters):
            direction = p.grad
            if self.weight_decay:
                direction = direction + self.weight_decay * p.data
            if self.momentum:
                direction = self.velocities[k] = self.momentum * self.velocities[k] + direction
            p.data -= self.lr * direction
