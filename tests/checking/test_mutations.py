"""Every kind of bug that applies, in every op, alone and buried in a network."""

from collections import Counter
from functools import partial

import numpy as np
import pytest

import tinygrad_mlp as tg
from tinygrad_mlp.engine import ops

from ..op_cases import CASES, samples

# Ops that the engine does not have, as (function, shapes of its inputs).
STRANGERS = {
    "swish": (lambda m, x: x * m.sigmoid(1.5 * x), [(4,)]),
    "hypot": (lambda m, a, b: m.sqrt(a * a + b * b), [(3, 2), (3, 2)]),
    "affine": (lambda m, x, W, b: x @ W + b, [(3, 3), (3, 3), (3,)]),
    "tall affine": (lambda m, x, W, b: x @ W + b, [(5, 3), (3, 2), (2,)]),
    "normalise": (lambda m, x: x / m.sqrt(m.sum(x * x)), [(4,)]),
    "lookup": (lambda m, table: table[[0, 2, 2, 0, 1]], [(3, 2)]),
    "running total": (lambda m, x: np.tri(4) @ x, [(4,)]),
}


def subjects():
    for name in CASES:
        found = (s for s in samples(name, 40) if all(np.size(x) > 1 for x in s[2]))
        f, _, inputs, _ = max(found, key=lambda sample: len({x.shape for x in sample[2]}))
        yield name, f, inputs
    rng = np.random.default_rng(0)
    for name, (f, shapes) in STRANGERS.items():
        yield name, f, [rng.uniform(0.3, 1.5, shape) for shape in shapes]


def mutants(name, f, inputs):
    """Yields (cause, rule). Each rule is the right one, with one thing done wrong."""
    forward = partial(f, tg)

    def right(g, *xs):
        return tg.grad(lambda *vs: tg.sum(forward(*vs) * g), range(len(xs)))(*xs)

    def first(change):
        return lambda g, y, *xs: (change(g, y, *xs), *right(g, *xs)[1:])

    def last_use_only(g, y, *xs):
        parts = tg.jacobian(forward)(*xs).reshape(np.size(y), -1) * np.reshape(g, (-1, 1))
        last = [column[np.flatnonzero(column)[-1]] if column.any() else 0 for column in parts.T]
        return np.reshape(last, xs[0].shape)

    def unsummed(g, y, *xs):
        return right(g, *(np.broadcast_to(x, y.shape) for x in xs))

    x, y = inputs[0], forward(*inputs)
    yield "sign", first(lambda g, y, *xs: -right(g, *xs)[0])
    yield "constant-factor", first(lambda g, y, *xs: 2 * right(g, *xs)[0])
    yield "constant-factor", first(lambda g, y, *xs: right(g, *xs)[0] / xs[0].size)
    if np.abs(right(np.ones_like(y), *inputs)[0]).max() > 1e-9:
        yield "missing-upstream", lambda g, y, *xs: right(np.ones_like(g), *xs)
    if x.ndim == 2:
        yield "transpose", first(lambda g, y, *xs: right(g, *xs)[0].T)
    if len(inputs) == 1 and x.shape == np.shape(y) and np.isfinite(forward(y)).all():
        yield "output-as-input", lambda g, y, x: right(g, y)
    if len(inputs) > 1:
        yield (
            "swapped-inputs",
            lambda g, y, *xs: (lambda a, b, *more: (b, a, *more))(*right(g, *xs)),
        )
    if np.size(y) > 1:
        yield "overwritten", first(last_use_only)
    if name in ("add", "sub", "mul", "truediv", "pow", "maximum", "minimum", "where"):
        yield "missing-sum", unsummed
    if "affine" in name:
        yield "updated-weights", first(lambda g, y, x, W, b: g @ (W - 0.1 * x.T @ g).T)
        yield "transpose", first(lambda g, y, x, W, b: g @ W)
        yield "missing-sum", lambda g, y, x, W, b: (g @ W.T, x.T @ g, g)
    yield "shape", first(lambda g, y, *xs: np.append(right(g, *xs)[0], 0))


def buried(op):
    def network(*xs):
        hidden = op(*[x * 1.01 + 0.001 * tg.sin(x) for x in xs])
        return tg.tanh(tg.sum(tg.sigmoid(hidden) * 0.3) + 0.1 * tg.mean(xs[0]))

    return network


def outcomes():
    for name, f, inputs in subjects():
        for cause, rule in mutants(name, f, inputs):
            op = tg.op(lambda *xs, f=f: f(tg, *xs))
            op.__name__ = name
            op.backward(rule)
            if is_a_bug(f, rule, inputs):
                for function in (op, buried(op)):
                    yield name, cause, tg.gradcheck(function, *inputs)


def is_a_bug(f, rule, inputs):
    """Some mutations change nothing, as when the two gradients of a sum are swapped."""
    y = f(tg, *inputs)
    g = np.random.default_rng(1).uniform(1, 2, np.shape(y))
    right = tg.grad(lambda *vs: tg.sum(f(tg, *vs) * g), range(len(inputs)))(*inputs)
    try:
        pairs = zip(rule(g, y, *inputs), right, strict=True)
        return any(np.shape(a) != b.shape or not np.allclose(a, b) for a, b in pairs)
    except ValueError:
        return True


def test_every_bug_is_caught_in_the_right_op_and_nearly_all_are_named():
    named = Counter()
    for name, cause, report in outcomes():
        assert (report.status, report.op) == ("fail", name), f"{cause} in {name}: {report}"
        named[report.cause == cause] += 1
    assert named.total() > 450
    assert named[True] >= 0.95 * named.total()


@pytest.mark.parametrize("op", [ops.tanh, ops.mul, ops.exp], ids=lambda op: op.name)
def test_a_bug_in_the_engines_own_table_would_be_found(op, monkeypatch):
    true = op.slopes[0]
    monkeypatch.setattr(op, "slopes", (lambda *args: -true(*args), *op.slopes[1:]))
    report = tg.gradcheck(lambda x: ((x * [1, 2]).tanh() + 1).exp().sum(), [0.3, 0.4])
    assert (report.op, report.cause) == (op.name, "sign")
