"""TensorRT's Python API behind one interface, for releases 5 to 11."""

import ctypes
import functools
from typing import Any, Callable, Dict, Iterable, List, Optional

from ...contract.faults import USAGE, Fault
from ...contract.records import JsonObject
from ...contract.releases import has_timing_cache, refuse_format
from ...contract.versions import numbers
from .log import Refusal


@functools.lru_cache(maxsize=None)
def tensorrt() -> Any:
    try:
        import tensorrt
    except (ImportError, OSError) as error:
        raise Fault(
            f"Python cannot import tensorrt ({error}). Install TensorRT's Python bindings "
            "(on a Jetson, the package python3-libnvinfer), or name the Python that has them."
        ) from None
    if not hasattr(tensorrt, "Builder"):
        version = getattr(tensorrt, "__version__", None)
        reason = version and refuse_format(version, "uff")
        raise Fault(reason or "The `tensorrt` that Python finds is not NVIDIA's TensorRT 5 or newer. Install that.")
    return tensorrt


def version() -> str:
    return str(tensorrt().__version__)


def _major() -> int:
    return numbers(version())[0]


@functools.lru_cache(maxsize=None)
def logger() -> Any:
    return tensorrt().Logger(tensorrt().Logger.INFO)


def load_plugins(libraries: Iterable[str] = ()) -> List[str]:
    """Register the libraries' plugins, then TensorRT's own, so that a user's build wins. Returns every name."""
    trt = tensorrt()
    for library in libraries:
        try:
            ctypes.CDLL(library, mode=ctypes.RTLD_GLOBAL)
        except OSError as error:
            raise Fault(
                f"A plugin library does not load ({error}). Build it for this processor and for TensorRT {version()}."
            ) from None
    trt.init_libnvinfer_plugins(logger(), "")
    registry = trt.get_plugin_registry()
    creators = registry.all_creators if hasattr(registry, "all_creators") else registry.plugin_creator_list
    return sorted({creator.name for creator in creators})


def count_dla_cores() -> int:
    return int(getattr(tensorrt().Builder(logger()), "num_DLA_cores", 0))


def can_rewire() -> bool:
    return hasattr(tensorrt().ILayer, "set_input")


def calibrator_base() -> Any:
    trt = tensorrt()
    return getattr(trt, "IInt8EntropyCalibrator2", None) or trt.IInt8EntropyCalibrator


def dtype_name(dtype: Any) -> str:
    """Not `tensorrt.nptype`, which fails under newer numpy."""
    name = str(dtype).rpartition(".")[2].lower()
    return {"float": "float32", "half": "float16"}.get(name, name)


class Builder:
    """One build: a network, and the settings that live on the builder in 5 and on its config later."""

    def __init__(self, explicit_batch: bool) -> None:
        self.trt = trt = tensorrt()
        self.builder = trt.Builder(logger())
        self.explicit_batch = explicit_batch
        if explicit_batch and _major() < 10:
            self.network = self.builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))
        else:
            self.network = self.builder.create_network()
        self.config: Any = self.builder.create_builder_config() if _major() >= 6 else None
        self._timing_cache: Any = None

    def set_batch(self, batch: int) -> None:
        if not self.explicit_batch:
            self.builder.max_batch_size = batch

    def set_workspace(self, size: int) -> None:
        if hasattr(self.config, "set_memory_pool_limit"):
            self.config.set_memory_pool_limit(self.trt.MemoryPoolType.WORKSPACE, size)
        else:
            (self.config or self.builder).max_workspace_size = size

    def allow(self, precision: str, allowed: bool) -> None:
        flag = getattr(getattr(self.trt, "BuilderFlag", None), precision.upper(), None)
        if self.config is None:
            if precision != "tf32":
                setattr(self.builder, f"{precision}_mode", allowed)
        elif flag is not None:
            (self.config.set_flag if allowed else self.config.clear_flag)(flag)

    def obey_layer_precisions(self) -> None:
        if self.config is None:
            self.builder.strict_type_constraints = True
        else:
            flags = self.trt.BuilderFlag
            preferred = hasattr(flags, "PREFER_PRECISION_CONSTRAINTS")
            self.config.set_flag(flags.PREFER_PRECISION_CONSTRAINTS if preferred else flags.STRICT_TYPES)

    def set_calibrator(self, calibrator: Any) -> None:
        (self.config or self.builder).int8_calibrator = calibrator

    def use_dla(self, core: int) -> None:
        if not hasattr(type(self.config), "DLA_core"):
            raise Fault(f"TensorRT {version()} offers no DLA to Python. Remove engine.dla, or move to 7.", USAGE)
        self.config.default_device_type = self.trt.DeviceType.DLA
        self.config.DLA_core = core
        self.config.set_flag(self.trt.BuilderFlag.GPU_FALLBACK)

    def drop_library_tactics(self, plugins: Iterable[str] = ()) -> None:
        """Leave out cuDNN's and cuBLAS's kernels, where the release can and the plugins do not need them."""
        needs_cublas = {"FlattenConcat_TRT", "Normalize_TRT"}.intersection(plugins)  # they borrow TensorRT's handle
        if hasattr(self.config, "get_tactic_sources"):
            sources = self.config.get_tactic_sources()
            for name in ("CUDNN",) if needs_cublas else ("CUBLAS", "CUBLAS_LT", "CUDNN"):
                if hasattr(self.trt.TacticSource, name):
                    sources &= ~(1 << int(getattr(self.trt.TacticSource, name)))
            self.config.set_tactic_sources(sources)

    def set_timing_cache(self, content: bytes) -> bool:
        """Start from these timings, or from none if TensorRT does not accept them, which is returned."""
        if not has_timing_cache(version()):
            return False
        self._timing_cache = self.config.create_timing_cache(content)
        if self._timing_cache is not None and self.config.set_timing_cache(self._timing_cache, False):
            return bool(content)
        return bool(content) and self.set_timing_cache(b"")

    def timing_cache(self) -> Any:
        return None if self._timing_cache is None else self.config.get_timing_cache().serialize()

    def build(self) -> Any:
        """The serialized plan, as a buffer."""
        if _major() >= 8:
            plan = self.builder.build_serialized_network(self.network, self.config)
        else:
            if self.config is None:
                engine = self.builder.build_cuda_engine(self.network)
            else:
                engine = self.builder.build_engine(self.network, self.config)
            plan = None if engine is None else engine.serialize()
        if plan is None:
            raise Refusal("TensorRT could not build the engine")
        return plan


class Engine:
    """A plan, loaded, with its execution context."""

    def __init__(self, plan: Any, dla: Optional[int] = None) -> None:
        self.runtime = tensorrt().Runtime(logger())
        if dla is not None and hasattr(self.runtime, "DLA_core"):
            self.runtime.DLA_core = dla
        self.engine = self.runtime.deserialize_cuda_engine(plan)
        self.context: Any = None if self.engine is None else self.engine.create_execution_context()
        if self.context is None:
            raise Refusal("TensorRT could not load the engine")
        self.implicit_batch = _major() < 10 and getattr(self.engine, "has_implicit_batch_dimension", True)
        self.tensors = self._list_tensors()
        self.batch = self.engine.max_batch_size if self.implicit_batch else self.tensors[0]["shape"][0]

    def _list_tensors(self) -> List[JsonObject]:
        engine = self.engine
        if _major() >= 10:
            names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
            mode = tensorrt().TensorIOMode.INPUT
            rows = [
                (
                    name,
                    engine.get_tensor_mode(name) == mode,
                    engine.get_tensor_shape(name),
                    engine.get_tensor_dtype(name),
                )
                for name in names
            ]
        else:
            getters = (
                engine.get_binding_name,
                engine.binding_is_input,
                engine.get_binding_shape,
                engine.get_binding_dtype,
            )
            rows = [tuple(get(index) for get in getters) for index in range(engine.num_bindings)]
        return [
            {"name": name, "input": bool(is_input), "shape": list(shape), "dtype": dtype_name(dtype)}
            for name, is_input, shape, dtype in rows
        ]

    def scratch_size(self) -> int:
        name = "device_memory_size_v2" if hasattr(self.engine, "device_memory_size_v2") else "device_memory_size"
        return int(getattr(self.engine, name))

    def enqueuer(self, addresses: List[int], batch: int, stream: int) -> Callable[[], bool]:
        if self.implicit_batch:
            return functools.partial(self.context.execute_async, batch, addresses, stream)
        if _major() < 10:
            return functools.partial(self.context.execute_async_v2, addresses, stream)
        for tensor, address in zip(self.tensors, addresses):
            self.context.set_tensor_address(tensor["name"], address)
        return functools.partial(self.context.execute_async_v3, stream)

    def profile(self, addresses: List[int], stream: int, runs: int) -> Dict[str, List[float]]:
        """Each layer's times in milliseconds. The context stays slow afterwards."""
        trt = tensorrt()
        times: Dict[str, List[float]] = {}

        class Profiler(trt.IProfiler):  # type: ignore[name-defined]
            def report_layer_time(self, name: str, milliseconds: float) -> None:
                times.setdefault(name, []).append(milliseconds)

        self._profiler = self.context.profiler = Profiler()
        for _ in range(runs):
            if self.implicit_batch:
                self.context.execute(self.batch, addresses)
            elif _major() < 8:
                self.context.execute_v2(addresses)
            else:  # it waits when profiled. 8.5's execute_v2 goes wrong where a size depends on the data.
                self.enqueuer(addresses, self.batch, stream)()
        return times

    def close(self) -> None:
        """In this order: each refers to the next."""
        self.context = None
        self.engine = None
        self.runtime = None
