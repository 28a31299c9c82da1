"""From a log to its cause."""

import pytest

from enginesmith.targets.diagnosis import explain

NOISE = "[TensorRT] ERROR: Could not register plugin creator:  FlattenConcat_TRT in namespace: \n[I] Parsing\n"
AFTERMATH = "\n[TensorRT] ERROR: Network must have at least one output\n"
PARSER = "[TensorRT] ERROR: UffParser: "
REPORTED = [
    ("AttributeError: 'str' object has no attribute 'decode'", "h5py-version", "2.10"),
    ("ValueError: bad marshal data (unknown type code)", "lambda-layer", "Lambda"),
    (
        "Input 0 of node bn/cond/ReadVariableOp/Switch was passed float incompatible with expected resource.",
        "training-mode",
        "inference",
    ),
    ("[E] 3: bn/mean:constant weights has count 0 but 1 was expected", "lost-value", "training"),
    ("ImportError: cannot import name 'GraphDef'", "tensorflow-version", "TensorFlow 2"),
    ("bash: convert-to-uff: command not found", "converter-missing", "separate"),
    ("ModuleNotFoundError: No module named 'uff'", "converter-missing", "separate"),
    ("UffException: embeddings was not found in the graph. Please use the -l option", "output-name", "embeddings"),
    ("KeyError: 'mrcnn_mask_bn4/batchnorm/mul_1'", "surgery-mismatch", "no GPU"),
    (
        "    uff_graph.binary(inputs[0], inputs[1], 'add', name)\nIndexError: list index out of range",
        "operand-count",
        "operands",
    ),
    (PARSER + "Parser error: mrcnn_mask_deconv/conv2d_transpose: Invalid shape", "operand-order", "mrcnn_mask_deconv"),
    *(
        (f"{PARSER}Validator error: a/b: Unsupported operation _{op}", "unsupported-op", op)
        for op in ("Cast", "FusedBatchNormV3", "AddV2", "ResizeNearestNeighbor", "Fill")
    ),
    (
        PARSER + "Validator error: roi: Unsupported operation _PyramidROIAlign_TRT",
        "plugin-missing",
        "PyramidROIAlign_TRT",
    ),
    (
        "[libprotobuf FATAL repeated_field.h:1408] CHECK failed: (index) < (current_size_): ",
        "plugin-inputs",
        "GridAnchor",
    ),
    (
        PARSER + "Parser error: BoxPredictor_0/Reshape: Reshape: -1 dimension specified more than 1 time",
        "shape",
        "batch",
    ),
    (
        "ERROR: conv1: kernel weights has count 864 but 46080 was expected\nERROR: Invalid scale mode",
        "input-order",
        "46080",
    ),
    (
        "Assertion `numPriors * numLocClasses * 4 == inputDims[param.inputOrder[0]].d[0]' failed.",
        "plugin-field",
        "inputOrder",
    ),
    ("#assertionnmsPlugin.cpp,249", "plugin-field", "numClasses"),
    ("nmsPlugin.cpp:54: getOutputDimensions: Assertion `nbInputDims == 3' failed.", "plugin-inputs", "priors"),
    ("Assertion `mAnchorsCnt == (int) (mAnchorBoxesHost.size() / 4)' failed.", "plugin-field", "1024"),
    ("Assertion `inputs[0].nbDims == 4 && inputs[0].d[1] == mNbClasses * 4' failed.", "plugin-field", "num_classes"),
    (
        "Warning: Flatten layer ignored.\n[E] all concat input tensors must have the same dimensions",
        "caffe-parser",
        "Flatten",
    ),
    ("[E] Plugin layer output count is not equal to caffe output count", "caffe-parser", "DetectionOutput"),
    ('Message type "ditcaffe.LayerParameter" has no field named "upsample_param".', "caffe-parser", "upsample_param"),
    ("could not parse layer type PReLU", "caffe-parser", "PReLU"),
    ("Unsupported ONNX data type: UINT8 (2)", "onnx-input", "preprocessing"),
    ("[E] Network has dynamic or shape inputs, but no optimization profile has been defined.", "onnx-input", "batch"),
    (
        "[E] incompatible device, expecting compute 7.2 got compute 5.3, please rebuild.",
        "other-gpu",
        "built for compute capability 5.3",
    ),
    (
        "[E] The engine plan file is incompatible, expecting library version 5.1.6 got 5.0.6, please rebuild.",
        "other-release",
        "built by TensorRT 5.0.6",
    ),
    ("Building an engine\nKilled", "memory", "swap"),
    (
        "[E] INVALID_ARGUMENT: getPluginCreator could not find plugin FlattenConcat_TRT version 1",
        "plugin-missing",
        "FlattenConcat_TRT",
    ),
    (
        "AttributeError: 'tensorrt.tensorrt.Builder' object has no attribute 'max_workspace_size'",
        "old-script",
        "config",
    ),
    ("AttributeError: module 'tensorrt' has no attribute 'UffParser'", "no-parser", "onnx"),
    (PARSER + "Parser error: output: Unsupported binary op sub with constant left", "parser-refuses", "constant left"),
    (
        '  raise Error(name + " was not found in the graph")\nUffException: a/b was not found in the graph.',
        "output-name",
        "no node a/b.",
    ),
    ("[E] Could not find output blob prob", "output-name", "no node prob."),
    ("[E] 3: getPluginCreator could not find plugin: NMS_TRT version: 1", "plugin-missing", "NMS_TRT"),
    ("[F] [TRT] Assertion failed: mConcatAxisID == 1 || mConcatAxisID == 2", "plugin-field", "no axis"),
    ("#assertionflattenConcat.cpp,49", "plugin-field", "no axis"),
    (PARSER + "Parser error: input_2: Invalid number of Dimensions 0", "input-name", "input_2"),
    (PARSER + "Unsupported number of graph 0", "unreadable-file", "path"),
    ("UffParser::parsePad(const uff::Node&): Assertion `nbDims == 4' failed.", "parser-refuses", "Pad"),
    ("UffException: Transpose permutation has op ConcatV2, expected Const.", "conversion", "transpose"),
    ("Weights for layer conv1/7x7_s2 doesn't exist\nERROR: access NULL weights", "caffe-weights", "conv1/7x7_s2"),
    ("Error parsing text-format ditcaffe.NetParameter: 469:1: Expected identifier", "caffe-parser", "line 469"),
    ("[E] Serialization Error in verifyHeader: 0 (Magic tag does not match)", "unreadable-file", "not an engine"),
    ("2020-05-01T10:00:00Z Killed ", "memory", "swap"),
    ("[W] [TRT] Skipping tactic 3: out of memory\n" + PARSER + "x: Invalid scale mode", "parser-refuses", "scale"),
]


@pytest.mark.parametrize(("line", "code", "words"), REPORTED)
def test_the_cause_is_found_between_noise_and_its_aftermath(line, code, words):
    found = explain(NOISE + line + AFTERMATH)
    assert found.code == code and words in f"{found.cause} {found.fix}"
    assert found.line in [each.strip() for each in line.splitlines()]


@pytest.mark.parametrize(
    ("thread", "code"),
    [
        ("000", "old-release"),
        ("001", "extra-binding"),
        ("002", "input-order"),
        ("003", "plugin-lifetime"),
        ("004", "operand-order"),
    ],
)
def test_a_forum_thread(thread, code, shared, task):
    (path,) = shared.glob(f"threads/{thread}_*")
    done = task("explain", path, "--json")
    assert (done.status, done.result["code"]) == (0, code)


def test_side_effects_count_only_when_there_is_nothing_else():
    assert explain(NOISE).code == "plugin-twice"
    assert explain(AFTERMATH).code == "earlier-error"
    unknown = explain(NOISE + "[E] Something nobody has seen" + AFTERMATH)
    assert (unknown.code, unknown.line_number, unknown.line) == (None, 3, "Something nobody has seen")


def test_a_converters_warning_counts_unless_it_is_about_a_plugin():
    warning = "Warning: No conversion function registered for layer: {} yet.\n"
    assert explain(warning.format("NMS_TRT")).code is None
    assert "TensorFlow's Cast" in explain(warning.format("NMS_TRT") + warning.format("Cast")).cause


@pytest.mark.parametrize("error", ["TypeError: Not a tuple or list", "[TRT]  UffParser: Parser error: x: New words"])
def test_an_unknown_error_is_shown_though_no_logger_marks_it(error):
    found = explain(f"[TRT]  Could not register plugin creator -  ::FlattenConcat_TRT version 1\n{error}\n")
    assert (found.code, found.line_number, found.line) == (None, 2, error)


def test_a_log_as_a_terminal_saved_it(task, tmp_path):
    (tmp_path / "log").write_bytes(b"\xef\xbb\xbfcaf\xe9\r\n\x1b[31mKilled\x1b[0m\r\n")
    assert "line 2: Killed\nCause [memory]" in task("explain", tmp_path / "log").text
    (tmp_path / "log").write_text("&&&& PASSED")
    done = task("explain", tmp_path / "log")
    assert done.status == 1 and "no error that enginesmith knows" in done.text
