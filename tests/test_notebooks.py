"""What running the lessons does not show. nbmake runs each from a clean kernel.

An exercise is three cells, tagged `answer`, `check` and `solution`. Cells that the exercises need
are tagged `setup`.
"""

import ast
import json
import re
from importlib import import_module
from pathlib import Path

import pytest

import tinygrad_mlp as tg

ROOT = Path(__file__).parents[1]
LESSONS = sorted(ROOT.glob("notebooks/*.ipynb"))
PUBLIC = {*tg.__all__, "classics"}
#: Python's own, and what `pip install ".[all]"` brings. None of them is for downloading.
OTHER_IMPORTS = (
    "itertools matplotlib numpy pathlib sklearn subprocess sys tempfile warnings".split()
)

each_lesson = pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.stem)


def cells(lesson, kind=None):
    """The cells of one type or tag, each with its source as one string."""
    return [
        cell | {"source": "".join(cell["source"])}
        for cell in json.loads(lesson.read_text(encoding="utf-8"))["cells"]
        if kind in (None, cell["cell_type"], *cell["metadata"].get("tags", []))
    ]


def sources(lesson, kind):
    return [cell["source"] for cell in cells(lesson, kind)]


def solutions(lesson):
    return [re.search(r"```python\n(.*?)```", x, re.S)[1] for x in sources(lesson, "solution")]


def last_value(source, names):
    *statements, last = ast.parse(source).body
    exec(compile(ast.Module(statements, []), "<check>", "exec"), names)
    return eval(compile(ast.Expression(last.value), "<check>", "eval"), names)


def test_the_teachers_page_lists_every_lesson():
    page = (ROOT / "docs/teaching.md").read_text(encoding="utf-8")
    assert len(LESSONS) >= 10
    assert re.findall(r"\.\./notebooks/(\w+\.ipynb)", page) == [x.name for x in LESSONS]


@each_lesson
def test_it_has_the_parts_of_a_lesson(lesson):
    number, prose = LESSONS.index(lesson) + 1, sources(lesson, "markdown")
    text = "\n".join(prose)
    assert prose[0].startswith(f"# {number}. ")
    parts = ["**You will learn**", "**Your turn.**", "## What to remember", "## Exercises"]
    assert (places := [text.index(part) for part in parts]) == sorted(places)
    assert text.count("**Your turn.**") == "".join(sources(lesson, "code")).count("<- change me")

    tags = [tag for cell in cells(lesson) for tag in cell["metadata"].get("tags", [])]
    count = text.count(f"### {number}.")
    assert count >= 3
    assert [tag for tag in tags if tag != "setup"] == ["answer", "check", "solution"] * count

    links = re.findall(r"\]\(([^)#]+)", text)
    assert [to for to in links if not (lesson.parent / to).exists()] == []
    assert all(following.name in prose[-1] for following in LESSONS[number : number + 1])


@each_lesson
def test_its_outputs_are_there_and_small_and_clean(lesson):
    code = cells(lesson, "code")
    assert [cell["execution_count"] for cell in code] == list(range(1, len(code) + 1))
    assert lesson.stat().st_size < 400_000

    outputs = [output for cell in code for output in cell["outputs"]]
    formats = [name for output in outputs for name in output.get("data", {})]
    assert sum(name.startswith("image/") for name in formats) >= 3
    assert not any(name.startswith("application/") for name in formats)  # GitHub runs no script
    assert not any(x["output_type"] == "error" or x.get("name") == "stderr" for x in outputs)
    assert not any("execution" in cell["metadata"] for cell in code)  # timestamps

    assert "site-packages" not in lesson.read_text(encoding="utf-8")
    text = "".join(line for x in outputs for line in x.get("text") or x["data"]["text/plain"])
    paths_addresses_and_progress_bars = r"(?:^|[\s'\"])/\w+/|\w:\\|0x[0-9a-f]{6}|[\r\x1b━]"
    assert re.findall(paths_addresses_and_progress_bars, text) == []
    for check in cells(lesson, "check"):
        assert "".join(check["outputs"][-1]["data"]["text/plain"]).startswith("Not yet")


@each_lesson
def test_it_uses_public_names_and_no_download(lesson):
    for node in ast.walk(ast.parse("\n".join(sources(lesson, "code") + solutions(lesson)))):
        if isinstance(node, ast.Attribute):
            assert not re.match(r"_[^_]", node.attr)
            assert ast.unparse(node.value) != "tg" or node.attr in PUBLIC
        elif isinstance(node, ast.Import):
            for alias in node.names:
                assert alias.name == tg.__name__ or alias.name.split(".")[0] in OTHER_IMPORTS
        elif isinstance(node, ast.ImportFrom):
            package, _, module = node.module.partition(".")
            names = {alias.name for alias in node.names}
            if package == tg.__name__:
                assert not module or module in PUBLIC
                assert names <= set(import_module(node.module).__all__)
            else:
                assert package in OTHER_IMPORTS
                assert not any(name.startswith("fetch") for name in names)


@each_lesson
def test_each_check_refuses_the_starter_and_accepts_the_solution(lesson):
    import matplotlib

    names = {}
    with matplotlib.rc_context():
        exec("\n".join(sources(lesson, "setup")), names)
    for starter, check, solution in zip(
        sources(lesson, "answer"), sources(lesson, "check"), solutions(lesson), strict=True
    ):
        exec(starter, names)
        assert not last_value(check, names).passed, check
        exec(solution, names)
        assert (grade := last_value(check, names)).passed, f"{check}\n{grade}"
