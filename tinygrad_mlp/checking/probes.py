"""Compares claimed gradients with measured slopes: entry by entry, or along random directions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .slopes import Line, Measurement, measure

Function = Callable[[Sequence[Any]], Any]
#: An input with more entries than this is probed along random directions.
MOST_ENTRIES = 48
DIRECTIONS, SINGLE_ENTRIES = 3, 3


@dataclass
class Probe:
    input: int
    #: The entry that was moved, or None for a random direction.
    place: tuple[int, ...] | None
    line: Line
    found: Measurement

    @property
    def unit(self) -> float:
        """Divide a slope along this probe by this, to get the slope per unit of input."""
        return 1.0 if self.place is None else float(self.line.direction[self.place])

    @property
    def is_measured(self) -> bool:
        return self.found.verdict in ("agrees", "flat", "differs")

    def accepts(self, gradient: Any) -> bool:
        return abs(self.line.along(gradient) - self.found.slope) <= self.found.slack


def random_upstream(rng: np.random.Generator, shape: tuple[int, ...]) -> Any:
    """Never 1 and never near 0, either of which would hide a bug."""
    return np.asarray(rng.uniform(1.2, 2.8, shape) * rng.choice([-1, 1], shape))


class Comparison:
    """`f` takes a list of arrays. `upstream` weighs its outputs into one number."""

    def __init__(self, f: Function, inputs: Sequence[Any], upstream: Any, seed: int = 0) -> None:
        self.f, self.inputs, self.upstream = f, list(inputs), upstream
        self.y = np.asarray(f(self.inputs), float)
        self.rng = np.random.default_rng(seed)
        self.probes: list[Probe] = []

    def moving(self, i: int) -> Callable[[Any], Any]:
        def f(x: Any) -> Any:
            try:
                y = np.asarray(
                    self.f([*self.inputs[:i], np.asarray(x), *self.inputs[i + 1 :]]), float
                )
            except (ArithmeticError, ValueError, IndexError, AssertionError):
                y = np.asarray(np.nan)  # a step out of the function's domain
            return y if y.shape == self.y.shape else np.full(self.y.shape, np.nan)

        return f

    def probe(
        self, i: int, gradient: Any, pattern: Any, place: tuple[int, ...] | None = None
    ) -> Probe:
        x = self.inputs[i]
        direction = np.asarray(pattern * np.maximum(np.abs(x), 1))
        line = Line(self.moving(i), x, self.y, direction, self.upstream, gradient)
        return Probe(i, place, line, measure(line))

    def entry(self, i: int, gradient: Any, flat_index: int) -> Probe:
        shape = self.inputs[i].shape
        place = tuple(map(int, np.unravel_index(flat_index, shape)))
        pattern = np.zeros(shape)
        pattern[place] = 1
        return self.probe(i, gradient, pattern, place)

    def _probes_of(self, i: int, gradient: Any) -> Iterator[Probe]:
        x = self.inputs[i]
        finite = np.isfinite(x)
        if x.size <= MOST_ENTRIES:
            yield from (self.entry(i, gradient, int(k)) for k in np.flatnonzero(finite))
            return
        for _ in range(DIRECTIONS):
            yield (last := self.probe(i, gradient, random_upstream(self.rng, x.shape) / 2))
        if last.found.verdict == "differs":
            yield self._narrow(i, gradient, last.line.direction / np.maximum(np.abs(x), 1))
        # If the directions ran into a kink, single entries may still get by it.
        for k in self.rng.choice(x.size, SINGLE_ENTRIES if last.is_measured else 16, replace=False):
            yield self.entry(i, gradient, int(k))

    def _narrow(self, i: int, gradient: Any, pattern: Any) -> Probe:
        """Halve a direction that disagrees until one entry is left."""
        low, high = 0, pattern.size

        def error(start: int, end: int) -> float:
            half = np.zeros(pattern.size)
            half[start:end] = pattern.flat[start:end]
            probe = self.probe(i, gradient, half.reshape(pattern.shape))
            return (
                abs(probe.line.claim - probe.found.slope) if probe.found.verdict == "differs" else 0
            )

        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if error(low, middle) != 0 else (middle, high)
        return self.entry(i, gradient, low)

    def check(self, gradients: Sequence[Any]) -> Comparison:
        """Probe each input whose claimed gradient is not None."""
        for i, gradient in enumerate(gradients):
            if gradient is not None:
                self.probes += self._probes_of(i, np.asarray(gradient, float))
        return self

    def with_verdict(self, *verdicts: str) -> list[Probe]:
        return [probe for probe in self.probes if probe.found.verdict in verdicts]

    def measured(self, i: int) -> list[Probe]:
        return [probe for probe in self.probes if probe.input == i and probe.is_measured]

    def fits(self, i: int, gradient: Any) -> bool:
        """Whether `gradient` could be the true gradient of input `i`."""
        if gradient is None or np.shape(gradient) != self.inputs[i].shape:
            return False
        return all(probe.accepts(gradient) for probe in self.measured(i))


def worst(probes: Sequence[Probe]) -> Probe | None:
    """The probe with the largest error, and a single entry if there is one."""

    def error(probe: Probe) -> tuple[bool, float]:
        size = abs(probe.line.claim - probe.found.slope) / probe.unit
        return probe.place is not None, np.inf if np.isnan(size) else size

    return max(probes, key=error, default=None)
