import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.site_files import read

from fl_core.base.errors import BadInput
from fl_nodes.data import BadData

TABLE = {"columns": ["body weight", "cells"], "classes": ["well", "ill"]}
HEADER = "body weight,cells,label\n"


def table(folder, text, federation=TABLE, **setup):
    (folder / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    examples = read(folder / "t.csv", federation, **setup).examples
    return examples.inputs.tolist(), examples.labels.tolist()


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "70.5,1250,ill\n-3,8,well",
        '\ufeffLabel,note,Cells,Body_Weight\r\nILL,"a, b\nc","1,250",70.5\r\n,,,\r\n well ,,8.0,−3\r\n',
        "sep=;\nWard 3, May;;\n\nbody weight;cells;label\n70,5;1.250;ill\n-3;8;well\n",
        "body weight\tcells\tlabel\r70,5\t1\xa0250\till\t\r-3\t8E+00\twell\t\r",
        HEADER + "70.5, 1250, ill\n# second ward\n" + HEADER + '-3,="8",well\n',
        "name,body weight,cells,label\nZoë,70.5,1250,ill\nJosé,-3,8,well\n".encode("cp1252"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    assert table(tmp_path, text) == ([[70.5, 1250], [-3, 8]], [1, 0])


def test_a_number_with_two_readings_is_left_to_the_user(tmp_path):
    text = "body weight;cells;label\n70;1.250;ill\n"
    with pytest.raises(BadInput, match=r"row 2, column cells: 1.250 may be 1.25 or 1250"):
        table(tmp_path, text)
    assert [table(tmp_path, text, decimal=mark)[0][0][1] for mark in ("point", "comma")] == [1.25, 1250]
    assert table(tmp_path, text.replace(";", ","))[0] == [[70, 1.25]]


def test_every_bad_row_is_named_as_a_spreadsheet_numbers_it(tmp_path):
    rows = ["1,2,well", "", "1,,ill", "70,5,2,ill", "1,2,1", "5%,NaN,ill", "1,ill", "1e99,2,ill"]
    with pytest.raises(BadData) as raised:
        table(tmp_path, HEADER + "\n".join(rows))
    numbers = sorted(fault.split("row ")[1][0] for fault in raised.value.faults)
    assert numbers == list("4567789")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2,ill\n", "no column named"),
        ("body weight,cells,outcome\n1,2,ill\n", "no column named label.*--label-column"),
        ("body weight,cells,Cells,label\n1,2,3,ill\n", "2 columns named cells"),
        ('body weight,cells,label,note\n1,2,ill,"tall\n3,4,well,x\n', "quote is left open"),
        ((HEADER + "1,2,ill\n").encode("utf-16"), "CSV UTF-8"),
        (HEADER + "1,2,ill\ncells,body weight,label\n2,1,ill\n", "row 3 is another header"),
        (HEADER, "no records"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(tmp_path, text, cause):
    with pytest.raises(BadInput, match=cause):
        table(tmp_path, text)


def test_columns_are_never_taken_by_their_place(tmp_path):
    with pytest.raises(BadInput, match=r"columns: \[body weight, cells\]"):
        table(tmp_path, HEADER + "1,2,ill\n", {"input_shape": [2], "classes": ["well", "ill"]})


def test_coded_labels_are_read_by_name_or_as_renamed(tmp_path):
    text = HEADER + "yes,FALSE,1.0\n0,0,0\n"
    assert table(tmp_path, text, TABLE | {"classes": 2}) == ([[1, 0], [0, 0]], [1, 0])
    assert table(tmp_path, text, renames=["1=well", "0=ill"])[1] == [0, 1]


@settings(deadline=None, max_examples=150)
@given(st.lists(st.sampled_from([*"\n\r\t,;\"' .-+e0159²#\xff", "ill", "a.png", HEADER]), max_size=25).map("".join))
def test_no_text_raises_anything_but_bad_input(tmp_path_factory, text):
    with contextlib.suppress(BadInput):
        inputs, labels = table(tmp_path_factory.getbasetemp(), HEADER + text)
        assert len(inputs) == len(labels) > 0
