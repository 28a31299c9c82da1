"""The tasks that look at a model or a log, with no GPU and no TensorFlow."""

import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import enginesmith
from enginesmith.base.errors import ModelError
from enginesmith.tasks.command import pairs, show, task

if TYPE_CHECKING:
    from enginesmith.api.inspecting import Diff, Explanation
    from enginesmith.checks.formatting import CheckResult


MODEL = "a .uff from any converter, an .onnx, a frozen .pb, an .h5 or a Caffe .prototxt"
HELP = {
    "input": "an input's sizes without the batch, as NAME=28x28x1; may be repeated",
    "output": "a node to take as an output; may be repeated (default: read from the model)",
    "with_": "a companion: a .caffemodel, a pipeline.config or an architecture's .json",
}


@task(
    file=f"{MODEL}; or a recipe",
    tensorrt="the TensorRT release to check for (default: 8.5)",
    jetpack="the JetPack release to check for",
    target="a target to ask for its TensorRT, plugins and memory",
    fix="write a repaired .uff file here, if every error has a certain repair",
    **HELP,
)
def check(
    file: str,
    *,
    tensorrt: str | None = None,
    jetpack: str | None = None,
    target: str | None = None,
    input: Sequence[str] = (),
    output: Sequence[str] = (),
    with_: str | None = None,
    weights: str | None = None,
    fix: str | None = None,
    json: bool = False,
) -> None:
    """Name the faults that would stop a model from building or being right, without running it."""
    from enginesmith.checks.formatting import faults

    call = partial(
        enginesmith.check,
        file,
        input=pairs("input", input, "28x28x1"),
        output=output,
        with_=with_,
        weights=weights,
        fix=fix,
    )
    result = show(
        partial(call, tensorrt=tensorrt, jetpack=jetpack, target=target), partial(_describe_check, file), json
    )
    if faults(result.get("fix", result)):
        raise SystemExit(ModelError.status)


@task(
    file=MODEL,
    depth="how many levels of scope to keep apart (default: 1)",
    shapes="list every tensor's shape, in the model and in TensorRT, in place of the scopes",
    picture="draw the scopes into this .svg file",
    **HELP,
)
def inspect(
    file: str,
    *,
    input: Sequence[str] = (),
    output: Sequence[str] = (),
    with_: str | None = None,
    depth: int = 1,
    shapes: bool = False,
    picture: str | None = None,
    json: bool = False,
) -> None:
    """Show a model's inputs, outputs, ops, plugins, parameters and shapes."""
    from enginesmith.inspection import summary

    call = partial(
        enginesmith.inspect,
        file,
        input=pairs("input", input, "28x28x1"),
        output=output,
        with_=with_,
        depth=depth,
        picture=picture,
    )
    show(call, lambda found: [f"{file}: {summary.text(found, shapes)}"], json)


@task(a=MODEL, b="the model to compare it with", with_=f"{HELP['with_']}; once for both models, or once for each")
def diff(a: str, b: str, *, with_: Sequence[str] = (), json: bool = False) -> None:
    """Compare two models by structure and weights. The exit status is 1 if they differ.

    Models in different formats are compared as UFF.
    """
    if not show(partial(enginesmith.diff, a, b, with_=with_), partial(_describe_diff, a, b), json)["same"]:
        raise SystemExit(ModelError.status)


@task(log="a log from TensorRT, trtexec or a converter; - is standard input")
def explain(log: str, *, json: bool = False) -> None:
    """Find the first real cause in a log, and its fix. The exit status is 1 if the cause is not known."""
    from enginesmith.api.inspecting import LARGEST_LOG

    given = sys.stdin.buffer.read(LARGEST_LOG + 1) if log == "-" else log
    if not show(partial(enginesmith.explain, given), _describe_cause, json)["code"]:
        raise SystemExit(ModelError.status)


def _describe_check(file: str, result: "CheckResult") -> Iterator[str]:
    from enginesmith.checks import formatting
    from enginesmith.checks.platform import Platform

    yield formatting.text(result, f"{file} on {Platform(result['tensorrt'], result['jetpack'])}")
    if "fix" in result and (left := formatting.faults(result["fix"])):
        yield from ("", "These could not be mended:", *formatting.paragraphs(left))
    elif "fix" in result:
        yield from ("", formatting.text(result["fix"], f"Wrote {result['fix']['path']}"))


def _describe_diff(a: str, b: str, result: "Diff") -> Iterator[str]:
    from enginesmith.inspection import difference

    if found := [difference.Difference(**each) for each in result["differences"]]:
        yield from (f"A is {a}, and B is {b}.", *difference.text(found))
    else:
        yield "The models are the same." if result["weights_compared"] else "The models have the same structure."
    if not result["weights_compared"]:
        yield "No weights were compared. If a prototxt has a caffemodel, give it with --with."


def _describe_cause(found: "Explanation") -> Iterator[str]:
    if found["line"]:
        yield f"line {found['line_number']}: {found['line']}"
    yield f"Cause{f' [{found["code"]}]' if found['code'] else ''}: {found['cause']}"
    yield f"Fix: {found['fix']}"
