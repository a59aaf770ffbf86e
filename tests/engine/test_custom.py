import pickle

import numpy as np
import pytest

import tinygrad_mlp as tg
from tinygrad_mlp import Value


def op_with(rule, forward=lambda a, b: a * b):
    made = tg.op(forward)
    made.backward(rule)
    return made


@tg.op
def cube(x):
    return x**3


@cube.backward
def _(g, y, x):
    return g * 3 * x**2


def test_one_rule_serves_every_mode():
    assert cube(2) == 8
    assert tg.grad(cube)(2.0) == 12
    assert tg.grad(tg.grad(cube))(2.0) == 12
    assert tg.jvp(cube, ([1, 2],), ([1, 1],))[1].tolist() == [3, 12]
    assert pickle.loads(pickle.dumps(cube(Value(2.0)))).op.definition is cube


def test_several_inputs_and_settings():
    scaled = op_with(lambda g, y, a, b, k: (g * b * k, None), lambda a, b, k: a * b * k)
    assert tg.grad(lambda a, b: scaled(a, b, k=10), (0, 1))(2, 3) == (30, 0)


def test_rules_may_edit_their_arguments():
    def forward(x):
        x[x < 0] = 0
        return x

    def rule(g, y, x):
        g[x < 0] = 0
        return g

    relu = op_with(rule, forward)

    def f(x):
        return relu(x) + x

    assert tg.grad(lambda x: f(x).sum())([-1, 2]).tolist() == [1, 2]
    assert tg.jvp(f, ([-1, 2],), ([1, 1],))[1].tolist() == [1, 2]


def test_ieee_rules_hold_in_users_code():
    inverse = op_with(lambda g, y, x: -g / x**2, lambda x: 1 / x)
    assert inverse(Value(0.0)).data == np.inf
    assert tg.grad(lambda x: tg.where(x > 0, inverse(x), x))(0.0) == 1


@pytest.mark.parametrize(
    ("rule", "advice"),
    [
        (lambda g, y, a, b: (g * b, g * a), r"shape \(2, 3\) for input 2.*sum"),
        (lambda g, y, a, b: g * b, "each of its 2 inputs"),
        (lambda g, y, a, b: None, "returned nothing"),
        (None, "no backward rule"),
    ],
)
def test_a_broken_rule_is_not_patched_up(rule, advice):
    y = op_with(rule)(Value(np.ones((2, 3))), Value(np.ones(3)))
    with pytest.raises((TypeError, ValueError, NotImplementedError), match=advice):
        y.sum().backward()


def test_a_zero_upstream_gradient_wins_entry_by_entry():
    root = op_with(lambda g, y, x: g * 0.5 / y, np.sqrt)
    assert tg.grad(lambda x: tg.where(x > 0, root(x), 0).sum())([4, -1]).tolist() == [0.25, 0]
    flipped = op_with(lambda g, y, x: (g * 0.5 / y)[::-1], lambda x: np.sqrt(x)[::-1])
    with pytest.raises(FloatingPointError):
        tg.grad(lambda x: flipped(x)[0])([-1, 4])
