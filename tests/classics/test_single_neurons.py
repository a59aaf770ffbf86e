"""McCulloch–Pitts, Hebb, the perceptron and ADALINE."""

from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning

import tinygrad_mlp as tg
from tinygrad_mlp.classics import Adaline, Hebb, McCullochPitts, Perceptron
from tinygrad_mlp.classics.parts.online import compiled
from tinygrad_mlp.classics.parts.separability import is_separable

unfinished = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
BITS, XOR = tg.datasets.xor()


@pytest.mark.parametrize(
    ("gate", "outputs"),
    {
        "AND": "0001",
        "OR": "0111",
        "NOT": "10",
        "NAND": "1110",
        "NOR": "1000",
        "AND_NOT": "0010",
    }.items(),
)
def test_gates(gate, outputs):
    unit = getattr(McCullochPitts, gate)()
    assert "".join(map(str, unit.truth_table()[:, -1])) == outputs
    assert sum(len(dots.get_offsets()) for dots in unit.plot().collections) == len(outputs)
    plt.close()


def test_gates_compose_into_xor():
    AND, OR, NOT = McCullochPitts.AND(), McCullochPitts.OR(), McCullochPitts.NOT()
    assert [AND(OR(a, b), NOT(AND(a, b))) for a, b in BITS] == XOR.tolist()


def test_inhibition_is_a_veto_and_rounding_is_not():
    assert McCullochPitts([100, 0], 1, inhibitory=[1])(1, [0, 1]).tolist() == [1, 0]
    assert McCullochPitts([0.7, 0.1], 0.8)(1, 1) == 1


def test_a_unit_refuses_what_it_cannot_take():
    with pytest.raises(ValueError, match=r"not 0\.5"):
        McCullochPitts.AND()(0.5, 1)
    with pytest.raises(ValueError, match=r"use \.predict"):
        McCullochPitts.AND()(BITS)
    with pytest.raises(ValueError, match="0 to 1"):
        McCullochPitts([1, 1], 1, inhibitory=[2])


def test_the_plain_rule_grows_without_bound():
    lengths = Hebb("plain", random_state=0).fit(load_iris().data).history_
    assert (np.diff(lengths) > 0).all()
    assert lengths[-1] > 1e12


@pytest.mark.parametrize("rows", [100, 30_000])
def test_ojas_rule_finds_the_first_principal_component(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 6)) @ rng.normal(size=(6, 6)) + 50
    first = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[2][0]
    w = Hebb(random_state=0).fit(X).components_[0]
    assert np.allclose(w * np.sign(w @ first), first, atol=1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "model", [Hebb(lr=10.0), Adaline(10.0), Adaline(10.0, mode="batch")], ids=repr
)
def test_too_high_a_rate_is_an_error(model):
    with pytest.raises(FloatingPointError, match="lr=10"):
        model.fit(*load_iris(return_X_y=True))


@unfinished
@pytest.mark.parametrize(("bits", "threshold_functions"), [(2, 14), (3, 104)])
def test_the_perceptron_learns_the_threshold_functions_only(bits, threshold_functions):
    X, learnt = tg.datasets.parity(bits)[0], 0
    for y in product([0, 1], repeat=2**bits):
        model = Perceptron(random_state=0).fit(X, y)
        assert model.converged_ == model.separable_ == (model.score(X, y) == 1)
        learnt += model.converged_
    assert learnt == threshold_functions


def test_the_perceptron_tells_impossible_from_unfinished():
    with pytest.warns(ConvergenceWarning, match="not linearly separable"):
        assert Perceptron().fit(BITS, XOR).n_iter_ < 100
    with pytest.warns(ConvergenceWarning, match="are linearly separable, but 20 epochs"):
        Perceptron(max_iter=20, random_state=0).fit(*load_breast_cancer(return_X_y=True))


def test_the_perceptron_takes_the_same_steps_as_scikit_learns():
    X, y = load_iris(return_X_y=True)
    ours = Perceptron(0.5, standardize=False, shuffle=False).fit(X, y > 0)
    peer = linear_model.Perceptron(eta0=0.5, shuffle=False).fit(X, y > 0)
    assert np.allclose(ours.coef_, peer.coef_)
    assert np.allclose(ours.intercept_, peer.intercept_)


def test_separability_agrees_with_linear_programming():
    rng, verdicts = np.random.default_rng(0), []
    for noise in np.tile([0, 0.01, 0.1], 15):
        X = rng.normal(size=(rng.integers(5, 600), 4))
        d = np.sign(X @ rng.normal(size=4) + 0.5 + noise * rng.normal(size=len(X)))
        rows = d[:, None] * np.column_stack([X, np.ones(len(X))])
        verdicts.append(linprog(np.zeros(5), -rows, -np.ones(len(X)), bounds=(None, None)).success)
        assert is_separable(X, d) == verdicts[-1]
    assert 5 < sum(verdicts) < 40


@pytest.mark.parametrize("mode", ["online", "batch"])
def test_adaline_converges_to_least_squares(mode):
    X, y = load_wine(return_X_y=True)
    D = np.where(y[:, None] == range(3), 1, -1)
    model, best = (
        Adaline(mode=mode, random_state=0).fit(X, y),
        linear_model.LinearRegression().fit(X, D),
    )
    assert np.allclose(model.decision_function(X), best.predict(X), atol=1e-3)
    assert np.allclose(model.coef_, best.coef_, atol=1e-3)
    assert model.history_[-1] == pytest.approx(np.mean((D - best.predict(X)) ** 2), rel=0.01)


@unfinished
def test_adaline_takes_the_steps_of_the_lms_rule():
    w, b = np.zeros(2), 0.0
    for x, d in [*zip(BITS, [-1, 1, 1, 1], strict=True)] * 3:
        e = d - (w @ x + b)
        w, b = w + 0.1 * e * x, b + 0.1 * e
    model = Adaline(0.1, max_iter=3, whiten=False, shuffle=False).fit(BITS, [0, 1, 1, 1])
    assert np.allclose([*model.coef_[0], *model.intercept_], [*w, b])


def test_jitter_at_a_fixed_rate_does_not_pass_for_convergence():
    X, y = tg.datasets.moons(100_000)
    with pytest.warns(ConvergenceWarning, match="still moving"):
        Adaline(0.1, max_iter=10, random_state=0).fit(X, y)


def test_deriving_adaline_gives_the_lms_rule():
    rules = str(tg.derive(Adaline().fit(BITS, [0, 0, 0, 1]).loss([1, 0], 0)))
    assert all(line in rules for line in ["e = d − v", "δ = −∂E/∂v = e", "Δw_i = η δ x_i"])


def test_samples_in_a_fixed_order_still_lead_to_the_goal():
    X, y = load_iris(return_X_y=True)  # sorted by class, so an epoch's end pulls one way
    A = np.column_stack([X, np.ones(150)])
    best = A @ np.linalg.lstsq(A, 2 * np.eye(3)[y] - 1)[0]
    assert np.allclose(Adaline(shuffle=False).fit(X, y).decision_function(X), best, atol=0.005)
    w = Hebb(shuffle=False, random_state=0).fit(X).components_[0]
    assert abs(w @ np.linalg.eigh(np.cov(X.T))[1][:, -1]) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("model", "unit"),
    [(Adaline(0.01, shuffle=False), 1), (Adaline(mode="batch", whiten=False), 1e-5)],
)
def test_adaline_says_when_it_rests_short_of_least_squares(model, unit):
    X, y = load_iris(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="come to rest"):
        assert not model.fit(unit * X, y).converged_


def test_a_loop_compiles_where_its_code_cannot_be_kept():
    loop = eval("lambda x: x + 1")  # with no file, numba has no folder for it
    assert compiled(loop)(1) == 2
