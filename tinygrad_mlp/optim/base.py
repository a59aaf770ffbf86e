"""What all optimisers share."""

import math
from collections.abc import Iterable

from ..engine.value import Value
from ..engine.views import check_no_overlap, distinct_leaves


class Optimizer:
    """Holds the parameters, each once. A subclass supplies `step`."""

    def __init__(self, parameters: Iterable[Value]) -> None:
        if isinstance(parameters, Value) or not isinstance(parameters, Iterable):
            raise TypeError("An optimiser takes a list of Values, such as net.parameters() or [w].")
        listed = list(parameters)
        if not listed:
            raise ValueError("There are no parameters to optimise.")
        for k, p in enumerate(listed):
            if not isinstance(p, Value) or not p.is_leaf:
                what = "was computed from other Values" if isinstance(p, Value) else "is no Value"
                raise TypeError(
                    f"Parameter {k} {what}, so it cannot learn. Make it with Value(numbers)."
                )
        self.parameters = distinct_leaves(listed)
        check_no_overlap(self.parameters)

    def zero_grad(self) -> None:
        """Clear the gradients, which `backward()` would otherwise add to."""
        for p in self.parameters:
            p.grad = 0.0


def setting_in_range(name: str, number: float, below: float = math.inf) -> float:
    if not 0 <= number < below:
        limit = "finite" if below == math.inf else f"below {below:g}"
        raise ValueError(f"{name} must be at least 0 and {limit}, not {number}.")
    return float(number)
