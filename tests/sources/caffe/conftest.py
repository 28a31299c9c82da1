import json
import subprocess
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest

from enginesmith import runners, toolchains
from enginesmith.backends.onnx import export
from enginesmith.backends.uff import conversion
from enginesmith.contract import compare
from enginesmith.evaluation import noise
from enginesmith.formats.uff import reader as uff_reader
from enginesmith.graph.request import Request
from enginesmith.sources.caffe import opencv
from enginesmith.toolchains import environment
from tests.detectors import arithmetic
from tests.services.parser import layers

CLOSE = {"tensors": 1e-4, "scores": 1e-4, "boxes": 1e-4, "matched": 0.98}
PLAIN_OPENCV = """
import json, sys, cv2, numpy as np
for prototxt, caffemodel, arrays, layers in json.load(sys.stdin):
    net, found = cv2.dnn.readNetFromCaffe(prototxt, caffemodel), []
    net.enableFusion(False), net.enableWinograd(False)
    for sample in np.load(arrays):
        net.setInput(sample[None])
        found.append([np.array(blob) for blob in net.forward(layers or net.getLayerNames()[-1:])])
    np.savez(arrays + ".npz", *map(np.array, zip(*found)))
"""


@pytest.fixture(scope="session")
def plain_opencv():
    """OpenCV on users' own files, with none of our code between. Takes (prototxt, caffemodel, .npy file, layers)."""
    python = environment.ensure(toolchains.load("opencv")) / "bin/python"

    def call(jobs):
        subprocess.run([python, "-I", "-c", PLAIN_OPENCV], input=json.dumps(jobs, default=str), text=True, check=True)
        return [list(np.load(f"{arrays}.npz").values()) for _, _, arrays, _ in jobs]

    return call


@pytest.fixture
def convert(parser, tmp_path, monkeypatch):
    """Convert a prototxt, or its text. The result runs by each route, and `check` holds them against a reference."""
    others = layers.plugin

    def call(prototxt, caffemodel=None, files=None, caffe=None, **settings):
        if isinstance(prototxt, str):
            (tmp_path / "net.prototxt").write_text(prototxt)
            prototxt = tmp_path / "net.prototxt"
        request = Request(companion=caffemodel, caffe={"seed": 0} if caffe is None else caffe, **settings)
        uff, onnx = tmp_path / "net.uff", tmp_path / "net.onnx"
        signature = conversion.convert(prototxt, uff, request)
        given, names = noise.draw(signature, 2, 0), [output["name"] for output in signature["outputs"]]

        def plugin(name, values, shapes):
            if name != "NMS_TRT":
                return others(name, values, shapes)
            fields = next(node.attrs["fields"] for node in uff_reader.read(uff) if node.op == "Plugin")
            images = [
                arithmetic.PLUGINS[name](fields, *image) for image in zip(*layers.same_batch(values), strict=True)
            ]
            return list(map(np.stack, zip(*images, strict=True)))

        def parse(given=given):
            monkeypatch.setattr(layers, "plugin", plugin)
            return parser.run(uff, {entry["name"]: entry["register"] for entry in signature["inputs"]}, names, given)

        def by_onnx(given=given):
            export.convert(export.Job(prototxt, request), onnx)
            session = onnxruntime.InferenceSession(onnx, providers=["CPUExecutionProvider"])
            return dict(zip(names, session.run(names, given), strict=True))

        def by_opencv(given=given, nodes=None):
            where = runners.choose("local"), toolchains.load("opencv")
            return opencv.OpenCvOriginal(*where, prototxt, request, files or {}).fetch(given, nodes)

        def check(expected=None, given=given, uff=True, telling=True):
            expected = expected or by_opencv(given)
            for found in [by_onnx(given), *([parse(given)[0]] if uff else [])]:
                found = {name: np.reshape(found[name], (len(values), -1)) for name, values in expected.items()}
                report = compare.compare(signature, expected, found, CLOSE)
                assert report["passed"] or (report["passed"] is None and not telling), report
            return expected

        return SimpleNamespace(
            signature=signature, given=given, uff=uff, parse=parse, by_onnx=by_onnx, by_opencv=by_opencv, check=check
        )

    return call
