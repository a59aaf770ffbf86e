import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import tinygrad_mlp as tg
from tinygrad_mlp import optim
from tinygrad_mlp.classics import CascadeCorrelation

X, Y = tg.datasets.two_spirals()


def test_two_spirals_take_no_more_than_in_the_paper():
    models = [CascadeCorrelation(random_state=seed).fit(X, Y) for seed in range(12)]
    assert all(np.abs(model.predict_proba(X)[:, 1] - Y).max() < 0.4 for model in models)
    assert np.mean([model.n_hidden_ for model in models]) <= 15.2
    assert np.mean([model.n_epochs_ for model in models]) <= 1700


def test_units_cascade_and_their_inputs_are_frozen():
    with pytest.warns(ConvergenceWarning, match="Raise max_hidden"):
        small, large = (CascadeCorrelation(k, random_state=0).fit(X, Y) for k in (2, 5))
    assert [unit.W.shape[1] for unit in large.net_.hidden] == [2, 3, 4, 5, 6]
    for early, late in zip(small.net_.hidden, large.net_.hidden, strict=False):
        assert np.array_equal(early.W.data, late.W.data)
    assert large.history_[:3] == small.history_
    assert large.history_[-1] == pytest.approx(large.loss(X, Y).item())


def test_every_quickprop_step_is_counted_as_an_epoch(monkeypatch):
    steps, step = [], optim.Quickprop.step
    monkeypatch.setattr(optim.Quickprop, "step", lambda self: steps.append(step(self)))
    model = CascadeCorrelation(random_state=0).fit(*tg.datasets.parity(4))
    assert len(steps) < model.n_epochs_ <= len(steps) + 3 * model.n_hidden_ + 1


def test_a_separable_task_grows_nothing():
    assert CascadeCorrelation().fit(tg.datasets.xor()[0], [0, 0, 0, 1]).n_hidden_ == 0


def test_the_saved_weights_are_the_whole_network(tmp_path):
    rows, y = tg.datasets.xor()
    saved, other = (CascadeCorrelation(random_state=0).fit(Z, y) for Z in (rows, 9 * rows + 5))
    tg.load(tg.save(saved.net_, tmp_path / "net.safetensors"), into=other.net_)
    assert np.array_equal(other.predict(rows), y)
