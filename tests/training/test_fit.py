import _thread
import threading
import time

import numpy as np
import pytest

import tinygrad_mlp as tg
from tinygrad_mlp import losses, nn, optim

from ..oracle import assert_all_close

X, Y = tg.datasets.moons(60, noise=0.3)
every_backend = pytest.mark.parametrize("backend", ["eager", "numpy", "numba"])


def network(seed=0):
    return nn.MLP(2, [12, 1], seed=seed)


def weights(net):
    return np.concatenate([p.data.ravel() for p in net.parameters()])


def test_it_is_the_loop_one_would_write():
    net, by_hand = network(), network()
    history = tg.fit(net, X, Y, optimizer="sgd", lr=0.1, epochs=1, batch_size=25, shuffle=False)
    opt, total = optim.SGD(by_hand.parameters(), 0.1), 0
    for rows in (slice(25), slice(25, 50), slice(50, 60)):
        opt.zero_grad()
        (loss := losses.mse(by_hand(X[rows]), Y[rows])).backward()
        opt.step()
        total += loss.data * len(X[rows]) / 60
    assert_all_close([weights(net), history.loss], [weights(by_hand), [total]])


def test_shuffling_follows_the_seed():
    a, b, c = (tg.fit(network(), X, Y, epochs=2, seed=seed).loss for seed in (1, 1, 2))
    assert a == b != c


def test_it_says_why_it_stopped():
    def run(**options):
        return tg.fit(network(), X, Y, lr=0.03, epochs=2000, backend="numpy", **options)

    assert tg.fit(network(), X, Y, epochs=2).stopped_because == "epochs"
    history = run(target=0.1)
    assert (history.stopped_because, history.loss[-1] <= 0.1 < history.loss[-2]) == ("target", True)
    assert run(optimizer="sgd", min_change=1e-3).stopped_because == "min_change"
    history = run(callbacks=[lambda history: len(history.loss) == 3])
    assert (history.stopped_because, len(history.loss)) == ("callback", 3)


def test_early_stopping_restores_the_best_weights():
    net, held_out = network(), tg.datasets.moons(200, noise=0.3, seed=1)
    history = tg.fit(
        net, X, Y, lr=0.05, epochs=5000, validation=held_out, patience=20, backend="numpy"
    )
    assert history.stopped_because == "validation"
    assert len(history.loss) == history.best_epoch + 20
    assert losses.mse(net(held_out[0]), held_out[1]).data == pytest.approx(
        min(history.validation_loss)
    )


def test_frozen_parameters_stay_and_dropout_ends_up_off():
    net = nn.Sequential(nn.Layer(2, 4, seed=0), nn.Dropout(seed=0), nn.Layer(4, 1, seed=0))
    before = weights(net.layers[0]), weights(net.layers[2])
    tg.fit(net, X, Y, epochs=2, frozen=[net.layers[0]], weight_decay=0.1, validation=0.25)
    assert np.array_equal(weights(net.layers[0]), before[0])
    assert not np.array_equal(weights(net.layers[2]), before[1])
    assert np.array_equal(net(X).data, net(X).data)


@every_backend
def test_divergence_names_the_learning_rate_and_leaves_finite_weights(backend):
    net = network()
    with pytest.raises(FloatingPointError, match="learning rate 50") as caught:
        tg.fit(net, X, Y, optimizer="sgd", lr=50, epochs=500, batch_size=30, backend=backend)
    assert np.isfinite(weights(net)).all()
    assert caught.value.history.stopped_because == "diverged"


@every_backend
def test_ctrl_c_leaves_a_usable_model(backend):
    net, options = network(), {"optimizer": "sgd", "batch_size": 30, "backend": backend}
    before = tg.fit(net, X, Y, epochs=1, **options).loss[0]
    threading.Timer(0.3, _thread.interrupt_main).start()
    start = time.monotonic()
    history = tg.fit(net, X, Y, epochs=10**9, **options)
    assert (history.stopped_because, time.monotonic() - start < 20) == ("interrupted", True)
    assert losses.mse(net(X), Y).data < before


def with_nan():
    spoilt = X.copy()
    spoilt[41, 1] = np.nan
    return spoilt


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"X": with_nan()}, r"X\[41, 1\] is nan"),
        ({"y": Y[:-1]}, "60 rows.*59"),
        ({"X": X.T[:, :2], "y": np.ones((2, 2))}, "one target for each"),
        ({"X": X[:0], "y": Y[:0]}, "one row for each"),
        ({"y": np.r_[Y[:-1], 2], "loss": "binary_cross_entropy"}, "got 2"),
        ({"loss": "cross_entropy"}, "binary_cross_entropy"),
        ({"optimizer": "rprop", "batch_size": 8}, "batch_size=None"),
        ({"optimizer": optim.SGD(network().parameters())}, "another"),
        ({"optimizer": "adamw"}, "adam"),
        ({"batch_size": 0}, "at least 1"),
        ({"patience": 3}, "validation"),
        ({"validation": (with_nan(), Y)}, "validation X"),
        ({"validation": X}, "a pair"),
        ({"X": X[:, 0]}, r"shape \(60,\).*reshape"),
        ({"target": np.nan}, "target"),
        ({"optimizer": "rprop", "schedule": tg.schedules.linear}, "Drop the schedule"),
        ({"backend": "cuda"}, "numba"),
    ],
)
def test_bad_input_is_refused_before_training(changes, advice):
    net = network()
    with pytest.raises(ValueError, match=advice):
        tg.fit(net, **{"X": X, "y": Y, **changes})
    assert np.array_equal(weights(net), weights(network()))


def test_a_bad_class_label_late_in_the_data():
    with pytest.raises(ValueError, match="label 3"):
        tg.fit(nn.MLP(2, [3]), X, np.r_[Y[:-1], 3], "cross_entropy", backend="numpy")


@pytest.mark.parametrize("seed", range(80, 90))
def test_the_model_itself_meets_the_target(seed):
    net, (X, d) = nn.MLP(2, [4, 1], seed=seed), tg.datasets.xor()
    history = tg.fit(net, X, d, optimizer="quickprop", target=0.01, epochs=200, backend="numpy")
    assert history.stopped_because != "target" or losses.mse(net(X), d).data <= 0.01


def test_a_penalty_computed_before_training_is_refused():
    net = network()
    penalty = (net.layers[0].W ** 2).sum()
    with pytest.raises(ValueError, match="keep its old numbers"):
        tg.fit(net, X, Y, lambda y, d: losses.mse(y, d) + penalty)


def test_a_model_that_writes_to_its_input_leaves_the_data_alone():
    def halve(x):
        x /= 2
        return x

    given = X.copy()
    tg.fit(nn.Sequential(halve, network()), given, Y, epochs=1)
    assert np.array_equal(given, X)


def test_callbacks_see_dropout_off_and_training_has_it_on():
    modes = []
    net = nn.Sequential(nn.Dropout(0.1), network(), lambda y: modes.append(net.training) or y)
    tg.fit(net, X, Y, epochs=2, batch_size=None, callbacks=lambda history: net(X))
    assert modes == [True, False, True, False]


def test_a_blow_up_stops_before_it_reaches_infinity():
    with pytest.raises(FloatingPointError, match=r"learning rate 2.*has grown"):
        tg.fit(network(), X, Y, optimizer="sgd", lr=2, epochs=20)


def test_plots():
    pytest.importorskip("matplotlib").use("agg")
    net = network()
    history = tg.fit(net, X, Y, epochs=3, validation=0.2)
    assert history.plot().lines[1].get_ydata().tolist() == history.validation_loss
    assert len(tg.plots.decision_boundary(net, X, Y).get_legend().texts) == 2
    net.zero_grad()
    losses.mse(net(X), Y).backward()
    heights = [bar.get_height() for bar in tg.plots.gradient_sizes(net, X, Y).patches]
    norms = [np.hypot(np.linalg.norm(x.W.grad), np.linalg.norm(x.b.grad)) for x in net.layers]
    assert heights == pytest.approx(norms)
