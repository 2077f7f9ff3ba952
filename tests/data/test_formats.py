import datetime
import unicodedata
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import rdata
from numpy.testing import assert_allclose
from support import simulated

import trams

FILES = Path(__file__).parent / "files"
DATA = simulated(120)[["x", "group", "time", "event"]]
DATA = DATA.assign(x=DATA.x.round(3).mask(DATA.index == 3), group=DATA.group.mask(DATA.index == 5))
FORMULA = "Surv(time, event) ~ x + group"
WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "tsv": lambda table, path: table.to_csv(path, index=False, sep="\t"),
    "parquet": pd.DataFrame.to_parquet,
    "xlsx": pd.DataFrame.to_excel,
    "dta": lambda table, path: table.fillna({"group": ""}).to_stata(path),
    "sav": pyreadstat.write_sav,
    "por": pyreadstat.write_por,
    "xpt": pyreadstat.write_xport,
    "rds": lambda table, path: rdata.write_rds(path, table.astype({"group": "string[python]"})),
}


@pytest.mark.parametrize("ending", WRITERS)
def test_every_format_gives_the_same_fit(ending, tmp_path):
    path = tmp_path / f"trial.{ending.upper() if ending == 'sav' else ending}"
    WRITERS[ending](DATA, path)
    found = trams.Survreg(FORMULA).fit(trams.read_table(path, needs=list(DATA)))
    pd.testing.assert_series_equal(found.params_, trams.Survreg(FORMULA).fit(DATA).params_)
    assert found.row_counts_["missing"] == 2


@pytest.mark.parametrize("ending", [*list(WRITERS)[2:], "sas7bdat"])
def test_a_damaged_file_is_refused(ending, tmp_path):
    path = tmp_path / f"trial.{ending}"
    WRITERS.get(ending, WRITERS["csv"])(DATA, path)
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(trams.InputError, match="Cannot read"):
        trams.read_table(path)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_sheet_as_people_lay_it_out(tmp_path):
    rows = [
        ["Export of the trial"],
        [],
        [None, "Dose ", "body\nweight", "seen", "ok"],
        [None, 1.234, "70,5", datetime.date(2020, 1, 31), True],
        [],
        [None, 2.345, "n/a", datetime.datetime(2020, 2, 1, 12), False],
    ]
    codebook = [["name", "meaning"], ["Dose", "in mg"], ["seen", "a date"]]
    path = workbook(tmp_path / "trial.xlsx", codebook=codebook, data=rows)
    with pytest.raises(trams.InputError, match="sheets 'codebook', 'data'"):
        trams.read_table(path)
    for table in (
        trams.read_table(path, table="data"),
        trams.read_table(path, needs=["Dose", "seen"]),
    ):
        assert table.index.tolist() == [4, 6]
        assert_allclose(
            table[["Dose", "body weight", "ok"]].astype(float),
            [[1.234, 70.5, 1], [2.345, np.nan, 0]],
        )
        assert span(table, "days('2020-01-01', seen)") == [30, 31.5]


def test_a_sheets_error_is_named_with_its_row(tmp_path):
    rows = [["y", "x"], *([k, k**2] for k in range(9)), [3, "#DIV/0!"]]
    with pytest.raises(trams.InputError, match="'#DIV/0!' in sheet row 11"):
        trams.Lm("y ~ x").fit(trams.read_table(workbook(tmp_path / "a.xlsx", data=rows)))


def test_value_labels(tmp_path):
    table = pd.DataFrame({"arm": [2, 1, 9, 1], "scale": [1, 2, 4, 5], "age": [50, 99, 61, 40]})
    labels = {
        "arm": {1: "old", 2: "new", 9: "refused"},
        "scale": {1: "no", 5: "yes"},
        "age": {99: "unknown"},
    }
    path = tmp_path / "trial.sav"
    pyreadstat.write_sav(table, path, variable_value_labels=labels, missing_ranges={"arm": [9]})
    found = trams.read_table(path)
    assert (found.arm.cat.categories.tolist(), found.arm.cat.codes.tolist()) == (
        ["old", "new"],
        [1, 0, -1, 0],
    )
    assert found.scale.tolist() == [1, 2, 4, 5]
    with pytest.raises(trams.InputError, match="'unknown' in record 2"):
        trams.Lm("scale ~ age").fit(found)
    assert trams.read_table(path, labels=False).age.tolist() == [50, 99, 61, 40]


def test_files_that_r_wrote():
    table = trams.read_table(FILES / "trial.rds")
    assert_allclose(
        table[["tumour size", "n", "died"]].astype(float).T,
        [[1.234, np.nan, 3.5, 4], [1, 2, np.nan, 4], [1, 0, np.nan, 1]],
    )
    assert table.grade.cat.categories.tolist() == ["low", "mid", "high"]
    assert table.arm.cat.codes.tolist() == [1, 0, -1, 1]
    assert table["größe"].fillna("").tolist() == ["groß", "", "klein", "groß"]
    assert table.sex.tolist()[:3] == ["male", "female", "female"]
    assert_allclose(span(table, "end - start"), [30.5, 1, np.nan, 365])
    pd.testing.assert_frame_equal(trams.read_table(FILES / "workspace.RData", table="trial"), table)
    with pytest.raises(trams.InputError, match="data frames 'trial', 'other'"):
        trams.read_table(FILES / "workspace.RData")


@pytest.mark.parametrize(("in_file", "in_formula"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_names_with_spaces_dots_and_accents(in_file, in_formula, tmp_path):
    names = [
        unicodedata.normalize(in_file, own)
        for own in ("âge.début", "tumour size (mm)", "durée", "décès")
    ]
    table = DATA.set_axis(names, axis=1)
    table.to_csv(tmp_path / "a.csv", index=False)
    formula = unicodedata.normalize(
        in_formula, "Surv(durée, décès) ~ âge.début + `tumour size (mm)`"
    )
    for own in (table, trams.read_table(tmp_path / "a.csv")):
        assert_allclose(
            trams.Survreg(formula).fit(own).coef_, trams.Survreg(FORMULA).fit(DATA).coef_
        )


def span(table, text):
    model = trams.Lm.from_params(f"I({text}) ~ 1", {"theta[0]": 0, "theta[1]": 1})
    return model.response(table).columns["y"].values.tolist()


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y %H:%M",
        "%d%b%Y",
        "%B %d, %Y",
        "%Y%m%d",
        "%Y-%m-%dT%H:%M:%SZ",
        None,
    ],
)
def test_follow_up_from_two_dates(pattern, tmp_path):
    days = np.ceil(DATA.time * 30)
    start = pd.Timestamp("2019-12-20") + pd.to_timedelta(DATA.index * 5, "D").to_series(DATA.index)
    dates = {"start": start, "end": start + pd.to_timedelta(days, "D")}
    table = DATA.assign(**dates)
    if pattern:
        table.to_csv(tmp_path / "a.csv", index=False, date_format=pattern)
        table = trams.read_table(tmp_path / "a.csv")
    assert span(table, "days(start, end)") == days.tolist()
    assert_allclose(span(table, "years(start, end)"), days / 365.25)
    found = trams.Survreg("Surv(days(start, end), event) ~ x").fit(table)
    assert_allclose(
        found.params_, trams.Survreg("Surv(time, event) ~ x").fit(DATA.assign(time=days)).params_
    )


@pytest.mark.parametrize(
    ("start", "end", "text", "message"),
    [
        ("01/02/2020", "03/04/2020", "days(start, end)", "ambiguous: '01/02/2020'"),
        ("01/02/2020", "2020-04-03", "end - start", "ambiguous"),
        ("13/02/2020", "03/14/2020", "days(start, end)", "not a date like the others"),
        ("13/02/20", "14/03/20", "days(start, end)", "four digits"),
        ("2020-02-30", "2020-04-03", "days(start, end)", "'2020-02-30'"),
        (43831, 43900, "days(start, end)", "not a date"),
        ("2020-01-01", "2020-04-03", "log(end)", "holds dates"),
        (pd.Timestamp("2020-01-01"), pd.Timestamp("2020-04-03"), "start + end", "holds dates"),
    ],
)
def test_doubtful_dates_are_refused(start, end, text, message):
    with pytest.raises(trams.InputError, match=message):
        span({"start": [start], "end": [end]}, text)


def test_the_order_of_day_and_month_can_be_given():
    table = {"start": ["01/02/2020", None], "end": ["03/02/2020"] * 2}
    assert_allclose(span(table, "days(start, end, order='dmy')"), [2, np.nan])
    assert span(table, "days(start, end, order='mdy')")[0] == 60


def test_folder_of_files_with_other_columns_is_refused(tmp_path):
    DATA.to_parquet(tmp_path / "0.parquet")
    DATA.rename(columns={"x": "X"}).to_parquet(tmp_path / "1.parquet")
    with pytest.raises(trams.InputError, match="differ in the columns 'X', 'x'"):
        trams.read_table(tmp_path)


def test_matrix_columns_and_missing_levels_of_r():
    found = trams.read_table(FILES / "matrix.rds")
    assert list(found) == ["time", "S.1", "S.2", "f"]
    assert found["S.2"].tolist() == [1, 0, 1]
    assert found.f.astype(object).fillna("missing").tolist() == ["a", "missing", "missing"]
