"""The records that the host and the target worker exchange. Each is plain JSON, and manifests store most of them."""

from typing import Any, Dict, List, Optional

from .compatibility import NotRequired, TypedDict
from .signature import Preprocessing

JsonObject = Dict[str, Any]  # where the keys depend on the job or on a file
Arrays = Dict[str, Any]  # numpy arrays by tensor, batch first
Tolerance = Dict[str, float]  # by the keys of `settings.TOLERANCES`


class EngineSettings(TypedDict, total=False):
    """A recipe's `engine` section, in which a file stands as its key, or the part of it that the worker reads."""

    precision: str
    batch: int
    input_layout: str
    workspace_mb: Optional[int]
    dla: Optional[int]
    fp32_layers: List[str]
    rewrites: List[str]
    library_tactics: bool
    cuda_graph: bool
    tolerance: Tolerance
    stated: List[str]  # the keys of `tolerance` that are not defaults
    format: str
    plugin_libraries: List[str]
    samples: str
    calibration: str
    preprocessing: Preprocessing


class Gpu(TypedDict):
    name: str
    compute_capability: str
    multiprocessors: int
    integrated: bool
    memory: int
    cuda: str


class TargetFacts(TypedDict):
    """What a probe found. `tensorrt`, `numpy` and `gpu` are None only if there are `problems`."""

    machine: str
    python: str
    tensorrt: str
    numpy: str
    gpu: Gpu
    jetson: Optional[Dict[str, Optional[str]]]
    memory: Dict[str, int]
    disk_free: int
    plugins: List[str]
    libraries: List[str]
    dla_cores: int
    power_mode: Optional[JsonObject]
    clocks: JsonObject
    loaded: Dict[str, List[int]]
    problems: List[str]
    image: NotRequired[str]
    toolchain: NotRequired[str]


class PlatformId(TypedDict):
    """What a plan is tied to."""

    tensorrt: str
    gpu: str
    compute_capability: str
    multiprocessors: int
    machine: str
    l4t: Optional[str]


class Binding(TypedDict):
    name: str
    role: str  # "input", "output" or "extra"
    dtype: str
    shape: List[int]
    layout: NotRequired[Optional[str]]
    permutation: NotRequired[Optional[List[int]]]  # turns the model's input into the engine's
    register: NotRequired[JsonObject]
    columns: NotRequired[Optional[List[str]]]


class Verification(TypedDict):
    """How a file or an engine compares with the original model."""

    passed: Optional[bool]  # None if it is not verified
    problem: Optional[str]
    samples: NotRequired[int]
    weak: NotRequired[bool]  # the outputs hardly differ between the samples
    tolerance: NotRequired[Tolerance]
    outputs: NotRequired[Dict[str, JsonObject]]  # each as its job reports it
    singly: NotRequired[Dict[str, JsonObject]]  # the same, for one sample at a time
    divergence: NotRequired[JsonObject]  # the first node that differs
    reference: NotRequired[str]  # what it was compared with, if not the original model as it is
    loss: NotRequired[str]  # what the plugins' limits cost
    own_samples: NotRequired[Dict[str, str]]  # the name and sha256 of the user's samples


class BuiltPlan(TypedDict):
    notes: List[str]
    explicit_batch: bool
    bindings: List[Binding]
    layers: List[str]  # those whose precision can be chosen
    platform: PlatformId
    workspace_mb: int
    used_timing_cache: bool
    seconds: float


class ModelSummary(TypedDict):
    name: str
    sha256: str
    format: str
    family: Optional[str]
    plugins: List[str]
    preprocessing: Optional[Preprocessing]
    state: NotRequired[Dict[str, str]]


class EngineRecord(TypedDict, total=False):
    """The content of engine.json. In a manifest, it also has the keys from `target` on."""

    format: int
    model: ModelSummary
    engine: Dict[str, str]  # its file and sha256
    platform: PlatformId
    settings: EngineSettings
    bindings: List[Binding]
    explicit_batch: bool
    libraries: List[str]
    verification: Verification
    build_seconds: float
    notes: List[str]
    trtexec: str
    image: str
    toolchain: str
    target: str
    folder: str
    files: Dict[str, str]  # sha256 by path in the build's folder
    error: str  # a target that failed has only this, `target` and `status`
    status: int


class Timing(TypedDict):
    runs: int
    latency_ms: Dict[str, float]  # the median and p99
    with_copies_ms: Dict[str, float]
    gpu_ms: float
    copies_ms: float
    per_image_ms: float
    images_per_second: float


class Measurement(TypedDict, total=False):
    """One engine's timings. In a benchmark, it also has the keys from `precision` on."""

    plain: Timing
    cuda_graph: Optional[Timing]
    memory: Dict[str, int]
    clocks: JsonObject
    power_mode: Optional[JsonObject]
    slowest_layers: List[JsonObject]
    precision: str
    batch: int
    agrees: bool
    problem: Optional[str]
    error: str
