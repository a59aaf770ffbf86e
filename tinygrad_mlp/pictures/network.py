"""Finds the layers, neurons and weights in a graph, however it was built."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..engine import ops
from ..engine.contraction import Contraction
from ..engine.indexing import Index
from ..engine.raw import Shape
from ..engine.reductions import LogSoftmax
from ..program.roles import source
from .scene import Place
from .subject import Subject

#: One number in the graph.
Spot = tuple[Any, Place]


@dataclass(eq=False)
class Constant:
    """Stands where a node would, for a plain number or array."""

    value: Any
    op = label = None
    args = ()

    @property
    def shape(self) -> Shape:
        return np.shape(self.value)


@dataclass
class Link:
    """A term of a net input: `weight` times `signal`. With no signal, it is a bias."""

    weight: Spot | None
    signal: Spot | None


@dataclass
class Layer:
    number: int
    nets: list[Any] = field(default_factory=list)
    weights: dict[Any, None] = field(default_factory=dict)
    #: The nodes it reads, which are outputs of other layers, or come from no layer.
    signals: dict[Any, None] = field(default_factory=dict)


class Network:
    def __init__(self, subject: Subject) -> None:
        self.subject, self.recording, self.roles = subject, subject.recording, subject.roles
        if not self.roles.net_inputs:
            raise ValueError('This graph has no weighted sums, so no neurons. Use level="op".')
        self._known_weights = self.recording.weights()
        self._constants: dict[Any, Constant] = {}
        self._sources: dict[Any, Any] = {}
        #: Each net input's activation node, and the other way round.
        self.output_of = {
            a.args[0]: a for a in self.roles.activations if a.args[0] in self.roles.net_inputs
        }
        self.net_of = {v: v for v in self.roles.net_inputs} | {
            a: v for v, a in self.output_of.items()
        }
        self.layers = [Layer(k + 1) for k in range(self.roles.layer[self.recording.root])]
        for node in self.recording.order:
            if node in self.roles.net_inputs:
                layer = self.layers[self.roles.layer[node] - 1]
                layer.nets.append(node)
                for weight, signal in self._operands(node):
                    layer.weights.update({source(weight): None} if weight is not None else {})
                    layer.signals.update({signal: None} if signal is not None else {})

    def value(self, node: Any) -> Any:
        return node.value if isinstance(node, Constant) else self.recording.values[node]

    def at(self, spot: Spot) -> float:
        return float(np.asarray(self.value(spot[0]))[spot[1]])

    def depth(self, node: Any) -> int:
        return self.roles.layer.get(node, 0)

    def _arg(self, node: Any, i: int, term: int = 0) -> Any:
        if node.args[i] is not None:
            return node.args[i]
        # Equal arrays are one input. Equal numbers are one only as the same term of their sums.
        x = node.inputs[i]
        key = (x, term) if type(x) is float else (x.shape, x.tobytes())
        return self._constants.setdefault(key, Constant(x))

    def _addends(self, net: Any) -> list[Any]:
        found, pending = [], [net]
        while pending:
            node = pending.pop()
            if node.op is ops.add and (node is net or node not in self.net_of):
                pending += [self._arg(node, 1), self._arg(node, 0)]
            elif not (isinstance(node, Constant) and not np.any(node.value)):
                found.append(node)
        return found

    def _is_product(self, node: Any, net: Any) -> bool:
        is_own = node is net or node not in self.net_of
        return is_own and (node.op is ops.mul or isinstance(node.op, Contraction))

    def _weight_side(self, product: Any) -> int:
        """Which operand of a product is the weight."""

        def likelihood(i: int) -> tuple[Any, ...]:
            arg = source(product.args[i])
            if arg is None:
                return (False, self.depth(product.args[1 - i]) > 0)
            shared = len(self.recording.users[arg]) if not arg.shape else 0
            return (
                arg in self._known_weights,
                not self.depth(arg),
                arg.op is None,
                -shared,
                arg.ndim,
            )

        first, second = likelihood(0), likelihood(1)
        return int(second > first or (second == first and product.ndim == 2))

    def _operands(self, net: Any) -> Iterator[tuple[Any, Any]]:
        """Each term of a net input, as (weight node, signal node)."""
        for term, node in enumerate(self._addends(net)):
            if self._is_product(node, net):
                w = self._weight_side(node)
                yield self._arg(node, w, term), self._arg(node, 1 - w, term)
            elif self.depth(node) or (node.shape == net.shape and self._is_data(node)):
                yield None, node
            else:
                yield node, None

    def _is_data(self, node: Any) -> bool:
        """Whether a plain addend is an input that skips ahead, rather than a bias."""
        return any(node in layer.signals for layer in self.layers)

    def places(self, net: Any) -> list[Place]:
        """One place for each neuron of a net input, at the chosen sample."""
        product = next((n for n in self._addends(net) if isinstance(n.op, Contraction)), None)
        own = list(range(net.ndim))
        if product is not None:
            op = product.op
            weight = op.right if self._weight_side(product) else op.left
            own = [net.ndim - len(op.out) + k for k, i in enumerate(op.out) if i in weight]
        samples = [axis for axis in range(net.ndim) if axis not in own]
        self.batch = max(self.batch, int(np.prod([net.shape[axis] for axis in samples])))
        sample = self.subject.sample
        sizes = [net.shape[axis] for axis in samples]
        if samples and not -np.prod(sizes) <= sample < np.prod(sizes):
            raise ValueError(
                f"There is no sample {sample}: the batch has {np.prod(sizes)}, counted from 0."
            )
        fixed = dict(
            zip(samples, np.unravel_index(sample % int(np.prod(sizes)), sizes), strict=True)
        )
        ranges = [1 if axis in fixed else n for axis, n in enumerate(net.shape)]
        return [
            tuple(int(fixed.get(a, k)) for a, k in enumerate(place))
            for place in np.ndindex(*ranges)
        ]

    batch = 1

    def links(self, net: Any, place: Place) -> list[Link]:
        found = []
        pairs = zip(self._addends(net), self._operands(net), strict=True)
        for node, (weight, signal) in pairs:
            here = _broadcast_place(place, node.shape)
            if isinstance(node.op, Contraction) and weight is not None and signal is not None:
                op = node.op
                sides = (op.right, op.left) if self._weight_side(node) else (op.left, op.right)
                summed = [i for i in sides[0] if i not in op.out]
                for inner in np.ndindex(*(weight.shape[sides[0].index(i)] for i in summed)):
                    at = dict(zip([*op.out, *summed], here + inner, strict=True))
                    w, s = (tuple(at[i] for i in side) for side in sides)
                    found += self._links((weight, w), (signal, s))
            else:
                w, s = (
                    None if x is None else (x, _broadcast_place(here, x.shape))
                    for x in (weight, signal)
                )
                found += self._links(w, s)
        return found

    def _links(self, weight: Spot | None, signal: Spot | None) -> list[Link]:
        weight = weight and self._unmoved(weight)
        if signal is None:
            return [Link(weight, None)]
        found, pending = [], [signal]
        while pending:  # a skip connection: the weight applies to each thing that was added
            node, place = self._unmoved(pending.pop())
            is_skip = node.op is ops.add and node not in self.net_of and self.depth(node)
            args = [self._arg(node, 1), self._arg(node, 0)] if is_skip else []
            if args and all(self.depth(arg) or self._is_data(arg) for arg in args):
                pending += [(arg, _broadcast_place(place, arg.shape)) for arg in args]
            else:
                found.append(Link(weight, (node, place)))
        return found

    def _unmoved(self, spot: Spot) -> Spot:
        """Follow one number back through slices, stacks and reshapes."""
        node, place = spot
        while node.op is not None and node.op.rearranges:
            if node not in self._sources:
                count = 1 if isinstance(node.op, Index) else len(node.args)
                shapes = [np.shape(x) for x in node.inputs[:count]]
                starts = np.cumsum([0, *map(np.prod, shapes)]).astype(int)
                if (
                    isinstance(node.op, Index)
                    and not node.shape
                    and all(type(k) is int for k in node.op.key)
                ):
                    return self._unmoved(
                        (
                            self._arg(node, 0),
                            tuple(k % n for k, n in zip(node.op.key, shapes[0], strict=True)),
                        )
                    )
                serials = [
                    np.arange(a, b, 1.0).reshape(s)
                    for a, b, s in zip(starts, starts[1:], shapes, strict=False)
                ]
                self._sources[node] = (
                    np.asarray(node.op(*serials, *node.inputs[count:])),
                    starts,
                    shapes,
                )
            moved, starts, shapes = self._sources[node]
            i = int(np.searchsorted(starts, moved[place], "right")) - 1
            place = tuple(map(int, np.unravel_index(int(moved[place]) - starts[i], shapes[i])))
            node = self._arg(node, i, i)
        return node, place

    def upstream(self, node: Any) -> tuple[list[Any], bool]:
        """The nearest net inputs behind a node, and whether each entry depends only on its own."""
        found, by_entry, seen = [], True, {node: None}
        for at in (pending := [node]):
            if at in self.net_of:
                found.append(self.net_of[at])
                continue
            by_entry &= bool(at.op and at.op.slopes) and at.shape == node.shape
            fresh = [arg for arg in dict.fromkeys(at.args) if self.depth(arg) and arg not in seen]
            seen.update(dict.fromkeys(fresh))
            pending += fresh
        return list(dict.fromkeys(found)), by_entry

    def reads_input(self, node: Any) -> bool:
        """Whether `node` is an input, or a skip connection that adds or stacks one in."""
        if not self.depth(node):
            return True
        passes_on = node not in self.net_of and (node.op is ops.add or node.op.rearranges)
        args = (self._arg(node, i) for i in range(len(node.args))) if passes_on else ()
        return any(arg in self.layers[0].signals for arg in args)

    def activation(self, net: Any) -> tuple[str, Any]:
        """A net input's activation by name, and its output. A cross-entropy has its own built in."""
        if net in self.output_of:
            return self.output_of[net].op.name, self.value(self.output_of[net])
        users = [
            u
            for user in self.recording.users[net]
            for u in (self.recording.users[user] if user.op.rearranges else [user])
        ]
        for user in users:
            if isinstance(user.op, LogSoftmax) and user.shape == net.shape:
                return "softmax", np.exp(user.output)
        if {user.op for user in users} == {ops.neg, ops.softplus}:
            return "sigmoid", ops.sigmoid.quietly(self.value(net))
        is_squashed_later = any(u.op.slopes and u.label and u.label[0] == "y" for u in users)
        return "" if is_squashed_later else "linear", None


def _broadcast_place(place: Place, shape: Shape) -> Place:
    return tuple(
        k if n > 1 else 0 for k, n in zip(place[len(place) - len(shape) :], shape, strict=True)
    )
