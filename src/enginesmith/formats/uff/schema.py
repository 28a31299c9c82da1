"""The UFF messages. Maps are declared as the lists they are on the wire, so that their order is ours to fix."""

from typing import Any

from enginesmith.base.errors import ModelError
from enginesmith.formats import wire
from enginesmith.graph.core import Node

_MESSAGES = wire.messages(
    "uff",
    {
        "MetaGraph": "version 1 uint32, core_version 2 uint32, descriptors 3 Descriptor*, graphs 4 Graph*",
        "Descriptor": "id 1 string, version 2 uint32, optional 3 bool",
        "Graph": "id 1 string, nodes 2 Node*",
        "Node": "id 1 string, inputs 2 string*, operation 3 string, fields 4 Entry*",
        "Entry": "key 1 string, value 2 Data",
        "Data": "s 1 string|, s_list 2 Strings|, d 3 double|, d_list 4 Doubles|, b 5 bool|, b_list 6 Bools|, "
        "i 7 int64|, i_list 8 Ints|, blob 9 bytes|, ref 100 string|, dtype 101 int32|, orders_list 104 OrdersList|",
        "Strings": "val 1 string*",
        "Doubles": "val 1 double*",
        "Bools": "val 1 bool*",
        "Ints": "val 1 int64*",
        "OrdersList": "val 1 Orders*",
        "Orders": "orders 1 Order*",
        "Order": "key 1 int32, value 2 Ints",
    },
)
MetaGraph, Entry = _MESSAGES["MetaGraph"], _MESSAGES["Entry"]

REFERENCED = 5  # in a MetaGraph
KEY, VALUE = 1, 2  # in an entry
BLOB = 9  # in a value

DTYPES = {0x10008: "int8", 0x10010: "int16", 0x10020: "int32", 0x10040: "int64", 0x20010: "float16", 0x20020: "float32"}

# For each axis as stored, its place in NC+ or KC+. The + stands for all spatial axes, and takes two numbers.
RISING = 2**31 - 1
LAYOUTS = {
    "NC+": (0, 1, 2, RISING), "N+C": (0, 2, RISING, 1), "+CK": (2, RISING, 1, 0), "+KC": (2, RISING, 0, 1),
    "NC": (0, 1), "KC": (0, 1), "CN": (1, 0), "CK": (1, 0),
}  # fmt: skip

# The kind of value that each field of a built-in operation holds, and the fields that each operation must have.
KINDS: dict[str, Any] = {
    **{name: [int] for name in ("shape", "strides", "dilation", "padding", "kernel", "axes", "permutation")},
    **dict.fromkeys(("axis", "number_groups", "window_size", "begin_mask", "end_mask", "shrink_axis_mask"), int),
    **dict.fromkeys(("alpha", "beta", "k", "epsilon"), float),
    "keepdims": bool,
    **dict.fromkeys(("func", "implicit_padding", "dtype"), str),
    "inputs_orders": [str],
    "values": memoryview,
}
REQUIRED = {
    "Const": "values dtype", "Conv": "strides inputs_orders", "ConvTranspose": "strides inputs_orders",
    "Pool": "func kernel strides inputs_orders", "FullyConnected": "inputs_orders",
    "BatchNorm": "inputs_orders epsilon",
    "LRN": "inputs_orders window_size alpha beta k", "Softmax": "inputs_orders", "LeakyRelu": "alpha",
    "Activation": "func", "Unary": "func", "Binary": "func", "Reduce": "func", "Transpose": "permutation",
    "Concat": "axis", "Stack": "axis", "ExpandDims": "axis", "ArgMax": "axis", "ArgMin": "axis",
}  # fmt: skip


def check_fields(node: Node, attrs: dict[str, Any]) -> None:
    for name in (*REQUIRED.get(node.op, "").split(), *attrs):
        value, kind = attrs.get(name), KINDS.get(name, object)
        if isinstance(kind, list):
            fits = isinstance(value, list | tuple) and all(isinstance(item, kind[0]) for item in value)
        else:
            fits = isinstance(value, kind)
        if not fits or (name == "inputs_orders" and not value):
            raise ModelError(f"{node} has no valid {name}. The file is damaged: download or export it again.")
