"""Ops that users define."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from .node import Node, Op, inside_transform, setting
from .operands import common_dtype, holds_nodes, operand
from .raw import filled_like, has_nan, shape_of, to_raw

Rule = TypeVar("Rule", bound=Callable[..., Any])


class op:  # noqa: N801
    """Define an op by a forward function on raw numbers, and a backward rule.

    The rule takes the upstream gradient, the output and the inputs. It returns the gradient of
    each input, as a tuple if there are several, with None for an input that has none. Keyword
    arguments are settings: both functions get them untouched.

    >>> @tg.op
    ... def cube(x):
    ...     return x**3
    >>> @cube.backward
    ... def _(g, y, x):
    ...     return g * 3 * x**2
    >>> tg.grad(cube)(2.0)
    12.0

    A rule written with operators and `tg` functions also gives second derivatives.
    """

    __name__: str
    __qualname__: str

    def __init__(self, forward: Callable[..., Any]) -> None:
        self.__name__ = self.__qualname__ = type(forward).__name__
        functools.update_wrapper(self, forward)
        self.forward = forward
        self.rule: Callable[..., Any] | None = None

    def backward(self, rule: Rule) -> Rule:
        """Register the backward rule."""
        self.rule = rule
        return rule

    def __call__(self, *inputs: Any, **settings: Any) -> Any:
        if any(map(holds_nodes, settings.values())):
            raise TypeError(
                f"Pass Values to {self.__name__} by position; keywords get no gradient."
            )
        dtype = common_dtype(inputs)
        return UserOp(self, copy.deepcopy(settings))(*[operand(x, dtype) for x in inputs])

    def __reduce__(self) -> str:
        return self.__qualname__


def _lend(x: Any) -> Any:
    """A copy that users' code may edit. NumPy's own scalar type makes 1/0 an infinity."""
    if isinstance(x, Node):
        return x
    return x.copy() if shape_of(x) else np.float64(x)


@dataclass(eq=False)
class UserOp(Op):
    definition: op
    settings: dict[str, Any]

    def __post_init__(self) -> None:
        self.name = self.definition.__name__

    def forward(self, *xs: Any) -> Any:
        with setting(inside_transform, False):
            y = self.definition.forward(*map(_lend, xs), **self.settings)
        if y is None or holds_nodes(y):
            raise TypeError(
                f"The op {self.name} must return plain numbers, computed from its arguments, "
                f"but returned {'None' if y is None else 'a Value'}."
            )
        return to_raw(y)

    def backward(self, g: Any, y: Any, xs: Sequence[Any], wanted: Sequence[bool]) -> list[Any]:
        rule = self.definition.rule
        if rule is None:
            raise NotImplementedError(
                f"The op {self.name} has no backward rule. Add one with @{self.name}.backward."
            )
        as_graph = holds_nodes((g, y))
        with setting(inside_transform, as_graph):
            shares = rule(*map(_lend, (g, y, *xs)), **self.settings)
        if shares is None:
            raise TypeError(f"The backward rule of {self.name} returned nothing.")
        if not isinstance(shares, tuple) and not (isinstance(shares, list) and len(xs) > 1):
            shares = (shares,)
        if len(shares) != len(xs):
            raise ValueError(
                f"The backward rule of {self.name} must return one gradient for each of its "
                f"{len(xs)} inputs, as a tuple, but returned {len(shares)}."
            )
        return [
            self._checked(i, share, xs[i], g) if wanted[i] and share is not None else None
            for i, share in enumerate(shares)
        ]

    def _checked(self, i: int, share: Any, x: Any, g: Any) -> Any:
        share = operand(share)
        if shape_of(share) != shape_of(x):
            raise ValueError(
                f"The backward rule of {self.name} returned shape {shape_of(share)} for input "
                f"{i + 1}, which has shape {shape_of(x)}. If the forward function broadcasts an "
                "input, the rule must sum over the repeats."
            )
        if has_nan(getattr(share, "_data", share)) and not np.any(getattr(g, "_data", g)):
            return filled_like(x, 0.0)  # a zero upstream gradient wins, as for built-in ops
        return share
