"""Records one training step, and makes sure that nothing in it was frozen that should vary."""

from __future__ import annotations

import pickle
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..engine.custom import UserOp
from ..engine.indexing import Index
from ..engine.node import peeks, recording, setting
from ..engine.raw import same_numbers
from ..engine.value import Value
from ..engine.views import View
from ..nn import Module, dropout
from ..optim import Optimizer
from ..program import rules
from ..program.program import Program
from ..program.recording import Names, Recording
from ..program.terms import Input, Term, inside
from .hazards import needs_care

MOST_NODES = 5000
#: Names a carried array: (parameter, None) for its weights, (parameter, k) for a memory.
Slot = tuple[Value, int | None]


class Untraceable(ValueError):
    """The step cannot be compiled. The message says why."""


def _state(net: Module) -> dict[str, Any]:
    """What a forward pass could change on the side, in a form that can be compared."""
    shared = (random.getstate(), pickle.dumps(np.random.get_state()))
    state: dict[str, Any] = {"random numbers": shared}
    for k, module in enumerate(net.modules()):
        for name, x in vars(module).items():
            if isinstance(x, np.random.Generator):
                state[f"random numbers from .{name}" + " " * k] = repr(x.bit_generator.state)
            elif isinstance(x, (int, float, str, list, dict)):
                state[f"a changing attribute, .{name}" + " " * k] = (
                    len(x) if isinstance(x, (list, dict)) else x
                )
            elif isinstance(x, np.ndarray):
                state[f"a changing attribute, .{name}" + " " * k] = x.tobytes()
    return state


@contextmanager
def leaving_no_trace(net: Module) -> Iterator[None]:
    """Trial runs must not advance the model's counters or random numbers."""
    attributes = [(module, dict(vars(module))) for module in net.modules()]
    held = [x for _, saved in attributes for x in saved.values()]
    generators = [(x, x.bit_generator.state) for x in held if isinstance(x, np.random.Generator)]
    lists = [(x, list(x)) for x in held if isinstance(x, list)]
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        for generator, state in generators:
            generator.bit_generator.state = state
        for listed, items in lists:
            listed[:] = items
        for module, saved in attributes:
            vars(module).clear()
            vars(module).update(saved)


class _Run:
    def __init__(self, net: Module, loss: Callable[..., Any], x: Any, d: Any) -> None:
        parameters = net.parameters()
        self.x, self.d, looks = Value(x, "x"), Value(d, "d"), list[str]()
        self.masks: list[tuple[dropout.Dropout, Value]] = []
        try:
            with (
                setting(peeks, looks),
                setting(dropout.masks, self.masks),
                setting(recording, True),
            ):
                self.recording = Recording(loss(net(self.x), self.d))
        except Exception as error:  # users' code may need plain arrays, in any number of ways
            raise Untraceable(f"it does not run on Values: {error}") from error
        if looks:
            raise Untraceable(f"it uses {looks[0]} on a value that changes from step to step")
        own = set(parameters)
        if len(self.recording.order) > MOST_NODES:
            raise Untraceable(f"one step has more than {MOST_NODES:,} nodes")
        if any(leaf.origin is not None and leaf not in own for leaf in self.recording.leaves):
            raise Untraceable("it uses detach() or no_grad, whose results would be frozen")
        if any(isinstance(node.op, Index) and node.op.mask_count for node in self.recording.order):
            raise Untraceable("it indexes by a comparison, so its shapes vary; use tg.where")

    def agrees_with(self, other: _Run) -> bool:
        """Whether two runs on different batches have the same graph and the same constants."""
        if len(self.recording.order) != len(other.recording.order):
            return False
        fed = {self.x, self.d}
        for a, b in zip(self.recording.order, other.recording.order, strict=True):
            if a.op is None:
                constants = [] if a in fed else [(self.recording.values[a], b._data)]
            else:
                constants = [
                    (x, z)
                    for arg, x, z in zip(a.args, a.inputs, b.inputs, strict=False)
                    if arg is None
                ]
            if _spelled(a.op) != _spelled(b.op) or not all(
                same_numbers(x, z) for x, z in constants
            ):
                return False
        return True


def _spelled(op: Any) -> Any:
    if isinstance(op, Index):
        return op.spelled(array=lambda array: str(array.tolist()))
    return (op.definition, repr(op.settings)) if isinstance(op, UserOp) else op


class TracedStep:
    """The forward pass, the backward pass and the update, for one shape of batch.

    `batches` are two (x, d) pairs to try it on. `chosen` are the positions of the optimiser's
    parameters that learn.
    """

    def __init__(
        self,
        net: Module,
        loss: Callable[..., Any],
        optimizer: Optimizer,
        chosen: Sequence[int],
        batches: Sequence[tuple[Any, Any]],
    ) -> None:
        learners = [optimizer.parameters[k] for k in chosen]
        if any(isinstance(p, View) for p in learners):
            raise Untraceable("the optimiser holds views of weights, rather than whole parameters")
        with leaving_no_trace(net):
            before = _state(net)
            run, again = (_Run(net, loss, x, d) for x, d in batches)
            if changed := [
                name
                for name, x in _state(net).items()
                if before.get(name, x) != x or name not in before
            ]:
                raise Untraceable(f"its forward pass uses {changed[0].strip()}")
        if not run.agrees_with(again):
            raise Untraceable(
                "two runs differ in their constants, as with random numbers or a counter"
            )

        self.program = program = Program(run.recording, 1, "code", only=set(learners))
        self.algebra, self.careful = program.algebra, any(needs_care(program))
        self.names, self._pool = dict(program.names), Names(program.names.values())
        self.x, self.d = (self._leaf(leaf) for leaf in (run.x, run.d))
        self.masks = [(module, self._leaf(mask)) for module, mask in run.masks]
        self.lr, self.t = self._input(optimizer.lr, "lr"), self._input(1.0, "t")
        #: The arrays that last from step to step, and their new values, grouped by parameter.
        self.carried: dict[Slot, Term] = {(p, None): self._leaf(p) for p in learners}
        self.updates: list[dict[Term, Term]] = []
        gradients = {step.node: step for step in program.steps if step.kind == "gradient"}
        self.gradients = {step.term: self._leaf(step.node) for step in gradients.values()}
        for p in learners:
            w = self.carried[p, None]
            g = (
                gradients[p].term
                if p in gradients
                else self.algebra.spread(self.algebra.number(0), w.axes)
            )
            self.updates.append(self._update(optimizer, p, w, g))
        known = {
            self.x,
            self.d,
            self.lr,
            self.t,
            *self.carried.values(),
            *(m for _, m in self.masks),
        }
        self.constants = [t for t in self.names if isinstance(t, Input) and t not in known]
        self.dtype = np.result_type(*(t.value for t in (self.x, *self.carried.values())))
        self.assumes_rows_sum_to_one = any(step.assumes for step in program.steps)

    def _input(self, value: Any, name: str) -> Term:
        term = self.algebra.new(Input(value))
        self.names[term] = self._pool.distinct(name)
        return term

    def _leaf(self, leaf: Value) -> Term:
        return self.program.terms.get(leaf) or self._input(leaf._data, str(leaf.label or "unused"))

    def _update(self, optimizer: Optimizer, p: Value, w: Term, g: Term) -> dict[Term, Term]:
        """Run the optimiser's own rule on stand-ins, and read off what it builds."""
        memories = [
            self._input(w.value, f"{self.names[w]}_memory") for _ in range(optimizer.memories)
        ]
        given = [w, g, self.lr, self.t, *memories]
        leaves = [rules.stand_in(1.0) for _ in given]
        weight, gradient, lr, t, *memory = leaves
        with setting(recording, True), np.errstate(all="ignore"):
            change, remembered = optimizer.rule(
                optimizer.with_decay(gradient, weight), memory, lr, t
            )
            terms = dict(zip(leaves, given, strict=True))
            new = [rules.translate(self.algebra, x, terms) for x in (weight - change, *remembered)]
        update = {
            old: term for old, term in zip((w, *memories), new, strict=True) if term is not old
        }
        used = {part for term in update.values() for part in inside(term)}
        for k, term in enumerate(memories):
            if term in update or term in used:
                self.carried[p, k] = term
            else:
                del self.names[term]
        return update
