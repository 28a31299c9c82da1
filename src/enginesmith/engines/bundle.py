"""One archive that builds and verifies an engine on a board with no network. Python runs it as it is."""

import json
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path

from enginesmith.base import files, progress
from enginesmith.base.errors import UsageError
from enginesmith.contract import releases
from enginesmith.contract.records import JsonObject
from enginesmith.contract.settings import complete
from enginesmith.contract.transport import BUNDLE_CONTENTS, BUNDLE_FORMAT, PACKAGE
from enginesmith.engines.model import EngineModel
from enginesmith.results import ownership
from enginesmith.store.cache import fingerprint
from enginesmith.targets import worker

CHECKSUM = f"{PACKAGE}/checksum"  # of the other members, to tell a bundle that someone has changed
LIMIT = 2000 << 20  # past 2 GiB a zip needs extensions that Python cannot import from
MAIN = f"""import os
import sys

if sys.version_info < (3, 6):
    sys.stderr.write("error: This bundle needs Python 3.6. Run it with python3, on JetPack 4.2 or newer.\\n")
    sys.exit(3)

from {PACKAGE}.workers.target import bundled

sys.exit(bundled.main(os.path.dirname(os.path.abspath(__file__))))
"""


def write(model: EngineModel) -> Path:
    """It holds the lock's tuned settings and timing caches for every platform. The same inputs give the same bytes."""
    if reason := model.tensorrt and releases.refuse_format(model.tensorrt, model.format):
        raise UsageError(reason)
    contents, members = _contents(model)
    size = sum(path.stat().st_size for path in members.values())
    if size > LIMIT:
        raise UsageError(f"A bundle holds up to {LIMIT >> 20} MB, and this needs {size >> 20}. Calibrate on less data.")
    texts = worker.sources() | {"__main__.py": MAIN.encode()}
    texts[f"{PACKAGE}/{BUNDLE_CONTENTS}"] = json.dumps(contents, indent=1).encode()
    destination = model.project.folder / f"{model.project.name}.bundle.zip"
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


def _contents(model: EngineModel) -> tuple[JsonObject, dict[str, Path]]:
    """What the bundle's own code reads, and the files by role."""
    choices = {platform: complete(model.choices(platform)[0]) for platform in model.locked}
    members, job = {"samples": model.samples, **model.build_files(model.section)}, model.job(model.section)
    for platform, settings in choices.items():
        job |= model.job(settings)
        for role, path in model.build_files(settings).items():
            if members.setdefault(role, path) != path:  # an ONNX file is for one batch size
                members[f"{role}.{platform}"] = path
        if timings := model.timing_cache(platform):
            members[f"timing_cache.{platform}"] = timings
    contents = {
        "format": BUNDLE_FORMAT,
        "model": model.summary,
        "job": job | {"signature": model.sampler.judged(model.signature)},
        "settings": complete(model.section),
        "tuned": choices,
        "libraries": model.library_names,
        "files": {role: model.store.digest(path) for role, path in members.items()},
    }
    return contents, members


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
