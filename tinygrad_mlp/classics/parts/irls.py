"""Newton's method for one neuron: iteratively reweighted least squares.

    Δw = (Xᵀ C X + P)⁻¹ (Xᵀ δ − P w)

The engine supplies δ = −∂E/∂v and the curvature C = ∂²E/∂v² of each row. P is a penalty on the
weights. Each step solves a weighted least-squares problem, hence the name IRLS. With a canonical
link it is also Fisher scoring. With another, Fisher's mean curvature would converge slowly, so it
serves only for the standard errors.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...engine.value import Value
from .families import Family
from .linear_algebra import inverse


@dataclass
class Solution:
    w: Any
    deviance: float
    information: Any  # Xᵀ C X
    covariance: Any  # (Xᵀ C X + P)⁻¹, for noise of dispersion 1
    history: list[float]
    stopped_because: str  # "converged", "separated" or "max_iter"

    @property
    def freedom(self) -> Any:
        """The share of a degree of freedom that the penalty leaves to each weight."""
        return np.sum(self.covariance * self.information, axis=1)


@np.errstate(all="ignore")  # a step too far overflows, and is then halved
def irls(
    X: Any, d: Any, family: Family, penalty: Any, w: Any, max_iter: int, weights: Any = 1.0
) -> Solution:
    """Minimise deviance + wᵀPw, from the given `w`."""

    least, weights = family.least_errors(d), weights * np.ones_like(d)

    def forward(w: Any) -> tuple[Value, Value, float, float]:
        v, errors = family.graph(X @ w, d)
        deviance = max(2 * float(weights @ (errors.data - least)), 0.0)
        return v, errors, deviance, deviance + float(w @ penalty @ w)

    def gram(curvature: Any) -> Any:
        weighted = X * np.sqrt(weights * curvature)[:, None]
        return weighted.T @ weighted

    v, errors, deviance, now = forward(w)
    history, stopped_because = [], "max_iter"
    floor = 1e-6 * now if family.has_dispersion else float(weights @ d / len(d) or weights.mean())
    for _ in range(max_iter):
        errors.backward(weights)
        downhill, net_input = -v.grad @ X - penalty @ w, v.data
        information = gram(family.curvature(net_input, d))
        covariance = inverse(information + penalty)
        step, rounding = covariance @ downhill, 1e-14 * (now + weights @ abs(errors.data))
        for halvings in range(60):
            trial = forward(moved := w + step / 2**halvings)
            if trial[-1] <= now + rounding:
                break
        else:
            break  # no step leads downhill
        w, (v, errors, deviance, now) = moved, trial
        history.append(now)
        reach = np.abs(X @ step).max()
        if step @ downhill <= 1e-13 * (now + floor) or reach <= 1e-13 * np.abs(net_input).max():
            # With nothing left to gain, a long step can only be chasing an output of 0 or 1.
            # So can a weight that has lost all its curvature.
            flat = np.max(np.diag(covariance) * np.diag(information)) > 1e13
            runs_away = family.link in ("log", "logit") and (reach > 0.5 or flat)
            stopped_because = "separated" if runs_away else "converged"
            break
    if not family.is_canonical:
        information = gram(family.information(v.data))
        covariance = inverse(information + penalty)
    return Solution(w, deviance, information, covariance, history, stopped_because)
