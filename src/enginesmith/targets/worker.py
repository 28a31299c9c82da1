"""The target worker's code, for sending it or for starting it in place."""

from enginesmith.base import paths
from enginesmith.contract.transport import PACKAGE

# Python that makes the worker importable from the folder that it is formatted with, without the host's own `__init__`.
IMPORTER = f"import sys, types; p = sys.modules[{PACKAGE!r}] = types.ModuleType({PACKAGE!r}); p.__path__ = [%a]"
# Arguments for Python, to be followed by the folder that holds `contract` and `workers`, and a request file.
RUN_ONCE = (
    "-B",
    "-c",
    f"import sys; sys.path = [p for p in sys.path if p]; importer = {IMPORTER!r} % sys.argv[1]; exec(importer); "
    f"from {PACKAGE}.workers.target import agent, supervisor; supervisor.importer = importer; agent.once(sys.argv[2])",
)


def sources() -> dict[str, bytes]:
    """Each file of the worker's package, by relative path."""
    found = [path for folder in ("contract", "workers/target") for path in (paths.PACKAGE / folder).rglob("*.py")]
    code = {f"{PACKAGE}/{path.relative_to(paths.PACKAGE).as_posix()}": path.read_bytes() for path in sorted(found)}
    return {f"{PACKAGE}/__init__.py": b"", f"{PACKAGE}/workers/__init__.py": b""} | code
