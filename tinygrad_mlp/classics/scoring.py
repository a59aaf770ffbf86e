"""Fisher scoring: Newton's method for one neuron, with the curvature replaced by its mean.

    Δw = (Xᵀ C X + P)⁻¹ (Xᵀ δ − P w)

The engine supplies δ = −∂E/∂v and the curvature C of each row. P is a penalty on the weights.
Each step solves a weighted least-squares problem, hence the other name, IRLS.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .families import Family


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


def inverse(matrix: Any) -> Any:
    """The nudge, at the level of rounding, keeps this finite where rows have lost all weight."""
    return np.linalg.inv(matrix + np.diag(1e-15 * np.diag(matrix) + 1e-300))


@np.errstate(all="ignore")  # a step too far overflows, and is then halved
def fisher_scoring(
    X: Any, d: Any, family: Family, penalty: Any, w: Any, max_iter: int, weights: Any = 1.0
) -> Solution:
    """Minimise deviance + wᵀPw, from the given `w`."""

    def objective(w: Any) -> float:
        return family.deviance(X @ w, d, weights) + float(w @ penalty @ w)

    history, now, stopped_because = [], objective(w), "max_iter"
    floor = 1e-6 * now if family.has_dispersion else float(np.mean(weights))
    rounding = 1e-14 * np.sum(weights * abs(family.least_errors(d)))
    for _ in range(max_iter):
        v = X @ w
        delta, curvature = family.slopes(v, d)
        weighted = X * np.sqrt(weights * curvature)[:, None]
        information = weighted.T @ weighted
        covariance = inverse(information + penalty)
        downhill = (weights * delta) @ X - penalty @ w
        step = covariance @ downhill
        for size in 0.5 ** np.arange(60):
            if (after := objective(w + size * step)) <= now * (1 + 1e-14) + rounding:
                w, now = w + size * step, after
                break
        history.append(now)
        reach = np.abs(X @ step).max()
        if step @ downhill <= 1e-13 * (now + floor) or reach <= 1e-13 * np.abs(v).max():
            # With nothing left to gain, a long step can only be chasing an output of 0 or 1.
            runs_away = family.link in ("log", "logit") and reach > 0.5
            stopped_because = "separated" if runs_away else "converged"
            break
    deviance = family.deviance(X @ w, d, weights)
    return Solution(w, deviance, information, covariance, history, stopped_because)


def triangle(X: Any) -> Any:
    """The R of X = QR. Its few rows give the columns the lengths and angles they have in X."""
    return np.linalg.qr(X, mode="r")


def independent_columns(X: Any, least: Any) -> list[int]:
    """Left to right, each column that lies further than `least` from the span of those kept."""
    rest, kept = triangle(X), []
    for j, threshold in enumerate(np.broadcast_to(least, X.shape[1])):
        distance = np.linalg.norm(rest[:, j])
        if distance > threshold and len(kept) < len(rest):
            kept.append(j)
            unit = rest[:, j] / distance
            rest[:, j:] -= np.outer(unit, unit @ rest[:, j:])
    return kept


def whitening(X: Any, weights: Any, decay: float = 0.0, tol: float = 1e-10) -> tuple[Any, Any]:
    """The centre and matrix that make (X − centre) @ matrix uncorrelated, with variance 1.

    A column's row of the matrix is 0 if, to within `tol`, it follows from those before it.
    With `decay` added to each variance, no column does.
    """
    centre = np.average(X, axis=0, weights=weights)
    rows = np.where(np.ptp(X, axis=0), X - centre, 0) * np.sqrt(weights / weights.sum())[:, None]
    if decay:
        rows = np.vstack([rows, np.sqrt(decay) * np.eye(len(centre))])
    R = triangle(rows)
    rounding = tol * np.linalg.norm(R, axis=0) + 1e-13 * abs(centre)
    kept = independent_columns(R, 0.0 if decay else rounding)
    matrix = np.zeros((len(centre), len(kept)))
    matrix[kept] = np.linalg.inv(triangle(R[:, kept]))
    return centre, matrix
