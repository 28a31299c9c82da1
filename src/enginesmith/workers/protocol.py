"""How a runner and a worker talk. A worker ends in `protocol.main(function)`.

The runner names a job file: the request, where the inputs are, the folder to fill, the versions to insist on and
where to write the reply. Whatever the worker prints is shown to the user as progress.
"""

import importlib
import json
import os
import platform
import re
import sys
import traceback
import types
from typing import Any, Callable, Dict, Iterable

# Importing this module lets a worker import `enginesmith.contract`. The folder around the package is kept off the
# search path, since it holds the host's libraries.
if "enginesmith" not in sys.modules:
    sys.modules["enginesmith"] = types.ModuleType("enginesmith")
    sys.modules["enginesmith"].__path__ = [os.path.dirname(os.path.dirname(os.path.abspath(__file__)))]

from enginesmith.contract.versions import unmet_pins


class Fault(Exception):
    """A failure with a message for the user. Status 1 blames the model, 2 the call and 3 the environment."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.message, self.status = message, status


def main(function: Callable[[Dict[str, Any], Dict[str, str], str], Any]) -> None:
    """Call `function(request, inputs, out_dir)`, in which paths are strings, and send back its JSON result."""
    with open(sys.argv[1], encoding="utf-8") as file:
        job = json.load(file)
    del sys.argv[1:]  # users' code may parse them
    try:
        differences = unmet_pins(job["pins"], present(job["pins"]))
        if differences:
            reply = json.dumps({"differences": differences})
        else:
            reply = json.dumps({"result": function(job["request"], job["inputs"], job["out"])})
    except Fault as fault:
        reply = json.dumps({"fault": fault.message, "status": fault.status})
    except MemoryError:
        reply = json.dumps({"memory": True})
    except (Exception, SystemExit) as error:
        reply = json.dumps({"crash": "{}: {}".format(type(error).__name__, error), "trace": traceback.format_exc()})
    with open(job["reply"], "w", encoding="utf-8") as file:
        file.write(reply)


def present(wanted: Iterable[str] = ()) -> Dict[str, str]:
    """The version of Python and of every installed package."""
    versions = {"python": platform.python_version()}
    for folder in filter(os.path.isdir, sys.path):
        for entry in sorted(os.listdir(folder)):
            match = re.match(r"([^-]+)-([^-]+)(-.*)?\.(dist|egg)-info$", entry)
            if match:
                versions.setdefault(re.sub(r"[_.]+", "-", match.group(1)).lower(), match.group(2))
    for name in set(wanted) - set(versions):  # Debian's packages and NVIDIA's builds go by other names, or by none
        try:
            versions[name] = imported_version(name)
        except (ImportError, AttributeError):
            continue
    return versions


def imported_version(name: str) -> str:
    return str(importlib.import_module(name.replace("-", "_")).__version__)
