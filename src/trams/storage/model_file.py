"""The model file: a zip archive of JSON and arrays, sealed with a checksum."""

import hashlib
import io
import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from trams import __version__
from trams.core.errors import InputError, MissingExtraError, ModelFileError
from trams.data.atomic import write_atomically
from trams.data.expressions import parse
from trams.storage.codec import decode, encode, records

FORMAT_VERSION = 2
MOST_BYTES = 4 * 2**30  # unpacked
MOST_MANIFEST_BYTES = 64 * 2**20
_MANIFEST = "model.json"
_SEAL = 64  # the archive's comment: the SHA-256, in hexadecimal, of all bytes before it


def save(estimator: Any, path: str | os.PathLike[str]) -> None:
    parts: dict[bytes, int] = {}
    manifest = {
        "format": "trams",
        "version": FORMAT_VERSION,
        "written_by": __version__,
        "model": encode(estimator, parts),
    }
    members = {_MANIFEST: json.dumps(manifest, allow_nan=False).encode()}
    members |= {f"parts/{number}": part for number, part in enumerate(parts)}
    _check_size({name: len(content) for name, content in members.items()}, path)
    write_atomically(path, pack(members))


def pack(members: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            # A bare ZipInfo carries no clock time, so equal models give equal files.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        archive.comment = bytes(_SEAL)
    body = buffer.getvalue()[:-_SEAL]
    return body + _seal(body)


def _seal(body: bytes) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()


def _check_size(sizes: dict[str, int], path: str | os.PathLike[str]) -> None:
    if sum(sizes.values()) > MOST_BYTES or sizes.get(_MANIFEST, 0) > MOST_MANIFEST_BYTES:
        raise ModelFileError(
            f"{path} is too large: a model may unpack to {MOST_BYTES // 2**30} GiB, "
            f"of which {MOST_MANIFEST_BYTES // 2**20} MiB are JSON."
        )


def _try_out(model: Any, manifest: Any) -> None:
    """Predict a made-up row, so that parts that do not fit together are found now."""
    row: dict[str, Any] = {name: [1.0] for name in model._columns.variables}
    for factor in records(manifest, "Factor"):
        variables, levels = parse(factor["source"]).variables, decode(factor["levels"], bytes)
        if levels and len(variables) == 1:
            row[variables[0]] = [levels[-1]]
    with suppress(InputError):  # the row may be none that it takes
        model.predict(row or np.ones((1, 0)))


def load(path: str | os.PathLike[str], modules: Mapping[str, Any] | None = None) -> Any:
    """Open a model that `save` wrote. No code from the file is ever run.

    So a network with your own encoders needs them as `modules`, by "encoder" or by column.
    """
    _check_size({"": Path(path).stat().st_size}, path)
    content = Path(path).read_bytes()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, np.errstate(divide="raise"):
            _check_size({member.filename: member.file_size for member in archive.infolist()}, path)
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["format"] != "trams":
                raise ValueError("it is of another format")
            if manifest["version"] > FORMAT_VERSION:
                raise ModelFileError(
                    f"{path} has format version {manifest['version']}, from a newer trams. This "
                    f"release reads versions up to {FORMAT_VERSION}; upgrade trams to open it."
                )
            if _seal(content[:-_SEAL]) != content[-_SEAL:]:
                raise ValueError("it was altered after saving, since its checksum does not match")
            if "estimator" not in manifest["model"] or manifest["model"]["state"] is None:
                raise ValueError("it holds no fitted estimator")
            # Each part is read once, so that the size limit bounds the memory.
            model = decode(manifest["model"], cache(lambda n: archive.read(f"parts/{n}")))
            model._attach(modules or {})
            if not any(records(manifest, "Trained")):  # a network checks its own weights
                _try_out(model, manifest)
            return model
    except (ModelFileError, MissingExtraError):
        raise
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
        *(ValueError, TypeError, LookupError, AttributeError, AssertionError, ArithmeticError),
    ) as error:
        raise ModelFileError(
            f"{path} is not a trams model, or is damaged or cut short: {error}"
        ) from None
