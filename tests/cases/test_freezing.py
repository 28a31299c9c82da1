import numpy as np
import pytest

from tests.cases.support import cases, check_case, run_onnx


@pytest.mark.parametrize("name", [name for name in cases("freezing") if name != "keras_stateful"])
def test_case(cli, name, tmp_path):
    check_case(cli, name, tmp_path)


def test_a_stateful_lstm_gives_keras_second_answer_from_its_first_state(cli, tmp_path):
    check_case(cli, "keras_stateful", tmp_path)
    recorded, onnx = np.load(tmp_path / "io.npz"), tmp_path / "out" / "case" / "model.onnx"
    first = run_onnx(onnx, {"x": recorded["in:x"]})
    state = {f"lstm_1/state_{number}": first[f"lstm_1/next_state_{number}"] for number in (0, 1)}
    second = run_onnx(onnx, {"x": recorded["in:x"], **state})
    np.testing.assert_allclose(second["dense_1/BiasAdd"], recorded["second_call"], atol=1e-5)
