"""From measurements to reports."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from .causes import diagnose
from .imitation import Graph
from .probes import Comparison, Probe, worst
from .report import Report
from .slopes import Measurement, Verdict
from .suspect import Suspect, Trial

DOUBTS = {
    "kink": "{} has a kink here: its slopes on the left and on the right differ.",
    "jump": "{} jumps here, so it has no slope.",
    "edge": "This point is on the edge of the domain of {}, or outside it.",
    "rough": "{} changes too fast, or too noisily, for any step size to measure its slope.",
}
RANDOM = Report(
    "inconclusive",
    "The function is random: the same inputs gave different results. "
    "Fix its seed, or switch dropout off with .eval().",
)


def parameter_names(function: Any, count: int, skip: int = 0) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())[skip:]
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [names[k] if k < len(names) else f"input {k + 1}" for k in range(count)]


def examined(suspect: Suspect) -> Trial:
    """A trial at the suspect's own inputs, cleared of what rounding inside it can explain."""
    trial = Trial(suspect, suspect.inputs)
    if not trial.wrong or not trial.has_numbers:
        return trial
    graph = Graph.recorded(trial)
    if graph is not None and graph.reproduces(graph.true):
        verdict: Verdict = "agrees"  # the engine finds the same gradient from the forward function
    elif _is_extreme(trial) and _passes_at_ordinary_sizes(trial):
        verdict = "rough"
    else:
        return trial
    for probe in trial.truth.with_verdict("differs"):
        probe.found = Measurement(verdict, probe.line.claim)
    trial.wrong = []
    return trial


def _is_extreme(trial: Trial) -> bool:
    """Whether some numbers are so large that sums inside the function may lose the small ones."""
    largest = max(np.max(np.abs(x), initial=0) for x in (*trial.xs, trial.y))
    return bool(largest > 1e5) and all(np.isfinite(got).all() for got in trial.got)


def _passes_at_ordinary_sizes(trial: Trial) -> bool:
    pairs = zip(trial.xs, trial.suspect.wanted, strict=True)
    xs = [np.asarray(np.sign(x) * np.abs(x) ** 0.05) if needed else x for x, needed in pairs]
    try:
        tame = Trial(trial.suspect, xs)
    except Exception:  # the user's function may not take these inputs
        return False
    return not tame.wrong and bool(tame.truth.with_verdict("agrees"))


def failure(trial: Trial) -> Report:
    """The report on a suspect whose gradient is wrong."""
    suspect = trial.suspect
    if not suspect.has_upstream:
        # A bug spoils every layer below it, so the wrong layer nearest to the loss comes first.
        graph = Graph.of(trial)
        layer = graph.depth if graph else int
        trial.wrong.sort(key=lambda i: (-layer(i), trial.xs[i].ndim))
    cause, i = diagnose(trial), trial.wrong[0]
    has_numbers = trial.crash is None and trial.got[i].shape == trial.xs[i].shape
    differing = [probe for probe in trial.truth.with_verdict("differs") if probe.input == i]
    checked = [] if trial.crash else [k for k, needed in enumerate(suspect.wanted) if needed]
    return Report(
        "fail",
        cause.text,
        suspect.name or cause.op,
        cause.kind,
        None if trial.crash else suspect.names[i],
        suspect.source(),
        {suspect.names[k]: k not in trial.wrong for k in checked},
        worst(differing) if has_numbers else None,
    )


def doubt(probe: Probe, names: Sequence[str], op: str | None = None) -> Report:
    name = names[probe.input] + (str(list(probe.place)) if probe.place else "")
    text = DOUBTS[probe.found.verdict].format(op or "the function")
    text = text[0].upper() + text[1:] if op is None else text
    return Report(
        "inconclusive",
        f"{text} This shows when {name} moves. Check at another point.",
        op,
        probe=probe,
    )


def success(truth: Comparison, how: str = "") -> Report:
    entries = sum(probe.place is not None for probe in truth.probes)
    counts = [
        (entries, "entry", "entries"),
        (len(truth.probes) - entries, "random direction", "random directions"),
    ]
    checked = " and ".join(f"{n} {one if n == 1 else many}" for n, one, many in counts if n)
    telling = [probe for probe in truth.with_verdict("agrees") if probe.found.slope]
    return Report(
        "pass",
        how or f"The gradient agrees with finite differences, on {checked}.",
        probe=worst(telling),
    )
