import numpy as np
import pytest

import tinygrad_mlp as tg
from tinygrad_mlp import Value
from tinygrad_mlp.exercises import check


def unfinished(x):
    raise NotImplementedError


@pytest.mark.parametrize(
    ("answer", "right"),
    [
        (0.2403, 0.24026),
        (0.12, 0.1234),  # rightly rounded, though 3% off
        (0, 0.0),
        (26.0, 26),
        ([1, 0.333], np.array([1, 1 / 3])),
        (Value([1.0, 2.0]), Value([1.0, 2.0])),
        ([[1, 2], 3], ([1.0, 2.0], 3.0)),
    ],
)
def test_right_numbers(answer, right):
    grade = check(answer, equals=right, hint="Think.")
    assert (grade.passed, grade.score, repr(grade)) == (True, 1, "Right.")


@pytest.mark.parametrize(
    ("answer", "right", "said"),
    [
        (0.25, 0.24026, "0.25, is not right"),
        (2411, 2410, "2411, is not right"),  # a count is exact
        (2_000_001, 2_000_000, "not"),
        (0, 1e-5, "0, is not right"),
        (np.nan, 7.5, "nan, is not right"),
        (-7.5, 7.5, "sign"),
        ([7.5, 7.5], 7.5, "shape is (2,)"),
        (np.ones((3, 2)), np.ones((2, 3)), "should be (2, 3)"),
        ([7.5, 1, 2], [7.5, 1.0, 3.0], "1 of 3"),
        ((1, 2), (1.0, 7.5), "result 2 of 2"),
        (1, (1.0, 7.5), "2 results"),
        ("seven", 7.5, "plain number"),
    ],
)
def test_wrong_numbers_get_the_hint_and_not_the_answer(answer, right, said):
    grade = check(answer, equals=right, hint="Think.")
    assert not grade and grade.score == 0
    assert said in grade.message and grade.message.endswith("Hint: Think.")
    assert "7.5" not in grade.message


@pytest.mark.parametrize(
    ("answer", "how"),
    [
        (..., {"equals": 1}),
        ([1, None], {"equals": [1, 2]}),
        ({"lr": ...}, {"passes": lambda answer: True}),
        (unfinished, {"equals": abs, "at": [1]}),
        (unfinished, {"passes": lambda f: f(1)}),
    ],
)
def test_a_blank_is_not_yet_and_keeps_the_hint_back(answer, how):
    assert repr(check(answer, **how, hint="Think.")).startswith("Not yet. There is no answer")


def test_a_function_is_tried_at_every_input_to_six_digits():
    for right in (lambda a, b: a * b, [4.0, 6.0]):
        how = {"equals": right, "at": [(2, 2), (2, 3)], "hint": "Think."}
        assert check(lambda a, b: b * a, **how)
        assert "For the input 2, 3" in check(lambda a, b: a + b, **how).message
        assert not check(lambda a, b: 1.001 * a * b, **how)
        assert "returns nothing" in check(lambda a, b: None, **how).message
        assert "a function" in check(4, **how).message


def test_a_function_that_changes_its_argument_spoils_nothing():
    def doubled(x):
        x *= 2
        return x

    x = np.ones(2)
    assert check(doubled, equals=doubled, at=[x], hint="")
    assert not check(lambda x: x, equals=doubled, at=[x], hint="")
    assert x.tolist() == [1, 1]


def test_a_test_may_be_a_gradient_check():
    def passes(gradient):
        return tg.gradcheck(lambda x: np.sum(x**2), np.ones(2), grad=gradient, hints=True)

    assert check(lambda x: 2 * x, passes=passes, hint="Think.")
    message = check(lambda x: x, passes=passes, hint="Think.").message
    assert "Gradient check failed" in message and message.count("Hint") == 1
    assert "no answer" in check(unfinished, passes=passes).message
    assert check(3, passes=lambda n: n > 5, hint="Think.").message == "Hint: Think."


def test_the_students_own_error_reaches_them():
    with pytest.raises(ZeroDivisionError):
        check(lambda x: 1 / x, equals=[1.0], at=[0], hint="")


@pytest.mark.parametrize(
    "how",
    [{}, {"equals": 1, "passes": bool}, {"passes": bool, "at": [1]}, {"equals": abs, "at": []}],
)
def test_a_check_that_could_pass_anything_is_refused(how):
    with pytest.raises(TypeError, match="Give equals="):
        check(1, **how, hint="")


def test_a_word_is_an_answer():
    assert tg.exercises.check(" Tanh", equals="tanh").passed
    assert not tg.exercises.check("relu", equals="tanh").passed
