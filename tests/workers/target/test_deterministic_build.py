"""Compiled kernels, with the real NVRTC, which needs no GPU. TensorRT 8.5 has its own copy of this release."""

import importlib.metadata
import os
import subprocess

import pytest

from tests.services.worker import importing

START = "import ctypes, os\n" + importing("deterministic_build")
COMPILE = """
ctypes.CDLL(sys.argv[1] + "/libnvrtc-builtins.so.11.8")
nvrtc = ctypes.CDLL(sys.argv[1] + "/libnvrtc.so.11.2")
program, ptx = ctypes.c_void_p(), ctypes.create_string_buffer(9999)
if sys.argv[2:]:
    deterministic_build.hold_still()
source = b"namespace { struct A; } template <class T> __global__ void run(T *) {} template __global__ void run(A *);"
nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"kernel", 0, None, None)
assert not nvrtc.nvrtcCompileProgram(program, 0, None) and not nvrtc.nvrtcGetPTX(program, ptx)
print(ptx.value)
"""
ASK = """
import tensorrt
deterministic_build.hold_still()
slots = dict(deterministic_build._imports(sys.argv[1]))
call = lambda name, result: ctypes.CFUNCTYPE(result)(ctypes.c_void_p.from_address(slots[name]).value)()
assert call(b"getpid", ctypes.c_int) == os.getpid()
assert b"1970" in call(b"ctime", ctypes.c_char_p)
assert [call(b"getpid", ctypes.c_int) for _ in range(2)] == [1, os.getpid()]
"""


@pytest.mark.parametrize("held", [True, False])
def test_a_kernel_is_the_same_in_any_process_folder_and_time_zone(held, tensorrt_python, tmp_path):
    folder = importlib.metadata.distribution("nvidia-cuda-nvrtc-cu11").locate_file("nvidia/cuda_nvrtc/lib")
    command = [tensorrt_python, "-B", "-c", START + COMPILE, folder, *["hold"] * held]
    first, second = (
        subprocess.check_output(command, cwd=place, env=os.environ | {"TZ": zone})
        for place, zone in ((tmp_path, "UTC0"), (tmp_path.parent, "JST-9"))
    )
    assert b".entry" in first and (first == second) == held


def test_the_cuda_runtime_inside_tensorrt_still_gets_the_true_process_number(tensorrt_python, tensorrt_folder):
    """With another, TensorRT 8.5 cannot make a builder."""
    subprocess.run([tensorrt_python, "-B", "-c", START + ASK, tensorrt_folder / "libnvinfer.so.8"], check=True)
