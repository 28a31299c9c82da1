"""NVIDIA's uff and graphsurgeon, from any of the forms that they come in: wheels, debs or installed folders."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from enginesmith.base.errors import UsageError
from enginesmith.store.cache import Store, fingerprint

# Each package, and something that the real one has and PyPI's placeholder lacks.
SIGNS = {"uff": "converters", "graphsurgeon": "DynamicGraph.py"}
ARCHIVES = (".whl", ".deb")
MAX_ARCHIVE_BYTES = 64 << 20  # the real ones are under 1 MB


def find(sources: Iterable[Path]) -> list[Path]:
    """The package folders and archives among `sources`, or inside those that are other folders."""
    parts = []
    for source in sources:
        if not source.exists():
            raise UsageError(f"{source} is missing. Check the path of NVIDIA's uff and graphsurgeon.")
        if source.is_file() or (source.name in SIGNS and (source / "__init__.py").is_file()):
            parts.append(source)
            continue
        for name in SIGNS:
            # An installed package; a download; or the layout of TensorRT's tarball.
            archives = [*source.glob(f"{name}[-_]*"), *source.glob(f"{name}/{name}[-_]*")]
            found = [path.parent for path in source.glob(f"{name}/__init__.py")]
            found = found or sorted(path for path in archives if path.suffix.lower() in ARCHIVES)
            if len(found) > 1:
                raise UsageError(f"{source} holds both {found[0].name} and {found[1].name}. Name the files to use.")
            parts += found
    return parts


def digest(store: Store, part: Path) -> str:
    """A folder's digest leaves out bytecode, so it is the same whichever form the package came in."""
    if part.is_file():
        return store.digest(part)
    return fingerprint({path.relative_to(part).as_posix(): store.digest(path) for path in part.rglob("*.py")})


def version(package: Path) -> str:
    match = re.search(rb"""^__version__ *= *["']([\w.+-]+)""", (package / "__init__.py").read_bytes(), re.M)
    return match[1].decode() if match else "unknown"


def unpack(part: Path, folder: Path) -> None:
    """Put the Python files of the packages in `part` into `folder`."""
    for name, content in dict(_files(part)).items():
        steps = PurePosixPath(name).parts
        start = next((index for index, step in enumerate(steps) if step in SIGNS), None)
        # NVIDIA's debs may hold a copy for each Python.
        if start is not None and ".." not in steps and not any(step.startswith("python2") for step in steps[:start]):
            path = folder.joinpath(*steps[start:])
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def _files(part: Path) -> Iterator[tuple[str, bytes]]:
    import io
    import lzma
    import tarfile
    import zipfile
    import zlib

    if part.is_dir():
        yield from ((path.relative_to(part.parent).as_posix(), path.read_bytes()) for path in part.rglob("*.py"))
        return
    if part.stat().st_size > MAX_ARCHIVE_BYTES:
        raise UsageError(f"{part} is too large to be uff or graphsurgeon. Unpack it, and name the folder.")
    data = part.read_bytes()
    try:
        if data.startswith(b"!<arch>\n"):
            with tarfile.open(fileobj=io.BytesIO(_deb_payload(data))) as tar:
                for entry in tar:
                    if entry.isfile() and entry.name.endswith(".py") and (content := tar.extractfile(entry)):
                        yield entry.name, content.read()
        else:
            with zipfile.ZipFile(io.BytesIO(data)) as wheel:
                yield from ((name, wheel.read(name)) for name in wheel.namelist() if name.endswith(".py"))
    except (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError, ValueError, OSError):
        raise UsageError(
            f"{part} is truncated, or is not a wheel or deb that can be read. "
            "Download it again, or unpack it and name the folder."
        ) from None


def _deb_payload(data: bytes) -> bytes:
    """A deb is an `ar` archive: each member has a header of 60 bytes, and starts at an even offset."""
    offset = 8
    while True:
        size = abs(int(data[offset + 48 : offset + 58]))
        if data.startswith(b"data.tar", offset):
            return data[offset + 60 : offset + 60 + size]
        offset += 60 + size + size % 2
