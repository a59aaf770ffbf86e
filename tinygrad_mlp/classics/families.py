"""What kind of noise a target has, and the activation that turns a net input into its mean.

As everywhere in the package, v is the net input, y = φ(v) the output and d the target. A
statistician calls these η, μ and y, and calls the inverse of φ the link.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import entr, logit

from ..engine import functions, ops
from ..engine.node import recording, setting
from ..engine.value import Value
from ..nn.activations import linear


def reciprocal(v: Any) -> Any:
    return 1 / v


#: Each link, and the activation that undoes it.
LINKS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "identity": (linear, linear),
    "log": (np.log, functions.exp),
    "logit": (logit, functions.sigmoid),
    "inverse": (reciprocal, reciprocal),
}


def _half_square(v: Any, y: Any, d: Any) -> Any:
    e = d - y
    if isinstance(e, Value):
        e.label = "e"
    return 0.5 * ops.square(e)


#: −log likelihood of one row, constants left out. A family's first link is its default.
ERRORS: dict[str, dict[str, Callable[[Any, Any, Any], Any]]] = {
    "gaussian": {"identity": _half_square, "log": _half_square},
    "binomial": {"logit": lambda v, y, d: d * ops.softplus(-v) + (1 - d) * ops.softplus(v)},
    "poisson": {"log": lambda v, y, d: y - d * v},
    "gamma": {"log": lambda v, y, d: d / y + v, "inverse": lambda v, y, d: d * v - ops.log(v)},
}

#: For each family: the variance at mean y, and the error that is left when y = d.
NOISE: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "gaussian": (np.ones_like, np.zeros_like),
    "binomial": (lambda y: y * (1 - y), lambda d: entr(d) + entr(1 - d)),
    "poisson": (lambda y: y, lambda d: d + entr(d)),
    "gamma": (np.square, lambda d: 1 + np.log(d)),
}


@dataclass(frozen=True)
class Family:
    name: str
    link: str

    @classmethod
    def find(cls, name: str, link: str | None) -> "Family":
        if name not in list(ERRORS):
            raise ValueError(f"There is no family {name!r}. Choose from: {', '.join(ERRORS)}.")
        links = list(ERRORS[name])
        if link is not None and link not in links:
            raise ValueError(
                f"The {name} family takes the link {' or '.join(links)}, not {link!r}."
            )
        return cls(name, link or links[0])

    @property
    def activation(self) -> Callable[[Any], Any]:
        return LINKS[self.link][1]

    @property
    def has_dispersion(self) -> bool:
        """Whether the size of the noise must be estimated, or follows from the mean."""
        return self.name in ("gaussian", "gamma")

    def check(self, d: Any) -> Any:
        wrong, wanted = {
            "gaussian": (d != d, ""),
            "binomial": ((d < 0) | (d > 1), "0 and 1, or shares between them"),
            "poisson": (d < 0, "counts or rates, 0 or more"),
            "gamma": (d <= 0, "greater than 0"),
        }[self.name]
        if wrong.any():
            raise ValueError(
                f"The {self.name} family needs targets that are {wanted}, but row "
                f"{wrong.argmax()} has {d[wrong.argmax()]:g}."
            )
        return d

    def net_input(self, y: Any) -> Any:
        """The link, kept finite at the edge of its range."""
        if self.link in ("log", "logit"):
            y = np.where(y > 0, y, 0.01)
        return LINKS[self.link][0](np.where(y < 1, y, 0.99) if self.link == "logit" else y)

    def mean(self, v: Any) -> Any:
        return LINKS[self.link][1](Value(v)).data

    def variance(self, y: Any) -> Any:
        return np.maximum(NOISE[self.name][0](y), np.finfo(float).tiny)

    def errors(self, v: Value, d: Any) -> tuple[Value, Value]:
        """The output and the error of each row, as a graph."""
        y = self.activation(v)
        y.label = y.label or "y"
        return y, ERRORS[self.name][self.link](v, y, d)

    def least_errors(self, d: Any) -> Any:
        return NOISE[self.name][1](d)

    def deviance(self, v: Any, d: Any, weights: Any = 1.0) -> float:
        """Twice the error beyond that of a perfect fit. For gaussian noise it is Σ (d − y)²."""
        excess = self.errors(Value(v), d)[1].data - self.least_errors(d)
        return max(2 * float(np.sum(weights * excess)), 0.0)

    def null_deviance(self, d: Any, weights: Any = None) -> float:
        """The deviance of predicting the mean target for every row."""
        if np.ptp(d) == 0:
            return 0.0
        v = np.full_like(d, self.net_input(np.average(d, weights=weights)))
        return self.deviance(v, d, 1.0 if weights is None else weights)

    def slopes(self, net_input: Any, d: Any) -> tuple[Any, Any]:
        """For each row, δ = −∂E/∂v and the expected ∂²E/∂v², which is φ′(v)² / variance."""
        with setting(recording, True):
            v = Value(net_input)
            y, errors = self.errors(v, d)
        ones = np.ones_like(d)
        y.backward(ones)
        slope, v.grad = np.array(v.grad), 0.0
        errors.backward(ones)
        return -v.grad, slope * (slope / self.variance(y.data))
