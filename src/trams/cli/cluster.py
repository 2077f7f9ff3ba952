"""A folder of Parquet files as a Dask data frame, and a scheduler to work on."""

import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from trams.core.errors import InputError, needs_extra

_PATIENCE = 10  # seconds


@contextmanager
def working_on(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    with needs_extra("dask"):
        from distributed import Client
    import joblib

    try:
        client = Client(address, timeout=_PATIENCE)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}.") from None
    with client:
        if not client.nthreads():
            raise InputError(f"The scheduler at {address} has no workers. Start some first.")
        with joblib.parallel_config(backend="dask"):
            yield


def partitions_in(folder: Path, wanted: Collection[str | None]) -> Any:
    """The wanted columns, read as those of a single file are."""
    with needs_extra("dask"):
        import dask.dataframe
    from trams.data.reading.request import Request
    from trams.data.reading.typed import check_same_columns, readable, tidy_records

    request = Request(folder, list(filter(None, wanted)))
    with readable(folder, "a folder of Parquet files"):
        check_same_columns(folder)
        frame = dask.dataframe.read_parquet(folder.resolve(), parquet_file_extension=None)
    # With one missing, all stay, so that the message can suggest the nearest.
    if request.wanted and request.count_wanted(frame.columns) == len(set(request.wanted)):
        frame = frame[[name for name in frame.columns if request.count_wanted([name])]]
    tidied = partial(tidy_records, request=request)
    return frame.map_partitions(tidied, meta=tidied(frame._meta), enforce_metadata=False)


def write_partitions(frame: Any, folder: Path) -> None:
    """The folder appears only when it is whole."""
    draft = Path(tempfile.mkdtemp(prefix=f".{folder.name}.", dir=folder.resolve().parent))
    try:
        frame.to_parquet(draft / "parts", write_index=False)
        (draft / "parts").rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
