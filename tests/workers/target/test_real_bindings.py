"""What real TensorRT 8.5 under Python 3.6 can say of the worker with no GPU."""

import json
import struct
import subprocess

from enginesmith.contract.faults import first_error
from tests.services.worker import importing

NMS = {
    "backgroundLabelId": 0,
    "codeType": 3,
    "confSigmoid": 1,
    "confidenceThreshold": 0.25,
    "inputOrder": [0, 2, 1],
    "isNormalized": 1,
    "keepTopK": 100,
    "nmsThreshold": 0.5,
    "numClasses": 91,
    "scoreBits": 10,
    "shareLocation": 1,
    "topK": 123,
    "varianceEncodedInTarget": 0,
}


def run(python, code, *words):
    start = "import json\n" + importing("calibration", "cuda", "rewrites", "tensorrt_api")
    return subprocess.check_output([python, "-B", "-c", start + code, *words], text=True).splitlines()[-1]


def test_the_rewritten_nms_plugin_holds_the_new_fields(tensorrt_python):
    code = "tensorrt_api.load_plugins()\nplugin = rewrites.make_plugin('NMS_TRT', 'NMS', json.loads(sys.argv[1]))\n"
    saved = bytes.fromhex(run(tensorrt_python, code + "print(bytes(plugin.serialize()).hex())", json.dumps(NMS)))
    assert struct.pack("<3i2f4i", 91, 123, 100, 0.25, 0.5, 3, 0, 2, 1) in saved
    assert struct.pack("<i", 10) in saved


def test_the_calibrator_is_one_that_tensorrt_can_call(tensorrt_python, tmp_path):
    code = """
import numpy, types
cuda.activate = lambda: None
numpy.savez(sys.argv[1], **{"0/x": [1.0], "1/x": [2.0]})
allocate, nothing = lambda shape, dtype: (numpy.zeros(shape, dtype), 4096), lambda *_: None
stream = types.SimpleNamespace(allocate=allocate, upload=nothing, wait=nothing)
bindings = [{"name": "x", "role": "input", "shape": [1], "dtype": "float32", "permutation": None}]
made = calibration.calibrator(sys.argv[1], bindings, types.SimpleNamespace(explicit_batch=False), 8, stream)
base = tensorrt_api.tensorrt().IInt8Calibrator
print(base.get_algorithm(made).name, base.get_batch_size(made), [made.get_batch(["x"]) for _ in range(3)])
"""
    assert run(tensorrt_python, code, tmp_path / "data.npz") == "ENTROPY_CALIBRATION_2 1 [[4096], [4096], None]"


def test_the_cause_is_found_in_a_real_log(shared):
    log = (shared / "threads" / "004_mask_rcnn_3044_nodes.txt").read_text()
    assert "isRegisteredConst" in first_error(log)
