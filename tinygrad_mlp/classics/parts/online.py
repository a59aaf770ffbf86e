"""What the rules that learn one sample at a time have in common."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

from ...extras import require

P = ParamSpec("P")
R = TypeVar("R")


def compiled(loop: Callable[P, R]) -> Callable[P, R]:
    """Run a plain Python loop as machine code. numba is loaded on the first call."""
    machine_code = cache(lambda: require("numba", "all").njit(loop, cache=True))

    @wraps(loop)
    def run(*args: P.args, **options: P.kwargs) -> R:
        return machine_code()(*args, **options)  # type: ignore[no-any-return]

    return run


class Rate:
    """A learning rate. If it `falls`, it does so whenever the weights turn back (Kesten 1958).

    At a fixed rate, online learning jitters around its goal for ever. While successive epochs
    move the weights the same way they are still travelling, so the rate is left alone.
    """

    def __init__(self, start: float, falls: bool) -> None:
        self.now, self.falls, self._last_change = float(start), falls, None

    def observe(self, change: Any) -> None:
        if self.falls and self._last_change is not None and change @ self._last_change < 0:
            self.now /= 2
        self._last_change = change
