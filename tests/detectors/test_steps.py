import json
from pathlib import Path

import pytest
from pydantic import ValidationError

from enginesmith import detectors
from enginesmith.backends.uff import conversion
from enginesmith.base.attribute_types import Dims, DType
from enginesmith.base.errors import ModelError, UsageError
from enginesmith.formats.tensorflow import reader, writer
from enginesmith.formats.uff import reader as uff_reader
from enginesmith.graph import plugin_shapes
from enginesmith.graph.core import Graph
from enginesmith.graph.request import Request
from enginesmith.graph.tensor import Tensor
from enginesmith.recipe.surgery import PluginDeclaration, Step

GOLDEN = Path(__file__).parents[1] / "golden"
MINE = {"name": "Mine", "fields": {"gain": "float"}, "inputs": ["left", "right"], "outputs": ["right"]}
NMS = {"numClasses": 3, "topK": 9, "keepTopK": 9, "confidenceThreshold": 0, "nmsThreshold": 0.6, "confSigmoid": 1}


def network():
    graph = Graph()
    graph.add("x", "Placeholder", dtype=DType("float32"), shape=Dims((-1, 2, 3, 4)))
    graph.add("a", "Relu", ["x"])
    graph.add("b", "Tanh", ["x"])
    graph.add("fold/Shape", "Shape", ["b"])
    graph.add("fold/Reshape", "Reshape", ["a", "fold/Shape"])
    graph.add("fold_1/Reshape", "Reshape", ["fold/Reshape", "fold/Shape"])
    graph.add("mix/difference", "Sub", ["fold_1/Reshape", "b"])
    graph.add("mix/scaled", "Mul", [graph.add_constant("mix/factor", Tensor.of([2], "float32", ())), "mix/difference"])
    graph.add("out", "Sub", ["mix/scaled", "a"])
    return graph


def request(*steps, declared=(MINE,), **more):
    """Through the recipe's schema, as a build does it."""

    def plain(model, entries):
        return [model(**entry).model_dump(mode="json", exclude_none=True) for entry in entries]

    return Request(surgery=plain(Step, steps), plugins=plain(PluginDeclaration, declared), **more)


def operated(*steps, graph=None, outputs=()):
    graph = graph or network()
    graph.outputs = list(outputs)
    return graph, detectors.prepare(graph, request(*steps))


def collapse(**settings):
    return {"collapse": {"scopes": "mix", "plugin": "Mine", "fields": {"gain": 2}} | settings}


@pytest.mark.parametrize("names", [["fold", "fold_1"], ["fold_1/Reshape", "fold/Reshape"], "fold*", "*/Reshape"])
def test_bypass_keeps_positions_and_drops_the_shape_operand(names):
    graph, _ = operated({"bypass": names})
    assert graph["mix/difference"].inputs == ["a", "b"]
    assert not [name for name in graph.nodes if name.startswith("fold")]


def test_a_bypassed_output_keeps_its_name():
    graph, _ = operated({"bypass": "fold_1"}, outputs=["fold_1/Reshape"])
    assert (graph["fold_1/Reshape"].op, graph["fold_1/Reshape"].inputs) == ("Identity", ["fold/Reshape"])


@pytest.mark.parametrize("inputs", [["b", "a"], {"right": "a:0", "left": "b"}])
def test_collapse_reads_its_inputs_in_the_order_given(inputs):
    graph, _ = operated(collapse(inputs=inputs))
    assert (graph["mix"].inputs, graph["out"].inputs) == (["b", "a"], ["mix", "a"])
    assert repr(graph["mix"].attrs["fields"]) == "{'gain': 2.0}"
    assert list(graph.nodes) == ["x", "a", "b", "out", "mix"]
    assert plugin_shapes.output_shapes(graph["mix"], [(1,), (2, 3)]) == [(2, 3)]


@pytest.mark.parametrize(("order", "wired"), [({}, ["a", "x", "b"]), ({"inputOrder": [2, 0, 1]}, ["b", "x", "a"])])
def test_named_inputs_follow_input_order(order, wired):
    inputs = {"locations": "a", "confidences": "b", "priors": "x"}
    graph, _ = operated(collapse(plugin="NMS_TRT", fields=NMS | order, inputs=inputs))
    assert graph["mix"].inputs == wired


def test_a_lone_node_keeps_its_operands_in_order():
    graph, _ = operated(collapse(scopes="out"))
    assert graph["out"].inputs == ["mix/scaled", "a"]


def test_both_operands_may_be_the_same_plugin():
    graph, _ = operated({"rewire": {"node": "out", "input": "a", "to": "mix/scaled"}}, collapse(inputs=["a", "b"]))
    assert graph["out"].inputs == ["mix", "mix"]


def test_a_second_result_may_have_readers_that_are_removed_later():
    graph = network()
    graph.add("debug", "Relu", ["mix/difference"])
    operated(collapse(inputs=["a", "b"]), {"remove": "debug"}, graph=graph)
    assert "debug" not in graph and graph["out"].inputs == ["mix", "a"]


def test_removing_the_last_node_makes_the_one_before_it_the_end():
    graph, _ = operated({"remove": "out"})
    assert list(graph.nodes)[-1] == "mix/scaled"


def test_a_scope_stands_for_its_result():
    graph, _ = operated(collapse(inputs=["fold_1", "b"]), {"rename": {"fold": "first"}})
    assert (graph["mix"].inputs, graph["fold_1/Reshape"].inputs) == (["fold_1/Reshape", "b"], ["first", "fold/Shape"])


def test_a_scope_may_be_an_output():
    graph = network()
    graph.add("head/Relu", "Relu", ["out"])
    assert operated({"bypass": "fold"}, graph=graph, outputs=["mix", "head"])[0].outputs == ["mix/scaled", "head/Relu"]


def test_the_step_that_removes_an_output_is_named():
    with pytest.raises(UsageError, match=r"step 1 \(remove\): 'out' is an output"):
        operated({"remove": "out"}, {"bypass": "fold"}, outputs=["out", "a"])


def test_new_names_are_traced_to_the_original_graph():
    graph, prepared = operated(
        {"replace_input": {"node": "fold_1", "name": "features", "shape": [2, 3, 4]}},
        collapse(inputs=["fold_1/Reshape", "b"]),
        {"rename": {"mix": "result", "x": "b", "b": "x"}},
        {"set": {"node": "result", "fields": {"gain": 3}}},
        outputs=["result"],
    )
    assert {node.name: node.inputs for node in graph} == {
        "b": [],
        "x": ["b"],
        "features": [],
        "result": ["features", "x"],
    }
    assert graph["result"].attrs["fields"] == {"gain": 3.0}
    assert prepared.reference["tensors"] == {"features": "fold_1/Reshape", "result": "mix/scaled", "b": "x"}


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"bypass": "flod"}, "'flod' matches no node or scope. Did you mean 'fold'"),
        ({"remove": "mi"}, "'mi' matches no node"),
        ({"bypass": "mix"}, "Mul 'mix/scaled' reads 'fold_1/Reshape', 'b', so nothing"),
        ({"bypass": "mix/factor"}, "no data passes"),
        ({"remove": "fold_1"}, "Sub 'mix/difference' still reads 'fold_1/Reshape'"),
        ({"rewire": {"node": "out", "input": 2, "to": "b"}}, "Sub 'out' has no input 2"),
        ({"rewire": {"node": "a", "input": 0, "to": "out"}}, "makes a loop"),
        ({"rewire": {"node": "out", "input": 0, "to": "c"}}, "no node 'c'"),
        ({"rewire": {"node": "mix", "input": 0, "to": "a"}}, "'mix' is a scope, which ends in Mul 'mix/scaled'"),
        ({"rename": {"a": "b"}}, "'b' is taken"),
        ({"set": {"node": "a", "fields": {"gain": 1}}}, "Relu 'a' is not a plugin"),
        (collapse(), "takes left, right, and the scopes read 'fold_1/Reshape', 'b'"),
        (collapse(inputs=["a"]), "takes left, right, but would get 'a'"),
        (collapse(inputs={"left": "a", "rihgt": "b"}), "names left, rihgt"),
        (collapse(inputs=["a", "mix/factor"]), "which it replaces"),
        (collapse(inputs=["a", "out"]), "makes a loop"),
        (collapse(inputs=["a", "b"], name="x"), "already a node 'x'"),
        (collapse(plugin="nms_trt"), "Did you mean 'NMS_TRT'"),
        (collapse(scopes=["mix", "a"], inputs=["x", "b"]), "one tensor, but 'mix/scaled', 'a' are all in use"),
    ],
)
def test_a_faulty_step_is_named(step, message):
    with pytest.raises(UsageError, match=rf"Surgery step 2 \({next(iter(step))}\): .*{message}"):
        operated({"rename": {"x": "x"}}, step)


@pytest.mark.parametrize("step", [{}, {"bypass": "a", "remove": "b"}, {"bypass": []}, {"preset": "yolo"}])
def test_a_step_does_one_known_thing(step):
    with pytest.raises(ValidationError):
        Step(**step)


@pytest.mark.parametrize("preset", ["ssd", "mask_rcnn"])
def test_a_preset_refuses_another_kind_of_model(preset):
    with pytest.raises(ModelError, match="the graph is not"):
        operated({"preset": preset})


def test_saved_plugin_nodes_are_taken_over_and_unknown_ops_are_not(tmp_path):
    graph = network()
    graph["a"].become("ResizeNearest_TRT", ["x"], scale_u_int=2, scoreConverter_u_str="SIGMOID")
    graph["b"].become("Mystery_TRT", ["x"])
    writer.write(graph, tmp_path / "saved.pb")
    graph, _ = operated(graph=reader.read(tmp_path / "saved.pb"))
    assert repr(graph["a"].attrs) == "{'plugin': 'ResizeNearest_TRT', 'fields': {'scale': 2.0}}"
    assert graph["b"].op == "Mystery_TRT"


def test_a_saved_input_that_was_declared_channels_first_is_turned():
    graph = reader.read(GOLDEN / "plugin_all_field_types" / "model.pb")
    graph["input"].attrs["shape"] = Dims((1, 4, 6, 5))
    graph["output"].become("LReLU_TRT", ["a"], negSlope_u_float=0.1)
    assert operated(graph=graph)[0]["input"].attrs["shape"] == (1, 6, 5, 4)


def test_a_kernel_that_was_rewired_to_data_is_named(tmp_path):
    swap = {"rewire": {"node": "conv", "input": 1, "to": "input"}}
    with pytest.raises(ModelError, match="'conv' takes its kernel from 'input'"):
        conversion.convert(GOLDEN / "plugin_normalize_int_float_flist" / "model.pb", tmp_path / "x.uff", request(swap))


def golden(name, tmp_path, declared=(), **changes):
    case = json.loads((GOLDEN / name / "case.json").read_text())
    (plugin,) = case["plugins"]
    step = {"scopes": plugin["namespaces"], "name": plugin["name"], "plugin": plugin["op"], "fields": plugin["fields"]}
    step["fields"] |= changes.pop("fields", {})
    wanted = request({"collapse": step | changes}, declared=declared, outputs=case["outputs"])
    signature = conversion.convert(GOLDEN / name / "model.pb", tmp_path / "ours.uff", wanted)
    assert signature["plugins"] == [plugin["op"]]
    files = tmp_path / "ours.uff", GOLDEN / name / "expected.uff"
    return [{node.name: (node.op, node.inputs, node.attrs) for node in uff_reader.read(file)} for file in files]


@pytest.mark.parametrize("name", ["plugin_normalize_int_float_flist", "plugin_resize_nearest_float"])
def test_a_collapse_gives_nvidias_file(name, tmp_path):
    ours, theirs = golden(name, tmp_path)
    assert ours == theirs


def test_a_declared_plugin_has_every_type_of_field_and_the_shape_of_what_it_replaces(tmp_path):
    kinds = {"count": "int", "negative": "int", "ratio": "float", "flag": "int", "label": "string", "ints": "ints"}
    kinds |= {"floats": "floats", "mixed": "floats", "empty": "ints", "shape": "dims", "dtype": "dtype"}
    changes = {"inputs": ["b", "a", "input"], "fields": {"dtype": "float32"}}
    ours, theirs = golden("plugin_all_field_types", tmp_path, [{"name": "Demo_TRT", "fields": kinds}], **changes)
    theirs["demo"][2]["fields"]["label"] = "hello"  # NVIDIA's converter writes b'hello'
    assert ours["demo"][2] == theirs["demo"][2]
    assert ours["demo"][1][:2] == ["b", "a"]
