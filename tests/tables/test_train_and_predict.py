import csv

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, linear_model, metrics

import tinygrad_mlp as tg
from tinygrad_mlp.tables.training import _hold_out

from .samples import HEADER, birds, changed, written

ROWS = birds()


@pytest.fixture
def frame(tmp_path):
    return pd.read_csv(written(tmp_path, [HEADER, *ROWS]))


@pytest.fixture
def model(frame):
    return tg.tables.train(frame, "kind").model


@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_diabetes])
def test_the_scores_are_those_that_scikit_learn_gives_on_the_same_rows(load):
    frame = load(as_frame=True).frame
    result, y = tg.tables.train(frame, "target"), frame.pop("target").to_numpy()
    is_classes = load is datasets.load_wine
    assert result.model.task == ("classification" if is_classes else "regression")
    held = _hold_out(y * is_classes if is_classes else np.zeros(len(y), int), 0.2, 0)
    score = metrics.accuracy_score if is_classes else metrics.r2_score
    X = (frame - frame[~held].mean()) / frame[~held].std()
    linear = linear_model.LogisticRegression() if is_classes else linear_model.Ridge()
    usual = np.bincount(y[~held]).argmax() if is_classes else y[~held].mean()
    slack = 1.01 / held.sum() if is_classes else 0.01  # our weight decay takes in the biases too
    assert result.scores == {
        "network": pytest.approx(score(y[held], result.model.predict(frame[held]).values)),
        "linear": pytest.approx(linear.fit(X[~held], y[~held]).score(X[held], y[held]), abs=slack),
        "baseline": pytest.approx(score(y[held], np.full(held.sum(), usual))),
    }
    assert result.scores["network"] > result.scores["linear"] - 0.1
    assert result.history.stopped_because == "validation"


def test_nothing_is_learnt_from_the_held_out_rows(frame):
    first, held = tg.tables.train(frame, "length"), _hold_out(np.zeros(90, int), 0.2, 0)
    frame.loc[held, ["length", "mass g", "site"]] = 999.5, 10**6, "elsewhere"
    second = tg.tables.train(frame, "length")
    assert first.model.columns == second.model.columns
    assert first.history.loss == second.history.loss


def test_held_out_rows_are_random_and_leave_every_class_to_learn():
    y = np.repeat([0, 1, 2, 3], [100, 50, 1, 49])
    a, b = (_hold_out(y, 0.2, seed) for seed in (0, 1))
    assert np.bincount(y[a]).tolist() == [20, 10, 0, 10]
    assert (a != b).any()


def test_dropped_columns_come_with_reasons(frame):
    rng = np.random.default_rng(0)
    extras = {
        "n": (range(1, 91), "numbers the rows"),
        "BirdID": (rng.integers(10**6, size=90), "identifier"),
        "ring": ([f"R{k}" for k in range(90)], "identifier or free text"),
        "remark": ([f"seen near the {k % 60}th pier" for k in range(90)], "free text"),
        "seen": ([f"{1 + k % 28}/05/2024" for k in range(90)], "dates"),
        "wing": ([f"{k % 30}.5 cm" for k in range(90)], "units"),
        "same": (0.1, "constant"),
        "none": (None, "empty"),
    }
    frame = frame.assign(year=range(1930, 2020), **{k: v for k, (v, _) in extras.items()})
    result = tg.tables.train(frame, "kind", epochs=1)
    assert list(result.dropped) == list(extras)
    assert all(
        extras[name][1] in why and why in str(result) for name, why in result.dropped.items()
    )
    result = tg.tables.train(frame, "kind", epochs=1, keep="N", drop=["site", 1])
    assert result.model.inputs == ["mass g", "n", "year"]


def test_skipped_rows_and_stray_words_are_told_by_line(tmp_path):
    rows = [list(row) for row in ROWS]
    rows[3][0], rows[5][0], rows[7][1], rows[8][1], rows[9] = "", "long", "heavy", "NA", rows[9][1:]
    result = tg.tables.train(written(tmp_path, [["Birds"], [], HEADER, *rows]), "length")
    assert result.skipped == {
        7: "its target is missing",
        9: "its target, 'long', is no number",
        13: "it has 3 cells, not 4",
    }
    assert result.model.task == "regression"
    assert "mass g" in result.model.inputs
    assert "'heavy' on line 11" in str(result)
    assert "line 13: it has 3 cells" in str(result)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["10", "2", "7"], [2, 7, 10]),
        (["01", "02", "03"], ["01", "02", "03"]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
        (["+", "-", "None"], ["+", "-", "None"]),
        (["1", "2", "3+"], ["1", "2", "3+"]),
        (["True", "False", "False"], [False, True]),
        (["0.5", "1.5", "1.5"], [0.5, 1.5]),
    ],
)
def test_predictions_are_the_original_labels(labels, classes, tmp_path):
    rows = changed(ROWS, 3, dict(zip(["finch", "gull", "swan"], labels, strict=True)).get)
    model = tg.tables.train(path := written(tmp_path, [HEADER, *rows]), "kind", holdout=0).model
    assert model.classes == classes
    assert list(map(str, model.predict(path).values)) == [row[3] for row in rows]


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_regression_is_in_the_original_units(scale):
    x = np.linspace(-1, 1, 200)
    table = {"x": (x + 1e6) * scale, "y": (x**2 + 5000) * scale}
    result = tg.tables.train(table, "y")
    assert result.scores["network"] > 0.98
    np.testing.assert_allclose(result.model.predict(table).values / scale, x**2 + 5000, 0, 0.15)


def test_a_truth_table_trains_with_no_rows_held_out():
    table = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "xor": [0, 1, 1, 0]}
    result = tg.tables.train(table, "xor", holdout=0)
    assert result.model.predict(table).values.tolist() == table["xor"]
    assert result.scores == {}


def test_columns_match_by_name_and_a_missing_one_is_named(model, frame):
    expected = model.predict(frame).probabilities
    other = frame[["site", "mass g", "length"]].rename(columns=str.upper).assign(more=1)
    assert np.array_equal(model.predict(other).probabilities, expected)
    np.testing.assert_allclose(expected.sum(1), 1)
    np.testing.assert_allclose(model.predict(dict(frame.iloc[7])).probabilities[0], expected[7])
    with pytest.raises(ValueError, match="lacks the columns 'length', 'site'"):
        model.predict(frame[["mass g"]])


def test_a_column_does_not_stand_in_for_its_namesake(frame):
    frame = frame.rename(columns={"length": "x", "mass g": "X"})
    with pytest.raises(ValueError, match="lacks the column 'X'"):
        tg.tables.train(frame, "kind", epochs=1).model.predict(frame.drop(columns="X"))


def test_with_no_header_columns_match_by_place(tmp_path):
    model = tg.tables.train(written(tmp_path, ROWS), 1).model
    whole = model.predict(written(tmp_path, ROWS[:1])).values
    assert model.predict(written(tmp_path, [ROWS[0][1:]])).values == whole
    with pytest.raises(ValueError, match="trained on 4 columns with no header"):
        model.predict(written(tmp_path, [ROWS[0][1:3]]))


def test_the_output_has_a_row_for_each_row_and_no_formula(tmp_path):
    rows = changed(ROWS, 3, lambda kind: "=1+1" if kind == "gull" else kind)
    model = tg.tables.train(written(tmp_path, [HEADER, *rows]), "kind").model
    new = [
        ["@id", *HEADER[:3]],
        ["007", "26", "1500", "-2+cmd"],
        ["008", "20"],
        ["-1.5", "", "", ""],
        ["\t=x", "32", "1900000", "north BANK"],
    ]
    predictions = model.predict(written(tmp_path, new))
    with predictions.save(tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        header, *out = csv.reader(file)
    assert header[0] == "'@id"
    assert header[4:] == ["prediction", "probability_=1+1", "probability_finch", "probability_swan"]
    assert [row[0] for row in out] == ["007", "008", "-1.5", "'\t=x"]
    assert (out[0][3:5], out[1][4:], out[3][4]) == (["'-2+cmd", "'=1+1"], [""] * 4, "swan")
    notes = "\n".join(predictions.notes)
    assert (
        "2 cells with a category unseen or rare in training, taken as average: '-2+cmd', 'blank'"
        in notes
    )
    assert "far outside the training range: '1900000' on line 5" in notes
    assert "No prediction for line 3" in notes


@pytest.mark.parametrize("target", ["kind", "length"])
def test_a_report_shows_users_text_as_text(target, frame, tmp_path):
    name = "<script>$\\bad{$"
    frame = frame.replace("gull", name).rename(columns={target: name})
    result = tg.tables.train(frame, name)
    assert "<script>" not in result.report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert result.report(tmp_path / "report.png").read_bytes().startswith(b"\x89PNG")


def test_a_network_too_large_for_memory_is_refused(frame):
    with pytest.raises(ValueError, match=r"5?-200000-200000-3 network .* GB of memory"):
        tg.tables.train(frame, "kind", layers=[200_000, 200_000])
