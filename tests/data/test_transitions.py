from pathlib import Path

import numpy as np
import polars as pl
import pytest

from gumption import InputError, Model
from gumption.data.transitions import read_model

CLEAN = """state,action,next_state,probability,reward
new,sell,gone,1,1500
new,keep,new,0.75,-2.5
new,keep,worn out,0.25,-2.5
worn out,sell,gone,1,20
gone,,,,
"""
SAME = {
    "semicolons and decimal commas": CLEAN.replace(",", ";")
    .replace(".", ",")
    .replace("1500", "1.500"),
    "tabs and old line ends": CLEAN.replace(",", "\t").replace("\n", "\r"),
    "a title, empty rows and a second header": "My model,,\n\n" + CLEAN + ",,,,\n\n" + CLEAN[:43],
    "other headers": CLEAN.replace(CLEAN[:42], " State ,ACTION,Next State,Probability,Reward"),
    "spaces": CLEAN.replace(",", ", "),
    "shares and money": CLEAN.replace("0.75", "75%")
    .replace("0.25", "1/4")
    .replace("1500", '"$1,500"'),
    "a remark": CLEAN + "Checked on Monday\n",
    "brackets": CLEAN.replace("-2.5", "(2.50)"),
    "a flag": CLEAN.replace("reward", "reward,Done")
    .replace("gone,,,,\n", "")
    .replace("0\n", "0,TRUE\n"),
    "an absorbing state": CLEAN.replace("gone,,,,", "gone,sell,gone,1,0"),
    "notes": CLEAN.replace("reward", "reward,note").replace("20", '20,"so, so"'),
}


def read(text, encoding="utf-8"):
    Path("model.csv").write_bytes(text.encode(encoding))
    return read_model("model.csv")


def assert_same(one, other):
    assert one.labels == other.labels
    for name in Model.ARRAYS:
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name), err_msg=name)


def test_words_are_kept_and_each_state_has_its_own_actions():
    model = read(CLEAN)
    assert (model.labels.states, model.labels.actions) == (
        ["new", "worn out", "gone"],
        ["sell", "keep"],
    )
    assert model.per_pair(model.probability * model.reward).tolist() == [
        [1500, -2.5],
        [20, 0],
        [0, 0],
    ]
    assert model.allowed[1].tolist() == [True, False] and model.terminal.tolist() == [
        False,
        False,
        True,
    ]


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_gives_the_same_model(name):
    assert_same(read(SAME[name]), read(CLEAN))


def test_other_encodings_parquet_and_frames():
    wanted, frame = read(CLEAN), pl.read_csv("model.csv")
    frame.write_parquet("model.parquet")
    for model in (
        read(CLEAN, "utf-8-sig"),
        read(CLEAN, "utf-16"),
        read_model("model.parquet"),
        read_model(frame),
    ):
        assert_same(model, wanted)


def test_numbers_as_labels_are_put_in_order():
    model = read(CLEAN[:43] + "10,0,9,1,1\n9.0,1,10,1,0\n")
    assert (model.labels.states, model.labels.actions) == ([9, 10], None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            CLEAN.replace("0.75", "0.7"),
            "state 'new' with action 'keep', the probabilities sum to 0.95",
        ),
        (CLEAN.replace("keep,worn out", "keep,worn"), "state 'worn' has no action"),
        (CLEAN.replace("gone,,,,\n", ""), "state 'gone' has no action"),
        (CLEAN.replace("new,sell", "NEW,sell"), "both 'NEW' and 'new'"),
        (CLEAN + "new,,,,\n", "row 2 .* Another row makes it terminal"),
        (CLEAN.replace(",20", ",lots"), "row 5 of model.csv, reward is 'lots'"),
        (CLEAN.replace(",20", ","), "row 5 of model.csv, reward is empty"),
        (CLEAN.replace("-2.5", "-2,5"), "Row 3 of model.csv has more cells"),
        (CLEAN[:43] + 'a,b,a,1,"1,500"', "fraction or thousands"),
        (CLEAN.replace("probability", "probabilty"), "no column probability. Did you mean"),
        (CLEAN.replace("reward", "reward,Reward"), "2 columns called reward"),
        (CLEAN.replace("worn out,sell", '"worn out,sell'), "not a regular table|row 5"),
        (CLEAN[:43], "no rows"),
        ("", "is empty"),
    ],
)
def test_a_fault_is_named(text, message):
    with pytest.raises(InputError, match=message):
        read(text)
