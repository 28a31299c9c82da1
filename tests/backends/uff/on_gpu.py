"""Run under Python 3.6 with TensorRT on a GPU: on_gpu.py CASES.pickle RESULTS_FOLDER SECONDS

The cases are all {"name", "uff", "registrations", "outputs", "feeds"} or all {"name", "onnx", "feeds"}, for a batch of
two. The names in an ONNX file start with "INDEX#". A result, RESULTS_FOLDER/INDEX.pickle, is {"outputs": {name: array}}
or {"verdict": "refused" or "abort", "message": ...}. Several files share each network, and the worker is started again
after each abort. Most of the time goes into compiling: about 13 s for each distinct chain of element-wise operations.
"""

import ctypes
import os
import pickle
import subprocess
import sys
import time

import numpy as np

GROUP = 12


def load(path):
    with open(path, "rb") as file:
        return pickle.load(file)


def save(name, value):
    with open(os.path.join(FOLDER, "{}.pickle".format(name)), "wb") as file:
        pickle.dump(value, file)


def exists(name):
    return os.path.exists(os.path.join(FOLDER, "{}.pickle".format(name)))


class Worker:
    def __init__(self):
        import tensorrt as trt

        class Logger(trt.ILogger):
            def log(_, severity, message):
                if severity in (trt.ILogger.ERROR, trt.ILogger.INTERNAL_ERROR):
                    self.errors.append(message)

        self.trt, self.errors, self.logger = trt, [], Logger()
        trt.init_libnvinfer_plugins(self.logger, "")
        self.builder, self.runtime = trt.Builder(self.logger), trt.Runtime(self.logger)
        self.is_onnx = "onnx" in CASES[0]
        self.builder.max_batch_size = 1 if self.is_onnx else 2
        self.config = self.builder.create_builder_config()
        self.config.max_workspace_size = 1 << 26
        self.config.clear_flag(trt.BuilderFlag.TF32)
        self.config.set_tactic_sources(0)
        self.cache = self.config.create_timing_cache(b"")
        self.config.set_timing_cache(self.cache, False)
        self.cuda = ctypes.CDLL("libcudart.so.11.0")

    def parse(self, group, network):
        """Returns the parsers, which hold the weights, or None. Each case's names start with its index and #."""
        parsers = [self.parse_onnx(group, network)] if self.is_onnx else [self.parse_uff(at, network) for at in group]
        return all(parsers) and parsers

    def parse_uff(self, index, network):
        case, parser = CASES[index], self.trt.UffParser()
        first_input, first_layer = network.num_inputs, network.num_layers
        for name, how in case["registrations"].items():
            parser.register_input(name, how["shape"], getattr(self.trt.UffInputOrder, how["order"]))
        for name in case["outputs"]:
            parser.register_output(name)
        if not parser.parse_buffer(case["uff"], network):
            return None
        layers = [network.get_layer(i) for i in range(first_layer, network.num_layers)]
        tensors = [network.get_input(i) for i in range(first_input, network.num_inputs)]
        for thing in layers + tensors + [layer.get_output(i) for layer in layers for i in range(layer.num_outputs)]:
            thing.name = "{}#{}".format(index, thing.name)
        return parser

    def parse_onnx(self, group, network):
        """This parser needs an empty network. Protobuf reads files that are joined end to end as one."""
        parser = self.trt.OnnxParser(network, self.logger)
        parsed = parser.parse(b"".join(CASES[index]["onnx"] for index in group))
        self.errors += [str(parser.get_error(index)) for index in range(parser.num_errors)]
        for tensor in map(network.get_input, range(network.num_inputs)):
            tensor.shape = [2, *list(tensor.shape)[1:]]
        return parsed and parser

    def network(self):
        return self.builder.create_network(self.is_onnx << int(self.trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))

    def refuse(self, index):
        save(index, {"verdict": "refused", "message": "".join(self.errors[:1])})

    def build(self, group):
        save("current", group)
        del self.errors[:]
        network = self.network()
        parsers, started = self.parse(group, network), time.time()
        plan = parsers and self.builder.build_serialized_network(network, self.config)
        print("{} files, {} layers: {:.1f} s".format(len(group), network.num_layers, time.time() - started), flush=True)
        if plan:
            self.execute(group, self.runtime.deserialize_cuda_engine(plan))
        elif len(group) == 1:
            self.refuse(group[0])
        else:
            self.build(group[: len(group) // 2])
            self.build(group[len(group) // 2 :])

    def execute(self, group, engine):
        arrays, addresses = [], []
        for binding in engine:
            index, name = binding.split("#", 1)
            dtype = "int32" if engine.get_binding_dtype(binding) == self.trt.int32 else "float32"
            array = np.zeros([2] * (not self.is_onnx) + list(engine.get_binding_shape(binding)), dtype)
            if engine.binding_is_input(binding):
                array.flat = CASES[int(index)]["feeds"][name]
            arrays.append(array)
            addresses.append(ctypes.c_void_p())
            self.cuda.cudaMalloc(ctypes.byref(addresses[-1]), ctypes.c_size_t(array.nbytes + 256))
            self.cuda.cudaMemcpy(addresses[-1], array.ctypes, ctypes.c_size_t(array.nbytes), 1)
        context, bindings = engine.create_execution_context(), [address.value for address in addresses]
        # TensorRT 8.5's execute_v2 fails where a size depends on the data. The copies wait for stream 0.
        assert context.execute_async_v2(bindings, 0) if self.is_onnx else context.execute(2, bindings), self.errors[:1]
        results = {index: {} for index in group}
        for binding, array, address in zip(engine, arrays, addresses):
            assert not self.cuda.cudaMemcpy(array.ctypes, address, ctypes.c_size_t(array.nbytes), 2)
            self.cuda.cudaFree(address)
            if not engine.binding_is_input(binding):
                index, name = binding.split("#", 1)
                results[int(index)][name] = array
        for index, outputs in results.items():
            save(index, {"outputs": outputs})

    def screen(self, index):
        """Whether the case parses, and every layer has a shape."""
        save("current", [index])
        del self.errors[:]
        network = self.network()
        parser = self.parse([index], network)
        if parser:
            [network.get_output(i).shape for i in range(network.num_outputs)]  # asking makes TensorRT check them
        return parser and not self.errors

    def run(self):
        group = []
        for index in [index for index in range(len(CASES)) if not exists(index)]:
            if exists("alone{}".format(index)) or not self.screen(index):
                self.build([index])
            else:
                group.append(index)
            if len(group) == GROUP:
                self.build(group)
                group = []
        if group:
            self.build(group)


def supervise(deadline):
    while time.time() < deadline:
        save("current", [])
        try:
            done = subprocess.run(
                [sys.executable, *sys.argv[:3]], stderr=subprocess.PIPE, timeout=deadline - time.time()
            )
        except subprocess.TimeoutExpired:
            return
        current, message = load(os.path.join(FOLDER, "current.pickle")), done.stderr.decode(errors="replace")[-300:]
        if not done.returncode or not current:
            return print(message)
        for index in current:
            save(index if len(current) == 1 else "alone{}".format(index), {"verdict": "abort", "message": message})


if __name__ == "__main__":
    CASES, FOLDER = load(sys.argv[1]), sys.argv[2]
    os.makedirs(FOLDER, exist_ok=True)
    supervise(time.time() + float(sys.argv[3])) if sys.argv[3:] else Worker().run()
