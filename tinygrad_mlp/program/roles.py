"""Which nodes a reader would single out: net inputs, and the activations that follow them.

This only decides what gets a name and a line of its own. The mathematics never depends on it.
"""

from typing import Any

from ..engine import ops
from ..engine.contraction import Contraction
from ..engine.custom import UserOp
from ..engine.reductions import Softmax
from .recording import Recording

ACTIVATIONS = (ops.sigmoid, ops.tanh, ops.relu, ops.softplus, ops.gaussian)


def source(node: Any) -> Any:
    """Look through transposes, slices and reshapes."""
    while node is not None and node.op and node.op.rearranges and len(node.args) == 1:
        node = node.args[0]
    return node


class Roles:
    def __init__(self, recording: Recording) -> None:
        #: Weighted sums, taken after any bias is added.
        self.net_inputs: set[Any] = set()
        self.activations: set[Any] = set()
        #: How many net inputs lie on the longest path from the leaves, the node itself included.
        self.layer: dict[Any, int] = {None: 0}
        users, labels, unfinished, layer = recording.users, recording.labels, set(), self.layer
        for node in recording.order:
            op, args = node.op, node.args
            if op is None:
                layer[node] = 0
                continue
            next_op = users[node][0].op if len(users[node]) == 1 else None
            if self._is_weighting(op, args) or (op is ops.add and not unfinished.isdisjoint(args)):
                more_to_add = next_op is ops.add and node.label is None
                (unfinished if more_to_add else self.net_inputs).add(node)
            elif op is ops.add and next_op in ACTIVATIONS:
                if any(arg is not None and arg.op in (ops.mul, ops.add) for arg in args):
                    self.net_inputs.add(node)  # a sum of single products, as in micrograd
            elif len(args) == 1 and (op in ACTIVATIONS or isinstance(op, (Softmax, UserOp))):
                if node in labels or (args[0] in self.net_inputs and len(users[args[0]]) == 1):
                    self.activations.add(node)
            layer[node] = max(map(layer.__getitem__, args)) + (node in self.net_inputs)

    def _is_weighting(self, op: Any, args: Any) -> bool:
        if op is ops.mul:  # a single weight times a neuron's output
            a, b = args if args[1] in self.activations else args[::-1]
            return b in self.activations and a is not None and a.is_leaf and not b.shape
        if not isinstance(op, Contraction):
            return False
        a, b = map(source, args)
        return a is not b and any(x is not None and x.op is None for x in (a, b))
