import numpy as np
import pytest

from tinygrad_mlp import Value, nn, optim


def test_momentum_and_weight_decay_follow_the_recurrence():
    """On E = ½·3w², (w, m) evolves by a fixed matrix, so step 20 is its 20th power."""
    w, lr, momentum, curvature = Value([1.0]), 0.1, 0.8, 3 + 0.5
    opt = optim.SGD([w, w], lr=lr, momentum=momentum, weight_decay=0.5)
    for _ in range(20):
        opt.zero_grad()
        (1.5 * w * w).backward()
        opt.step()
    step = np.array([[1 - lr * curvature, -lr * momentum], [curvature, momentum]])
    assert w.item() == pytest.approx(np.linalg.matrix_power(step, 20)[0, 0])


def test_one_neuron_of_a_layer_can_learn_alone():
    layer = nn.Layer(2, 2, "linear", seed=0)
    before = layer.W.data.copy()
    layer([1, 2]).sum().backward()
    optim.SGD(layer.neurons[1].parameters(), lr=1).step()
    np.testing.assert_allclose(before - layer.W.data, [[0, 0], [1, 2]])


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: optim.SGD([(W := nn.Layer(2, 2).W)[0], W[:, 1]]), "twice"),
        (lambda: optim.SGD([]), "no parameters"),
        (lambda: optim.SGD(nn.Neuron(1)), r"net\.parameters\(\)"),
        (lambda: optim.SGD(Value([1, 2])), r"\[w\]"),
        (lambda: optim.SGD([Value(1) * 0.1]), "computed from"),
        (lambda: optim.SGD([Value(1)], lr=-1), "lr"),
        (lambda: optim.SGD([Value(1)], momentum=1), "momentum"),
    ],
)
def test_mistake(mistake, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        mistake()
