"""`Value`: a number or array that remembers how it was computed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from . import blame, ops, provenance
from .guards import check_was_swept
from .node import Node, Op, recording
from .operands import is_operand, split_operands
from .raw import filled_like, replacement, to_raw
from .sweep import sweep, topological_order
from .tensor import Tensor

new = object.__new__


def record(op: Op, operands: Sequence[Any]) -> Value:
    """Run `op`, and return its result as a node that points back at the operands."""
    args, inputs = split_operands(op, operands)
    output = op.evaluate(inputs)
    if not recording.get():
        return Detached(output, provenance.of_result(op, args, inputs))
    return make_node(op, args, inputs, output)


def make_node(op: Op, args: tuple[Any, ...], inputs: Any, output: Any, second: Any = None) -> Value:
    node = new(Value)
    node.op, node.args = op, args
    node._first, node._second = inputs, second
    node.output = node._data = output
    node.label = node._grad = None
    return node


def unary(op: ops.Elementwise) -> Callable[[Value], Value]:
    """Make the method for `op`: `record`, with a short cut for a single number."""

    def method(self: Value) -> Value:
        x = self._data
        if type(x) is float and recording.get():
            try:
                return make_node(op, (self,), (x,), op.on_floats(x))
            except (ArithmeticError, ValueError):
                pass
        return record(op, (self,))

    return method


def binary(op: ops.Elementwise, reflected: bool = False) -> Callable[[Value, Any], Value]:
    """Make the operator for `op`. Python calls the reflected one for `2 * x`."""

    def method(self: Value, other: Any) -> Value:
        x, arg = self._data, other
        if isinstance(other, Node):
            z = other._data
        else:
            z, arg = float(other) if type(other) is int else other, None
        if type(x) is float is type(z) and recording.get():
            try:
                if reflected:
                    return make_node(op, (arg, self), z, op.on_floats(z, x), x)
                return make_node(op, (self, arg), x, op.on_floats(x, z), z)
            except (ArithmeticError, ValueError):
                pass
        if not is_operand(other):
            return NotImplemented
        return record(op, (other, self) if reflected else (self, other))

    return method


class Value(Tensor):
    """A number or array that records what is computed from it, to find gradients later.

    >>> x = Value(2.0, label="x")
    >>> y = x * x + 3 * x
    >>> y.backward()
    >>> y.data, x.grad
    (10.0, 7.0)
    """

    __slots__ = ()

    def __init__(self, data: Any, label: str | None = None) -> None:
        self._data, self.label = to_raw(data), label
        self.op = self.output = self._grad = self._second = None
        self.args = self._first = ()

    @property
    def data(self) -> Any:
        """The float or array held now. Changing it leaves graphs already built as they were."""
        if self._data is self.output and type(self._data) is not float:
            self._data = self._data.copy()  # the record itself is never handed out
        return self._data

    @data.setter
    def data(self, data: Any) -> None:
        if type(data) is float is type(self._data):
            self._data = data
        elif data is not self._data:
            self._data = replacement(self._data, data, ".data")

    @property
    def grad(self) -> Any:
        """The gradient from `backward()`, shaped like `.data`. It starts at zero."""
        if self._grad is None:
            check_was_swept(self)
        if type(self._data) is float:
            return self._grad or 0.0
        if self._grad is None or type(self._grad) is float:
            self._grad = filled_like(self._data, self._grad or 0.0)
        return self._grad

    @grad.setter
    def grad(self, grad: Any) -> None:
        if grad is None or isinstance(grad, (float, int)):
            self._grad = float(grad or 0)
        elif grad is not self._grad:
            self._grad = replacement(self._data, grad, ".grad")

    def backward(self, seed: Any = None) -> None:
        """Set `.grad` on everything this was computed from, to ∂self/∂that.

        Leaves add to the gradient they have, so that several losses can share one update.
        A result with several entries needs `seed`, the weight to give each entry.
        """
        seed = blame.checked_seed(self, seed)
        order = topological_order(self)
        gradients = sweep(order, seed)
        blame.check_gradients(order, gradients)
        for node, g in gradients.items():
            if g is None:
                g = 0.0
            elif type(g) is not float and g.base is not None:
                g = g.copy()  # no two gradients share memory
            node._grad = g if node.op or node._grad is None else node._grad + g

    def detach(self) -> Value:
        """A new leaf with the same numbers. No gradient flows back through it."""
        return Detached(self._data, provenance.of_detached(self))

    apply = staticmethod(record)

    __add__, __radd__ = binary(ops.add), binary(ops.add, reflected=True)
    __sub__, __rsub__ = binary(ops.sub), binary(ops.sub, reflected=True)
    __mul__, __rmul__ = binary(ops.mul), binary(ops.mul, reflected=True)
    __truediv__, __rtruediv__ = binary(ops.div), binary(ops.div, reflected=True)
    __pow__, __rpow__ = binary(ops.pow), binary(ops.pow, reflected=True)
    __lt__, __le__ = binary(ops.lt), binary(ops.le)
    __gt__, __ge__ = binary(ops.gt), binary(ops.ge)
    __eq__, __ne__ = binary(ops.eq), binary(ops.ne)  # type: ignore[assignment]
    __hash__ = object.__hash__
    __neg__, __abs__, abs = unary(ops.neg), unary(ops.abs), unary(ops.abs)
    exp, log, sqrt = unary(ops.exp), unary(ops.log), unary(ops.sqrt)
    sin, cos, tanh = unary(ops.sin), unary(ops.cos), unary(ops.tanh)
    sigmoid, relu = unary(ops.sigmoid), unary(ops.relu)
    softplus, gaussian = unary(ops.softplus), unary(ops.gaussian)


class Detached(Value):
    """A result with no graph behind it. `origin` lets a loss tell probabilities from logits."""

    __slots__ = ("origin",)

    def __init__(self, data: Any, origin: provenance.Origin) -> None:
        super().__init__(0.0)
        self._data, self.origin = data if type(data) is float else data.copy(), origin
