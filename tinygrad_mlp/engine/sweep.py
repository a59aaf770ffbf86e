"""Backpropagation: visit the graph from the result back to the leaves, applying the chain rule."""

from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np

from .indexing import Patches
from .node import Node, Op
from .ops import chain
from .reductions import unbroadcast

Reader = Callable[[Any], tuple[Any, Sequence[Any]]]


def topological_order(root: Node, stop: Container[Node] = ()) -> list[Any]:
    """List the nodes that `root` depends on, each after the nodes it was made from.

    The search keeps its own stack, so a graph may be deeper than Python's recursion limit.
    It does not look behind the nodes in `stop`.
    """
    order: list[Any] = []
    seen: set[Any] = {None}  # None stands for a constant
    stack: list[Any] = [root]
    finished = object()
    while stack:
        node = stack.pop()
        if node is finished:
            order.append(stack.pop())
        elif node not in seen:
            seen.add(node)
            if node.args and node not in stop:
                stack += (node, finished)
                stack += node.args[::-1]
            else:
                order.append(node)
    return order


def chain_rule(op: Op, i: int, g: Any, y: Any, xs: Sequence[Any]) -> Any:
    """Multiply `g` by an elementwise op's local slope along input `i`."""
    slope = op.slopes[i](y, *xs)
    if type(y) is float is type(g) and (product := g * slope) == product:
        return product  # the same as below, but quicker for two numbers that give no nan
    return chain(slope, g) if i in op.gates else chain(g, slope)


@np.errstate(all="ignore")
def sweep(order: Sequence[Any], seed: Any, read: Reader | None = None) -> dict[Any, Any]:
    """Find the gradient of the last node in `order` with respect to every node in it.

    Going backwards means that a node has heard from everything that used it before it passes
    its own gradient on. A node that no gradient reaches maps to None.

    The rules are given the numbers recorded in the forward pass. If `read(node)` supplies the
    output and inputs as graph nodes instead, the gradients come out as more graph. That is all
    it takes to get second derivatives, or equations.
    """
    gradients: dict[Any, Any] = dict.fromkeys(order)
    gradients[order[-1]] = seed
    for node in reversed(order):
        g, op = gradients[node], node.op
        if type(g) is Patches:
            g = gradients[node] = g.assemble()
        if g is None or op is None:
            continue
        y, xs = read(node) if read else (node.output, node.inputs)
        if not op.slopes:
            wanted = [arg in gradients for arg in node.args]
            shares = op.backward(g, y, xs, wanted) if any(wanted) else ()

        for i, arg in enumerate(node.args):
            if arg not in gradients:
                continue
            if op.slopes:
                share = op.slopes[i] and chain_rule(op, i, g, y, xs)
            else:
                share = shares[i]
            if share is None:
                continue
            if type(share) is not float:
                # An input that was repeated to fit the output collects from every copy.
                share = unbroadcast(share, xs[i])
            # So does a value that was used more than once.
            so_far = gradients[arg]
            gradients[arg] = share if so_far is None else so_far + share
    return gradients
