"""Rules that turn gradients into changes of the weights."""

from .adam import Adam
from .base import Optimizer
from .conjugate_gradient import ConjugateGradient
from .quickprop import Quickprop
from .rprop import Rprop
from .sgd import SGD

__all__ = ["SGD", "Adam", "ConjugateGradient", "Optimizer", "Quickprop", "Rprop"]
