"""The least that a user's own script would do, as a floor. Runs under the Python that has TensorRT 8.

bare_tensorrt.py                         load TensorRT and its plugins
bare_tensorrt.py load FOLDER             also load the engine in a build's folder
bare_tensorrt.py build FOLDER OUT.engine  or build it again, from its UFF and its timing cache
"""

import json
import sys
from pathlib import Path

import tensorrt as trt

LOGGER = trt.Logger(trt.Logger.ERROR)


def load(folder: str) -> None:
    plan = Path(folder, "engines", "local", "model.engine").read_bytes()
    runtime = trt.Runtime(LOGGER)
    assert runtime.deserialize_cuda_engine(plan).create_execution_context()


def build(folder: str, out: str) -> None:
    manifest = json.loads(Path(folder, "manifest.json").read_text())
    settings = manifest["engines"][0]["settings"]
    builder, parser = trt.Builder(LOGGER), trt.UffParser()
    network, config = builder.create_network(), builder.create_builder_config()
    for entry in manifest["bindings"]:
        if entry["role"] == "input":
            how = entry["register"]
            parser.register_input(entry["name"], how["shape"], getattr(trt.UffInputOrder, how["order"]))
        else:
            parser.register_output(entry["name"])
    assert parser.parse(str(Path(folder, "model.uff")), network)
    builder.max_batch_size = settings["batch"]
    config.max_workspace_size = settings["workspace_mb"] << 20
    if settings["precision"] == "fp32":
        config.clear_flag(trt.BuilderFlag.TF32)
    if settings["precision"] == "fp16":
        config.set_flag(trt.BuilderFlag.FP16)
    timings = config.create_timing_cache(Path(folder, "engines", "local", "timing.cache").read_bytes())
    config.set_timing_cache(timings, False)
    Path(out).write_bytes(builder.build_serialized_network(network, config))


if __name__ == "__main__":
    trt.init_libnvinfer_plugins(LOGGER, "")
    if sys.argv[1:]:
        {"load": load, "build": build}[sys.argv[1]](*sys.argv[2:])
