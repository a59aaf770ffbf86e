"""What each operation computes, and its local slopes.

Every derivative in the package is built from rules like the ones in this table. A rule is
ordinary arithmetic, so it runs on floats, on arrays, and on `Value`s, where it builds more graph.
"""
# mypy: disable-error-code="has-type"

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from .node import Op
from .raw import has_nan

Slope = Callable[..., Any]


class Elementwise(Op):
    """An op that treats every entry alike, such as `+` or `tanh`.

    `slopes[i](y, *inputs)` is ∂y/∂input_i, where y is the output. `None` means that no gradient
    flows to that input. The function comes twice only because `math` is far quicker on one
    number than NumPy is. `gates` lists the inputs that the op ignores wherever their slope is 0.
    """

    table: ClassVar[dict[str, "Elementwise"]] = {}

    def __init__(
        self,
        name: str,
        on_floats: Callable[..., float],
        on_arrays: Callable[..., Any],
        *slopes: Slope | None,
        gates: Sequence[int] = (),
    ) -> None:
        self.name, self.slopes, self.gates = name, slopes, gates
        self.on_floats, self.on_arrays = on_floats, on_arrays
        self.table[name] = self

    def forward(self, *xs: Any) -> Any:
        for x in xs:
            if type(x) is np.ndarray:
                return self.on_arrays(*xs)
        try:
            return self.on_floats(*xs)
        except (ArithmeticError, ValueError):
            return self.on_arrays(*xs)  # Python refuses 1/0 and log(0); NumPy follows IEEE

    def __reduce__(self) -> str:
        return self.name


# fmt: off
add = Elementwise("add", operator.add, np.add,      lambda y, a, b: 1.0,   lambda y, a, b: 1.0)
sub = Elementwise("sub", operator.sub, np.subtract, lambda y, a, b: 1.0,   lambda y, a, b: -1.0)
mul = Elementwise("mul", operator.mul, np.multiply, lambda y, a, b: b,     lambda y, a, b: a)
div = Elementwise("div", operator.truediv, np.divide,
                  lambda y, a, b: div(1.0, b), lambda y, a, b: -div(y, b))
pow = Elementwise("pow", math.pow, np.power,
                  lambda y, a, b: chain(b, pow(a, b - 1)), lambda y, a, b: chain(y, log(a)))

neg  = Elementwise("neg",  operator.neg, np.negative, lambda y, x: -1.0)
abs  = Elementwise("abs",  math.fabs, np.abs,  lambda y, x: sign(x))
exp  = Elementwise("exp",  math.exp,  np.exp,  lambda y, x: y)
log  = Elementwise("log",  math.log,  np.log,  lambda y, x: div(1.0, x))
sqrt = Elementwise("sqrt", math.sqrt, np.sqrt, lambda y, x: div(0.5, y))
square = Elementwise("square", lambda x: x * x, np.square, lambda y, x: 2 * x)
sin  = Elementwise("sin",  math.sin,  np.sin,  lambda y, x: cos(x))
cos  = Elementwise("cos",  math.cos,  np.cos,  lambda y, x: -sin(x))

# Activations are single ops, so that pictures and equations can show φ′.
tanh     = Elementwise("tanh", math.tanh, np.tanh,
                       lambda y, x: 1 - y * y)
sigmoid  = Elementwise("sigmoid", lambda x: 1 / (1 + math.exp(-x)), lambda x: 1 / (1 + np.exp(-x)),
                       lambda y, x: y * (1 - y))
relu     = Elementwise("relu", lambda x: 0.0 if x <= 0 else x, lambda x: np.maximum(x, 0.0),
                       lambda y, x: x > 0, gates=[0])
softplus = Elementwise("softplus", lambda x: math.log1p(math.exp(x)), lambda x: np.logaddexp(0, x),
                       lambda y, x: sigmoid(x))
gaussian = Elementwise("gaussian", lambda x: math.exp(-x * x), lambda x: np.exp(-x * x),
                       lambda y, x: -2 * x * y)

# Choices pass the gradient to the input they chose. A tie shares it.
where   = Elementwise("where", lambda c, a, b: a if c else b, np.where,
                      None, lambda y, c, a, b: c != 0, lambda y, c, a, b: c == 0, gates=[1, 2])
maximum = Elementwise("maximum", lambda a, b: a if a > b or a != a else b, np.maximum,
                      lambda y, a, b: _wins(a, b), lambda y, a, b: _wins(b, a), gates=[0, 1])
minimum = Elementwise("minimum", lambda a, b: a if a < b or a != a else b, np.minimum,
                      lambda y, a, b: _wins(b, a), lambda y, a, b: _wins(a, b), gates=[0, 1])

# Comparisons are flat wherever they have a slope at all.
lt   = Elementwise("lt", lambda a, b: float(a < b),  np.less,          None, None)
le   = Elementwise("le", lambda a, b: float(a <= b), np.less_equal,    None, None)
gt   = Elementwise("gt", lambda a, b: float(a > b),  np.greater,       None, None)
ge   = Elementwise("ge", lambda a, b: float(a >= b), np.greater_equal, None, None)
eq   = Elementwise("eq", lambda a, b: float(a == b), np.equal,         None, None)
ne   = Elementwise("ne", lambda a, b: float(a != b), np.not_equal,     None, None)
sign = Elementwise("sign", lambda x: float(np.sign(x)), np.sign, None)
COMPARISONS = (lt, le, gt, ge, eq, ne)

identity = Elementwise("identity", operator.pos, np.positive, lambda y, x: 1.0)
# fmt: on


def _wins(a: Any, b: Any) -> Any:
    return (a > b) + 0.5 * (a == b)


def _chain(g: Any, slope: Any) -> Any:
    """g · slope, except that 0 · ∞ and 0 · nan are 0: what has no effect gets no blame."""
    product = g * slope
    return np.where(g == 0, 0.0, product) if has_nan(product) else product


chain = Elementwise("chain", _chain, _chain, lambda y, g, s: s, lambda y, g, s: g, gates=[1])
