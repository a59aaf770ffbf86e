"""A small autograd engine that shows its work.

>>> x = Value(2.0)
>>> (x * x).backward()
>>> x.grad
4.0
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import datasets, losses, nn, optim
from .engine.custom import op
from .engine.functions import abs as abs
from .engine.functions import (
    concatenate,
    cos,
    einsum,
    exp,
    gaussian,
    log,
    log_softmax,
    logsumexp,
    maximum,
    mean,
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
    tanh,
    transpose,
    where,
)
from .engine.functions import max as max
from .engine.functions import min as min
from .engine.functions import sum as sum
from .engine.node import no_grad
from .engine.transforms import grad, hessian, jacobian, jvp, value_and_grad
from .engine.value import Value

__version__ = "0.1.0"

# `import *` leaves out abs, max, min and sum, which would hide Python's own.
__all__ = [
    "Value", "concatenate", "cos", "datasets", "derive", "draw", "einsum", "examples",
    "exercises", "exp", "explain", "fit", "gaussian", "grad", "gradcheck", "hessian", "jacobian",
    "jvp", "log", "log_softmax", "logsumexp", "losses", "maximum", "mean", "minimum", "nn",
    "no_grad", "op", "optim", "plots", "prod", "relu", "reshape", "schedules", "sigmoid", "sin",
    "softmax", "softplus", "sqrt", "stack", "tanh", "to_numpy", "transpose", "value_and_grad",
    "where",
]  # fmt: skip

# These load on first use, which keeps `import tinygrad_mlp` about as quick as NumPy's import.
_HOMES = {
    "derive": ".equations.derivation",
    "draw": ".pictures.drawing",
    "examples": ".examples",
    "exercises": ".exercises",
    "explain": ".lesson.lesson",
    "fit": ".training.fit",
    "gradcheck": ".checking.gradcheck",
    "plots": ".training.plots",
    "schedules": ".training.schedules",
    "to_numpy": ".compiler.numpy_source",
}

if TYPE_CHECKING:
    from . import examples, exercises
    from .checking.gradcheck import gradcheck
    from .compiler.numpy_source import to_numpy
    from .equations.derivation import derive
    from .lesson.lesson import explain
    from .pictures.drawing import draw
    from .training import plots, schedules
    from .training.fit import fit
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = import_module(_HOMES[name], __name__)
        return getattr(home, name, home)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
