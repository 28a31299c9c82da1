import pytest

from tests.sources.caffe.networks import data, layer


@pytest.mark.parametrize(("tensorrt", "is_onnx"), [("5.0.6.3", False), ("8.2.1.8", False), ("10.3.0", True)])
def test_a_caffe_model_takes_the_route_that_the_board_can_build(tensorrt, is_onnx, project, board):
    (project.folder / "relu.prototxt").write_text(data(6, 5, 4, name="input") + layer("output", "ReLU", "input"))
    project.write("relu.yaml", source={"caffe": {"prototxt": "relu.prototxt"}})
    project.targets(board=board(tensorrt=tensorrt))
    record = project.build("board", "--runner", "local")
    assert record["verification"]["passed"]
    assert ("The engine was built from ONNX." in record["notes"]) == is_onnx
