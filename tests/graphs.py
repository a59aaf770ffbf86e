"""Graphs that several tests draw or explain."""

import numpy as np

from tinygrad_mlp import Value, losses, nn

LABELS = [
    "<w> + <b>",
    "x>0",
    "w_{1}",
    'a"b',
    "</script>",
    "a\\Nb\\",
    "&lt;",
    "重み",
    "وزن",
    "a]b|c",
    "$x",
]


def five_three_two():
    net = nn.MLP(5, [3, 2], "sigmoid", "sigmoid", seed=0)
    return net, losses.half_sse(net([0.9, 0.1, 0.4, 0.7, 0.2]), [1, 0])


def skip_connection():
    a, b, c = nn.MLP(3, [3, 3, 2], "sigmoid", "sigmoid", seed=0).layers
    h = a([0.5, -1, 2])
    return losses.half_sse(c(b(h) + h), [0, 1])


def deep():
    net = nn.MLP(4, [4] * 9 + [2], "sigmoid", "sigmoid", seed=0)
    return net, losses.half_sse(net([1, 0, 1, 1]), [1, 0])


def from_single_numbers():
    """A 2-2-1 network as micrograd would build it. Its weights are 0.1, 0.2, ... in order."""
    weights = (Value(k / 10) for k in range(1, 10))
    xs = [Value(1.0, "x1"), Value(-2.0, "x2")]

    def net_input(inputs):
        return sum((next(weights) * x for x in inputs), Value(0.05))

    return (net_input([net_input(xs).tanh() for _ in range(2)]) - 1) ** 2


def with_dropout():
    net = nn.Sequential(
        nn.Layer(2, 3, seed=0), nn.Dropout(seed=0), nn.Layer(3, 1, "linear", seed=0)
    )
    return losses.binary_cross_entropy(net(np.eye(4, 2)), [0, 1, 1, 0])


def neuron_by_neuron():
    hidden, output = nn.MLP(2, [3, 2], seed=0).layers
    return losses.cross_entropy(output([neuron([1, 2]) for neuron in hidden.neurons]), 1)


def awkwardly_labelled():
    first, *others = (Value(k + 1.0, label) for k, label in enumerate(LABELS))
    return first * sum(others[:5]) * sum(others[5:])


NETWORKS = {
    "one neuron": lambda: losses.half_sse(nn.Neuron(3, "sigmoid", seed=0)([1, -2, 0.5]), 1),
    "5-3-2": lambda: five_three_two()[1],
    "skip": skip_connection,
    "deep": lambda: deep()[1],
    "scalars": from_single_numbers,
    "dropout": with_dropout,
    "views": neuron_by_neuron,
    "wide": lambda: losses.mse(nn.MLP(784, [128, 10], seed=0)(np.ones((2, 784))), np.eye(2, 10)),
}
