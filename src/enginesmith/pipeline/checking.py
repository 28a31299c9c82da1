"""The stage that checks a build's UFF file, and what `check` needs of recipes and targets."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from enginesmith.base.errors import HostError, ModelError, UsageError
from enginesmith.contract.records import (
    JsonObject,
    TargetFacts,
)
from enginesmith.graph.request import Request

if TYPE_CHECKING:
    from enginesmith.checks.platform import Platform
    from enginesmith.pipeline.build import Build
    from enginesmith.sources.model_file import ModelFile

# The engine stage takes care of these. It looks for plugins once the recipe's libraries are loaded.
HANDLED = "plugin-needed", "plugin-missing", "extra-binding"


def findings(build: "Build", facts: TargetFacts | None = None) -> list[JsonObject]:
    """What the checks find, in general or for a target with these facts. An error stops the build."""
    entry = build.uff(facts["tensorrt"] if facts else None)
    sizes = {each["name"]: each["shape"] for each in entry.result["inputs"]}
    target = facts and {name: facts[name] for name in ("tensorrt", "jetson", "plugins")} | {
        "memory": {"total": facts["memory"]["total"]}
    }

    def check(_: Path) -> JsonObject:
        from enginesmith.checks import formatting, platform, uff
        from enginesmith.checks.findings import errors
        from enginesmith.formats.uff import reader

        request = Request(inputs=sizes, plugins=build.request.plugins)
        wanted = platform.of_target(target) if target else platform.Platform()
        found = uff.check(reader.read(entry.folder / "model.uff"), request, wanted).findings
        found = [each for each in found if each.code not in HANDLED]
        return {"findings": [each._asdict() for each in found], "errors": formatting.paragraphs(errors(found))}

    key = [entry.digests["model.uff"], sizes, build.request.plugins, target]
    result = build.store.stage("check", key, check).result
    if result["errors"]:
        raise ModelError("\n".join(["The UFF file would not give a right engine.", *result["errors"]]).rstrip())
    return list(result["findings"])


def warnings(found: list[JsonObject], precision: str) -> list[str]:
    relevant = [each for each in found if each["code"] != "fp16-overflow" or precision in ("fp16", "int8")]
    return [f"{each['cause']} {each['fix']} [{each['code']}]" for each in relevant if each["severity"] == "warning"]


def ask(name: str) -> "Platform":
    from enginesmith import targets
    from enginesmith.checks import platform

    with targets.opened([name]) as (target,):
        facts = target.probe()
    if not facts["tensorrt"]:
        raise HostError(f"{name} has no working TensorRT. Run `enginesmith doctor --target {name}`, or use --tensorrt.")
    return platform.of_target(facts)


class _NeedsToolchain(Exception):
    pass


def subject_of(recipe: str, weights: str | None, extra: Request) -> "ModelFile":
    """A recipe's frozen graph if there is one without running TensorFlow, or else its Keras file."""
    from enginesmith.pipeline.build import Build
    from enginesmith.sources.model_file import ModelFile

    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise _NeedsToolchain

    build = Build(recipe, weights, runner="local")
    build.runner.run = refuse  # type: ignore[method-assign]
    ((kind, source),) = build.recipe["source"].items()
    try:
        subject = ModelFile(build.pb(), kind if kind in ("caffe", "uff") else "frozen", build.request)
    except _NeedsToolchain:
        if kind != "keras":
            raise UsageError(f"The graph is not frozen yet. Run `enginesmith freeze {recipe}` first.") from None
        defined = next(
            (build.files[key] for name, key in source.get("architecture", {}).items() if name in ("json", "python")),
            None,
        )
        request = Request(inputs=build.recipe.get("inputs", {}), companion=defined)
        subject = ModelFile(build.files[source.get("model") or source["weights"]], "keras", request)
    inputs, outputs = {**subject.request.inputs, **extra.inputs}, extra.outputs or subject.request.outputs
    route = None
    if build.recipe["engine"].get("format") not in (None, "uff"):
        route = f"from {build.recipe['engine']['format'].upper()}"
    elif build.converter[0] == "nvidia":
        route = "from the file that NVIDIA's converter writes"
    return subject._replace(request=subject.request._replace(inputs=inputs, outputs=outputs), route=route)
