"""The probe: under real TensorRT, and under aarch64 emulation with each JetPack's release files."""

import shlex
import shutil
import subprocess

import pytest

from tests.services.docker import unpack_debs
from tests.services.ssh import unavailable
from tests.services.worker import importing

GB = 1 << 20  # in kB
NANO = {
    "etc/nv_tegra_release": "# R32 (release), REVISION: 6.1, GCID: 27863751, BOARD: t210ref, EABI: aarch64\n",
    "sys/firmware/devicetree/base/model": "NVIDIA Jetson Nano Developer Kit\0",
    "proc/device-tree/compatible": "nvidia,p3449-0000-b00+p3448-0000-b00\0nvidia,jetson-nano\0nvidia,tegra210\0",
    "proc/meminfo": f"MemTotal: {4 * GB} kB\nMemAvailable: {GB} kB\nSwapTotal: {2 * GB} kB\nSwapFree: {2 * GB} kB\n",
    "proc/swaps": f"Filename Type Size Used Priority\n/dev/zram0 partition {2 * GB} 0 5\n",
    "etc/nvpmodel.conf": "< POWER_MODEL ID=0 NAME=MAXN >\n< POWER_MODEL ID=1 NAME=5W >\n",
    "var/lib/nvpmodel/status": "pmode:0001 fmode:fanNull",
    "sys/class/devfreq/57000000.gpu/cur_freq": "76800000\n",
    "sys/class/devfreq/57000000.gpu/min_freq": "76800000\n",
    "sys/class/devfreq/57000000.gpu/max_freq": "614400000\n",
    "sys/class/thermal/cooling_device0/type": "pwm-fan\n",
    "sys/class/thermal/cooling_device0/cur_state": "2\n",
    "sys/class/thermal/cooling_device1/type": "gpu-balanced\n",
    "sys/class/thermal/cooling_device1/cur_state": "10\n",
}
XAVIER = {
    "etc/nv_tegra_release": "# R35 (release), REVISION: 2.1, GCID: 32413640, BOARD: t186ref, EABI: aarch64\n",
    "proc/device-tree/compatible": "nvidia,p3668-0000\0nvidia,tegra194\0",
}
ORIN = {
    "etc/nv_tegra_release": "# R36 (release), REVISION: 4.0, GCID: 37537400, BOARD: generic, EABI: aarch64\n"
    "# KERNEL_VARIANT: oot\nTARGET_USERSPACE_LIB_DIR=nvidia\n",
    "proc/device-tree/compatible": "nvidia,p3768-0000+p3767-0005\0nvidia,p3767-0005\0nvidia,tegra234\0",
}
TX2 = {
    "etc/nv_tegra_release": "# R28 (release), REVISION: 2.1, GCID: 11272647, BOARD: t186ref, EABI: aarch64\n",
    "proc/device-tree/compatible": "nvidia,quill\0nvidia,tegra186\0",
    "usr/include/aarch64-linux-gnu/NvInfer.h": "".join(
        f"#define NV_TENSORRT_{part} {number}\n" for part, number in (("MAJOR", 4), ("MINOR", 0), ("PATCH", 2))
    ),
}
BINDINGS = """
from types import SimpleNamespace as Builder
__version__, Logger = {!r}, type("Logger", (int,), {{"INFO": 3}})
init_libnvinfer_plugins = lambda *_: None
get_plugin_registry = lambda: Builder(plugin_creator_list=[Builder(name="NMS_TRT")])
"""


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    """qemu, and a root with Debian's arm64 Python. apt keeps its state in a folder of the test's."""
    if not shutil.which("apt-get"):
        unavailable("aarch64 emulation needs Debian's packages")
    folder = tmp_path_factory.mktemp("arm")
    for name in ("lists/partial", "cache/archives/partial"):
        (folder / name).mkdir(parents=True)
    (folder / "status").touch()
    options = {"APT::Architecture": "arm64", "APT::Architectures": "arm64", "APT::Sandbox::User": "root"}
    options |= {"Dir::State::Lists": folder / "lists", "Dir::State::status": folder / "status"}
    options |= {"Dir::Cache": folder / "cache", "Acquire::Languages": "none", "Debug::NoLocking": 1}
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "install", "-y", "--download-only", "--no-install-recommends", "python3"], check=True)
    for deb in (folder / "cache" / "archives").glob("*.deb"):
        subprocess.run(["dpkg", "-x", deb, folder / "root"], check=True)
    unpack_debs(["qemu-user-static"], folder / "qemu")
    return folder


@pytest.fixture
def examine(arm, project, tmp_path):
    """`doctor` on an emulated board with these files. It has no CUDA driver and no numpy."""

    def examine(files, tensorrt):
        root = tmp_path / "root"
        subprocess.run(["cp", "-al", arm / "root", root], check=True)
        bindings = {"site/tensorrt.py": BINDINGS.format(tensorrt)} if tensorrt else {}
        for name, text in (files | bindings).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        words = [arm / "qemu/usr/bin/qemu-aarch64-static", "-L", root, "-E", f"PYTHONPATH={root}/site"]
        words += ["-E", f"PYTHONHOME={root}/usr", (root / "usr/bin/python3").resolve()]
        (tmp_path / "python").write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
        (tmp_path / "python").chmod(0o755)
        project.targets(board=str(tmp_path / "python"))
        [facts] = project.run("doctor", "--target", "board", "--json", status=3)["targets"]
        assert facts["machine"] == "aarch64"
        return facts

    return examine


def test_a_librarys_imports_are_found_on_aarch64(arm):
    script = f"""
import ctypes, sys, zlib
{importing("deterministic_build")}
slot = ctypes.c_void_p.from_address(dict(deterministic_build._imports("libz.so.1"))[b"strerror"])
print(slot.value == ctypes.cast(deterministic_build.LIBC.strerror, ctypes.c_void_p).value)
"""
    root = arm / "root"
    qemu = [arm / "qemu/usr/bin/qemu-aarch64-static", "-L", root, "-E", f"PYTHONHOME={root}/usr,LD_BIND_NOW=1"]
    assert subprocess.check_output([*qemu, (root / "usr/bin/python3").resolve(), "-B", "-c", script]) == b"True\n"


def test_a_nano_on_jetpack_4_6(examine):
    facts = examine(NANO, "8.0.1.6")
    model = "NVIDIA Jetson Nano Developer Kit"
    assert facts["jetson"] == {"model": model, "chip": "tegra210", "l4t": "32.6.1", "jetpack": "4.6"}
    assert facts["power_mode"] == {"id": 1, "name": "5W", "fastest": 0}
    assert facts["clocks"] == {"gpu_mhz": 76, "gpu_max_mhz": 614, "pinned": False, "throttling": ["gpu-balanced"]}
    advice = " ".join(facts["warnings"])
    for fix in ("swapon", "multi-user.target", "nvpmodel -m 0", "jetson_clocks", "SSD needs FlattenConcat_TRT"):
        assert fix in advice
    assert "python3-numpy" in facts["errors"][0] and "libcuda.so.1" in facts["errors"][1]


@pytest.mark.parametrize(
    ("files", "tensorrt", "jetpack", "first_error"),
    [
        (XAVIER, "8.5.2.2", "5.1", "Python cannot import numpy"),
        (ORIN, "10.3.0", "6.1", "Python cannot import numpy"),
        (TX2, None, "3.3", "TensorRT 4.0.2 is too old"),
    ],
)
def test_other_jetpacks(examine, files, tensorrt, jetpack, first_error):
    facts = examine(files, tensorrt)
    assert facts["jetson"]["jetpack"] == jetpack
    assert ("SSD needs" in " ".join(facts["warnings"])) == (jetpack == "5.1")  # ONNX needs no plugin
    assert first_error in facts["errors"][0]


def test_real_tensorrt_reports_the_plugins_that_it_registers(project, tensorrt_python, monkeypatch):
    monkeypatch.setenv("ENGINESMITH_TENSORRT_PYTHON", str(tensorrt_python))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    text = project.run("doctor", status=3)
    assert "TensorRT    8.5.3.1" in text and "Python      3.6." in text and "PyramidROIAlign_TRT" in text
    assert "needs" not in text


def test_a_working_board_has_no_errors(project, board):
    project.targets(board=board())
    text = project.run("doctor", "--target", "board")
    assert "precisions  fp32, fp16, int8" in text and "error" not in text
