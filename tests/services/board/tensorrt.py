"""A stand-in for TensorRT on boards and in releases that the tests cannot have. It runs under Python 3.6.

It offers only what the release in BOARD_TENSORRT offers. Its parsers make a layer `model`, which onnxruntime computes,
and after it `layer1`, `layer2` and `layer3`, which copy the first output. The tests turn a UFF file into ONNX for it.
Shuffles are computed for real. `layer2` is off by the factor BOARD_ERROR below FP32, and by BOARD_WRONG always. A batch
that is not full is off by the factor BOARD_PARTIAL. BOARD_BUILD is Python that runs in the middle of a build.
"""

import ctypes
import enum
import functools
import json
import os
import pickle
import socket
import sys
import time
from types import SimpleNamespace

import numpy as np

__version__ = os.environ.get("BOARD_TENSORRT", "8.2.1.8")
RELEASE = tuple(map(int, __version__.split(".")[:2]))
MILLISECONDS = {"fp32": 16, "fp16": 6, "int8": 2, "launch": 4}

DataType = enum.Enum("DataType", "FLOAT INT32")
float32 = DataType.FLOAT
LayerType = enum.Enum("LayerType", "ACTIVATION SHUFFLE PLUGIN_V2")
DeviceType = enum.Enum("DeviceType", "GPU DLA")


def within(first, last=(99,)):
    """Keep a function or class only in these releases."""
    return lambda thing: thing if first <= RELEASE < last else NotImplemented


def prune(cls):
    for name, value in list(vars(cls).items()):
        if value is NotImplemented:
            delattr(cls, name)
    return cls


def _flags():
    names = ["GPU_FALLBACK", *(["FP16", "INT8"] if RELEASE < (11,) else []), *(["TF32"] if RELEASE >= (7, 1) else [])]
    return [*names, "PREFER_PRECISION_CONSTRAINTS" if RELEASE >= (8, 2) else "STRICT_TYPES"]


BuilderFlag = within((6,))(enum.Enum("BuilderFlag", _flags()))
MemoryPoolType = within((8, 4))(enum.Enum("MemoryPoolType", "WORKSPACE"))
TensorIOMode = within((8, 5))(enum.Enum("TensorIOMode", "INPUT OUTPUT"))
NetworkDefinitionCreationFlag = within((6,), (11,))(SimpleNamespace(EXPLICIT_BATCH=0))
UffInputOrder = within((5,), (9,))(enum.Enum("UffInputOrder", "NCHW NHWC NC"))


class Logger:
    ERROR, INFO = 1, 3

    def __init__(self, level):
        pass


class IProfiler:
    pass


class IInt8EntropyCalibrator:
    pass


IInt8EntropyCalibrator2 = within((5, 1), (11,))(type("IInt8EntropyCalibrator2", (), {}))


def init_libnvinfer_plugins(logger, namespace):
    pass


def get_plugin_registry():
    creators = [SimpleNamespace(name=name) for name in ("NMS_TRT", "GridAnchor_TRT")]
    if hasattr(ctypes.CDLL(None), "provides_my_plugin"):
        creators.append(SimpleNamespace(name="MyPlugin"))
    return SimpleNamespace(**{"all_creators" if RELEASE >= (11,) else "plugin_creator_list": creators})


class Tensor:
    def __init__(self, network, name, layer=None, shape=None, dtype=float32, port=0):
        self.network, self.name, self.layer, self._shape = network, name, layer, shape
        self.dtype, self.port = dtype, port

    @property
    def is_network_output(self):
        return self in self.network.outputs

    @property
    def shape(self):
        if self.layer is None:
            return self._shape
        zeros = {tensor.name: np.zeros([1, *map(abs, tensor.shape)]) for tensor in self.network.inputs}
        return self.value(zeros, False).shape[1:]

    @shape.setter
    def shape(self, shape):
        self._shape = shape

    def value(self, inputs, reduced):
        return inputs[self.name] if self.layer is None else self.layer.compute(inputs, reduced)[self.port]


@prune
class ILayer:
    num_inputs = property(lambda self: len(self.sources))
    num_outputs = property(lambda self: len(self.results))
    first_transpose = reshape_dims = second_transpose = precision = None

    def __init__(self, network, kind, name, source):
        self.type, self.name = kind, name
        self.sources, self.results = [source], [Tensor(network, name, self, dtype=source.dtype)]
        network.layers.append(self)

    def get_input(self, index):
        return self.sources[index]

    def get_output(self, index):
        return self.results[index]

    def set_output_type(self, index, dtype):
        pass

    @within((6,))
    def set_input(self, index, tensor):
        self.sources[index] = tensor

    def compute(self, inputs, reduced):
        def transposed(array, permutation):
            return array.transpose([0, *(axis + 1 for axis in permutation)]) if permutation else array

        array = self.sources[0].value(inputs, reduced)
        if self.type == LayerType.SHUFFLE:
            array = transposed(array, self.first_transpose).reshape([len(array), *self.reshape_dims])
            return [transposed(array, self.second_transpose)]
        if self.name != "layer2":
            return [array]
        error = float(os.environ.get("BOARD_ERROR", 1.001)) if reduced and self.precision is None else 1
        return [array * error * float(os.environ.get("BOARD_WRONG", 1))]


@functools.lru_cache(None)
def _session(onnx):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(onnx, options, providers=["CPUExecutionProvider"])


def _dtype(entry):
    return float32 if entry.type == "tensor(float)" else DataType.INT32


class Model(ILayer):
    """The whole of an ONNX file, as one layer."""

    def __init__(self, network, onnx):
        super().__init__(network, LayerType.ACTIVATION, "model", network.inputs[0])
        self.onnx, self.explicit, self.sources = onnx, network.explicit, list(network.inputs)
        outputs = enumerate(_session(onnx).get_outputs())
        self.results = [Tensor(network, entry.name, self, dtype=_dtype(entry), port=at) for at, entry in outputs]

    def compute(self, inputs, reduced):
        """Every array has a first axis for the implicit batch, which is 1 where the network has its own."""
        session, arrays = _session(self.onnx), [source.value(inputs, reduced) for source in self.sources]
        results = []
        for sample in zip(*arrays):  # noqa: B905
            feeds = {}
            for entry, values in zip(session.get_inputs(), sample):  # noqa: B905
                values = values if self.explicit else values.reshape([1, *entry.shape[1:]])
                feeds[entry.name] = values.astype(entry.type[len("tensor(") : -1].replace("float", "float32"))
            results.append([values if self.explicit else values[0] for values in session.run(None, feeds)])
        return [np.stack(values) for values in zip(*results)]  # noqa: B905


class Network:
    def __init__(self, explicit):
        self.explicit, self.inputs, self.outputs, self.layers = explicit, [], [], []
        self.get_input, self.get_output = self.inputs.__getitem__, self.outputs.__getitem__
        self.mark_output, self.unmark_output = self.outputs.append, self.outputs.remove
        self.get_layer = self.layers.__getitem__

    num_inputs = property(lambda self: len(self.inputs))
    num_outputs = property(lambda self: len(self.outputs))
    num_layers = property(lambda self: len(self.layers))

    def add_shuffle(self, tensor):
        return ILayer(self, LayerType.SHUFFLE, f"shuffle {len(self.layers)}", tensor)

    def fill(self, onnx, shapes):
        """`shapes` has those of the inputs that differ from the file's."""
        for entry in _session(onnx).get_inputs():
            stored = [size if isinstance(size, int) else -1 for size in entry.shape]
            self.inputs.append(Tensor(self, entry.name, shape=shapes.get(entry.name, stored), dtype=_dtype(entry)))
        first, *others = Model(self, onnx).results
        name, first.name = first.name, "model"
        for layer in ("layer1", "layer2", "layer3"):
            (first,) = ILayer(self, LayerType.ACTIVATION, layer, first).results
        first.name = name
        self.outputs += [first, *others]
        return True


@within((5,), (9,))
class UffParser:
    def __init__(self):
        self.inputs, self.outputs = {}, []

    def register_input(self, name, shape, order):
        self.inputs[name] = shape

    def register_output(self, name):
        self.outputs.append(name)

    def parse(self, path, network):
        assert not network.explicit
        with open(path, "rb") as file, socket.socket(socket.AF_UNIX) as connection:
            connection.connect(os.path.join(os.path.dirname(__file__), "converter"))
            connection.sendall(json.dumps([self.inputs, self.outputs]).encode() + b"\n" + file.read())
            connection.shutdown(socket.SHUT_WR)
            onnx = connection.makefile("rb").read()
        return bool(onnx) and network.fill(onnx, self.inputs)


class OnnxParser:
    def __init__(self, network, logger):
        assert network.explicit
        self.network = network

    def parse(self, content):
        return self.network.fill(content, {})


class TimingCache(bytearray):
    def serialize(self):
        return bytes(self)


@prune
class Config:
    __slots__ = ["DLA_core", "cache", "default_device_type", "flags", "int8_calibrator", "pool"]
    __slots__ += ["max_workspace_size"] if RELEASE < (10,) else []

    def __init__(self):
        self.flags, self.cache = {"TF32"} & set(_flags()), TimingCache()

    def set_flag(self, flag):
        self.flags.add(flag.name)

    def clear_flag(self, flag):
        self.flags.discard(flag.name)

    @within((8, 4))
    def set_memory_pool_limit(self, pool, size):
        self.pool = size

    @within((8,))
    def create_timing_cache(self, content):
        return TimingCache(content)

    @within((8,))
    def set_timing_cache(self, cache, ignore_mismatch):
        self.cache = cache
        return not cache or cache.startswith(b"timings")

    @within((8,))
    def get_timing_cache(self):
        return self.cache


@prune
class Builder:
    __slots__ = ["max_batch_size"] if RELEASE < (10,) else []
    if RELEASE < (8,):
        __slots__ += ["max_workspace_size", "fp16_mode", "int8_mode", "int8_calibrator", "strict_type_constraints"]
    num_DLA_cores = 2

    def __init__(self, logger):
        pass

    def create_network(self, flags=0):
        return Network(bool(flags) or RELEASE >= (10,))

    @within((6,))
    def create_builder_config(self):
        return Config()

    @within((5,), (8,))
    def build_cuda_engine(self, network):
        config = Config()
        config.flags = {name.upper() for name in ("fp16", "int8") if getattr(self, name + "_mode", False)}
        config.max_workspace_size, config.int8_calibrator = self.max_workspace_size, getattr(self, "int8_calibrator", 0)
        return self._build(network, config)

    @within((6,), (10,))
    def build_engine(self, network, config):
        return self._build(network, config)

    @within((8,))
    def build_serialized_network(self, network, config):
        engine = self._build(network, config)
        return engine and engine.serialize()

    def _build(self, network, config):
        scope = {"os": os, "time": time, "batch": getattr(self, "max_batch_size", 1), "fails": False}
        exec(os.environ.get("BOARD_BUILD", ""), scope)
        if scope["fails"]:
            return None
        config.cache += b"" if config.cache else b"timings " + os.urandom(8).hex().encode()
        facts = {
            "flags": sorted(config.flags),
            "workspace": getattr(config, "pool", None) or config.max_workspace_size,
            "dla": getattr(config, "DLA_core", None),
            "timings": config.cache.decode(),
            "padding": scope.get("padding"),
            "calibration": list(_calibrate(network, config.int8_calibrator)) if "INT8" in config.flags else None,
        }
        return Engine(network, 1 if network.explicit else self.max_batch_size, facts)


def _view(address, shape, dtype=float32):
    kind = ctypes.c_float if dtype == float32 else ctypes.c_int32
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(kind)), tuple(shape))


def _calibrate(network, calibrator):
    tensor = network.inputs[0]
    for addresses in iter(lambda: calibrator.get_batch([tensor.name]), None):
        yield _view(addresses[0], [calibrator.get_batch_size(), *tensor.shape])[0].tolist()


@prune
class Engine:
    """Its plan starts with a line of JSON that tells the tests how it was built."""

    device_memory_size = 4096

    def __init__(self, network, batch, facts):
        self.network, self.max_batch_size, self.facts = network, batch, facts
        self.tensors = network.inputs + network.outputs
        setattr(self, "num_bindings" if RELEASE < (10,) else "num_io_tensors", len(self.tensors))
        if (6,) <= RELEASE < (10,):
            self.has_implicit_batch_dimension = not network.explicit

    def serialize(self):
        return json.dumps(self.facts).encode() + b"\n" + pickle.dumps(self)

    def create_execution_context(self):
        return Context(self)

    def _named(self, name):
        return next(tensor for tensor in self.tensors if tensor.name == name)

    get_binding_name = within((5,), (10,))(lambda self, index: self.tensors[index].name)
    get_binding_shape = within((5,), (10,))(lambda self, index: self.tensors[index].shape)
    get_binding_dtype = within((5,), (10,))(lambda self, index: self.tensors[index].dtype)
    binding_is_input = within((5,), (10,))(lambda self, index: self.tensors[index].layer is None)
    get_tensor_name = within((8, 5))(lambda self, index: self.tensors[index].name)
    get_tensor_shape = within((8, 5))(lambda self, name: self._named(name).shape)
    get_tensor_dtype = within((8, 5))(lambda self, name: self._named(name).dtype)
    get_tensor_mode = within((8, 5))(lambda self, name: TensorIOMode(2 if self._named(name).layer else 1))


@prune
class Context:
    profiler = None

    def __init__(self, engine):
        self.engine, self.addresses, self.kept = engine, {}, []

    def _run(self, batch, addresses):
        flags, network = self.engine.facts["flags"], self.engine.network
        precision = "int8" if "INT8" in flags else "fp16" if "FP16" in flags else "fp32"
        pinned = sum(layer.precision is not None for layer in network.layers)

        def work():
            arrays = {t: _view(at, [batch, *t.shape], t.dtype) for t, at in zip(self.engine.tensors, addresses)}  # noqa: B905
            inputs = {tensor.name: arrays[tensor] for tensor in network.inputs}
            for tensor in network.outputs:
                arrays[tensor][...] = tensor.value(inputs, precision != "fp32")
                if batch < self.engine.max_batch_size:
                    arrays[tensor] *= float(os.environ.get("BOARD_PARTIAL", 1))
            time.sleep((MILLISECONDS[precision] + pinned) * float(os.environ.get("BOARD_PACE", 0)) / 1000)

        self.kept.append(ctypes.CFUNCTYPE(None)(work))
        if not ctypes.CDLL("libcuda.so.1").launch(self.kept[-1]):
            time.sleep(MILLISECONDS["launch"] * float(os.environ.get("BOARD_PACE", 0)) / 1000)
        for place, layer in enumerate(network.layers if self.profiler else ()):
            self.profiler.report_layer_time(layer.name, 1.0 + place)
        return True

    def _implicit(self, batch, addresses, stream=None):
        return not self.engine.network.explicit and self._run(batch, addresses)

    def _explicit(self, addresses, stream=None):
        return self.engine.network.explicit and self._run(1, addresses)

    execute = execute_async = within((5,), (10,))(_implicit)
    execute_v2 = within((6,))(_explicit)
    execute_async_v2 = within((6,), (10,))(_explicit)
    set_tensor_address = within((8, 5))(lambda self, name, address: self.addresses.update({name: address}))
    execute_async_v3 = within((8, 5))(lambda self, stream: self._explicit(list(self.addresses.values())))


class Runtime:
    def __init__(self, logger):
        pass

    def deserialize_cuda_engine(self, plan):
        return pickle.loads(bytes(plan).partition(b"\n")[2])


prune(sys.modules[__name__])
