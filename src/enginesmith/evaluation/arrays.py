"""Reading and writing .npz files one sample at a time, so that their size does not matter."""

import math
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from enginesmith.base.errors import UsageError

BLOCK_BYTES = 4 << 20


class StoredArray(NamedTuple):
    """An array on disk: a member of an .npz, or with no `member` an .npy."""

    path: Path
    member: str | None
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype[Any]
    offset: int

    def rows(self, indices: Sequence[int]) -> Iterator[NDArray[Any]]:
        """These entries of the first axis, in rising order."""
        size = math.prod(self.shape[1:])
        with _opened(self.path, self.member) as file:
            if self.is_fortran:  # each row is spread over the whole file
                file.seek(self.offset)
                step = max(1, BLOCK_BYTES // (self.shape[0] * self.dtype.itemsize))
                shapes = [(min(step, size - start), self.shape[0]) for start in range(0, size, step)]
                columns = np.concatenate([self._read(file, shape)[:, indices] for shape in shapes])
                yield from (row.reshape(self.shape[1:], order="F") for row in columns.T)
                return
            for index in indices:
                file.seek(self.offset + index * size * self.dtype.itemsize)
                yield self._read(file, self.shape[1:])

    def _read(self, file: IO[bytes], shape: tuple[int, ...]) -> NDArray[Any]:
        return np.frombuffer(file.read(math.prod(shape) * self.dtype.itemsize), self.dtype).reshape(shape)


def index(path: Path) -> dict[str, StoredArray]:
    """A file's arrays by name. Only their headers are read."""
    with _opened(path, None) as file:
        if file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX:
            return {path.stem: _header(path, None)}
        with zipfile.ZipFile(file) as archive:
            names = [name for name in archive.namelist() if name.endswith(".npy")]
    return {name.removesuffix(".npy"): _header(path, name) for name in names}


def save(path: Path, members: Iterable[tuple[str, Any]]) -> None:
    """Like numpy.savez, but one array at a time and for any name."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in members:
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as file:
                np.save(file, array)


def _header(path: Path, member: str | None) -> StoredArray:
    with _opened(path, member) as file:
        is_short = np.lib.format.read_magic(file) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if is_short else np.lib.format.read_array_header_2_0
        shape, is_fortran, dtype = read(file)
        if dtype.hasobject:
            raise ValueError("it holds pickled objects")
        return StoredArray(path, member, shape, is_fortran, dtype, file.tell())


@contextmanager
def _opened(path: Path, member: str | None) -> Iterator[IO[bytes]]:
    try:
        if member is None:
            with open(path, "rb") as file:
                yield file
        else:
            with zipfile.ZipFile(path) as archive, archive.open(member) as inner:
                yield inner
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise UsageError(f"{path} is not an .npz of numbers. Save one with numpy.savez.") from None
