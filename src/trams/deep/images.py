"""Images and volumes from a column of arrays or of paths. Files are read batch by batch."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import nibabel
import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torch.nn.functional import interpolate

from trams.core.errors import InputError
from trams.data import limits
from trams.data.columns import holds_arrays, is_blank
from trams.data.table import Table

_NIFTI = (".nii", ".nii.gz")
_SUFFIXES = (".png", ".jpg", ".jpeg", *_NIFTI)
_MOST_CHANNELS = 4


def cells_of(table: Table, name: str) -> list[Any]:
    """The column's raw values, with None for a missing one."""
    return [None if is_blank(cell) else cell for cell in table.raw(name)]


def _is_path(cell: Any) -> bool:
    return isinstance(cell, str | os.PathLike)


def holds_images(table: Table, name: str) -> bool:
    values = table.raw(name)
    if getattr(getattr(values, "dtype", None), "kind", "f") != "O":
        return False
    first = next((cell for cell in values if not is_blank(cell)), None)
    return str(first).lower().endswith(_SUFFIXES) if _is_path(first) else holds_arrays(values)


def read_image(cell: Any) -> Tensor:
    """Channels first, then two or three axes, with the values as they are stored."""
    values = torch.from_numpy(
        np.asarray(_read_file(cell) if _is_path(cell) else cell).astype(np.float32)
    )
    if values.ndim > 2 and values.shape[-1] <= _MOST_CHANNELS:
        values = values.movedim(-1, 0)
    elif values.ndim == 2 or (values.ndim == 3 and len(values) > _MOST_CHANNELS):
        values = values.unsqueeze(0)
    if values.ndim not in (3, 4):
        raise ValueError(f"its shape {tuple(values.shape)} is not that of an image or a volume")
    return values


def _read_file(path: Any) -> Any:
    if str(path).lower().endswith(_NIFTI):
        volume: Any = nibabel.load(path)
        limits.check_limit("voxels", np.prod(volume.shape, dtype=float), limits.VOXELS)
        # Scanners store their axes in any order and direction.
        return nibabel.as_closest_canonical(volume).get_fdata(dtype=np.float32)  # type: ignore[no-untyped-call]
    if not str(path).lower().endswith(_SUFFIXES):
        raise ValueError(f"{path} is not PNG, JPEG or NIfTI")
    with Image.open(path, formats=("PNG", "JPEG")) as stored:
        limits.check_limit("pixels", stored.width * stored.height, limits.VOXELS)
        image = ImageOps.exif_transpose(stored)
        return np.asarray(image if image.mode in ("L", "I", "I;16", "F") else image.convert("RGB"))


def resized(image: Tensor, shape: tuple[int, ...]) -> Tensor:
    """To (channels, *size). Grey and colour convert into each other."""
    if image.ndim != len(shape) or (len(image) != shape[0] and {len(image), shape[0]} != {1, 3}):
        raise ValueError(f"its shape {tuple(image.shape)} does not go with the others' {shape}")
    if image.shape[1:] != shape[1:]:
        flat = image.ndim == 3
        image = interpolate(
            image[None], shape[1:], mode="bilinear" if flat else "area", antialias=flat
        )[0]
    return image.mean(0, keepdim=True) if shape[0] < len(image) else image.expand(shape)


@dataclass(frozen=True)
class Images:
    """`prepare` turns a cell into a tensor of the given shape. A missing image is all zeros."""

    name: str
    table: Table
    cells: list[Any]
    shape: tuple[int, ...]
    prepare: Any

    @classmethod
    def of(cls, table: Table, name: str, shape: tuple[int, ...], prepare: Any) -> "Images":
        cells = cells_of(table, name)
        absent = np.array([_is_path(cell) and not os.path.isfile(cell) for cell in cells], bool)
        if absent.any():
            problem = f"{name!r} names a file that does not exist, {str(cells[absent.argmax()])!r},"
            table.refuse(absent, problem, "A relative path starts at the working folder.")
        return cls(name, table, cells, shape, prepare)

    def one(self, row: int) -> Tensor:
        if self.cells[row] is None:
            return torch.zeros(self.shape)
        try:
            image = self.prepare(self.cells[row])
            if not image.isfinite().all():
                raise ValueError("it holds NaN or infinite values")
        except (OSError, EOFError, ValueError, TypeError, *_READERS_ERRORS) as error:
            where = self.table.rows(np.arange(len(self.cells)) == row)
            raise InputError(f"Cannot use {self.name!r} in {where}: {error}.") from None
        return image

    def batch(self, rows: Tensor) -> tuple[Tensor]:
        if not any(_is_path(self.cells[row]) for row in rows.tolist()):
            return (torch.stack([self.one(row) for row in rows.tolist()]),)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return (torch.stack(list(pool.map(self.one, rows.tolist()))),)

    def identity(self) -> bytes:
        return b"".join(map(identity_of, self.cells))

    def sample(self, size: int = 32) -> list[Tensor]:
        """Some of the images that are not missing, spread over the table."""
        rows = [row for row, cell in enumerate(self.cells) if cell is not None]
        if not rows:
            raise InputError(f"Column {self.name!r} is empty.")
        return [self.one(row) for row in rows[:: max(1, len(rows) // size)][:size]]


_READERS_ERRORS = nibabel.filebasedimages.ImageFileError, Image.DecompressionBombError


def identity_of(cell: Any) -> bytes:
    if _is_path(cell):
        status = os.stat(cell)
        cell = f"{os.path.abspath(cell)} {status.st_size} {status.st_mtime_ns}"
    array = np.asarray("" if cell is None else cell)
    return hashlib.sha256(array.tobytes() + str(array.shape).encode()).digest()
