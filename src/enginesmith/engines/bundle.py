"""One archive that builds and verifies an engine on a board with no network. Python runs it as it is."""

import json
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from enginesmith.base import files, progress
from enginesmith.base.errors import UsageError
from enginesmith.contract import releases
from enginesmith.contract.settings import complete
from enginesmith.engines.model import EngineModel
from enginesmith.evaluation import output_hints
from enginesmith.results import ownership
from enginesmith.store.cache import fingerprint
from enginesmith.targets.base import WORKER
from enginesmith.workers.target import bundled

if TYPE_CHECKING:
    from enginesmith.pipeline.build import Build

PACKAGE = "enginesmith_target"
CHECKSUM = f"{PACKAGE}/checksum"  # of the other members, to tell a bundle that someone has changed
LIMIT = 2000 << 20  # past 2 GiB a zip needs extensions that Python cannot import from
MAIN = f"""import os
import sys

if sys.version_info < (3, 6):
    sys.stderr.write("error: This bundle needs Python 3.6. Run it with python3, on JetPack 4.2 or newer.\\n")
    sys.exit(3)

from {PACKAGE} import bundled, releases

sys.exit(bundled.main(os.path.dirname(os.path.abspath(__file__))))
"""


def write(build: "Build", tensorrt: str | None = None) -> Path:
    """It holds the lock's tuned settings and timing caches for every platform. The same inputs give the same bytes.

    `tensorrt` is the board's release, if it is known. It chooses the model's format.
    """
    model = EngineModel(build, facts={"tensorrt": tensorrt, "plugins": []} if tensorrt else None)
    if reason := tensorrt and releases.refuse_format(tensorrt, model.format):
        raise UsageError(reason)
    choices = {platform: complete(model.choices(platform)[0]) for platform in model.locked}
    members = {"samples": model.samples} | model.build_files(model.section)
    job = model.build_job(model.section)
    for platform, settings in choices.items():
        job = job | model.build_job(settings)
        for role, path in model.build_files(settings).items():
            if members.setdefault(role, path) != path:  # an ONNX file is for one batch size
                members[f"{role}.{platform}"] = path
        if timings := model.timing_cache(platform):
            members[f"timing_cache.{platform}"] = timings
    job = job | {"signature": output_hints.added(build, model.signature)}
    size = sum(path.stat().st_size for path in members.values())
    if size > LIMIT:
        raise UsageError(f"A bundle holds up to {LIMIT >> 20} MB, and this needs {size >> 20}. Calibrate on less data.")
    contents = {
        "format": bundled.FORMAT,
        "model": model.summary,
        "job": job,
        "settings": complete(model.section),
        "tuned": choices,
        "libraries": model.library_names,
        "files": {role: build.store.digest(path) for role, path in members.items()},
    }
    texts = {f"{PACKAGE}/{path.name}": path.read_bytes() for path in sorted(WORKER.glob("*.py"))}
    texts |= {"__main__.py": MAIN.encode(), f"{PACKAGE}/{bundled.CONTENTS}": json.dumps(contents, indent=1).encode()}
    destination = build.folder / f"{build.name}.bundle.zip"
    ownership.require_free(destination, _is_ours)
    with (
        progress.activity(f"Writing {destination}"),
        files.atomic_write(destination) as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        for name, text in texts.items():
            archive.writestr(_entry(name), text)
        for role, path in members.items():  # not compressed: weights hardly shrink
            with open(path, "rb") as source, archive.open(_entry(f"files/{role}"), "w") as member:
                shutil.copyfileobj(source, member, 1 << 20)
        archive.writestr(_entry(CHECKSUM), _checksum(archive))
    return destination


def _checksum(archive: zipfile.ZipFile) -> bytes:
    members = [(each.filename, each.file_size, each.CRC) for each in archive.infolist() if each.filename != CHECKSUM]
    return fingerprint(members).encode()


def _is_ours(path: Path) -> bool:
    """Bundles of 0.3.0 and earlier have no checksum."""
    if not zipfile.is_zipfile(path):
        return False
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if CHECKSUM in (names := archive.namelist()):
            return archive.read(CHECKSUM) == _checksum(archive)
        return "__main__.py" in names and {name.partition("/")[0] for name in names} == {
            "__main__.py",
            PACKAGE,
            "files",
        }
    return False


def _entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)
    entry.external_attr = 0o644 << 16
    return entry
