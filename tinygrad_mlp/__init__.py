"""A small autograd engine that shows its work.

>>> x = Value(2.0)
>>> (x * x).backward()
>>> x.grad
4.0
"""

from . import datasets, losses, nn, optim
from .engine.custom import op
from .engine.functions import (
    abs,
    concatenate,
    cos,
    einsum,
    exp,
    gaussian,
    log,
    log_softmax,
    logsumexp,
    max,
    maximum,
    mean,
    min,
    minimum,
    prod,
    relu,
    reshape,
    sigmoid,
    sin,
    softmax,
    softplus,
    sqrt,
    stack,
    sum,
    tanh,
    transpose,
    where,
)
from .engine.node import no_grad
from .engine.transforms import grad, hessian, jacobian, jvp, value_and_grad
from .engine.value import Value

__version__ = "0.1.0"
