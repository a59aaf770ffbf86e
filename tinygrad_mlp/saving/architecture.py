"""A network's structure as JSON holds it. Parameters appear by name."""

from collections.abc import Mapping
from typing import Any

from .. import nn
from ..engine import functions
from ..engine.value import Value
from ..nn import activations

FUNCTIONS = activations.BY_NAME | {
    name: getattr(functions, name) for name in "abs cos exp log log_softmax sin sqrt".split()
}
_WEIGHTS: dict[Any, str] = {nn.Layer: "W", nn.Neuron: "w"}


class _OwnCode(Exception):
    """Part of the network is the user's code, which a file cannot hold."""


def describe(net: nn.Module, names: Mapping[Value, str]) -> Any:
    try:
        described = _describe(net, names)
        if len(build(described, {name: Value(0.0) for name in names.values()}).parameters()) < len(
            names
        ):
            raise _OwnCode("parameters outside its layers")
    except _OwnCode as part:
        return {"type": "own", "because": str(part)}
    return described


def _describe(part: Any, names: Mapping[Value, str]) -> Any:
    kind = type(part)
    if FUNCTIONS.get(name := activations.name(part)) is part:
        return name
    if "forward" in getattr(part, "__dict__", ()):
        raise _OwnCode("a forward of its own")
    if kind in (nn.MLP, nn.Sequential):
        return {"type": kind.__name__, "layers": [_describe(x, names) for x in part.layers]}
    if kind is nn.Dropout:
        return {"type": "Dropout", "p": float(part.p), "training": bool(part.training)}
    if kind in _WEIGHTS:
        weights = getattr(part, _WEIGHTS[kind])
        if weights not in names or not (part.b is None or part.b in names):
            raise _OwnCode("weights that are views of others")
        return {
            "type": kind.__name__,
            "weights": names[weights],
            "bias": None if part.b is None else names[part.b],
            "activation": _describe(part.activation, names),
        }
    raise _OwnCode(name)


def activations_in(described: Any) -> list[Any]:
    """Those of its layers, in order."""
    if isinstance(described, str):
        return []
    inner = [x for part in described.get("layers", ()) for x in activations_in(part)]
    return inner + [described["activation"]] if "activation" in described else inner


def build(described: Any, parameters: Mapping[str, Value]) -> Any:
    if isinstance(described, str):
        return FUNCTIONS[described]
    if (kind := described["type"]) == "Dropout":
        return nn.Dropout(described["p"]).train(described["training"])
    if kind in ("MLP", "Sequential"):
        net = nn.MLP.__new__(nn.MLP) if kind == "MLP" else nn.Sequential()
        nn.Sequential.__init__(net, [build(x, parameters) for x in described["layers"]])
        return net
    activation = build(described["activation"], parameters)
    part = nn.Layer(1, 1, activation) if kind == "Layer" else nn.Neuron(1, activation)
    setattr(part, _WEIGHTS[getattr(nn, kind)], parameters[described["weights"]])
    part.b = None if described["bias"] is None else parameters[described["bias"]]  # type: ignore[assignment]
    return part
