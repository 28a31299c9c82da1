"""A real TensorRT 8.5 under Python 3.6. It imports, and lists its plugins, on a machine with no GPU."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

from enginesmith import toolchains
from enginesmith.toolchains import environment


@pytest.fixture(scope="session")
def tensorrt_python(tmp_path_factory):
    """The interpreter: the one that ENGINESMITH_TEST_TENSORRT_PYTHON names, or one installed once into the cache."""
    if named := os.environ.get("ENGINESMITH_TEST_TENSORRT_PYTHON"):
        return Path(named)
    toolchain = toolchains.Toolchain(Path(__file__).with_name("tensorrt-wheels"))
    prefix = environment.ensure(toolchain)
    site = environment.site_packages(toolchain, prefix)
    libraries = os.pathsep.join(map(str, [site / "tensorrt", *sorted(site.glob("nvidia/*/lib"))]))
    launcher = tmp_path_factory.mktemp("tensorrt") / "python"
    launcher.write_text(
        "#!/bin/sh\n"
        f"export LD_LIBRARY_PATH={shlex.quote(libraries)}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}\n"
        f'exec {shlex.quote(str(prefix / "bin" / "python"))} "$@"\n'
    )
    launcher.chmod(0o755)
    return launcher


@pytest.fixture(scope="session")
def tensorrt_folder(tensorrt_python):
    """That interpreter's `tensorrt` package, which holds libnvinfer, libnvparsers and libnvinfer_plugin."""
    ask = "import importlib.util as u; print(u.find_spec('tensorrt').origin)"
    return Path(subprocess.check_output([tensorrt_python, "-I", "-c", ask], text=True).strip()).parent


@pytest.fixture(scope="session")
def parser(tensorrt_folder):
    """TensorRT's real UFF parser, with its layers computed on the CPU."""
    from tests.services.parser import recorder

    return recorder.Parser(tensorrt_folder)
