"""The two things a graph is made of: ops, and the nodes that record their use."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar, TypeVar

import numpy as np

from .raw import FLOAT64, Shape

T = TypeVar("T")
Inputs = Sequence[Any]
Wanted = Sequence[bool]

# Context variables keep one thread's `no_grad` from reaching into another thread.
recording = ContextVar("recording", default=True)
#: While a training step is traced, each look at a value's numbers is noted in this list.
peeks: ContextVar[list[str] | None] = ContextVar("peeks", default=None)
inside_transform = ContextVar("inside_transform", default=False)


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def no_grad() -> Iterator[None]:
    """Compute without recording a graph, in a `with` block or a decorated function.

    >>> x = Value(3.0)
    >>> with tg.no_grad():
    ...     c = x * x
    >>> (c * x).backward()
    >>> x.grad
    9.0
    """
    with setting(recording, False):
        yield


def note_peek(how: str) -> None:
    if (noted := peeks.get()) is not None:
        noted.append(how)


class Op:
    """An operation. Calling it computes on raw numbers, and records a node if given a `Value`."""

    name: str
    #: One per input if the op is elementwise. Any other op overrides `backward` instead.
    slopes: Sequence[Any] = ()
    gates: Sequence[int] = ()
    #: True if each output entry is one of the input entries, merely moved.
    rearranges: ClassVar[bool] = False
    #: False if `backward` needs only the shapes of the inputs, so they need not be copied.
    reads_inputs: ClassVar[bool] = True

    def forward(self, *xs: Any) -> Any:
        """The result, from raw inputs."""
        raise NotImplementedError

    def backward(self, g: Any, y: Any, xs: Inputs, wanted: Wanted) -> Inputs:
        """Each input's share of the upstream gradient `g`, or None. Unwanted ones may be left."""
        raise NotImplementedError

    def __call__(self, *xs: Any) -> Any:
        for x in xs:
            if isinstance(x, Node):
                return x.apply(self, xs)
        y = self.forward(*xs)
        return y if type(y) is np.ndarray and y.ndim else float(y)

    #: The same call with NumPy's warnings off, as they are when a node is recorded.
    quietly = np.errstate(all="ignore")(__call__)

    def __repr__(self) -> str:
        return f"<op {self.name}>"


class Node:
    """The record of one step of a computation.

    `op` made it, and is None for a leaf. `args` are the nodes it was made from, with None in
    place of a constant. `inputs` and `output` are the raw numbers as they were at that moment.
    Nothing writes to them afterwards.
    """

    __slots__ = (
        "_branches",
        "_data",
        "_first",
        "_grad",
        "_left",
        "_right",
        "_second",
        "label",
        "op",
        "output",
    )

    op: Op | None
    output: Any
    label: str | None
    _data: Any
    _grad: Any  # None until a gradient arrives; one float can stand for a whole array of it
    # Arithmetic on two floats keeps its args in _left and _right, and its inputs in _first and
    # _second: with a tuple per node, the garbage collector would halve the speed of scalar
    # graphs. Every other node keeps tuples in _left and _first, and None in _second.
    _left: Any
    _right: Any
    _first: Any
    _second: Any
    #: The last few comparisons of this node that decided an `if`. Unset if there were none.
    _branches: tuple[Any, ...]
    #: Set only where a graph was cut, by `detach` or `no_grad`.
    origin: Any = None

    @property
    def args(self) -> Any:
        return self._left if self._second is None else (self._left, self._right)

    @property
    def inputs(self) -> Any:
        return self._first if self._second is None else (self._first, self._second)

    @property
    def shape(self) -> Shape:
        return getattr(self._data, "shape", ())

    @property
    def ndim(self) -> int:
        return getattr(self._data, "ndim", 0)

    @property
    def size(self) -> int:
        return getattr(self._data, "size", 1)

    @property
    def dtype(self) -> Any:
        return getattr(self._data, "dtype", FLOAT64)

    @property
    def is_leaf(self) -> bool:
        """Whether this holds numbers of its own, rather than a result computed from others."""
        return self.op is None

    @staticmethod
    def apply(op: Op, operands: Sequence[Any]) -> Any:
        """Run `op`, and return the node that records it."""
        raise NotImplementedError
