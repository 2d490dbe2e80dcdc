"""A partial erasure leaves out the listed records and no others, whatever happens to the files afterwards."""

import numpy as np
import pytest
from PIL import Image
from support.site_files import read, write_image, write_images

from chaincode.federation_yaml import Settings
from fl_core.base.errors import BadInput
from fl_core.messages.generated import node_pb2 as api
from fl_nodes.commands import leave, start
from fl_nodes.erasure.record_list import read_list
from fl_nodes.journal import NodeFolder

PETS = {"input_shape": [3, 6, 6], "classes": ["cat", "dog"]}
TABLE = {"columns": ["age"], "classes": 2}
ROWS = "Ward 3\npatient,age,label\n007,61,0\n3,45,1\n\n#9,45,1\n3,70,0\n"


def listed(folder, text, records):
    (folder / "list.txt").write_text(text)
    return [records.describe(index) for index in read_list(folder / "list.txt", records)]


def erase(folder, text, **setup):
    """As `fl-node leave --records` does on an enrolled node. Returns the node's folder and what it said."""
    site, said = NodeFolder(folder / "node"), []
    for message in (api.Credentials(certificate=b"kept"), api.Setup(**setup)):
        site.keep(message)
    site.keep(
        api.Invite(
            definition=Settings(**(TABLE if "t.csv" in setup["data"] else PETS)).definition().SerializeToString()
        )
    )
    (folder / "list.txt").write_text(text)
    forget = leave.fingerprints_of(site, folder / "list.txt", said.append)
    leave.begin_erasure(site, forget, marking_seconds=0, offline=False, time_ms=1)
    return site, said


def remaining(site):
    records = start.read_records(site.require(api.Invite), site.require(api.Setup))
    return records, records.examples.without(start.note_erased(site, records))


@pytest.fixture
def pets(tmp_path):
    write_images(tmp_path / "pets", "cat/1.png", "dog/1.png", "dog/p7/2.png", "dog/p7/é.png")
    return read(tmp_path / "pets", PETS)


@pytest.mark.parametrize(
    "text",
    [
        "dog/p7/é.png",
        "# asked in May\r\ne\u0301.png,\r\n",
        '\ufeff".\\dog\\p7\\é.png"',
        "Erasures\nReason;File\nasked;p7/é.png\n",
        "{}/pets/dog/p7/é.png",
    ],
)
def test_a_file_is_named_by_any_path_that_fits_it_alone(tmp_path, pets, text):
    assert listed(tmp_path, text.format(tmp_path), pets) == ["dog/p7/é.png"]


def test_a_folder_names_all_its_files(tmp_path, pets):
    assert listed(tmp_path, "dog/p7/\n", pets) == ["dog/p7/2.png", "dog/p7/é.png"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1.png", "could be cat/1.png, dog/1.png"),
        ("2", "no training file"),
        ("typo.png\n2.png", "line 1: 'typo.png'"),
        ("/elsewhere/cat/1.png", "no training file"),
        ("cat/1.png\nfile\n2.png", "above the header"),
        ("# nothing", "lists no records"),
    ],
)
def test_a_line_that_is_not_one_file_stops_the_request(tmp_path, pets, text, cause):
    with pytest.raises(BadInput, match=cause):
        listed(tmp_path, text, pets)


def test_rows_are_named_by_number_or_by_a_column_but_never_by_a_guess(tmp_path):
    (tmp_path / "t.csv").write_text(ROWS)
    records = read(tmp_path / "t.csv", TABLE)
    assert listed(tmp_path, "row\n3\n", records) == listed(tmp_path, "Row 3", records) == ["row 3"]
    assert listed(tmp_path, "Patient\n3\n", records) == ["row 4", "row 7"]
    assert listed(tmp_path, "patient,age\n7,61\n#9,\n", records) == ["row 3", "row 6"]
    for text, cause in (
        ("3", "could be a row, an id"),
        ("row 5", "no record's row"),
        ("row,patient\n3,3", "Keep only"),
    ):
        with pytest.raises(BadInput, match=cause):
            listed(tmp_path, text, records)


def test_positions_count_in_the_file_even_when_classes_are_skipped(tmp_path):
    np.savez(tmp_path / "a.npz", x=[[10], [11], [12]], y=[5, 0, 1])
    records = read(tmp_path / "a.npz", {"input_shape": [1], "classes": 2}, skip_other_classes=True)
    assert listed(tmp_path, "position\n1\n", records) == ["position 1"]
    assert records.examples.inputs[read_list(tmp_path / "list.txt", records)].tolist() == [[11]]
    for text in ("0", "3", "row\n1", "1-2", "1.000"):
        with pytest.raises(BadInput, match="no record's position"):
            listed(tmp_path, text, records)


def test_an_erased_image_stays_out_when_files_are_added_moved_and_saved_again(tmp_path, pets):
    site, _ = erase(tmp_path, "cat/1.png", data=str(tmp_path / "pets"))
    Image.open(tmp_path / "pets/cat/1.png").save(tmp_path / "pets/dog/moved.bmp")
    write_image(tmp_path / "pets/cat/1.png", 98)
    write_image(tmp_path / "pets/cat/0.png", 99)
    records, kept = remaining(site)
    marks = zip(records.names, records.examples.fingerprints(), strict=True)
    assert [name for name, mark in marks if mark not in kept.fingerprints()] == ["dog/moved.bmp"]


def test_rows_with_equal_values_go_together_and_the_user_is_told(tmp_path):
    (tmp_path / "t.csv").write_text(ROWS)
    site, said = erase(tmp_path, "row 4", data=str(tmp_path / "t.csv"))
    assert said[1] == "1 more have the same contents, so they go too: row 6"
    assert remaining(site)[1].inputs.tolist() == [[61], [70]]


def test_an_id_keeps_exactly_its_row_out_through_sorting_and_corrections(tmp_path):
    (tmp_path / "t.csv").write_text("id,age,label\n007,45,1\n008,45,1\n")
    site, said = erase(tmp_path, "id\n007", data=str(tmp_path / "t.csv"), id_column="id")
    (tmp_path / "t.csv").write_text("label;id;age\n0;9;30\n1;8;45\n1;7;46\n")
    assert len(said) == 1 and remaining(site)[1].inputs.tolist() == [[30], [45]]
    with pytest.raises(BadInput, match="would not be known again"):
        start.choose_setup(site, api.Setup(id_column=""))


def scans(folder, *rows):
    """Writes a table of images, from rows of (number, patient)."""
    for number, _ in rows:
        write_image(folder / f"{number}.png", number)
    (folder / "scans.csv").write_text("file,patient,label\n" + "".join(f"{n}.png,{who},cat\n" for n, who in rows))
    return str(folder / "scans.csv")


def files_left(site):
    records, kept = remaining(site)
    marks = zip(records.names, records.examples.fingerprints(), strict=True)
    return [name for name, mark in marks if mark in kept.fingerprints()]


@pytest.mark.parametrize("text", ["patient\nP1", "1.png"])
def test_an_erased_patient_s_other_and_later_scans_stay_out(tmp_path, text):
    site, _ = erase(tmp_path, text, data=scans(tmp_path, (0, "P0"), (1, "P1"), (2, "P1")), id_column="patient")
    scans(tmp_path, (0, "P0"), (2, "P1"), (3, "P1"), (4, "P2"))
    assert files_left(site) == ["0.png", "4.png"]
    with pytest.raises(BadInput, match="would not be known again"):
        start.choose_setup(site, api.Setup(id_column=""))


def test_scans_erased_by_their_pixels_under_an_id_column_take_their_patient_with_them(tmp_path):
    site, _ = erase(tmp_path, "patient\nP1", data=scans(tmp_path, (0, "P0"), (1, "P1")))
    site.keep(api.Setup(data=scans(tmp_path, (0, "P0"), (1, "P1"), (2, "P1")), id_column="patient"))
    assert files_left(site) == ["0.png"]
    scans(tmp_path, (0, "P0"), (3, "P1"))
    assert files_left(site) == ["0.png"]


def test_an_id_column_is_refused_where_there_is_no_table_and_can_be_taken_back(tmp_path, pets):
    np.savez(tmp_path / "a.npz", x=np.zeros((1, 3, 6, 6)), y=[0])
    for path, setup in (("pets", {}), ("a.npz", {}), ("pets", {"dataset": "ImageFolder"})):
        with pytest.raises(BadInput, match="is no table"):
            read(tmp_path / path, PETS, id_column="patient", **setup)
    site, _ = erase(tmp_path, "cat/1.png", data=str(tmp_path / "pets"))
    site.keep(api.Setup(data=str(tmp_path / "pets"), id_column="patient"))
    site.keep(start.choose_setup(site, api.Setup(id_column="")))
    assert "cat/1.png" not in files_left(site)


def test_a_scan_without_an_id_is_named(tmp_path):
    with pytest.raises(BadInput, match="row 3: its patient is empty"):
        read(scans(tmp_path, (0, "P0"), (1, "")), PETS, id_column="patient")
