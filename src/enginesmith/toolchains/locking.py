"""Turn a toolchain's pins into its hash locks."""

import asyncio
import json
import re
import tempfile
from pathlib import Path
from typing import Any

from enginesmith.base import files, progress
from enginesmith.toolchains import installers
from enginesmith.toolchains.definition import CONDA_LOCK, FORMAT, PIP_LOCK, Toolchain


def lock(toolchain: Toolchain) -> None:
    texts, python = {}, toolchain.pins["python"]
    with progress.activity(f"Resolving the packages of {toolchain.name}"):
        if not toolchain.preinstalled:
            packages = _solve_conda(toolchain)
            python = next(entry["version"] for entry in packages if entry["name"] == "python")
            rows = ",\n".join(f"  {json.dumps(entry)}" for entry in packages)
            texts[CONDA_LOCK] = f'{{"format": {FORMAT}, "channel": "{installers.CHANNEL}", "packages": [\n{rows}\n]}}\n'
        texts[PIP_LOCK] = _solve_wheels(toolchain, python)
    for name, text in texts.items():
        with files.atomic_write(toolchain.folder / name) as file:
            file.write(text.encode())


def _solve_conda(toolchain: Toolchain) -> list[dict[str, Any]]:
    import rattler

    # Wheels expect the system's C++ library, which a slim base image lacks.
    specs = [f"python {toolchain.pins['python']}.*", "libstdcxx-ng", *toolchain.settings.get("conda", [])]
    glibc = rattler.GenericVirtualPackage(
        rattler.PackageName("__glibc"), rattler.Version(toolchain.glibc), rattler.BuildString("0")
    )
    try:
        solving = rattler.solve(
            [installers.channel(installers.CHANNEL)],
            specs,
            gateway=rattler.Gateway(cache_dir=installers.download_cache("repodata")),
            platforms=[rattler.Subdir(installers.SUBDIR), rattler.Subdir("noarch")],
            virtual_packages=[glibc],
        )
        records = asyncio.run(solving)
    except Exception as error:  # rattler's errors share no base class
        raise installers.conda_failure(f"resolve {', '.join(specs)}", error) from None
    return [
        {
            "name": record.name.normalized,
            "version": str(record.version),
            "build": str(record.build),
            "subdir": str(record.subdir),
            "noarch": "python" if record.noarch.python else "generic" if record.noarch.generic else None,
            "file": record.file_name,
            "sha256": (record.sha256 or b"").hex(),
        }
        for record in sorted(records, key=lambda record: record.name.normalized)
    ]


def _solve_wheels(toolchain: Toolchain, python: str) -> str:
    from_conda = [re.split(r"[^\w.-]", spec)[0] for spec in toolchain.settings.get("conda", [])]
    elsewhere = ["python", *from_conda, *toolchain.preinstalled]
    # A short pin such as 2.1 admits any 2.1.x, as it does when versions are compared.
    wanted = [f"{name}=={pin}.*" for name, pin in toolchain.pins.items() if name not in elsewhere]
    lists = {
        "wanted.txt": [*wanted, *toolchain.settings.get("requirements", [])],
        "overrides.txt": [
            *toolchain.settings.get("overrides", []),
            *(f"{name}; python_version<'0'" for name in elsewhere),
        ],
    }
    with tempfile.TemporaryDirectory() as scratch:
        for name, lines in lists.items():
            Path(scratch, name).write_text("\n".join(lines), encoding="utf-8")
        words = [
            "compile",
            "wanted.txt",
            "--overrides",
            "overrides.txt",
            "--format",
            "pylock.toml",
            "-o",
            "pylock.toml",
        ]
        installers.uv_pip(f"resolve the packages of {toolchain.name}", python, toolchain.glibc, words, Path(scratch))
        solved = Path(scratch, "pylock.toml").read_text(encoding="utf-8")
    # pylock.toml lists only the wheels that suit this Python. Their addresses are left behind.
    text = "# Made from toolchain.yaml by `enginesmith toolchain-lock`.\n"
    for package in solved.split("[[packages]]")[1:]:
        name, version = re.findall(r'^(?:name|version) = "(.*)"', package, re.M)
        hashes = sorted(set(re.findall(r'\.whl".*?sha256 = "(\w+)"', package)))
        text += " \\\n    ".join([f"{name}=={version}", *(f"--hash=sha256:{digest}" for digest in hashes)]) + "\n"
    return text
