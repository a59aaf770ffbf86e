"""What the statistical models share: checked inputs, column names, and printing."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from ..engine.value import Value
from ..nn import Neuron
from ..nn.activations import linear
from ..nn.layers import fire
from ..text import printable, rounded
from .families import Family
from .scoring import Solution


class CollinearityWarning(UserWarning):
    """A column is constant, or follows from the others, so its effect cannot be measured."""


class SeparationWarning(ConvergenceWarning):
    """The likelihood has no maximum: some weights grow for as long as fitting goes on."""


class ExtrapolationWarning(UserWarning):
    """A curve was asked about inputs far from those it was fitted to."""


class Regression(RegressorMixin, BaseEstimator):
    def summary(self) -> str:
        raise NotImplementedError

    def __str__(self) -> str:
        return self.summary() if self.__sklearn_is_fitted__() else repr(self)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "intercept_")

    def _training_data(self, X: Any, y: Any) -> tuple[Any, Any]:
        self.__dict__.pop("intercept_", None)  # a fit that fails leaves no half-new model behind
        name = getattr(y, "name", None)
        X, d = self._rows(X, y, reset=True, ensure_min_samples=2)
        self._target = printable(name) if isinstance(name, str) else "y"
        self._low, self._high = X.min(axis=0), X.max(axis=0)
        for what, span in ("X", self._high - self._low), ("y", np.ptp(d, keepdims=True)):
            if np.any((span > 1e60) | ((span > 0) & (span < 1e-60))):
                raise ValueError(f"Rescale {what}: a column must span between 1e-60 and 1e60.")
        return X, d

    def _rows(self, X: Any, y: Any, reset: bool = False, **options: Any) -> tuple[Any, Any]:
        if not reset:
            check_is_fitted(self)
        X, y = validate_data(self, X, y, reset=reset, dtype=np.float64, **options)
        try:
            d = y.astype(np.float64)
        except ValueError:
            raise ValueError(
                f"Targets must be numbers, not labels such as {str(y[0])!r}. For two classes, "
                f"pass y == {str(y[0])!r}."
            ) from None
        if not np.isfinite(d).all():
            raise ValueError(f"The target in row {np.isfinite(d).argmin()} is missing or infinite.")
        return X, d

    def _batch_or_sample(self, X: Any, y: Any) -> tuple[Any, Any]:
        if np.ndim(X) != 1 or np.ndim(y):
            return self._rows(X, y)
        return self._rows(X.to_frame().T if hasattr(X, "to_frame") else [X], [y])

    def _inputs(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=np.float64)

    @property
    def _names(self) -> list[str]:
        numbered = (f"x{j}" for j in range(self.n_features_in_))
        return [printable(name) for name in getattr(self, "feature_names_in_", numbered)]

    def _column(self, feature: int | str) -> int:
        if feature in self._names:
            return self._names.index(str(feature))
        if feature in range(self.n_features_in_):
            return int(feature)
        raise ValueError(f"There is no column {feature!r}. Choose from: {', '.join(self._names)}.")

    def _warn_if_far(self, X: Any, used: Iterable[int]) -> None:
        """Held-out rows often fall a little outside the range, so only far ones are reported."""
        margin = (self._high - self._low) / 2
        far = (self._low - margin > X) | (self._high + margin < X)
        for j in used:
            if far[:, j].any():
                warnings.warn(
                    f"{self._names[j]} = {X[far[:, j].argmax(), j]:g} is far outside the training "
                    f"range, {self._low[j]:g} to {self._high[j]:g}. No data supports the "
                    "prediction there.",
                    ExtrapolationWarning,
                    stacklevel=3,
                )
                return


class Generalised(Regression):
    """A model that ends in one neuron, whose activation and error come from a family."""

    family: str
    link: str | None
    max_iter: int
    _family: Family

    def _net_input(self, X: Any) -> Any:
        raise NotImplementedError

    def _mean(self, X: Any) -> Any:
        v = self._net_input(X)
        if self._family.link == "inverse" and np.any(v <= 0):
            raise ValueError(
                f"The inverse link gives row {np.argmax(v <= 0)} a mean that is not positive. "
                'link="log" cannot do that.'
            )
        return self._family.mean(v)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the deviance explained. For the gaussian family that is R²."""
        X, d = self._rows(X, y)
        weights = _check_sample_weight(sample_weight, X, ensure_non_negative=True)
        deviance = self._family.deviance(self._net_input(X), self._family.check(d), weights)
        return explained(deviance, self._family.null_deviance(d, weights))

    def _error(self, neuron: Neuron, inputs: Any, d: Any, weights: Any = None) -> Value:
        v = fire(neuron.w, inputs, neuron.b, linear)
        errors = self._family.shown_errors(v, self._family.check(d))
        E: Value = (errors if weights is None else weights * errors).sum()
        return E

    def _neuron(self, w: Any, b: float) -> Neuron:
        neuron: Any = Neuron(len(w), self._family.activation, seed=0)
        neuron.w.data, neuron.b.data = w, b
        return neuron  # type: ignore[no-any-return]

    def _record(self, solution: Solution, v: Any, d: Any, weights: Any, cure: str) -> None:
        """Keep the measures of fit, and say so if they cannot be trusted."""
        family, y = self._family, self._family.mean(v)
        self.deviance_, self.null_deviance_ = solution.deviance, family.null_deviance(d, weights)
        self.deviance_explained_ = explained(self.deviance_, self.null_deviance_)
        self.edf_ = float(solution.freedom.sum())
        self.dispersion_, spare = 1.0, weights.sum() - self.edf_
        if family.has_dispersion:
            pearson = float(weights @ ((d - y) ** 2 / family.variance(y)))
            self.dispersion_ = pearson / spare if spare > 1e-6 else np.nan
        self.converged_ = solution.stopped_because == "converged"
        if solution.stopped_because == "separated":
            edge = "0 or 1" if family.name == "binomial" else "0"
            warnings.warn(
                f"Separation: the inputs predict some targets of {edge} perfectly, so the best "
                f"weights are infinite. Their sizes here are arbitrary, and they have no standard "
                f"errors. {cure}",
                SeparationWarning,
                stacklevel=3,
            )
        elif not self.converged_:
            steps = len(solution.history)
            cure = "Raise max_iter." if steps == self.max_iter else "No step lowers the error."
            warnings.warn(
                f"The fit had not converged after {steps} steps. {cure}",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _warn_of_collinearity(self, kept: Sequence[int], outcome: str) -> None:
        if dropped := [name for j, name in enumerate(self._names) if j not in kept]:
            warnings.warn(
                f"Constant, or a linear combination of earlier columns: {', '.join(dropped)}. "
                + outcome,
                CollinearityWarning,
                stacklevel=3,
            )

    def _heading(self) -> str:
        return (
            f"{type(self).__name__} of {self._target}: {self._family.name} family, "
            f"{self._family.link} link{'' if self.converged_ else ', NOT CONVERGED'}\n"
            f"deviance {self.deviance_:.6g}, {self.deviance_explained_:.1%} explained, "
            f"{self.edf_:.3g} degrees of freedom, dispersion {self.dispersion_:.4g}"
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian" or self.link == "log"
        return tags


def explained(deviance: float, null_deviance: float) -> float:
    """As in scikit-learn's R², constant targets score 1 if they are met, and otherwise 0."""
    return 1 - deviance / null_deviance if null_deviance else float(deviance < 1e-12)


def gcv(error: Any, parameters: Any, n: int) -> Any:
    """Generalised cross-validation: the mean error, inflated for the parameters spent on it."""
    spare = np.maximum(n - parameters, 1e-9)
    return np.where(parameters < n - 1e-6, n * error / spare**2, np.inf)


def table(heading: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Rows of a name and then numbers, in aligned columns."""
    cells = [heading, *([name, *(rounded(x, 6) for x in rest)] for name, *rest in rows)]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in cells
    )
