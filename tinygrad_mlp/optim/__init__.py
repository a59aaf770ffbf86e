"""Rules that turn gradients into changes of the weights."""

from .base import Optimizer
from .sgd import SGD

__all__ = ["SGD", "Optimizer"]
