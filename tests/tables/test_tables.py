import datetime
import re
import zipfile
from contextlib import suppress

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mdp_sr.dataset import load_design, read_threshold_table
from mdp_sr.models import load_model
from mdp_sr.runtime import InputError, MdpSrWarning
from mdp_sr.tables import read_table, write_table

ADMISSION = load_model("admission")
SAME_TABLE = {
    "clean": "lam,mu\n0.5,2\n1.25,1500\n",
    "windows": "\ufefflam,mu\r\n0.5,2\r\n1.25,1500\r\n,\r\n",
    "old mac": "lam,mu\r0.5,2\r1.25,1500",
    "german excel": "sep=;\nlam;mu\n0,5;2\n1,250;1.500,0\n",
    "french": "lam;mu\n0,5;2\n1,25;1\u202f500\n",
    "tabs": "lam\tmu\n0.5\t2\n1.25\t1500\n",
    "formatted": 'lam,mu\n50%,$2\n1.25E+00,"1,500.00"\n',
    "r write.csv": '"","lam","mu"\n"1",0.5,2\n"2",1.25,1500\n',
    "r write.table": '"lam" "mu"\n"1" 0.5 2\n"2" 1.25 1500\n',
    "pandas": "Unnamed: 0,lam,mu\n0,0.5,2\n1,1.25,1500\n",
    "numpy": "# lam mu\n5.0e-01 2.0e+00\n1.25e+00 1.5e+03\n",
    "report": "My queues,,\nRuns:,2,\n\n,lam,mu\n,0.5,2\n\n,lam,mu\n,1.25,1500\n\nSource: our logs,,\n",
    "typed": '# the "first, try\n Lambda , MU , note\n0.5 , 2, slow\n# 3,4\n1.25, 1500\n',
    "labelled": "id,mu,rho,lam\n7,2,0.25,0.5\n8,1500,0.00083,1.25\n",
}


def design_from(tmp_path, text):
    (tmp_path / "grid.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_design(ADMISSION, tmp_path / "grid.csv").instances()


@pytest.mark.parametrize("text", SAME_TABLE.values(), ids=SAME_TABLE)
def test_peoples_files_give_the_same_instances(tmp_path, text):
    assert design_from(tmp_path, text).to_numpy().tolist() == [[0.5, 2, 1, 1], [1.25, 1500, 1, 1]]


def test_a_total_is_not_an_instance(tmp_path):
    with pytest.warns(MdpSrWarning, match="row 4 .* summary"):
        assert len(design_from(tmp_path, "case,lam,mu\na,1,2\nb,3,4\nTotal,4,6\n")) == 2


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("lam,mu\n1,2\n5;6\n7;8\n", "row 3 .* 1 more: '5;6'"),
        ("lam;mu\n1;2\nsee below\n", "row 3 .* 'see below'"),
        ("r = 45\nlam,mu\n1,2\n", "row 1 .* 'r = 45'"),
        ("case,lam,mu\na,1,2\n#b,3,4\n", "row 3 .* '#b 3 4'"),
        ("lam,mu,price\n1,2,high\n", "'price' .* holds text"),
        ("lam,mu,r,R\n1,2,3,many\n", "'R' .* holds text"),
        ("lam,mu,price\n1,2,\n", "'price' .* is empty"),
        ("lam,mu,\n1,2,high\n", "'number 3' .* holds text"),
    ],
)
def test_what_is_left_out_is_named(tmp_path, text, named):
    with pytest.warns(MdpSrWarning, match=named):
        assert design_from(tmp_path, text)[["lam", "mu"]].to_numpy().tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("saved", "never_opened", "expected"),
    [(b"", True, None), (b"0", True, None), (b"0", False, 0), (b"0.5", True, 0.5)],
)
def test_a_formula_that_was_never_calculated_is_no_number(tmp_path, recwarn, saved, never_opened, expected):
    book = openpyxl.Workbook()
    book.active.append(["lam", "rho", "mu"])
    book.active.append([1, "=A2/C2", 2])
    book.calculation.fullCalcOnLoad = never_opened
    book.save(tmp_path / "blank.xlsx")
    with zipfile.ZipFile(tmp_path / "blank.xlsx") as old, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb"</f><v ?(/>|></v>)", b"</f><v>" + saved + b"</v>", old.read(name)))
    value = read_table(tmp_path / "a.xlsx")["rho"].item()
    assert (None if np.isnan(value) else value) == expected
    assert any("rho (from B2)" in str(warning.message) for warning in recwarn) == (expected is None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lam,mu\n1,2\n\n-0.5,2\n", r"lam must be positive, got -0.5 \(row 4 of .*grid.csv"),
        ("lam,mu\n1,2\n3\n", "mu must be a finite number, got an empty cell.*row 3"),
        ("lam,mu\n1,2\n#DIV/0!,2\n", "'#DIV/0!' .row 3"),
        ("lam,mu\n1,2\noops\n3,4\n", "'oops' .row 3"),
        ("lam,mu\n,per s\n3,4\n", "row 2"),
        ('lam,mu\n1,"1,500"\n', "decimal or thousands"),
        ("lam;mu\n1;1.500\n", "decimal or thousands"),
        ("lam,mu\n0,5,2\n", "row 2 .* 3 cells under 2"),
        ("lam,mu,rr\n1,2,3\n", "did you mean r"),
        ("lam,mu,\n1,2,3\n", "column 3 .* no name"),
        ("lam,mu,mu\n1,2,3\n", "two columns named 'mu'"),
        ("lam,mu,r,R\n1,2,3,4\n", "r is given twice, as r and R"),
        ("lam,mu,lambda\n1,2,3\n", "lam is given twice"),
        ("lam\n1\n", "no values for mu"),
        ("1,2\n3,4\n", "no row of column names"),
        ("lam,mu\n", "no rows"),
        ("lam,mu\n1,2\n".encode("utf-16"), "save it as 'CSV UTF-8'"),
    ],
)
def test_a_faulty_file_names_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        design_from(tmp_path, text)


def test_a_workbook_is_searched_for_its_one_table(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("runs")
    for row in (["Queues"], [], [None, "lam", "mu"], [None, 1.125, "2"], [None, "0,5", 1500]):
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read_table(tmp_path / "a.xlsx").to_dict("index") == {
        4: {"lam": 1.125, "mu": 2},
        5: {"lam": 0.5, "mu": 1500},
    }
    book.copy_worksheet(sheet)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="several sheets"):
        read_table(tmp_path / "a.xlsx")


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
@settings(max_examples=15)
@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=30))
def test_floats_round_trip_exactly(tmp_path, suffix, values):
    table = pd.DataFrame({"id": range(len(values) + 2), "value": [0.1 + 0.2, 1.234, *values]})
    write_table(table, tmp_path / f"a{suffix}")
    assert read_table(tmp_path / f"a{suffix}")["value"].tolist() == table["value"].tolist()


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    table = pd.DataFrame({"=name": ["=1+1", "@SUM(A1)", "-a", 'say "hi", twice'], "value": [-1.0, 2, 3, 4]})
    for name in ("a.csv", "a.xlsx"):
        write_table(table, tmp_path / name)
        assert read_table(tmp_path / name).to_dict("list") == table.to_dict("list")
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "a.xlsx").active["A"]} == {"s"}
    assert (tmp_path / "a.csv").read_text().splitlines()[:2] == ['"\'=name","value"', '"\'=1+1",-1']


def test_parquet_from_other_programs(tmp_path):
    table = pd.DataFrame(
        {"lam": np.float32([0.1, 0.2]), "mu": ["2", "3"], "h": pd.array([1, 2], "Int8")}, [5, 3]
    )
    table.to_parquet(tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet").to_dict("list") == {
        "lam": [0.1, 0.2],
        "mu": [2, 3],
        "h": [1, 2],
    }


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_limits_and_damage_are_refused(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    write_table(pd.DataFrame({"lam": range(11)}), path)
    with pytest.raises(InputError, match="more than 10 rows"):
        read_table(path, max_rows=10)
    write_table(pd.DataFrame(np.ones((1, 501))).add_prefix("c"), path)
    with pytest.raises(InputError, match="more than 500 columns"):
        read_table(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match=r"not a readable|no rows"):
        read_table(path)


def test_damaged_text_in_parquet_is_refused(tmp_path):
    path = tmp_path / "a.parquet"
    pd.DataFrame({"note": ["hello"]}).to_parquet(path, compression=None)
    path.write_bytes(path.read_bytes().replace(b"hello", b"he\xfflo"))
    with pytest.raises(InputError, match="not a readable Parquet"):
        read_table(path)


def test_a_workbook_that_unpacks_too_far_is_not_opened(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as archive:
        archive.writestr("sheet.xml", "x")
        archive.filelist[0].file_size = 2 * 10**9
    with pytest.raises(InputError, match="unpacks to more than"):
        read_table(tmp_path / "a.xlsx")


@pytest.mark.filterwarnings("ignore:.*left out")
@settings(max_examples=150)
@given(
    st.lists(st.sampled_from([*',,,;;\n\n\n\t "#.-e%\0\r', "lam", "mu", "1", "2", "500", "NA"]), max_size=25)
)
def test_any_text_gives_valid_instances_or_a_clean_error(tmp_path, pieces):
    for start in ("", "lam,mu\n1,2\n"):
        with suppress(InputError):
            assert (design_from(tmp_path, start + "".join(pieces)) > 0).all(axis=None)


def test_a_table_solved_elsewhere():
    source = pd.DataFrame(
        {
            "Instance": np.repeat(range(10), 2),
            "arrival rate (1/s)": np.repeat(np.arange(1.0, 11), 2),
            "max": [0, 1] * 10,
            "T": [*range(18), "never", None],
            "Kind": ["Forced", "lower_bound"] * 10,
            "weight": 2,
        }
    )
    with pytest.warns(MdpSrWarning, match="left out 2 rows"):
        table = read_threshold_table(source, "t")
    assert list(table.inputs) == ["arrival_rate", "max_"]
    assert table.target.tolist() == [*range(18)]
    assert table.weights.tolist() == [0, 2] * 9
    assert table.kind.tolist() == ["forced", "lower bound"] * 9
    assert table.split[::2].tolist() == table.split[1::2].tolist()
    assert table.split.value_counts().to_dict() == {"train": 10, "validation": 2, "test": 6}


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"x": [1, 2], "U": [1, 2]}, "unknown column"),
        ({"x": [1, "two"], "T": [1, 2]}, "x must be a number, got 'two' .row 2"),
        ({"x": [1, 2], "T": [1, 2], "weight": [1, -1]}, "weight must be at least 0"),
        ({"x": [1, 2], "T": [1, 2], "split": ["test", "test"]}, "no training row"),
        ({"x": [1, 2], "T": [1, 2], "weight": 1, "Weight": 2}, "both weight and Weight"),
        ({"T": [1, 2]}, "besides the target"),
    ],
)
def test_a_faulty_threshold_table_names_its_cause(columns, cause):
    with pytest.raises(InputError, match=cause):
        read_threshold_table(pd.DataFrame(columns), "T")


def test_each_kind_of_cell_in_a_sheet(tmp_path):
    book = openpyxl.Workbook()
    cells = [datetime.datetime(2025, 1, 1, 3, 4, 5, 678_000), 1735689600123, 0.1, "1,5", True, "#DIV/0!"]
    for row in ([], ["row", "cell"], *enumerate(cells)):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    expected = ["2025-01-01 03:04:05.678000", 1735689600123, 0.1, 1.5, 1, "#DIV/0!"]
    assert read_table(tmp_path / "a.xlsx")["cell"].to_dict() == dict(enumerate(expected, 3))
    book.active["XFD1048576"] = "x"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="stray cell"):
        read_table(tmp_path / "a.xlsx")
