import subprocess
import sys

CORE = """
import sys
import tinygrad_mlp as tg
X, y = tg.datasets.xor()
net = tg.nn.MLP(2, [2, 1], seed=0)
tg.fit(net, X, y, epochs=2, backend="numpy", progress=False)
E = tg.losses.half_sse(net(X), y)
str(tg.derive(E)), tg.draw(E).svg(), tg.explain(E), tg.gradcheck(tg.tanh, 0.5)
print([name for name in sys.modules if name.startswith(("tinygrad_mlp.classics", "sklearn"))])
"""


def run(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


def test_the_core_loads_nothing_from_the_classics():
    done = run(CORE)
    assert done.stdout == "[]\n", done.stderr


def test_without_scikit_learn_it_says_what_to_install():
    done = run("import sys; sys.modules['sklearn'] = None; import tinygrad_mlp.classics")
    assert done.stderr.endswith(' -m pip install ".[all]"\n')
    assert done.stderr.count("Traceback") == 1
