import re

import pandas as pd
import pytest

import trams
from trams.data import limits
from trams.data.reading import files
from trams.data.reading.request import Request

CLEAN = "time,dose,site\n1250.5,1,Zürich\n3,,Köln\n-0.25,30,Zürich\n"
SEMICOLONS = CLEAN.replace(",", ";")
EXPECTED = [[1250.5, 1, "Zürich"], [3, None, "Köln"], [-0.25, 30, "Zürich"]]
SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1250", "1.250"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("1250", "1\u00a0250"),
    "thousands commas": CLEAN.replace("1250.5", '"1,250.5"'),
    "minus sign": CLEAN.replace("-", "−"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "split accent": CLEAN.replace("ü", "u\u0308", 1),
    "title": f"Doses by time, 2024\n\n{CLEAN}",
    "padded title": f"Export;;\nDate;today;\n;;\n{SEMICOLONS}",
    "excel hint": f"sep=;\n{SEMICOLONS}",
    "empty rows": CLEAN.replace("\n3", "\n\n,,\n  \n3") + ",,\n\n",
    "padded cells": CLEAN.replace(",", " , "),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "row names": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.split())),
    "capitals": CLEAN.replace("time", "Time"),
    **{word: CLEAN.replace(",,", f",{word},") for word in ("NA", "n/a", ".", " NA ")},
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return files.read(Request(path, **options))

    return read


def cells(table):
    return table.astype(object).where(table.notna(), None).to_numpy().tolist()


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_file_as_people_save_it_reads_like_the_clean_one(content, read):
    table = read(content, wanted=["time", "dose"])
    assert table.columns.tolist() == ["time", "dose", "site"]
    assert cells(table) == EXPECTED


def test_rows_are_known_by_their_line(read):
    table = read('Title\n\na,b\n1,"two\nlines"\n\n2,x\n')
    assert table.index.tolist() == [5, 7]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b,c\n1,2,3\n4,5\n7,8,9\n", "Line 3 .* 2 cells"),
        ("a,b\n1,2\n4,5,6\n7,8\n", "Line 3 .* 3 cells"),
        ('a,b\n1,"2\n3,4\n', "quote"),
        ('a,b,c\n1,1,"\n2,2,x\n3,3,"\n4,4,y\n', "quote on line 2 .* line 4"),
        ("id,a\n" + "p,1\n" * 6 + "\nTotal,6\n", "Line 9 .* 'Total' row"),
        ("A1,b,c\n" + "1,2,3\n" * 3 + "a,b,c\n4,5,6\n", "named on line 5"),
        ("a b\n1 2\n", "Separate its cells"),
        (bytes(range(256)), "is not text"),
    ],
)
def test_broken_files_are_refused(content, message, read):
    with pytest.raises(trams.InputError, match=message):
        read(content, wanted=["a"])


def test_ambiguous_number_is_refused_only_if_used(read):
    content = "y;x;z\n1;1.250;3\n4;2.500;1\n2;900;2\n7;3.100;5\n"
    assert trams.Lm("y ~ z").fit(read(content)).row_counts_["used"] == 4
    with pytest.raises(trams.InputError, match=r"'1\.250'.*--decimal"):
        trams.Lm("y ~ x").fit(read(content))
    assert read(content, decimal=",").x.tolist() == [1250, 2500, 900, 3100]
    assert read(content.replace(";5", ";0.5")).x.tolist() == [1.25, 2.5, 900, 3.1]


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("group", "#VALUE!", "spreadsheet error .* line 252"),
        ("x", "unknown", "'unknown' in line 252"),
        ("group", "B", "'B', 'b'.* in line 252"),
    ],
)
def test_slips_in_typing_are_shown(column, cell, message, read, data):
    data[column] = data[column].astype(object).mask(data.index == 250, cell)
    with pytest.raises(trams.InputError, match=message):
        trams.Lm("y ~ x + group").fit(read(data.to_csv(index=False)))


def test_types_of_columns(read):
    table = read("id,flag,drug\n007,TRUE,None\n010,false,A\n", as_text=["id"])
    assert cells(table) == [["007", True, "None"], ["010", False, "A"]]


def test_named_encoding(read):
    assert read("город,n\nОмск,1\n".encode("cp1251"), encoding="cp1251")["город"].item() == "Омск"
    with pytest.raises(trams.InputError, match="nonsense"):
        read(CLEAN, encoding="nonsense")


def test_empty_rows_can_be_kept(read):
    assert pd.isna(read("a,b\n1,2\n,\n\n3,4\n", keep_empty_rows=True).a).tolist() == [0, 1, 0]


def test_size_limit(read, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 10)
    with pytest.raises(trams.InputError, match="the limit is 10"):
        read(CLEAN)
