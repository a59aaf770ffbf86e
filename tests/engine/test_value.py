"""The cases that trip other autograd libraries."""

import copy
import gc
import math
import pickle
import threading
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_mlp as tg
from tinygrad_mlp import Value

GRADIENTS = {
    "a value used twice": (lambda x: (s := 3 * x) * s + s, 2, 39),
    "a constant base": (lambda b: 3**b, 2, 9.887510598),
    "the square of a negative": (lambda x: x**2, -3, -6),
    "the zeroth power of 0": (lambda x: x**0, 0, 0),
    "0 to a power": (lambda b: 0**b, 2, 0),
    "0 times an infinite slope": (lambda x: x * x**0.5, 0, 0),
    "saturated tanh": (tg.tanh, 800, 0),
    "saturated softplus": (tg.softplus, [800, -800], [1, 0]),
    "saturated sigmoid": (tg.sigmoid, [800, -800], [0, 0]),
    "nan in the other branch": (lambda x: tg.where(x > 0, x, tg.sqrt(-x)), 4, 1),
    "nan in the other branch, by entry": (
        lambda x: tg.where(x > 0, x, tg.sqrt(-x)),
        [4, -4],
        [1, -0.25],
    ),
    "a masked row of missing data": (
        lambda w: tg.where([1, 0], np.array([[1, 2], [np.nan, 3]]) @ w, 0),
        [1, 1],
        [1, 2],
    ),
    "an infinite slope behind a closed gate": (lambda x: x.relu().sqrt(), [-1, 4], [0, 0.25]),
    "a squared norm at 0": (lambda x: tg.sqrt(tg.sum(x * x)) ** 2, [0, 0], [0, 0]),
    "an infinite slope": (tg.sqrt, 0, np.inf),
    "a tied max": (tg.max, [5, 5, 1], [0.5, 0.5, 0]),
    "a tied maximum": (lambda x: tg.maximum(x, 5), [5, 6, 1], [0.5, 1, 0]),
    "a repeated index": (lambda x: x[[2, 2, 2, 0]], [1, 2, 3], [1, 0, 3]),
    "a vector times a matrix": (lambda x: x @ [[1, 2, 3], [4, 5, 6]], [1, 2], [6, 15]),
    "an array on the left": (lambda x: np.array([2.0, 3.0]) * x, 1, 5),
    "an array on the left of @": (lambda x: np.array([[2, 3]]) @ x, [1, 1], [2, 3]),
    "a NumPy scalar on the left": (lambda x: np.float64(2) * x, 1, 2),
    "an integer": (lambda x: x * 0.5, 3, 0.5),
    "NumPy functions": (lambda x: np.sum(np.tanh(x)) + np.dot(x, [1, 2]), [0, 0], [2, 3]),
    "a list that holds Values": (lambda x: tg.sum([x, 2 * x, 5]) + x * [x, 1], 3, 13),
    "iteration": (lambda x: sum(k * entry for k, entry in enumerate(x)), [5, 5, 5], [0, 1, 2]),
    "joined comparisons": (lambda x: x * ((x > 0) & ~(x > 2) | (x < -5)), [-9, 1, 3], [1, 1, 0]),
    "a detached factor": (lambda x: x * x.detach(), 3, 3),
    "logits that are ruled out": (lambda x: (x + [0, -np.inf]).logsumexp(), [1, 2], [1, 0]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("f", "at", "expected"), GRADIENTS.values(), ids=GRADIENTS)
def test_gradient(f, at, expected):
    def total(x):
        return tg.sum(f(x))

    x = Value(at)
    total(x).backward()
    assert_allclose(x.grad, expected)
    assert_allclose(tg.grad(total)(at), expected)
    assert_allclose(tg.grad(total)(Value(at)).data, expected)
    assert_allclose(tg.jvp(total, [at], [np.ones_like(at)])[1], np.sum(expected))


def test_two_operands():
    a, b = Value(3), Value(2)
    (a**b).backward()
    assert (a.grad, b.grad) == (6, pytest.approx(9.887510598))
    a, b = Value(3), Value(2)
    sum([a, b]).backward()
    assert (a.grad, b.grad) == (1, 1)
    a, b = Value([[1], [2]]), Value([[10, 20, 30]])
    (a * b).sum().backward()
    assert (a.grad.tolist(), b.grad.tolist()) == ([[60], [60]], [[3, 3, 3]])


def test_saturated_values():
    assert (Value(800).tanh().data, Value(800).softplus().data) == (1, 800)
    assert_allclose(Value([1e17, 1e17]).log_softmax().data, math.log(0.5))


def test_backward_adds_to_leaves_and_overwrites_the_rest():
    x = Value(2)
    square = x * x
    y = square * 3
    y.backward()
    y.backward()
    assert (x.grad, square.grad, y.grad) == (24, 3, 1)


def test_seed():
    x = Value([1, 2])
    (x * x).backward([1, 10])
    assert x.grad.tolist() == [2, 40]


def test_leaves_do_not_share_gradient_arrays():
    a, b = Value([1, 2]), Value([3, 4])
    total = a + b
    total.sum().backward()
    a.grad *= 5
    assert (b.grad.tolist(), total.grad.tolist()) == ([1, 1], [1, 1])


def test_gradients_are_taken_where_the_forward_pass_ran():
    x = Value(4)
    y = x * x
    x.data = 1
    y.backward()
    assert x.grad == 8

    source, factor, key = np.array([4.0]), np.array([1.0]), np.array([0])
    x = Value(source)
    alias = x.data
    y = (x * x * factor)[key].sum()
    x.data -= 3
    source[0] = alias[0] = factor[0] = key[0] = 7
    y.backward()
    assert x.grad.tolist() == [8]


def test_no_grad_keeps_no_graph_and_no_other_thread_waits():
    x, seen = Value(2), []
    with tg.no_grad():
        y = x * x
        thread = threading.Thread(target=lambda: seen.append(x * x))
        thread.start()
        thread.join()
    assert y.args == ()
    assert seen[0].args == (x, x)
    with pytest.raises(RuntimeError, match="no_grad"):
        y.backward()


def test_comparisons():
    x = Value([1, 2, 3])
    assert Value(1) < Value(2) <= 2
    assert not Value(1) == 2  # noqa: SIM201
    assert Value(1) != None  # noqa: E711
    assert ((x > 1) + (x > 2)).data.tolist() == [0, 1, 2]
    assert max(Value(1), Value(5)).data == 5
    assert 2 in x


def test_printing():
    x = Value(1.23456, label="x")
    assert f"{x:.2f} {x:>6.1f} {Value([1, 2]):.1f}" == "1.23    1.2 [1.0 2.0]"
    x.backward()
    assert f"{x}" == "Value(1.23456, grad=1.0, label='x')"


@pytest.fixture(scope="module")
def deep():
    x = y = Value(0.0)
    for _ in range(100_000):
        y = y + 1
    return x, y


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda v: pickle.loads(pickle.dumps(v))])
def test_a_deep_graph_differentiates_prints_copies_and_frees(deep, clone):
    x, y = clone(deep)
    y.backward()
    assert (x.grad, deep[0].grad) == (1, 0)
    assert "100000" in repr(y)
    del x, y


def test_copies_keep_shared_nodes_shared():
    x = Value([1.0, 2.0])
    h = (np.eye(2) @ x)[[0, 1]].tanh()
    y2, h2, z2, x2 = pickle.loads(pickle.dumps((h.sum(), h, (h * h).sum(), x)))
    assert y2.args[0] is h2 is z2.args[0].args[0]
    y2.backward()
    assert_allclose(x2.grad, 1 - np.tanh([1, 2]) ** 2)
    twin = copy.copy(x)
    twin.data += 1
    assert_array_equal(x.data, [1, 2])


def test_graphs_hold_no_reference_cycles():
    gc.collect()
    x = Value([1.0, 2.0])
    (x[0] * x[1] + x.tanh().sum()).backward()
    assert gc.collect() == 0


def test_looping_over_an_array_takes_linear_memory():
    x = Value(np.arange(5000))
    tracemalloc.start()
    sum(entry * entry for entry in x).backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(x.grad, 2 * np.arange(5000))
    assert peak < 20e6  # a copy of x for each entry would take 200 MB


def test_a_loop_over_samples_shares_one_copy_of_the_weights():
    W = Value(np.ones((100, 100)))
    first, second = W @ np.ones(100), W @ np.ones(100)
    W.data[0, 0] = 2
    third = W @ np.ones(100)
    assert first.inputs[0] is second.inputs[0]
    assert (first.inputs[0][0, 0], third.inputs[0][0, 0]) == (1, 2)


def test_masks_keep_their_kind_and_float32():
    x = Value(np.float32([[1, -1], [-1, 1]]))
    assert x[(x > 0)[:, 1]].data.tolist() == [[-1, 1]]
    assert (tg.where(x > 0, 1, 0.01) * x).dtype == (1 - (x > 0)).dtype == np.float32
    x.data = np.eye(2)
    assert x.dtype == np.float32
