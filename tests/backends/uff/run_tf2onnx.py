"""Run in the tf2onnx toolchain: run_tf2onnx.py WORKERS FOLDER...

Gives each folder's model.pb to the worker, which writes model.onnx beside it unless tf2onnx refuses the graph.
"""

import contextlib
import sys

sys.path.insert(0, sys.argv[1])

import protocol
import tf_onnx

for folder in sys.argv[2:]:
    with contextlib.suppress(protocol.Fault):
        tf_onnx.run({"outputs": ["y"], "inputs": {}, "flags": {}}, {"graph": folder + "/model.pb"}, folder)
