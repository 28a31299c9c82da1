"""Looking at a model or a log, with no GPU and no TensorFlow. What is found is in the record, and is no error."""

from typing import TYPE_CHECKING, TypedDict, cast

from enginesmith.api import arguments
from enginesmith.api.arguments import Many, PathLike, Sizes, public
from enginesmith.base import files
from enginesmith.base.errors import HostError, UsageError
from enginesmith.contract.records import JsonObject

if TYPE_CHECKING:
    from enginesmith.checks.formatting import CheckResult
    from enginesmith.checks.platform import Platform
    from enginesmith.graph.request import Request
    from enginesmith.inspection.summary import Summary
    from enginesmith.sources.model_file import ModelFile

LARGEST_LOG = 256 << 20


class Diff(TypedDict):
    same: bool
    weights_compared: bool
    differences: list[JsonObject]  # each has a kind, what differs, the nodes, and the largest change


class Explanation(TypedDict):
    code: str | None  # None if the cause is not known
    line_number: int | None
    line: str | None
    cause: str
    fix: str


@public
def check(
    file: PathLike,
    *,
    tensorrt: str | None = None,
    jetpack: str | None = None,
    target: str | None = None,
    input: Sizes | None = None,
    output: Many[str] = (),
    with_: PathLike | None = None,
    weights: PathLike | None = None,
    fix: PathLike | None = None,
) -> "CheckResult":
    """Name the faults that would stop a model or a recipe from building or being right, without running it."""
    from enginesmith.checks import formatting

    model = _open(file, with_, arguments.request(output, input), weights)
    repaired = arguments.optional_path(fix)
    platform = _platform(tensorrt, jetpack, target)
    checked = model.check(platform)
    result: CheckResult = {"tensorrt": platform.tensorrt, "jetpack": platform.jetpack, **formatting.result(checked)}
    if repaired:
        after = formatting.result(model.repair(checked, platform, repaired))
        result["fix"] = {"path": None if formatting.faults(after) else repaired, **after}
    return result


@public
def inspect(
    file: PathLike,
    *,
    input: Sizes | None = None,
    output: Many[str] = (),
    with_: PathLike | None = None,
    depth: int = 1,
    picture: PathLike | None = None,
) -> "Summary":
    """A model's inputs, outputs, ops, plugins, parameters and shapes. `picture` names an .svg file to draw it in."""
    from enginesmith.inspection import picture as drawing
    from enginesmith.inspection import summary

    if depth < 1:
        raise UsageError("--depth must be 1 or more.")
    if (svg := arguments.optional_path(picture)) and svg.suffix.lower() != ".svg":
        raise UsageError("The picture is SVG. End its name in .svg.")
    found = summary.summarise(_open(file, with_, arguments.request(output, input)), depth)
    if svg:
        with files.atomic_write(svg) as written:
            written.write(drawing.draw(found).encode())
    return found


@public
def diff(a: PathLike, b: PathLike, *, with_: Many[PathLike] = ()) -> Diff:
    """Compare two models by structure and weights. Models in different formats are compared as UFF."""
    from enginesmith.inspection import difference

    if len(companions := arguments.listed(with_)) > 2:
        raise UsageError("--with is for two models. Give it once for both, or once for each.")
    first, second = (companions[0], companions[-1]) if companions else (None, None)
    models = _open(a, first, arguments.request()), _open(b, second, arguments.request())
    alike = models[0].format == models[1].format
    found = difference.compare(*(model.graph() if alike else model.as_uff() for model in models))
    weighed = not any(model.lacks_weights for model in models)
    found = [each for each in found if weighed or each.kind != "weights"]
    return Diff(same=not found, weights_compared=weighed, differences=[each._asdict() for each in found])


@public
def explain(log: PathLike | bytes) -> Explanation:
    """Find the first real cause in a log, and its fix. Give the log's path, or its content as bytes."""
    from enginesmith.targets import diagnosis

    content = log if isinstance(log, bytes) else files.map_file(arguments.path(log))
    if len(content) > LARGEST_LOG:
        raise UsageError(f"The log is larger than {LARGEST_LOG >> 20} MB. Give its last part, with `tail`.")
    if bytes(content[:2]) in (b"\xff\xfe", b"\xfe\xff"):
        raise UsageError("The log is UTF-16, as PowerShell's > writes it. Save it as UTF-8.")
    return cast(Explanation, diagnosis.explain(str(content, "utf-8-sig", "replace"))._asdict())


def _open(
    file: PathLike, companion: PathLike | None, request: "Request", weights: PathLike | None = None
) -> "ModelFile":
    from enginesmith.pipeline import opening

    request = request._replace(companion=arguments.optional_path(companion))
    return opening.model_file(arguments.path(file), request, arguments.optional_path(weights))


def _platform(tensorrt: str | None, jetpack: str | None, target: str | None) -> "Platform":
    from enginesmith.checks import platform

    if sum(choice is not None for choice in (tensorrt, jetpack, target)) > 1:
        raise UsageError("Give only one of --tensorrt, --jetpack and --target.")
    if target is None:
        return (
            platform.of_jetpack(jetpack) if jetpack is not None else platform.of_tensorrt(tensorrt or platform.DEFAULT)
        )
    from enginesmith import targets

    with targets.opened([target]) as (machine,):
        facts = machine.probe()
    if not facts["tensorrt"]:
        raise HostError(
            f"{target} has no working TensorRT. Run `enginesmith doctor --target {target}`, or use --tensorrt."
        )
    return platform.of_target(facts)
