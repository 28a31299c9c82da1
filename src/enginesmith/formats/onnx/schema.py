"""The parts of ONNX's protocol buffers that are written. Each scalar is in a oneof, so that a zero is stored too."""

from enginesmith.formats import wire

OPSET = 11  # the first with everything that detectors need, and the last that TensorRT 7 reads
IR_VERSION = 6
PLUGIN_DOMAIN = "trt.plugins"
BATCH = "batch"
GRAPH, NODE, INITIALIZER, RAW_DATA = 7, 1, 5, 9  # field numbers
DTYPES = {
    "float32": 1, "uint8": 2, "int8": 3, "uint16": 4, "int16": 5, "int32": 6, "int64": 7, "bool": 9, "float16": 10,
}  # fmt: skip

_MESSAGES = wire.messages(
    "enginesmith_onnx",
    {
        "Model": "ir_version 1 int64, producer_name 2 string, opset_import 8 Opset*",
        "Opset": "domain 1 string, version 2 int64",
        "Graph": "name 2 string, input 11 Value*, output 12 Value*",
        "Node": "input 1 string*, output 2 string*, name 3 string, op_type 4 string, attribute 5 Attribute*, "
        "domain 7 string",
        "Attribute": "name 1 string, f 2 float|, i 3 int64|, s 4 bytes|, floats 7 float*, ints 8 int64*, type 20 int32",
        "Tensor": "dims 1 int64*, data_type 2 int32, name 8 string",
        "Value": "name 1 string, type 2 Type",
        "Type": "tensor_type 1 TensorType",
        "TensorType": "elem_type 1 int32, shape 2 Shape",
        "Shape": "dim 1 Dimension*",
        "Dimension": "dim_value 1 int64|, dim_param 2 string|",
    },
)
Model, Graph, Node, Tensor = (_MESSAGES[name] for name in ("Model", "Graph", "Node", "Tensor"))
