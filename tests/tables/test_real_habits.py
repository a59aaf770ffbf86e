"""What people really leave in their tables must not be learnt from, or shift anything."""

import numpy as np
import pandas as pd
import pytest

import tinygrad_mlp as tg

from .samples import written

NAMES = [f"Student {k}" for k in range(39)] + ["Max"]


@pytest.fixture
def grades():
    rng = np.random.default_rng(0)
    hw, mid = rng.integers(50, 100, (2, 40))
    return pd.DataFrame({"Name": NAMES, "HW": hw, "Mid": mid, "Final": (hw + mid) / 2})


def trained(folder, text, target="Final", **options):
    return tg.tables.train(written(folder, text), target, epochs=20, **options)


def test_a_saved_index_does_not_give_the_answer_away(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"noise": rng.normal(size=900), "y": np.arange(900) < 450})
    result = trained(tmp_path, frame.sample(300, random_state=0).to_csv(), "y")
    assert result.model.inputs == ["noise"]


@pytest.mark.parametrize(
    ("top", "bottom"),
    [
        ("", "Total,3000,3000,3000\nAverage,75,75,75\nMin,50,50,50\nSource: me,,,\n"),
        ("Points Possible,100,100,100\n", ",,,Marked by hand\n"),
        ("Total,3000,3000,3000\n", ""),
        (",points,points,points\n", ""),
    ],
)
def test_summaries_and_footnotes_are_skipped(top, bottom, grades, tmp_path):
    header, rest = grades[:-1].to_csv(index=False, lineterminator="\n").split("\n", 1)
    result = trained(tmp_path, f"{header}\n{top}{rest}{bottom}")
    assert len(result.skipped) == (top + bottom).count("\n")
    assert result.scores == trained(tmp_path, f"{header}\n{rest}").scores


def test_max_is_a_student(grades, tmp_path):
    assert trained(tmp_path, grades.to_csv(index=False)).skipped == {}


def test_percent_signs_and_brackets_change_nothing(grades, tmp_path):
    plain = grades.assign(Mid=grades.Mid - 75)
    signed = plain.assign(
        HW=[f"{x}%" if x % 2 else x for x in plain.HW],
        Mid=[f"(${-x}.00)" if x < 0 else f"${x}.00" for x in plain.Mid],
        Final=[f"{x}%" for x in plain.Final],
    )
    a, b = (trained(tmp_path, x.to_csv(index=False)).model for x in (plain, signed))
    assert np.array_equal(a.predict(signed).values, b.predict(plain).values)


@pytest.mark.parametrize(
    ("name", "spelled", "options"),
    [("ZIP", "1{}", {}), ("place", "00{}", {}), ("place", "{}", {"category": "place"})],
)
def test_codes_are_categories(name, spelled, options, tmp_path):
    codes = np.tile([210, 340, 555, 720, 901], 40)
    frame = pd.DataFrame({name: map(spelled.format, codes), "price": codes % 7 + 0.5})
    result = trained(tmp_path, frame.to_csv(index=False), "price", **options)
    assert len(result.model.inputs) == 5 and result.scores["linear"] > 0.99


def test_columns_that_only_look_useless_are_kept(grades):
    frame = grades.assign(
        Temperature=np.arange(20, 60), Slot=["8:00 AM", "1:00 PM"] * 20, Room=[4, 7, 9, 9] * 10
    ).astype({"Room": "category"})
    result = tg.tables.train(frame, "Final", epochs=1)
    assert list(result.dropped) == ["Name"] and "Room = 7" in result.model.inputs


@pytest.mark.parametrize("header", ["Name,1,2,3,4", "Name,2021,2022,2023,2024"])
def test_a_header_of_numbers(header, grades, tmp_path):
    rows = grades.assign(last=grades.HW * 2).to_csv(index=False, header=False)
    assert trained(tmp_path, f"{header}\n{rows}", -1).model.target == header.split(",")[-1]


def test_a_wild_value_is_pointed_out(grades):
    grades.loc[5, "HW"] = 99999
    notes = tg.tables.train(grades, "Final", holdout=0, epochs=1).notes
    assert "'99999' on row 6" in notes[0]


def test_dots_that_may_group_thousands_are_asked_about(tmp_path):
    with pytest.raises(ValueError, match="decimal mark"):
        trained(tmp_path, "a\tFinal\n" + "950\t1\n1.200\t2\n15.300\t3\n" * 9)


def test_predict_neither_shifts_nor_loses_rows_in_silence(grades, tmp_path):
    model = tg.tables.train(grades, "Final").model

    def predicted(rows):
        return model.predict(written(tmp_path, "Name,HW,Mid\n" + rows))

    absent = predicted("Ann,absent,absent\n" + "Bo,80,90\n" * 3)
    assert np.isnan(absent.values).tolist() == [True, False, False, False]
    assert "left out, at line 5" in predicted('"A\nB",70,70\nC,70,70\n,,\nD,80,90\n').notes[0]
    assert "far outside" in predicted("Bo,0.8,90\n").notes[0]
    with pytest.raises(ValueError, match="4 cells, not 3"):
        predicted("Bo,85,5,90\n")
