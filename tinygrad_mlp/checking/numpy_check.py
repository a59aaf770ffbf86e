"""Checks a plain NumPy loss against a hand-written gradient function."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..engine.raw import same_numbers, to_raw
from .examine import DOUBTS, RANDOM, doubt, examined, failure, parameter_names, success
from .report import Report
from .suspect import Suspect


def check_numpy(
    loss: Callable[..., Any], gradient: Callable[..., Any], inputs: Sequence[Any]
) -> Report:
    """The parameters are separate arguments, or one dict or list of arrays."""
    only = inputs[0] if len(inputs) == 1 else None
    pack: Callable[[Sequence[Any]], Sequence[Any]] = list
    names = parameter_names(loss, len(inputs))
    if isinstance(only, Mapping):
        keys, inputs = list(only), list(only.values())
        names, pack = list(map(str, keys)), lambda xs: [dict(zip(keys, xs, strict=True))]
    elif isinstance(only, list | tuple) and any(isinstance(x, np.ndarray) for x in only):
        names, inputs, pack = (
            [f"{names[0]}[{k}]" for k in range(len(only))],
            only,
            lambda xs: [list(xs)],
        )
    xs = [np.array(to_raw(getattr(x, "_data", x)), float) for x in inputs]

    def forward(*numbers: Any) -> Any:
        y = to_raw(loss(*pack([np.array(x)[()] for x in numbers])))
        if np.size(y) != 1:
            raise TypeError(f"The loss must be a single number, but has shape {np.shape(y)}.")
        return np.reshape(y, ())

    def rule(g: Any, y: Any, *numbers: Any) -> Sequence[Any]:
        found = gradient(*pack(numbers))
        if isinstance(found, Mapping):
            return [_by_name(found, name) for name in names]
        if not isinstance(found, list | tuple) or (
            len(xs) == 1 and pack is list and isinstance(found, list)
        ):
            found = [found]
        if len(found) != len(xs):
            raise ValueError(
                f"expected {len(xs)} gradients, one for each parameter, but got {len(found)}"
            )
        return found  # type: ignore[no-any-return]

    suspect = Suspect(
        None,
        forward,
        rule,
        xs,
        names,
        [True] * len(xs),
        gradient,
        lambda *vs: loss(*pack(vs)),
        False,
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
    if not trial.truth.with_verdict("agrees"):
        return Report(
            "inconclusive",
            "The loss changes by less than its own rounding here. Check at another point.",
        )
    return success(trial.truth)


def _by_name(gradients: Mapping[Any, Any], name: str) -> Any:
    spelled = {str(key): gradient for key, gradient in gradients.items()}
    for key in (name, f"d{name}", f"grad_{name}"):
        if key in spelled:
            return spelled[key]
    raise KeyError(f"the gradients have no entry for {name}")
