"""The tasks that look at a target, and that pack a build for one."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import enginesmith
from enginesmith.tasks.command import show, task


@task(target="the machine to look at (default: this one); may be repeated")
def doctor(*, target: Sequence[str] = (), json: bool = False) -> None:
    """Describe a target's board, TensorRT, memory and plugins, with the fix for each problem.

    The exit status is 3 if a target cannot build engines.
    """
    show(
        partial(enginesmith.doctor, target=target),
        lambda found: [line for each in found["targets"] for line in _describe(each)],
        json,
    )


@task(tensorrt="the board's TensorRT release, such as 10.3; with it, the bundle holds ONNX where that is needed")
def bundle(
    recipe: str,
    *,
    tensorrt: str | None = None,
    weights: str | None = None,
    runner: str | None = None,
    converter: str | None = None,
    out: str | None = None,
    json: bool = False,
) -> None:
    """Write one archive that builds and verifies the engine on a board with no network.

    Copy it to the board and run `python3 NAME.bundle.zip`.
    """
    call = partial(
        enginesmith.bundle, recipe, tensorrt=tensorrt, weights=weights, runner=runner, converter=converter, out=out
    )
    show(
        call,
        lambda made: [
            f"{made['path']}: {made['size'] / 1e6:.1f} MB",
            f"Copy it to the board, and run: {made['command']}",
        ],
        json,
    )


def _describe(found: Any) -> Iterator[str]:
    import textwrap

    from enginesmith.targets import doctor

    yield found["target"]
    for name, text in doctor.describe(found).items() if "machine" in found else ():
        yield from textwrap.wrap(text, 118, initial_indent=f"  {name:12}", subsequent_indent=" " * 14)
    yield from (f"  {kind}: {text}" for kind in ("error", "warning") for text in found[f"{kind}s"])
