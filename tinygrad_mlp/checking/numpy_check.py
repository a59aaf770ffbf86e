"""Checks a plain NumPy loss against a hand-written gradient function."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from ..engine.raw import same_numbers, to_raw
from .examine import DOUBTS, RANDOM, doubt, examined, failure, parameter_names, success
from .report import Report
from .suspect import Suspect

Path = tuple[Any, ...]


def _is_group(x: Any) -> bool:
    """A list of plain numbers is one array. A list that holds arrays is a group of parameters."""
    if isinstance(x, list | tuple):
        return any(isinstance(part, np.ndarray) or _is_group(part) for part in x)
    return isinstance(x, Mapping)


def _parts(group: Any) -> Iterable[tuple[Any, Any]]:
    return group.items() if isinstance(group, Mapping) else enumerate(group)


def _flattened(x: Any, path: Path) -> dict[Path, Any]:
    if not _is_group(x):
        return {path: np.array(to_raw(getattr(x, "_data", x)), float)}
    return {p: a for key, part in _parts(x) for p, a in _flattened(part, (*path, key)).items()}


def _rebuilt(x: Any, path: Path, numbers: Mapping[Path, Any]) -> Any:
    if not _is_group(x):
        return numbers[path]
    parts = {key: _rebuilt(part, (*path, key), numbers) for key, part in _parts(x)}
    return parts if isinstance(x, Mapping) else list(parts.values())


def _looked_up(gradients: Any, path: Path) -> Any:
    for key in path:
        if isinstance(gradients, Mapping):
            key = next((k for k in (key, f"d{key}", f"grad_{key}") if k in gradients), key)
        gradients = gradients[key]
    return gradients


def _one_for_each(
    found: Any, inputs: Sequence[Any], names: Sequence[str], loss: float
) -> list[Any]:
    """A gradient function's result, as a list with an entry for each leading argument."""
    if isinstance(found, tuple) and len(found) > 1 and isinstance(found[0], float):
        is_loss = np.isclose(found[0], loss, 1e-9, 0) and not (
            len(found) == len(inputs) and np.isscalar(inputs[0])
        )
        found = (found[1] if len(found) == 2 else found[1:]) if is_loss else found
    if isinstance(found, Mapping) and not isinstance(inputs[0], Mapping):
        keys = {str(key).removeprefix("grad_").removeprefix("d") for key in found} | set(found)
        return [_looked_up(found, (name,)) for name in takewhile(keys.__contains__, names)]
    if not isinstance(found, list | tuple):
        return [found]
    if _is_group(inputs[0]):  # does this list stand for the first argument, or for all of them?
        return list(found) if _depth(found) > _depth(inputs[0]) else [found]
    is_one_array = isinstance(found, list) and not _is_group(found) and np.ndim(inputs[0])
    return [found] if is_one_array else list(found)


def _depth(x: Any) -> int:
    return 1 + _depth(next(iter(_parts(x)))[1]) if _is_group(x) else 0


def check_numpy(
    loss: Callable[..., Any], gradient: Callable[..., Any], inputs: Sequence[Any]
) -> Report:
    """Parameters may nest in dicts and lists. Later arguments that get no gradient are data."""
    arguments = parameter_names(loss, len(inputs))
    here = to_raw(loss(*copy.deepcopy(inputs)))
    if np.size(here) != 1:
        raise TypeError(f"The loss must be a single number, but has shape {np.shape(here)}.")
    try:
        count = len(_one_for_each(gradient(*copy.deepcopy(inputs)), inputs, arguments, here))
    except Exception:  # the trial below reports it
        count = len(inputs)
    count = min(max(count, 1), len(inputs))
    paths = {p: x for k in range(count) for p, x in _flattened(inputs[k], (k,)).items()}
    xs = list(paths.values())
    names = [
        path[1] if len(path) == 2 and isinstance(path[1], str)
        else arguments[path[0]] + "".join(f"[{key!r}]" for key in path[1:])
        for path in paths
    ]  # fmt: skip

    def pack(numbers: Sequence[Any]) -> list[Any]:
        given = dict(zip(paths, numbers, strict=True))
        return [
            *(_rebuilt(inputs[k], (k,), given) for k in range(count)),
            *copy.deepcopy(inputs[count:]),
        ]

    def forward(*numbers: Any) -> Any:
        return np.reshape(to_raw(loss(*pack([np.array(x)[()] for x in numbers]))), ())

    def rule(g: Any, y: Any, *numbers: Any) -> Sequence[Any]:
        found = _one_for_each(gradient(*pack(numbers)), inputs, arguments, y)
        if len(found) != count:
            raise ValueError(f"{len(found)} gradients came back, for {count} arguments")
        return [_looked_up(found, path) for path in paths]

    wanted = [True] * len(xs)
    suspect = Suspect(
        None, forward, rule, xs, names, wanted, gradient, lambda *vs: loss(*pack(vs)), False
    )
    y = forward(*xs)
    if not np.isfinite(y):
        return Report("inconclusive", f"The loss is {y} here, so it has no gradient.")
    if not same_numbers(y, forward(*xs)):
        return replace(RANDOM)
    trial = examined(suspect)
    doubtful = trial.truth.with_verdict(*DOUBTS)
    if (trial.wrong or doubtful) and not all(same_numbers(y, forward(*xs)) for _ in range(12)):
        return replace(RANDOM)
    if trial.wrong:
        return failure(trial)
    if doubtful:
        return doubt(doubtful[0], names)
    report = success(trial.truth)
    if data := arguments[count:]:
        report.reason += f" No gradient came back for {', '.join(data)}, so that was not checked."
    return report
