"""Scaled conjugate gradient (Møller 1993)."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..engine.value import Value
from .base import Optimizer


class ConjugateGradient(Optimizer):
    """Moves along directions that do not undo each other, by steps that fit the curvature.

    It has no learning rate and no line search. A damping term, raised after a poor step and
    lowered after a good one, keeps the steps safe. Each step takes about two gradients.

    >>> w = Value([3.0, -4.0])
    >>> def closure():
    ...     E = ((w - 1) ** 2 * [1, 10]).sum()
    ...     E.backward()
    ...     return E
    >>> opt = optim.ConjugateGradient([w])
    >>> for _ in range(3):
    ...     _ = opt.step(closure)
    >>> w.data.round(4)
    array([1., 1.])
    """

    full_batch = True

    def __init__(self, parameters: Iterable[Value], weight_decay: float = 0.0) -> None:
        super().__init__(parameters, 0.0, weight_decay)
        self._at: Any = None

    def step(self, closure: Callable[[], Any] | None = None) -> float:  # type: ignore[override]
        """`closure()` must compute the loss, call `backward()`, and return the loss.

        Returns the loss before the step.
        """
        if closure is None:
            raise TypeError("ConjugateGradient tries several points a step: use .step(closure).")
        return self.search(closure, range(len(self.parameters)))

    def forget(self) -> None:
        """Start afresh, as is needed after the loss function has changed."""
        self._at = None

    @np.errstate(all="ignore")
    def search(self, closure: Callable[[], Any], chosen: Iterable[int]) -> float:
        """One step, for the parameters at these positions only."""
        self._closure, self._moving = closure, [self.parameters[k] for k in chosen]
        w = np.concatenate([np.ravel(p.data) for p in self._moving]).astype(float)
        if self._at is None or not np.array_equal(w, self._at):
            self._loss, self._error, self._downhill = self._evaluate(w)
            self._direction, self._damping, self._curvature = self._downhill, 1e-6, None
            self._run = 0
        before = self._loss
        try:
            w = self._advance(w)
        finally:
            self._at = self._place(w)
        self.steps += 1
        return before

    def _place(self, w: Any) -> Any:
        """Set the weights, and return them as their own type rounds them."""
        start = 0
        for p in self._moving:
            p.data = w[start : (start := start + p.size)].reshape(p.shape)
        return np.concatenate([np.ravel(p.data) for p in self._moving]).astype(float)

    def _evaluate(self, w: Any) -> tuple[float, float, Any]:
        """The loss, the loss with the decay term, and minus the gradient of that."""
        self._place(w)
        self.zero_grad()
        result = self._closure()
        loss = result.item() if isinstance(result, Value) else float(result)
        g = np.concatenate([np.ravel(p.grad) for p in self._moving])
        return loss, loss + self.weight_decay / 2 * (w @ w), -self.with_decay(g.astype(float), w)

    def _advance(self, w: Any) -> Any:
        p, r = self._direction, self._downhill
        length, descent = p @ p, p @ r
        if not descent * descent > 0:
            return w  # at a minimum
        try:
            if self._curvature is None:
                is_single = any(q.dtype == np.float32 for q in self._moving)
                nudge = (1e-2 if is_single else 1e-4) / math.sqrt(length)
                self._curvature = p @ (r - self._evaluate(w + nudge * p)[2]) / nudge
            if self._curvature + self._damping * length <= 0:  # curved the wrong way
                self._damping = -2 * self._curvature / length
            bend = self._curvature + self._damping * length
            trial = w + descent / bend * p
            loss, error, downhill = self._evaluate(trial)
        except FloatingPointError:
            self._damping *= 4
            return w
        # The drop in error, as a share of what the parabola promised.
        quality = 2 * bend * (self._error - error) / descent**2 if math.isfinite(error) else -1.0
        if quality >= 0.75:
            self._damping /= 4
        elif quality < 0.25:
            self._damping = min(self._damping + bend * (1 - quality) / length, 1e100)
        if quality < 0:
            return w
        self._run += 1
        keep = (downhill @ downhill - downhill @ r) / descent if self._run % len(w) else 0
        self._direction, self._downhill, self._curvature = downhill + keep * p, downhill, None
        self._loss, self._error = loss, error
        return trial
