"""The TensorRT that a model is checked for."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from enginesmith.base.errors import UsageError
from enginesmith.catalogue import release
from enginesmith.checks.findings import Finding, finding
from enginesmith.contract import releases, versions
from enginesmith.contract.platforms import JETPACKS
from enginesmith.contract.records import TargetFacts
from enginesmith.graph.core import Graph

DEFAULT = "8.5"  # the release that the parser's model was measured on
# The first JetPack to bring each TensorRT.
TENSORRT_SINCE = {
    "3.2": "3.0.4", "3.3": "4.0", "4.2": "5.0.6", "4.2.1": "5.1.6", "4.3": "6.0.1", "4.4": "7.1.3", "4.6": "8.0.1",
    "4.6.1": "8.2.1", "5.0": "8.4.1", "5.1": "8.5.2", "6.0": "8.6.2", "6.1": "10.3.0",
    "7.0": "10.13.3", "7.2": "10.16.2",
}  # fmt: skip
NANO_FREE = 1400 << 20  # on the 2 GB board, the smallest that JetPack 4 runs on
NEW_IN_5_1 = {
    "ArgMax", "ArgMin", "ExpandDims", "LeakyRelu", "elu", "selu", "softplus", "softsign", "ceil", "floor",
    "sin", "cos", "tan", "sinh", "cosh", "asin", "acos", "atan", "asinh", "acosh", "atanh",
}  # fmt: skip


class Platform(NamedTuple):
    tensorrt: str = DEFAULT
    jetpack: str | None = None
    plugins: tuple[str, ...] | None = None  # those really registered, if a target was asked
    memory: int | None = None  # bytes that a build can count on

    def __str__(self) -> str:
        return f"TensorRT {self.tensorrt}" + (f" (JetPack {self.jetpack})" if self.jetpack else "")

    @property
    def release(self) -> tuple[int, ...]:
        return release(self.tensorrt)


def of_tensorrt(version: str) -> Platform:
    if not re.fullmatch(r"([3-9]|1\d)(\.\d+){0,3}", version.strip()):
        raise UsageError(f"{version!r} is not a TensorRT version. Write it like 8.5 or 8.2.1.")
    return Platform(version.strip())


def of_jetpack(version: str) -> Platform:
    known = {(*versions.numbers(name), 0)[:3] for name in (*JETPACKS.values(), *TENSORRT_SINCE)}
    numbers = (*versions.numbers(version), 0)[:3]
    if numbers not in known:
        listed = ", ".join(TENSORRT_SINCE)
        raise UsageError(f"There is no JetPack {version!r}. Name a release such as {listed}, or use --tensorrt.")
    since = [name for name in TENSORRT_SINCE if (*versions.numbers(name), 0)[:3] <= numbers]
    return Platform(TENSORRT_SINCE[since[-1]], version, memory=NANO_FREE if numbers[0] == 4 else None)


def of_target(facts: TargetFacts) -> Platform:
    """From what the target's probe found."""
    jetpack = (facts["jetson"] or {}).get("jetpack")
    return Platform(facts["tensorrt"], jetpack, tuple(sorted(facts["plugins"])), facts["memory"]["total"] or None)


def check(graph: Graph, platform: Platform) -> Iterator[Finding]:
    """What the release lacks, plugins aside."""
    if platform.release[0] > releases.FORMATS["uff"][1]:
        yield finding("no-parser", None, f"{platform} has no UFF parser; 8.6, in JetPack 6.0, was the last with one.")
    if platform.release[0] < releases.FORMATS["uff"][0]:
        cause = f"enginesmith cannot build on {platform}, whose scale kernel has also crashed on unfused batch norms."
        yield finding("old-release", None, cause)
    if platform.release < (5, 1):
        for node in graph:
            if (name := node.attrs.get("func", node.op)) in NEW_IN_5_1:
                yield finding("op-too-new", node.name, f"{platform} probably has no {name}, which came in 5.1.")
