import re
import shutil
import subprocess

import numpy as np
import pytest

import tinygrad_mlp as tg
from tinygrad_mlp import Value, losses, nn

from ..oracle import assert_all_close

RNG = np.random.default_rng(0)
X, BITS = RNG.normal(size=(4, 5)), np.array([0.0, 1, 1, 0])
AWKWARD_LABELS = [
    "a_b%",
    "lambda",
    "x y",
    "$}{\\",
    "a\nb",
    "np",
    "δ",
    "x^2_",
    "#&~<",
    "2",
    "'\"",
    "W1",
]


def equations(sheet):
    return {re.split(r"\s{3,}", line.strip())[0] for line in str(sheet).splitlines()}


def error(sizes=(3, 2), activation="sigmoid"):
    net = nn.MLP(5, sizes, activation, activation, seed=0)
    return losses.half_sse(net(X[0]), np.full(sizes[-1], 0.25))


def test_the_textbook_form():
    assert equations(tg.derive(error())) >= {
        "v⁽¹⁾_j = Σ_i w⁽¹⁾_ji x_i + b⁽¹⁾_j",
        "y⁽¹⁾_j = φ(v⁽¹⁾_j)",
        "e_k = d_k − y⁽²⁾_k",
        "E = ½ Σ_k e_k²",
        "δ⁽²⁾_k = −∂E/∂v⁽²⁾_k = e_k φ′(v⁽²⁾_k)",
        "δ⁽¹⁾_j = −∂E/∂v⁽¹⁾_j = φ′(v⁽¹⁾_j) Σ_k δ⁽²⁾_k w⁽²⁾_kj",
        "Δw⁽¹⁾_ji = η δ⁽¹⁾_j x_i",
        "Δw⁽²⁾_kj = η δ⁽²⁾_k y⁽¹⁾_j",
        "Δb⁽¹⁾_j = η δ⁽¹⁾_j",
        "φ′(v) = y (1 − y)",
    }


def test_deeper_and_with_tanh():
    assert equations(tg.derive(error((4, 3, 2), "tanh"))) >= {
        "δ⁽²⁾_k = −∂E/∂v⁽²⁾_k = φ′(v⁽²⁾_k) Σ_l δ⁽³⁾_l w⁽³⁾_lk",
        "δ⁽¹⁾_j = −∂E/∂v⁽¹⁾_j = φ′(v⁽¹⁾_j) Σ_k δ⁽²⁾_k w⁽²⁾_kj",
        "φ′(v) = 1 − y²",
    }


def test_width_changes_nothing():
    assert str(tg.derive(error((3, 2)))) == str(tg.derive(error((300, 40))))


def test_the_other_conventions():
    assert equations(tg.derive(error(), "matrix", sign=1, expand=True)) >= {
        "δ⁽¹⁾ = ∂E/∂v⁽¹⁾ = (W⁽²⁾ᵀ δ⁽²⁾) ⊙ y⁽¹⁾ ⊙ (1 − y⁽¹⁾)",
        "ΔW⁽²⁾ = −η δ⁽²⁾ y⁽¹⁾ᵀ",
    }


def test_a_network_written_by_hand_needs_no_inner_labels():
    W1, W2 = Value(RNG.normal(size=(3, 5)), "W1"), Value(RNG.normal(size=(2, 3)), "W2")
    y = tg.tanh(tg.tanh(X @ W1.T) @ W2.T)
    assert equations(tg.derive(((y - X[:, :2]) ** 2).sum() / 2)) >= {
        "δ⁽¹⁾_nj = −∂E/∂v⁽¹⁾_nj = φ′(v⁽¹⁾_nj) Σ_k δ⁽²⁾_nk w⁽²⁾_kj",
        "Δw⁽¹⁾_ji = η Σ_n δ⁽¹⁾_nj x_ni",
    }


def test_a_skip_connection_adds_a_term():
    a, b, c = nn.MLP(5, [3, 3, 2], "sigmoid", seed=0).layers
    h = a(X[0])
    text = str(tg.derive(losses.half_sse(c(b(h) + h), [0, 1])))
    assert "(Σ_j′ δ⁽²⁾_j′ w⁽²⁾_j′j + Σ_k δ⁽³⁾_k w⁽³⁾_kj) φ′(v⁽¹⁾_j)" in text


def test_tied_weights_collect_from_both_uses():
    W, x = Value(RNG.normal(size=(3, 5)), "W"), Value(X[0], "x")
    E = losses.half_sse(tg.sigmoid(W.T @ tg.sigmoid(W @ x)), X[1])
    assert "Δw_ji = η (δ⁽²⁾_i y⁽¹⁾_j + δ⁽¹⁾_j x_i)" in equations(tg.derive(E))


def test_weight_decay():
    net, decay = nn.MLP(5, [2], seed=0), Value(0.1, "lambda")
    E = losses.half_sse(net(X[0]), [0, 1]) + decay / 2 * (net.layers[0].W ** 2).sum()
    assert "Δw⁽¹⁾_ji = η (δ⁽¹⁾_j x_i − λ w⁽¹⁾_ji)" in equations(tg.derive(E))


@pytest.mark.parametrize("output", ["linear", "softmax", "by hand"])
def test_softmax_with_cross_entropy_collapses(output):
    y, d = nn.MLP(5, [3], output=output.replace("by hand", "softmax"))(X), np.eye(3)[[0, 1, 2, 1]]
    E = -(d * y.log()).sum(axis=1).mean() if output == "by hand" else losses.cross_entropy(y, d)
    assert "δ⁽¹⁾_nj = ∂E/∂v⁽¹⁾_nj = (y⁽¹⁾_nj − d_nj)/N" in equations(tg.derive(E, sign=1))


def test_the_collapse_needs_targets_that_sum_to_one():
    v = Value(X, "v")
    E = -(np.full((4, 5), 0.3) * v.softmax().log()).sum()
    E.backward()
    assert_all_close([tg.derive(E).gradients()["v"]], [v.grad])


@pytest.mark.parametrize("output", ["linear", "sigmoid", "by hand"])
def test_sigmoid_with_binary_cross_entropy_collapses(output):
    y = nn.MLP(5, [1], output=output.replace("by hand", "sigmoid"))(X)
    if output == "by hand":
        E = -(BITS * y.log() + (1 - BITS) * (1 - y).log()).mean()
    else:
        E = losses.binary_cross_entropy(y, BITS)
    assert "δ⁽¹⁾_n = ∂E/∂v⁽¹⁾_n = (y⁽¹⁾_n − d_n)/N" in equations(tg.derive(E, sign=1))


def test_saturated_logits_evaluate_exactly():
    v = Value([[1000.0, 0.0]], "v")
    derivation = tg.derive(losses.cross_entropy(v, Value([[0, 1]], "d")))
    assert_all_close(derivation.gradients().values(), [[[1, -1]], [[0, 1000]]])


def test_simplification():
    x = Value(3.0, "x")
    assert equations(tg.derive(0.5 * (-(0 + 1 * -x)) ** 2)) >= {"f = ½ x²", "∂f/∂x = x"}


def test_a_users_op_is_a_named_function_with_its_derivative():
    @tg.op
    def cube(x):
        return x**3

    @tg.op
    def atan(x):
        return np.arctan(x)

    cube.backward(lambda g, y, x: g * 3 * x**2)
    atan.backward(lambda g, y, x: g * np.cos(np.arctan(x)) ** 2)
    x = Value([1.0, 2.0], "x")
    derivation = tg.derive((cube(x) + atan(x)).sum())
    assert equations(derivation) >= {"∂f/∂x_i = cube′(x_i) + atan′(x_i)", "cube′(x) = 3 x²"}
    assert_all_close([derivation.gradients()["x"]], [[3.5, 12.2]])


def test_recorded_numbers_are_used():
    net = nn.MLP(2, [1], seed=0)
    W, b = net.parameters()
    E = W[0, 1] ** 2 + net.layers[0].neurons[0]([1, 2]).tanh()
    E.backward()
    W.data += 5
    assert_all_close(tg.derive(E).gradients().values(), [W.grad, b.grad])
    with pytest.raises(ValueError, match="'W1' was changed"):
        tg.derive(E + W.sum())


def test_two_values_with_one_label_stay_two():
    a, b, c = Value(2, "w"), Value(3, "w"), Value(5, "w_2")
    assert tg.derive(a * b * c).gradients() == {"w": 15, "w_3": 10, "w_2": 6}
    first, second = nn.Layer(5, 3), nn.Layer(3, 2)
    found = tg.derive(second(first(X[0])).sum()).gradients()
    assert (found["W"].shape, found["W_2"].shape) == ((3, 5), (2, 3))


def test_labels_that_look_alike_get_different_symbols():
    x1, x_1 = Value(1, "x1"), Value(2, "x_1")
    assert r"f = x_{1} \cdot {\text{x}\_\text{1}}" in tg.derive(x1 * x_1).latex()


def awkward_graph():
    leaves = [Value([k + 1.0, 2] if k % 2 else k + 1.0, s) for k, s in enumerate(AWKWARD_LABELS)]
    return sum((leaf * leaf).sum() for leaf in leaves), leaves


def test_awkward_labels_in_source():
    E, leaves = awkward_graph()
    exec(tg.to_numpy(E), namespace := {})
    _, found = namespace["gradients"](**{leaf.label: leaf.data for leaf in leaves})
    assert_all_close([found[leaf.label] for leaf in leaves], [2 * leaf.data for leaf in leaves])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(tmp_path):
    from ..op_cases import NAMES, samples

    baydin, awkward = tg.derive(tg.examples.baydin().result), tg.derive(awkward_graph()[0])
    sheets = [awkward, awkward.reverse_trace(), baydin.forward_trace("x1"), baydin.paths("x1")]
    sheets.append(tg.derive(error()).worked("W1[0,0]", lr=0.5))
    for name in NAMES:
        for _, loss, inputs, _ in samples(name, 2):
            E = loss(tg, *(Value(x, f"W{k}") for k, x in enumerate(inputs)))
            sheets += [tg.derive(E), tg.derive(E, "matrix")]
    body = "\n".join(sheet.latex() for sheet in sheets)
    document = baydin.latex(document=True).replace(r"\end{document}", body + r"\end{document}")
    (tmp_path / "all.tex").write_text(document)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout[-1500:]


def test_a_long_graph_gets_a_bounded_answer():
    x = y = Value(0.5, "x")
    for _ in range(1500):
        y = (y * 0.999 + x).sin()
    y.backward()
    derivation = tg.derive(y)
    sheets = (derivation, derivation.worked(x), derivation.reverse_trace(), derivation.paths(x))
    assert all(len(str(sheet)) < 20_000 for sheet in sheets)
    assert "1,501 paths" in str(sheets[-1])
    assert derivation.gradients()["x"] == pytest.approx(x.grad)


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: tg.derive(nn.MLP(2, [1])), r"net\(x\)"),
        (lambda: tg.derive(Value([1, 2]) * 2), r"\.sum\(\)"),
        (lambda: tg.derive(error(), notation="tensor"), "matrix"),
        (lambda: tg.derive(error()).worked("W1"), r"W1\[0,0\]"),
        (lambda: tg.derive(error()).worked("W1[3,0]"), r"no entry \[3, 0\]"),
        (lambda: tg.derive(error()).worked("W9"), "labels are: W1"),
        (lambda: tg.derive(error((900, 90))).reverse_trace(), "limit"),
    ],
)
def test_mistake(mistake, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        mistake()


def test_weights_are_told_from_inputs_by_their_place():
    U, V, c = Value(X[:2, :2], "U"), Value(X[2:, :2], "V"), Value([1, 2], "c")
    E = losses.half_sse(V @ (U @ Value([1, 2], "p") + c).tanh(), Value([1, 0], "t"))

    def updated(**options):
        return {line[1] for line in equations(tg.derive(E, **options)) if line.startswith("Δ")}

    assert (updated(), updated(weights=[V, "p"])) == ({"U", "V", "c"}, {"V", "p"})


def test_powers_of_matrices_are_marked_as_entry_by_entry():
    assert "E = sum(W°²)" in equations(tg.derive((Value(X, "W") ** 2).sum(), "matrix"))


def test_a_slide_gets_the_chosen_sections_without_words():
    rules = tg.derive(tg.examples.mazur().result)
    lines = [line.strip() for line in str(rules.only("Backward", "changes")).splitlines()]
    assert [line[:2] for line in lines] == ["δ⁽", "δ⁽", "Δw", "Δb", "Δw", "Δb"]
    assert all(line in str(rules) and "layer" not in line for line in lines)
    with pytest.raises(ValueError, match="'Forward pass'"):
        rules.only("sideways")
