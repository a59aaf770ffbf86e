"""A model, a loss and data that are known to fit together."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import losses
from ..compiler.tracing import leaving_no_trace
from ..engine.node import no_grad
from ..engine.operands import with_dtype
from ..engine.raw import FLOAT32, FLOAT64, shape_of
from ..engine.value import Value
from ..nn import Module

ROWS_AT_ONCE = 4096


def _table(data: Any, name: str, dtype: Any) -> Any:
    with np.errstate(over="ignore"):
        array = with_dtype(data._data if isinstance(data, Value) else data, dtype)
    if not shape_of(array) or not len(array):
        raise ValueError(
            f"{name} must have one row for each sample, but has shape {shape_of(array)}."
        )
    if not np.isfinite([array.min(), array.max()]).all():
        place = np.argwhere(~np.isfinite(array))[0].tolist()
        raise ValueError(
            f"{name}{place} is {array[tuple(place)]}. Fill in or drop such entries first."
        )
    return np.ascontiguousarray(array)


class Task:
    """`X` and `D` are arrays of the model's type. `y` is the targets as a loss is given them."""

    def __init__(
        self, net: Module, loss: str | Callable[..., Any], X: Any, y: Any, prefix: str = ""
    ) -> None:
        self.net, self.loss = net, losses.by_name(loss) if isinstance(loss, str) else loss
        types = {p.dtype for p in net.parameters() if p.shape}
        dtype = FLOAT32 if types == {FLOAT32} else FLOAT64
        self.X, self.D = _table(X, f"{prefix}X", dtype), _table(y, f"{prefix}y", dtype)
        if len(self.X) != len(self.D):
            raise ValueError(
                f"{prefix}X has {len(self.X):,} rows, but {prefix}y has {len(self.D):,}."
            )
        # A loss of the user's own may index by its targets, so whole numbers stay whole.
        self.y = (
            given if (given := np.asarray(getattr(y, "_data", y))).dtype.kind in "iu" else self.D
        )
        self._check_targets()

    def _check_targets(self) -> None:
        """Let the loss see every target now, so that a bad label cannot turn up halfway through."""
        with leaving_no_trace(self.net), no_grad():
            output = self.net(self.X[:2])
            if not isinstance(result := self.loss(output, self.y[:2]), Value) or result.size != 1:
                raise TypeError("The loss must return a single number, as a Value.")
            shape = np.shape(output)[1:]
            for start in range(0, len(self.X), 16 * ROWS_AT_ONCE):
                targets = self.y[start : start + 16 * ROWS_AT_ONCE]
                if self.loss not in (losses.mse, losses.half_sse):
                    self.loss(Value(np.full((len(targets), *shape), 0.5)), targets)
        if self.loss is losses.cross_entropy and self.D.shape[1:] != shape:
            classes = np.arange(shape[-1], dtype=self.D.dtype)
            self.y = self.D = (self.D.reshape(-1, *shape[:-1], 1) == classes).astype(self.D.dtype)

    def weight(self, rows: int) -> float:
        """How much a batch's loss counts in the epoch's. `half_sse` is a sum, not a mean."""
        return 1.0 if self.loss is losses.half_sse else rows / len(self.X)

    def batch_loss(self, rows: Any) -> Value:
        return self.loss(self.net(self.X[rows]), self.y[rows])

    def evaluate(self) -> float:
        """The loss over all samples, with dropout off."""
        modes = [(module, module.training) for module in self.net.modules()]
        self.net.eval()
        try:
            with no_grad():
                pieces = np.array_split(np.arange(len(self.X)), -(-len(self.X) // ROWS_AT_ONCE))
                return sum(self.batch_loss(rows).item() * self.weight(len(rows)) for rows in pieces)
        finally:
            for module, training in modes:
                module.training = training
