"""What the neural models share: reading data, choosing a class, and the usual plots."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import nn
from ..engine.node import no_grad
from ..engine.value import Value
from ..extras import new_axes
from ..training.plots import COLOURS, decision_boundary
from ..training.task import ROWS_AT_ONCE


def literal(text: Any) -> str:
    """A user's text, which matplotlib must not read as mathematics."""
    return (f"{text:g}" if isinstance(text, float) else str(text)).replace("$", r"\$")


def pieces(X: Any) -> list[Any]:
    return np.split(X, range(ROWS_AT_ONCE, len(X), ROWS_AT_ONCE))


def warn_unfinished(message: str) -> None:
    warnings.warn(message, ConvergenceWarning, stacklevel=3)


class Model(BaseEstimator):
    #: What `history_` counts along, and what it holds.
    _history_axes = ("epoch", "error")
    _history_starts_at = 1
    history_: list[Any]

    def _rows(self, X: Any) -> Any:
        """`X` as an array, checked against what `fit` saw."""
        check_is_fitted(self)
        return validate_data(self, X, dtype=float, order="C", reset=False)

    def _input_name(self, i: int) -> str:
        names = getattr(self, "feature_names_in_", None)
        return f"$x_{{{i + 1}}}$" if names is None else literal(names[i])

    def _plot_history(self, ax: Any) -> Any:
        check_is_fitted(self)
        ax, history = ax or new_axes(), self.history_
        style = "o-" if len(history) <= 40 else "-"
        ax.plot(
            np.arange(len(history)) + self._history_starts_at,
            history,
            style,
            color=COLOURS[0],
            markersize=4,
        )
        ax.set(xlabel=self._history_axes[0], ylabel=self._history_axes[1])
        ax.locator_params("x", integer=True, min_n_ticks=1)
        if isinstance(history[0], int):
            ax.locator_params("y", integer=True)
            ax.set_ylim(bottom=-0.03 * max(history))
        ax.grid(alpha=0.3)
        return ax


class Supervised(Model):
    """A model whose `net_` takes rows in their own units."""

    net_: nn.Module

    def _targets(self, y: Any) -> Any:
        """What the output units should give: a row for each sample."""
        raise NotImplementedError

    def _paired(self, X: Any, y: Any) -> Any:
        if y is None or np.size(y) != len(X):
            raise ValueError(f"Give y as well, with a target for each of the {len(X):,} rows.")
        return self._targets(np.asarray(y))

    def _error(self, x: Any, d: Any) -> Value:
        raise NotImplementedError

    @no_grad()
    def _outputs(self, X: Any) -> Any:
        return np.concatenate([self.net_(piece).data for piece in pieces(self._rows(X))])

    def loss(self, X: Any, y: Any) -> Value:
        """The error of `net_` on some rows, or on one sample, for `tg.derive` and `tg.draw`."""
        check_is_fitted(self)
        if np.ndim(X) == 1:
            row = X.to_frame().T if hasattr(X, "to_frame") else [X]
            x, d = self._rows(row)[0], self._targets(np.asarray([y]))[0]
        else:
            x, d = self._rows(X), self._paired(X, y)
        return self._error(x, d)


class Classifier(ClassifierMixin, Supervised):
    """Two classes share one output unit, whose sign decides. More have a unit each."""

    def _start(self, X: Any, y: Any) -> tuple[Any, Any]:
        X, y = validate_data(self, X, y, dtype=float, order="C")
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        return X, self._targets(y)

    def _targets(self, y: Any) -> Any:
        """+1 for a unit's own class, and −1 for the others."""
        is_class = y.reshape(-1, 1) == self.classes_
        if np.count_nonzero(is_class) < y.size:
            stranger = y.ravel().tolist()[is_class.any(axis=1).argmin()]
            raise ValueError(f"{stranger!r} is not one of the classes {self.classes_.tolist()}.")
        return np.where(is_class if len(self.classes_) > 2 else is_class[:, -1:], 1.0, -1.0)

    def decision_function(self, X: Any) -> Any:
        """Each output unit's net input. With two classes, above 0 means `classes_[1]`."""
        v = self._outputs(X)
        return v if len(self.classes_) > 2 else v.ravel()

    def predict(self, X: Any) -> Any:
        v = self.decision_function(X)
        return self.classes_[v.argmax(axis=1) if v.ndim > 1 else np.where(v > 0, -1, 0)]

    def plot(self, X: Any = None, y: Any = None, ax: Any = None) -> Any:
        """The samples on each class's region. With other than two inputs, how far each sample
        is on the right side. Without data, the history."""
        if X is None:
            return self._plot_history(ax)
        rows, D = self._rows(X), self._paired(X, y)
        numbers, names = np.searchsorted(self.classes_, np.ravel(y)), self.classes_
        if rows.shape[1] != 2:
            return _plot_margins(self._outputs(X).reshape(D.shape), D, numbers, names, ax)
        ax = decision_boundary(self.net_, rows, numbers, threshold=0.0, ax=ax)
        for text in ax.get_legend().get_texts():
            text.set_text(literal(names[int(text.get_text())]))
        ax.set(xlabel=self._input_name(0), ylabel=self._input_name(1))
        return ax


def _plot_margins(v: Any, D: Any, numbers: Any, names: Any, ax: Any) -> Any:
    if D.shape[1] == 1:
        margins = (D * v).ravel()
    else:
        margins = v[D > 0] - np.where(D > 0, -np.inf, v).max(axis=1)
    ax, jitter = ax or new_axes(), np.random.default_rng(0).uniform(-0.25, 0.25, len(v))
    ax.scatter(margins, numbers + jitter, s=14, c=np.take(COLOURS, numbers, mode="wrap"))
    ax.axvline(0, color="black", linewidth=1)
    ax.set_yticks(range(len(names)), map(literal, names))
    ax.set(xlabel="margin (below 0 is a mistake)", ylabel="class")
    return ax


class LinearClassifier(Classifier):
    """One neuron, or one for each class. `coef_` and `intercept_` are the weights of `net_`."""

    def _keep(self, W: Any, b: Any) -> None:
        n_out, n_in = W.shape
        self.net_ = nn.Layer(n_in, n_out, "linear") if n_out > 1 else nn.Neuron(n_in, "linear")
        for parameter, numbers in zip(self.net_.parameters(), (W, b), strict=True):
            parameter.data = numbers.reshape(parameter.shape)

    @property
    def coef_(self) -> Any:
        return np.atleast_2d(self.net_.parameters()[0].data)

    @property
    def intercept_(self) -> Any:
        return np.atleast_1d(self.net_.parameters()[1].data)
