"""The tasks that look at a target, and that pack a build for one."""

from collections.abc import Sequence
from typing import Any

from enginesmith.base.errors import EnginesmithError, UsageError
from enginesmith.tasks.command import report, task


@task(target="the machine to look at (default: this one); may be repeated")
def doctor(*, target: Sequence[str] = (), json: bool = False) -> None:
    """Describe a target's board, TensorRT, memory and plugins, with the fix for each problem.

    The exit status is 3 if a target cannot build engines.
    """
    import textwrap

    from enginesmith import targets
    from enginesmith.base.errors import ERRORS
    from enginesmith.targets import doctor

    with targets.opened(target) as found:
        probes = targets.each(lambda one: one.probe(), found, found)
    results: list[dict[str, Any]] = []
    lines, statuses = [], []
    for one, facts in zip(found, probes, strict=True):
        lines.append(one.name)
        if isinstance(facts, EnginesmithError):
            result: dict[str, Any] = {"target": one.name, "errors": [str(facts)], "warnings": []}
        else:
            result = {
                "target": one.name,
                **facts,
                "errors": doctor.errors(facts),
                "warnings": [*doctor.warnings(facts)],
            }
            for name, text in doctor.describe(facts).items():
                lines += textwrap.wrap(text, 118, initial_indent=f"  {name:12}", subsequent_indent=" " * 14)
        lines += [f"  {kind}: {text}" for kind in ("error", "warning") for text in result[f"{kind}s"]]
        results.append(result)
        if result["errors"]:
            statuses.append(getattr(facts, "status", 3))
    report({"targets": results}, "\n".join(lines), json)
    if statuses:
        message = "\n".join(f"{result['target']}: {result['errors'][0]}" for result in results if result["errors"])
        raise ERRORS[min(statuses)](message)


@task(tensorrt="the board's TensorRT release, such as 10.3; needed from 9 on, where the bundle must hold ONNX")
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
    import re
    import shlex

    from enginesmith.engines import bundle
    from enginesmith.pipeline.build import Build

    if tensorrt is not None and not re.fullmatch(r"[0-9]{1,2}(\.[0-9]{1,3}){0,3}", tensorrt):
        raise UsageError(f"{tensorrt!r} is not a TensorRT release. Give one such as 8.2 or 10.3.")
    build = Build(recipe, weights, runner, converter, out)
    build.run("onnx")
    path = bundle.write(build, tensorrt)
    command, size = shlex.join(["python3", path.name]), path.stat().st_size
    result = {"path": path, "sha256": build.store.digest(path), "size": size, "command": command}
    report(result, f"{path}: {size / 1e6:.1f} MB\nCopy it to the board, and run: {command}", json)
