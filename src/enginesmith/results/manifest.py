"""The record of a build. It holds no time, credential or path of the machine that made it."""

from typing import TYPE_CHECKING, TypedDict

from enginesmith.contract.records import Binding, EngineRecord, JsonObject, Measurement, PlatformId, Verification
from enginesmith.contract.signature import Preprocessing
from enginesmith.recipe.locks import ToolchainRecord
from enginesmith.store.cache import fingerprint
from enginesmith.store.fetch import InputRecord

if TYPE_CHECKING:
    from enginesmith.checks.findings import FindingRecord


class Failure(TypedDict):
    """A file's failed verification on the user's samples."""

    file: str
    sha256: str
    report: Verification


class Manifest(TypedDict, total=False):
    """A stage adds its keys to those of the stages before it."""

    format: int
    enginesmith: str
    name: str
    recipe: str  # a digest of its settings
    inputs: dict[str, InputRecord]
    converter: str
    artifacts: dict[str, str]  # sha256 by name
    notes: list[str]
    nodes: int
    structure: str
    family: str | None
    plugins: list[str]
    preprocessing: Preprocessing | None
    state: dict[str, str]
    bindings: list[Binding]
    onnx: JsonObject  # model.onnx's converter, opset, nodes and plugins
    reference: str  # what results are compared with, if not the original model
    findings: list["FindingRecord"]
    verification: dict[str, Verification]  # by file
    failed_on_own_samples: list[Failure]
    engines: list[EngineRecord]
    images: dict[str, str]
    toolchain: ToolchainRecord


class Benchmark(TypedDict, total=False):
    """One target's timings. A target that failed has only `target`, `error` and `status`."""

    format: int
    name: str
    basis: str
    platform: PlatformId
    rows: list[Measurement]
    paths: list[str]
    target: str
    error: str
    status: int


def basis(manifest: Manifest) -> str:
    """What a benchmark was measured on. The report shows only those of the build that it describes."""
    return fingerprint([manifest["recipe"], manifest["inputs"]])
