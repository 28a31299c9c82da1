"""Runs TensorRT 8.5's real UFF parser with no GPU.

The parser only describes layers to an INetworkDefinition. TensorRT's own needs a GPU, so this module hands the parser
one that records the layers, for `layers.py` to compute. Slot numbers are positions in TensorRT 8.5's C++ interfaces.
"""

import ctypes as c
import os
import pickle
import tempfile
from types import SimpleNamespace

import numpy as np

from tests.services.parser import layers

P, I, F = c.c_void_p, c.c_int32, c.c_float  # noqa: E741
TYPES = {0: np.float32, 1: np.float16, 2: np.int8, 3: np.int32}


class Dims(c.Structure):
    _fields_ = (("rank", I), ("sizes", I * 8))

    def value(self):
        return tuple(self.sizes[: self.rank])


class Permutation(c.Structure):
    _fields_ = (("order", c.POINTER(I * 8)),)

    def value(self):
        return tuple(self.order[0])


class Weights(c.Structure):
    _fields_ = (("type", I), ("values", P), ("count", c.c_int64))

    def value(self):
        kind = np.dtype(TYPES[self.type])
        return np.frombuffer(c.string_at(self.values, self.count * kind.itemsize), kind)


def dims(shape):
    return Dims(len(shape), (I * 8)(*shape))


# For each kind of layer: the network's slot that adds it, its tensor count, its other arguments, and its setters.
WINDOW = {"outputs": I, "window": Dims, "weights": Weights, "bias": Weights}
LAYERS = {
    "convolution": (40, 1, WINDOW, {24: ("stride", Dims), 26: ("padding", Dims), 8: ("groups", I),
                                    28: ("dilation", Dims), 16: ("before", Dims),
                                    18: ("after", Dims), 20: ("mode", I)}),
    "dense": (3, 1, {"outputs": I, "weights": Weights, "bias": Weights}, {}),
    "activation": (4, 1, {"function": I}, {2: ("alpha", F), 3: ("beta", F)}),
    "pooling": (41, 1, {"function": I, "window": Dims}, {20: ("stride", Dims), 22: ("padding", Dims),
                10: ("exclusive", c.c_bool), 12: ("before", Dims), 14: ("after", Dims), 16: ("mode", I)}),
    "lrn": (6, 1, {"window": I, "alpha": F, "beta": F, "k": F}, {}),
    "scale": (7, 1, {"mode": I, "shift": Weights, "scale": Weights, "power": Weights}, {}),
    "softmax": (8, 1, {}, {0: ("axes", I)}),
    "concatenation": (9, None, {}, {0: ("axis", I)}),
    "deconvolution": (42, 1, WINDOW, {22: ("stride", Dims), 24: ("padding", Dims), 8: ("groups", I),
                                      14: ("before", Dims), 16: ("after", Dims), 18: ("mode", I)}),
    "elementwise": (11, 2, {"function": I}, {}),
    "unary": (12, 1, {"function": I}, {}),
    "padding": (49, 1, {"before": Dims, "after": Dims}, {}),
    "shuffle": (14, 1, {}, {0: ("first", Permutation), 2: ("shape", Dims), 4: ("second", Permutation)}),
    "reduce": (21, 1, {"function": I, "axes": I, "keep": c.c_bool}, {}),
    "topk": (22, 1, {"function": I, "k": I, "axes": I}, {}),
    "gather": (23, 2, {"axis": I}, {}),
    "constant": (26, 0, {"shape": Dims, "weights": Weights}, {}),
    "identity": (28, 1, {}, {}),
    "plugin": (31, None, {"plugin": P}, {}),
    "slice": (32, 1, {"start": Dims, "size": Dims, "stride": Dims}, {}),
}  # fmt: skip


def call(target, slot, result, *arguments):
    """Call a virtual method. `arguments` are ctypes values."""
    table = c.cast(target, c.POINTER(c.POINTER(P)))[0]
    return c.CFUNCTYPE(result, P, *map(type, arguments))(table[slot])(target, *arguments)


def stop(reason):
    os.write(2, f"{reason}\n".encode())
    os._exit(1)


def plain(value):
    return value.value() if isinstance(value, c.Structure) else value


class Network:
    def __init__(self, feeds):
        self.feeds, self.alive, self.tensors = feeds, [], {}
        self.layers, self.inputs, self.outputs = [], [], []
        methods = {slot: self.adder(kind, *facts) for kind, (slot, *facts) in LAYERS.items()}
        methods[0] = (P, [c.c_char_p, I, Dims], self.add_input)
        methods[1] = (None, [P], lambda tensor: self.outputs.append(self.tensors[tensor]))
        methods[36] = (c.c_bool, [], lambda: True)
        self.address = self.wrap(self.implement("network", methods))

    def keep(self, thing):
        self.alive.append(thing)
        return c.addressof(thing)

    def wrap(self, *implementations):
        return self.keep((P * 3)(0, *implementations))

    def implement(self, kind, methods):
        """An object with these virtual methods. A result of type Dims is written to a hidden first argument."""
        table = (P * 64)()
        for slot in range(62):
            result, arguments, body = methods.get(slot) or (None, [], lambda s=slot: stop(f"no {kind} method {s}"))

            def method(first, *rest, body=body, result=result):
                try:
                    if result is not Dims:
                        return body(*map(plain, rest))
                    c.cast(first, c.POINTER(Dims))[0] = dims(body())
                    return first
                except Exception as error:
                    stop(f"{kind}: {error!r}")

            callback = c.CFUNCTYPE(P if result is Dims else result, P, *arguments)(method)
            self.alive.append(callback)
            table[slot + 2] = c.cast(callback, P)
        return self.keep((P * 1)(self.keep(table)))

    def named(self, thing, first):
        return {
            first: (None, [c.c_char_p], lambda name: setattr(thing, "name", name.decode())),
            first + 1: (P, [], lambda: self.keep(c.create_string_buffer(thing.name.encode()))),
        }

    def tensor(self, value):
        tensor = SimpleNamespace(name=f"tensor {len(self.tensors)}", value=value)
        methods = self.named(tensor, 0) | {
            3: (Dims, [], lambda: value().shape[1:]),
            4: (None, [I], lambda kind: None),
            5: (I, [], lambda: 3 if value().dtype.kind == "i" else 0),
            6: (c.c_bool, [F, F], lambda low, high: True),
            7: (c.c_bool, [], lambda: any(tensor is known for known in self.inputs)),
            8: (c.c_bool, [], lambda: any(tensor is known for known in self.outputs)),
        }
        address = self.wrap(self.implement("tensor", methods))
        self.tensors[address] = tensor
        return address

    def add_input(self, name, kind, shape):
        data = self.feeds[name.decode()].astype(TYPES[kind]).reshape(-1, *shape)
        address = self.tensor(lambda: data)
        self.tensors[address].name = name.decode()
        self.inputs.append(self.tensors[address])
        return address

    def adder(self, kind, count, settings, setters):
        def add(*arguments):
            if count is None:
                sources, arguments = c.cast(arguments[0], c.POINTER(P))[: arguments[1]], arguments[2:]
            else:
                sources, arguments = arguments[:count], arguments[count:]
            layer = SimpleNamespace(kind=kind, name="", results=None, inputs=[self.tensors[s] for s in sources])
            layer.settings = dict(zip(settings, arguments, strict=True))
            self.layers.append(layer)
            total = call(layer.settings["plugin"], 3, I) if kind == "plugin" else 2 if kind == "topk" else 1
            outputs = [self.tensor(lambda i=i: self.results(layer)[i]) for i in range(total)]

            def change(key, value):
                layer.settings[key], layer.results = value, None

            common = self.named(layer, 1) | {
                5: (I, [], lambda: total),
                6: (P, [I], outputs.__getitem__),
                12: (None, [I, I], lambda index, kind: None),
            }
            own = {slot: (None, [of], lambda v, key=key: change(key, v)) for slot, (key, of) in setters.items()}
            return self.wrap(self.implement("layer", common), self.implement(kind, own))

        return P, ([P, I] if count is None else [P] * count) + list(settings.values()), add

    def results(self, layer):
        if layer.results is None:
            values = [tensor.value() for tensor in layer.inputs]
            if layer.kind == "plugin":
                layer.results = plugin_results(layer.settings["plugin"], values)
            else:
                with np.errstate(all="ignore"):
                    found = layers.COMPUTE[layer.kind](*values, **layer.settings)
                layer.results = found if isinstance(found, list) else [found]
        return layer.results


def plugin_results(plugin, values):
    """The real plugin checks its inputs and gives the shapes."""
    shapes = (Dims * len(values))(*(dims(value.shape[1:]) for value in values))
    found = [
        call(plugin, 4, Dims, I(index), P(c.addressof(shapes)), I(len(values))).value()
        for index in range(call(plugin, 3, I))
    ]
    return layers.plugin(call(plugin, 1, c.c_char_p).decode(), values, found)


class Parser:
    """`folder` is the installed `tensorrt` package; NVIDIA's CUDA wheels lie beside it."""

    def __init__(self, folder):
        for pattern in ("nvidia/*/lib/libcublasLt.so.11", "nvidia/*/lib/libcublas.so.11", "nvidia/*/lib/libcudnn.so.8"):
            for library in folder.parent.glob(pattern):
                c.CDLL(library, c.RTLD_GLOBAL)
        c.CDLL(folder / "libnvinfer.so.8", c.RTLD_GLOBAL)
        plugins = c.CDLL(folder / "libnvinfer_plugin.so.8", c.RTLD_GLOBAL)
        self.library = c.CDLL(folder / "libnvparsers.so.8")
        self.library.createNvUffParser_INTERNAL.restype = P
        self.log = c.CFUNCTYPE(None, P, I, c.c_char_p)(lambda _, level, text: level < 3 and os.write(2, text + b"\n"))
        self.table = (P * 1)(c.cast(self.log, P))
        self.logger = (P * 1)(c.addressof(self.table))
        plugins.initLibNvInferPlugins(self.logger, b"")

    def run(self, uff, registrations, outputs, feeds):
        """Return the outputs by name and a list of the layers, or raise RuntimeError with the parser's words."""
        with tempfile.TemporaryFile() as result, tempfile.TemporaryFile() as log:
            if not (child := os.fork()):  # the parser aborts on some files
                try:
                    os.dup2(log.fileno(), 1), os.dup2(log.fileno(), 2)
                    pickle.dump(self.parse(uff, registrations, outputs, feeds), result)
                    result.flush()
                    os._exit(0)
                except BaseException as error:
                    stop(repr(error))
            failed = os.waitpid(child, 0)[1]
            result.seek(0), log.seek(0)
            if failed:
                lines = log.read().decode(errors="replace").splitlines()
                said = [line for line in lines if not line.startswith(("WARNING: Logger", "UFFParser:"))]
                raise RuntimeError("\n".join(said) or f"status {failed}")
            return pickle.load(result)

    def parse(self, uff, registrations, outputs, feeds):
        parser, network = self.library.createNvUffParser_INTERNAL(), Network(feeds)
        for name, how in registrations.items():
            order = ("NCHW", "NHWC", "NC").index(how["order"])
            call(parser, 0, c.c_bool, c.c_char_p(name.encode()), dims(how["shape"]), I(order))
        for name in outputs:
            call(parser, 1, c.c_bool, c.c_char_p(name.encode()))
        if not call(parser, 2, c.c_bool, c.c_char_p(bytes(uff)), P(network.address), I(0)):
            stop("refused")
        if {tensor.name for tensor in network.inputs} != set(registrations):
            stop(f"the inputs were renamed to {[tensor.name for tensor in network.inputs]}")
        recorded = [
            (layer.kind, layer.name, layer.settings, network.results(layer)[0].shape[1:]) for layer in network.layers
        ]
        return {tensor.name: tensor.value() for tensor in network.outputs}, recorded
