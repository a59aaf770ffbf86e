"""The playground's tasks: two classes of points in the plane."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .. import datasets
from ..datasets import Array, Task


def _none() -> Task:
    return np.empty((0, 2)), np.empty(0)


@dataclass(frozen=True)
class Shape:
    label: str
    make: Callable[..., Task]
    #: Whether `make` takes a count, noise and a seed, and so can give fresh points to test on.
    is_random: bool = True
    #: The square of the plane that shows.
    centre: tuple[float, float] = (0, 0)
    reach: float = 1.5


SHAPES = {
    "xor": Shape("XOR", datasets.xor, False, (0.5, 0.5), 1),
    "blobs": Shape("Blobs", datasets.blobs),
    "quadrants": Shape("Quadrants", datasets.quadrants),
    "circles": Shape("Circles", datasets.circles),
    "moons": Shape("Moons", datasets.moons, True, (0.5, 0.25), 2),
    "spirals": Shape("Spirals", datasets.spirals, reach=2.4),
    "own": Shape("Your own", _none, False),
}


class Points:
    """A task's points and those clicked in, points held out to test on, and a square around all."""

    def __init__(
        self, task: str, count: int, noise: float, added: tuple[tuple[float, ...], ...] = ()
    ) -> None:
        shape = SHAPES[task]
        X, d = shape.make(count, noise, 0) if shape.is_random else shape.make()
        self.held_out = shape.make(200, noise, 1) if shape.is_random else _none()
        extra = np.reshape(added, (-1, 3))
        self.X: Array = np.concatenate([X, extra[:, :2]])
        self.d: Array = np.concatenate([d, extra[:, 2]])
        self.centre = np.array(shape.centre, float)
        self.reach = float(np.abs(self.X - self.centre).max(initial=shape.reach))
