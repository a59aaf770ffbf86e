"""Activation functions by name."""

from collections.abc import Callable, Sequence
from typing import Any

from ..engine import functions

Activation = str | Callable[[Any], Any]


def linear(v: Any) -> Any:
    return v


#: These act on each neuron alone.
ELEMENTWISE = (
    functions.sigmoid,
    functions.tanh,
    functions.relu,
    functions.softplus,
    functions.gaussian,
    linear,
)
BY_NAME: dict[str, Callable[[Any], Any]] = {
    f.__name__: f for f in (*ELEMENTWISE, functions.softmax)
}


def find(activation: Activation) -> Callable[[Any], Any]:
    if callable(activation):
        return activation
    if isinstance(activation, str) and activation.lower() in BY_NAME:
        return BY_NAME[activation.lower()]
    raise ValueError(
        f"Unknown activation {activation!r}. Give a function, or one of: {', '.join(BY_NAME)}."
    )


def name(activation: Callable[..., Any]) -> str:
    return getattr(activation, "__name__", type(activation).__name__)


def per_layer(
    hidden: Activation | Sequence[Activation], output: Activation | None, layers: int
) -> list[Activation]:
    """One activation for each layer. The last is linear unless something says otherwise."""
    last = "linear" if output is None else output
    if isinstance(hidden, str) or not isinstance(hidden, Sequence):
        return [*[find(hidden)] * (layers - 1), last]
    if len(hidden) == layers - 1:
        return [*hidden, last]
    if len(hidden) == layers and output is None:
        return list(hidden)
    raise ValueError(
        f"Got {len(hidden)} activations for a network with {layers - 1} hidden layers. Give one "
        "for each hidden layer, and the last layer's either as output= or at the end of the list."
    )
