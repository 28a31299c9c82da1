"""What a bundle does when it is run: build, verify, and deliver the engine."""

import argparse
import hashlib
import json
import os
import pkgutil
import shutil
import signal
import sys
import tempfile
import zipfile
from typing import Any, Dict

from ...contract import delivery, preflight, settings
from ...contract.faults import MODEL, USAGE, Fault
from ...contract.records import EngineRecord, JsonObject
from ...contract.transport import BUNDLE_CONTENTS, BUNDLE_FORMAT, PACKAGE
from . import output_folder, supervisor, tasks
from .probe import digest


def main(archive: str) -> int:
    parser = argparse.ArgumentParser(description="Build this bundle's TensorRT engine and verify it.")
    parser.add_argument("out", nargs="?", help="the folder for the engine (default: NAME-engine)")
    parser.add_argument("--json", action="store_true", help="print the engine's record as JSON")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the scratch folder is removed
    try:
        contents = json.loads((pkgutil.get_data(PACKAGE, BUNDLE_CONTENTS) or b"").decode())
        if contents["format"] > BUNDLE_FORMAT:
            raise Fault(f"{archive} is in a newer format than its own code. Make the bundle again.", USAGE)
        out = options.out or os.fsdecode(contents["model"]["name"].encode()) + "-engine"
        output_folder.require_free(out, contents["libraries"].values())
        os.makedirs(out, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".building-", dir=out) as scratch:
            record = _Run(archive, contents, os.path.abspath(scratch), out).deliver()
    except KeyboardInterrupt:
        return 130
    except (Fault, OSError) as error:
        failure = supervisor.failure(error)
        print(f"error: {failure['error']}", file=sys.stderr)
        if options.json:
            print(json.dumps(failure))
        return int(failure["status"])
    text = "\n  ".join([os.path.join(out, settings.PLAN), *delivery.summary(record)])
    sys.stdout.buffer.write((json.dumps(record, indent=2) if options.json else text).encode("utf-8", "surrogateescape"))
    print()
    return 0


class _Run:
    def __init__(self, archive: str, contents: JsonObject, scratch: str, out: str) -> None:
        self.archive, self.contents, self.scratch, self.out = archive, contents, scratch, out

    def unpack(self, role: str) -> str:
        """A bundle may also be run as the folder that it unzips to."""
        path, member = os.path.join(self.scratch, role), f"files/{role}"
        try:
            if os.path.isdir(self.archive):
                shutil.copyfile(os.path.join(self.archive, member), path)
            else:
                with zipfile.ZipFile(self.archive) as archive, archive.open(member) as source, open(path, "wb") as file:
                    shutil.copyfileobj(source, file, 1 << 20)
            if digest(path) == self.contents["files"][role]:
                return path
        except (zipfile.BadZipFile, KeyError, FileNotFoundError):
            pass
        raise Fault(f"{self.archive} is damaged: its {role} has changed. Copy the bundle again.", MODEL)

    def do(self, job: JsonObject, files: Dict[str, str]) -> Any:
        outcome = supervisor.supervise(job, files, self.scratch, lambda text: print(text, file=sys.stderr, flush=True))
        if "error" in outcome:
            shutil.copyfile(os.path.join(self.scratch, tasks.LOG), os.path.join(self.out, "failed.log"))
            raise Fault(outcome["error"], outcome["status"])
        return outcome["result"]

    def deliver(self) -> EngineRecord:
        contents, job = self.contents, self.contents["job"]
        libraries = {role: self.unpack(role) for role in contents["libraries"]}
        facts = self.do({"task": "probe"}, libraries)
        preflight.require_working(facts, job["model_format"])
        platform = settings.platform_name(preflight.identity(facts))
        chosen = contents["tuned"].get(platform, contents["settings"])
        job = dict(job, settings=chosen)
        preflight.check(facts, job["model_format"], job["signature"]["plugins"], chosen)

        members = {role: role for role in ("model", "calibration") if role in contents["files"]}
        members.update((name.split(".")[0], name) for name in contents["files"] if name.endswith(f".{platform}"))
        files, samples = {role: self.unpack(name) for role, name in members.items()}, self.unpack("samples")
        built = self.do(dict(job, task="build"), dict(files, **libraries))
        plan = os.path.join(self.scratch, settings.PLAN)
        job = dict(job, task="verify", bindings=built["bindings"])
        verification = self.do(job, dict(libraries, engine=plan, samples=samples))
        if not verification["passed"]:
            raise Fault(delivery.disagreement(verification, chosen["precision"]), MODEL)

        names = [f"./{name}" for name in contents["libraries"].values()]
        record = delivery.record(contents["model"], chosen, built, verification, digest(plan), names)
        made = {name: libraries[role] for role, name in contents["libraries"].items()}
        made.update((name, os.path.join(self.scratch, name)) for name in (settings.PLAN, settings.TIMING_CACHE))
        for name, content in delivery.companions(record).items():
            made[name] = os.path.join(self.scratch, hashlib.sha256(name.encode()).hexdigest())
            with open(made[name], "wb") as file:
                file.write(content)
        output_folder.fill(self.out, record, made)
        return record
