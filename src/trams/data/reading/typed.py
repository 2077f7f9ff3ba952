"""Formats whose columns carry their types: Parquet, Stata, SPSS, SAS and R."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trams.core.errors import InputError, needs_extra, quoted
from trams.data.reading.cells import tidy
from trams.data.reading.request import Request
from trams.data.table import RECORD_INDEX

STATISTICAL = {
    ".dta": ("a Stata file", "read_dta"),
    ".sav": ("an SPSS file", "read_sav"),
    ".zsav": ("an SPSS file", "read_sav"),
    ".por": ("an SPSS file", "read_por"),
    ".sas7bdat": ("a SAS file", "read_sas7bdat"),
    ".xpt": ("a SAS transport file", "read_xport"),
}


@contextmanager
def readable(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        raise InputError(f"Cannot read {path} as {kind}: {str(error).rstrip('.')}.") from None


def read_parquet(request: Request) -> pd.DataFrame:
    with needs_extra("io"):
        import pyarrow  # noqa: F401

    with readable(request.path, "Parquet"):
        if request.path.is_dir():
            check_same_columns(request.path)
        frame = pd.read_parquet(request.path)
    named = [name for name in frame.index.names if name is not None and name not in frame]
    return _tidied(frame.reset_index(named) if named else frame, request)


def check_same_columns(folder: Path) -> None:
    """The readers would take the first file's columns, and leave them missing in the others."""
    import pyarrow.dataset

    files = pyarrow.dataset.dataset(folder).get_fragments()
    names = {
        own.path: {name for name in own.physical_schema.names if not name.startswith("__")}
        for own in files
    }
    for (one, first), (other, second) in pairwise(names.items()):
        if first != second:
            raise InputError(
                f"{one} and {other} differ in the columns {quoted(sorted(first ^ second))}. "
                "Give all files of a folder the same ones."
            )


def read_statistical(request: Request) -> pd.DataFrame:
    with needs_extra("io"):
        import pyreadstat

    kind, reader = STATISTICAL[request.path.suffix.lower()]
    options = {"encoding": request.encoding} if request.encoding else {}
    with readable(request.path, kind):
        frame, about = getattr(pyreadstat, reader)(request.path, **options)
    for name, labels in about.variable_value_labels.items() if request.labels else ():
        frame[name] = _labelled(frame[name], labels)
    return _tidied(frame, request)


def _labelled(codes: "pd.Series[Any]", labels: Mapping[Any, str]) -> Any:
    """Categories if every value has a label.

    Otherwise the labels are mostly of a scale's ends, and are dropped. But one far from the other
    values, as in 99 for "unknown", stays as text, so that it is never taken for a number.
    """
    seen = np.sort(codes.dropna().unique())
    plain = [code for code in seen if code not in labels]
    if not plain:
        names = codes.map(labels).map(tidy, na_action="ignore")
        return pd.Categorical(names, list(dict.fromkeys(tidy(labels[own]) for own in seen)), True)
    if codes.dtype.kind not in "iuf":
        return codes
    far = [code for code in seen if not plain[0] - 1 <= code <= plain[-1] + 1]
    return codes.astype(object).mask(codes.isin(far), codes.map(labels)) if far else codes


def read_r(request: Request) -> pd.DataFrame:
    with needs_extra("io"):
        import rdata

    def haven(codes: Any, attributes: Any) -> Any:
        named = attributes.get("labels")
        if not request.labels or not hasattr(named, "coords"):
            return codes
        labels = dict(
            zip(named.values.tolist(), named.coords[named.dims[0]].values.tolist(), strict=True)
        )
        return pd.array(_labelled(pd.Series(codes), labels))

    def data_frame(columns: Any, attributes: Any) -> Any:
        """A matrix such as a Surv object becomes the columns S.1, S.2 and so on."""
        flat = {}
        for name, own in columns.items():
            if getattr(own, "ndim", 1) == 1:
                flat[name] = own
            else:
                flat |= {f"{name}.{k}": part for k, part in enumerate(np.asarray(own).T, 1)}
        return rdata.conversion.DEFAULT_CLASS_MAP["data.frame"](flat, attributes)

    classes: dict[Any, Any] = {
        "data.frame": data_frame,
        "factor": partial(_r_factor, ordered=False),
        "ordered": partial(_r_factor, ordered=True),
        "Date": partial(_r_times, unit="D"),
        "POSIXct": partial(_r_times, unit="s"),
        "haven_labelled": haven,
    }
    is_one = request.path.suffix.lower() == ".rds"
    with readable(request.path, "R data"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of classes such as tibble, which then count as their base
        found = (rdata.read_rds if is_one else rdata.read_rda)(
            request.path,
            constructor_dict={**rdata.conversion.DEFAULT_CLASS_MAP, **classes},
            default_encoding=request.encoding or "utf-8",
        )
    objects = found if isinstance(found, dict) else {request.path.stem: found}
    frames = {str(name): own for name, own in objects.items() if isinstance(own, pd.DataFrame)}
    names = {name: [str(column) for column in own] for name, own in frames.items()}
    return _tidied(frames[request.choose("data frame", names)], request)


def _r_factor(codes: Any, attributes: Any, ordered: bool) -> Any:
    """R allows a level to be missing or to stand twice."""
    merged, levels = pd.factorize(np.array(attributes["levels"], object))
    return pd.Categorical.from_codes(np.r_[-1, merged][np.ma.filled(codes, 0)], levels, ordered)


def _r_times(values: Any, _: Any, unit: Any) -> Any:
    return pd.to_datetime(np.ma.filled(np.ma.asarray(values, float), np.nan), unit=unit).to_numpy()


def _tidied(frame: pd.DataFrame, request: Request) -> pd.DataFrame:
    if not len(frame):
        raise InputError(f"{request.path} has no rows.")
    return tidy_records(frame, request)


def tidy_records(frame: pd.DataFrame, request: Request) -> pd.DataFrame:
    """Text loses its padding, and empty text is missing, as it is in Stata, SPSS and SAS."""
    names = request.as_wanted([tidy(str(name)) for name in frame.columns])
    frame = frame.set_axis(names, axis=1).set_axis(
        pd.RangeIndex(1, len(frame) + 1, name=RECORD_INDEX)
    )
    for position, name in enumerate(names):
        column = frame.iloc[:, position]
        if pd.api.types.infer_dtype(column) == "string":
            codes, distinct = pd.factorize(column)
            tidied = np.array([*(tidy(text) or None for text in distinct), None], object)
            frame.isetitem(position, tidied[codes])
        elif name in request.as_text and column.dtype.kind in "iuf":
            frame.isetitem(position, column.map(lambda x: repr(x).removesuffix(".0"), "ignore"))
    return frame
