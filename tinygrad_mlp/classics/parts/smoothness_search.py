"""How hard to penalise each curve of a GAM: the choice that should predict new rows best."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize

from .families import Family
from .irls import Solution, irls
from .least_squares import gcv
from .linear_algebra import inverse


@dataclass
class Smoothness:
    """The search over log λ. `roughness[j, k]` is what weight k costs curve j, per unit of λ_j."""

    X: Any
    d: Any
    family: Family
    roughness: Any
    df_cost: float
    max_iter: int

    def score(self, deviance: float, edf: float) -> float:
        """GCV. Where the size of the noise is known it takes the form UBRE, here with 1 added."""
        n, spent = len(self.d), self.df_cost * edf
        return float(
            gcv(deviance, spent, n) if self.family.has_dispersion else (deviance + 2 * spent) / n
        )

    def solve(self, log_lambda: Any, w: Any) -> tuple[Solution, float]:
        penalty = np.diag(np.exp(log_lambda) @ self.roughness)
        found = irls(self.X, self.d, self.family, penalty, w, self.max_iter)
        return found, self.score(found.deviance, found.freedom.sum())

    def search(self) -> tuple[Solution, Any, list[float]]:
        """The best fit, its λs, and the score after each round.

        A round finds the best λs for a quadratic model of the deviance, which is exact for
        gaussian noise. It moves towards them only as far as the true score improves.
        """
        w = np.eye(self.X.shape[1])[0] * self.family.start(self.d)
        information = self.family.information(self.X @ w).sum()
        costs = [row[row > 0] if row.any() else np.ones(1) for row in self.roughness]
        # From a curve that keeps every wiggle to one that is straight, to within rounding.
        bounds = np.log([[1e-5 / c.max(), 1e7 / c.min()] for c in costs]).reshape(-1, 2)
        bounds += np.log(information)
        log_lambda = bounds[:, 1] - np.log(1e8)  # a gentle curve, of about 3 degrees of freedom
        best, score = self.solve(log_lambda, w)
        history = [score]
        while len(history) <= self.max_iter and self.roughness.any() and 0 < score < np.inf:
            if best.stopped_because != "converged":
                break
            move = self.propose(best, log_lambda, bounds) - log_lambda
            for size in 1, 1 / 2, 1 / 4, 1 / 8:
                trial, trial_score = self.solve(log_lambda + size * move, best.w)
                if trial_score < score and trial.stopped_because == "converged":
                    best, score, log_lambda = trial, trial_score, log_lambda + size * move
                    break
            history.append(score)
            if score > history[-2] * (1 - 1e-6) or self.family.link == "identity":
                break
        return best, np.exp(log_lambda), history

    def propose(self, at: Solution, log_lambda: Any, bounds: Any) -> Any:
        downhill = self.family.delta(self.X @ at.w, self.d) @ self.X
        descend = partial(
            minimize,
            self.quadratic_model,
            args=(at, downhill),
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options={"ftol": 1e-9, "gtol": 1e-4},
        )
        # The score is flat where a curve is all but straight, or all but free. A descent that
        # lands there stays there, so try again from just inside.
        first = descend(log_lambda)
        second = descend(np.clip(first.x, *(bounds + np.log([1e6, 1e-7])).T))
        return first.x if first.fun <= second.fun else second.x

    def quadratic_model(self, log_lambda: Any, at: Solution, downhill: Any) -> tuple[float, Any]:
        """n log(score) if the curvature stayed as it is, and its gradient by log λ (Wood 2004)."""
        n, shares = len(self.d), np.exp(log_lambda)[:, None] * self.roughness
        penalty = shares.sum(axis=0)
        A = inverse(at.information + np.diag(penalty))
        step = A @ (downhill - penalty * at.w)
        w = at.w + step
        deviance = at.deviance + step @ (at.information @ step - 2 * downhill)
        deviance = max(deviance, 1e-12 * at.deviance, 1e-200)
        edf = len(w) - np.diag(A) @ penalty
        deviance_slopes = shares @ (2 * w * (A @ (penalty * w)))
        spent_slopes = self.df_cost * shares @ (A**2 @ penalty - np.diag(A))
        if self.family.has_dispersion:
            spare = max(n - self.df_cost * edf, 1e-3)
            slopes = deviance_slopes / deviance + 2 * spent_slopes / spare
            return n * np.log(deviance / at.deviance / spare**2 * n**2), n * slopes
        total = deviance + 2 * self.df_cost * edf
        return n * np.log(total / n), n * (deviance_slopes + 2 * spent_slopes) / total
