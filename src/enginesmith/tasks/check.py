"""The tasks that look at a model or a log, with no GPU and no TensorFlow."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from enginesmith.base import files
from enginesmith.base.errors import ModelError, UsageError
from enginesmith.tasks.command import report, task
from enginesmith.tasks.convert import parse_inputs

if TYPE_CHECKING:
    from enginesmith.checks.platform import Platform
    from enginesmith.sources.model_file import ModelFile

MODEL = "a .uff from any converter, a frozen .pb, an .h5 or a Caffe .prototxt"
HELP = {
    "input": "an input's sizes without the batch, as NAME=28x28x1; may be repeated",
    "output": "a node to take as an output; may be repeated (default: read from the model)",
    "with_": "a companion: a .caffemodel, a pipeline.config or an architecture's .json",
}
LARGEST_LOG = 256 << 20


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
    from enginesmith.checks import coverage, formatting, repair
    from enginesmith.checks.findings import errors

    subject = _subject(file, input, output, with_, weights)
    repaired = _repair_path(fix, subject) if fix else None
    platform = _platform(tensorrt, jetpack, target)
    checked = subject.check(platform)
    result, lines = formatting.result(checked), [formatting.text(checked, f"{file} on {platform}")]
    left = errors(checked.findings)
    if repaired:
        after = coverage.complete(repair.repair(checked, subject.request, platform, repaired), subject, platform)
        left = errors(after.findings)
        result["fix"] = {"path": None if left else repaired, **formatting.result(after)}
        lines += [
            "",
            *(
                ["These could not be mended:", *formatting.paragraphs(left)]
                if left
                else [formatting.text(after, f"Wrote {fix}")]
            ),
        ]
    report({"tensorrt": platform.tensorrt, **result}, "\n".join(lines), json)
    if left:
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
    from enginesmith.inspection import picture as drawing
    from enginesmith.inspection import summary

    if depth < 1 or (picture and not picture.lower().endswith(".svg")):
        raise UsageError("--depth must be 1 or more." if depth < 1 else "The picture is SVG. End its name in .svg.")
    found = summary.summarise(_subject(file, input, output, with_), depth)
    if picture:
        with files.atomic_write(_path(picture)) as written:
            written.write(drawing.draw(found).encode())
    report(found, f"{file}: {summary.text(found, shapes)}", json)


@task(a=MODEL, b="the model to compare it with", with_=f"{HELP['with_']}; once for both models, or once for each")
def diff(a: str, b: str, *, with_: Sequence[str] = (), json: bool = False) -> None:
    """Compare two models by structure and weights. The exit status is 1 if they differ.

    Models in different formats are compared as UFF.
    """
    from enginesmith.inspection import difference

    if len(with_) > 2:
        raise UsageError("--with is for two models. Give it once for both, or once for each.")
    first, second = (with_[0], with_[-1]) if with_ else (None, None)
    subjects = _subject(a, companion=first), _subject(b, companion=second)
    alike = subjects[0].kind == subjects[1].kind
    found = difference.compare(*(subject.graph() if alike else subject.as_uff() for subject in subjects))
    weighed = not any(subject.lacks_weights for subject in subjects)
    found = [each for each in found if weighed or each.kind != "weights"]
    same = "The models are the same." if weighed else "The models have the same structure."
    lines = [f"A is {a}, and B is {b}.", *difference.text(found)] if found else [same]
    lines += ["No weights were compared. If a prototxt has a caffemodel, give it with --with."] * (not weighed)
    result = {"same": not found, "weights_compared": weighed, "differences": [each._asdict() for each in found]}
    report(result, "\n".join(lines), json)
    if found:
        raise SystemExit(ModelError.status)


@task(log="a log from TensorRT, trtexec or a converter; - is standard input")
def explain(log: str, *, json: bool = False) -> None:
    """Find the first real cause in a log, and its fix. The exit status is 1 if the cause is not known."""
    from enginesmith.targets import diagnosis

    content = sys.stdin.buffer.read(LARGEST_LOG + 1) if log == "-" else files.map_file(_path(log))
    if len(content) > LARGEST_LOG:
        raise UsageError(f"The log is larger than {LARGEST_LOG >> 20} MB. Give its last part, with `tail`.")
    if bytes(content[:2]) in (b"\xff\xfe", b"\xfe\xff"):
        raise UsageError("The log is UTF-16, as PowerShell's > writes it. Save it as UTF-8.")
    found = diagnosis.explain(str(content, "utf-8-sig", "replace"))
    lines = [f"line {found.line_number}: {found.line}"] if found.line else []
    lines += [f"Cause{f' [{found.code}]' if found.code else ''}: {found.cause}", f"Fix: {found.fix}"]
    report(found._asdict(), "\n".join(lines), json)
    if not found.code:
        raise SystemExit(ModelError.status)


def _path(name: str) -> Path:
    return Path(os.path.expanduser(name))


def _subject(
    file: str,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    companion: str | None = None,
    weights: str | None = None,
) -> "ModelFile":
    from enginesmith.graph.request import Request
    from enginesmith.sources.model_file import ModelFile

    path, request = _path(file), Request(list(outputs), parse_inputs(inputs))
    if path.suffix.lower() in (".yaml", ".yml") or not (path.suffix or path.exists()):
        from enginesmith.pipeline import checking

        return checking.subject_of(file, weights, request)
    if weights:
        raise UsageError("--weights goes with a recipe. For a model's companion file, use --with.")
    return ModelFile.of(path, request._replace(companion=_path(companion) if companion else None))


def _repair_path(name: str, subject: "ModelFile") -> Path:
    path = _path(name)
    if subject.kind != "uff":
        raise UsageError("--fix repairs a .uff file. For other models, `convert` writes a right one.")
    if path.suffix.lower() != ".uff" or (path.exists() and path.samefile(subject.path)):
        raise UsageError("--fix needs the name of a new file that ends in .uff. The original is never overwritten.")
    return path


def _platform(tensorrt: str | None, jetpack: str | None, target: str | None) -> "Platform":
    from enginesmith.checks import platform

    if sum(choice is not None for choice in (tensorrt, jetpack, target)) > 1:
        raise UsageError("Give only one of --tensorrt, --jetpack and --target.")
    if target is not None:
        from enginesmith.pipeline import checking

        return checking.ask(target)
    return platform.of_jetpack(jetpack) if jetpack is not None else platform.of_tensorrt(tensorrt or platform.DEFAULT)
