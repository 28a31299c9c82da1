"""The few calls of the CUDA driver that are needed, through ctypes."""

import ctypes
import functools
from ctypes import byref, c_char_p, c_float, c_int, c_size_t, c_uint64, c_void_p
from typing import Any, Callable, List, Optional, Tuple

from ...contract.faults import LESS_MEMORY, Fault
from ...contract.records import Gpu

OUT_OF_MEMORY = 2
MULTIPROCESSORS, INTEGRATED, MAJOR, MINOR = 16, 18, 75, 76  # device attributes
NON_BLOCKING = 1
CAPTURE_THIS_THREAD = 1


@functools.lru_cache(maxsize=None)
def _driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise Fault(
            "There is no NVIDIA driver (libcuda.so.1). Install it, or choose a machine with a GPU by --target."
        ) from None


def call(name: str, *arguments: Any) -> None:
    code = getattr(_driver(), name)(*arguments)
    if code == OUT_OF_MEMORY:
        raise Fault(f"The GPU ran out of memory. {LESS_MEMORY}")
    if code:
        text = c_char_p()
        _driver().cuGetErrorName(code, byref(text))
        raise Fault(
            f"CUDA failed in {name} ({text.value.decode() if text.value else code}). "
            "Check that the GPU works and that this user may use it (on a Jetson, the `video` group)."
        )


def _get(kind: Any, name: str, *arguments: Any) -> Any:
    """Call a function that writes its result through its first argument."""
    result = kind()
    call(name, byref(result), *arguments)
    return result


@functools.lru_cache(maxsize=None)
def _device() -> int:
    call("cuInit", 0)
    return int(_get(c_int, "cuDeviceGet", 0).value)


@functools.lru_cache(maxsize=None)
def _context() -> c_void_p:
    return _get(c_void_p, "cuDevicePrimaryCtxRetain", _device())


def activate() -> None:
    """Make the context that TensorRT uses current in this thread."""
    call("cuCtxSetCurrent", _context())


def describe() -> Gpu:
    def attribute(number: int) -> int:
        return int(_get(c_int, "cuDeviceGetAttribute", number, _device()).value)

    name = ctypes.create_string_buffer(256)
    call("cuDeviceGetName", name, len(name), _device())
    driver = _get(c_int, "cuDriverGetVersion").value
    return {
        "name": name.value.decode(),
        "compute_capability": f"{attribute(MAJOR)}.{attribute(MINOR)}",
        "multiprocessors": attribute(MULTIPROCESSORS),
        "integrated": bool(attribute(INTEGRATED)),
        "memory": _get(c_size_t, "cuDeviceTotalMem_v2", _device()).value,
        "cuda": f"{driver // 1000}.{driver % 1000 // 10}",
    }


def free_memory() -> int:
    activate()
    free, total = c_size_t(), c_size_t()
    call("cuMemGetInfo_v2", byref(free), byref(total))
    return free.value


class Stream:
    """A stream, and the buffers, events and graphs that are freed with it."""

    def __init__(self) -> None:
        activate()
        self._owned: List[Tuple[str, Any]] = []
        self.handle = self._own("cuStreamDestroy_v2", _get(c_void_p, "cuStreamCreate", NON_BLOCKING))
        self._events = [self._own("cuEventDestroy_v2", _get(c_void_p, "cuEventCreate", 0)) for _ in range(2)]

    def _own(self, release: str, handle: Any) -> Any:
        self._owned.append((release, handle))
        return handle

    def close(self) -> None:
        while self._owned:
            release, handle = self._owned.pop()
            getattr(_driver(), release)(handle)

    def allocate(self, shape: List[int], dtype: str) -> Tuple[Any, int]:
        """A zeroed array in pinned memory, and the address of as many bytes on the GPU."""
        import numpy as np

        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        pinned = self._own("cuMemFreeHost", _get(c_void_p, "cuMemAllocHost_v2", c_size_t(size)))
        device = self._own("cuMemFree_v2", _get(c_uint64, "cuMemAlloc_v2", c_size_t(size)))
        memory: Any = (ctypes.c_char * size).from_address(pinned.value)
        array = np.frombuffer(memory, dtype).reshape(shape)
        array[...] = 0
        self.upload(device.value, array)
        self.wait()
        return array, device.value

    def upload(self, address: int, array: Any) -> None:
        size = c_size_t(array.nbytes)
        call("cuMemcpyHtoDAsync_v2", c_uint64(address), c_void_p(array.ctypes.data), size, self.handle)

    def download(self, array: Any, address: int) -> None:
        size = c_size_t(array.nbytes)
        call("cuMemcpyDtoHAsync_v2", c_void_p(array.ctypes.data), c_uint64(address), size, self.handle)

    def wait(self) -> None:
        call("cuStreamSynchronize", self.handle)

    def time(self, work: Callable[[], None]) -> float:
        """The milliseconds that the GPU spends on what `work` puts in the stream."""
        start, end = self._events
        call("cuEventRecord", start, self.handle)
        work()
        call("cuEventRecord", end, self.handle)
        self.wait()
        return float(_get(c_float, "cuEventElapsedTime", start, end).value)

    def capture(self, work: Callable[[], bool]) -> Optional[Callable[[], None]]:
        """A function that replays `work` as a CUDA graph, or None if the driver or the work does not allow it."""
        driver = _driver()
        if not hasattr(driver, "cuStreamBeginCapture_v2"):  # before CUDA 10.1
            return None
        call("cuStreamBeginCapture_v2", self.handle, CAPTURE_THIS_THREAD)
        graph = c_void_p()
        try:
            worked = work()
        finally:
            failed = driver.cuStreamEndCapture(self.handle, byref(graph))
        if failed or not worked:
            return None
        self._own("cuGraphDestroy", graph)
        if hasattr(driver, "cuGraphInstantiateWithFlags"):
            ready = _get(c_void_p, "cuGraphInstantiateWithFlags", graph, c_uint64(0))
        else:
            ready = _get(c_void_p, "cuGraphInstantiate", graph, None, None, c_size_t(0))
        self._own("cuGraphExecDestroy", ready)
        return functools.partial(call, "cuGraphLaunch", ready, self.handle)
