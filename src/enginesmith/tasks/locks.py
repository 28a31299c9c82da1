"""The tasks that pin a recipe and check it against its pins."""

from collections.abc import Sequence

from enginesmith.base.errors import ModelError
from enginesmith.tasks.command import report, task


@task(target="also build an engine there, and pin it; may be repeated")
def lock(
    recipe: str,
    *,
    weights: str | None = None,
    runner: str | None = None,
    converter: str | None = None,
    target: Sequence[str] = (),
    out: str | None = None,
    json: bool = False,
) -> None:
    """Build a recipe and pin its inputs, toolchain and results in a lock beside it."""
    from enginesmith.pipeline import locking
    from enginesmith.pipeline.build import Build

    path, pinned = locking.pin(Build(recipe, weights, runner, converter, out, purpose="lock"), target)
    report({"path": path, **pinned}, f"{path}: {pinned['nodes']} nodes, with {pinned['toolchain']['name']}", json)


@task(target="also rebuild the engine that was pinned there; may be repeated", out="keep the rebuilt files here")
def reproduce(
    recipe: str,
    *,
    weights: str | None = None,
    runner: str | None = None,
    converter: str | None = None,
    target: Sequence[str] = (),
    out: str | None = None,
    json: bool = False,
) -> None:
    """Rebuild a recipe with no cache, and name whatever differs from its lock."""
    from enginesmith.pipeline import locking
    from enginesmith.pipeline.build import Build

    build = Build(recipe, weights, runner, converter, out, purpose="reproduce")
    now, found = locking.reproduce(build, target, keep=out is not None)
    result = {"reproduced": not found, "artifacts": now["artifacts"], "differences": [d._asdict() for d in found]}
    same = [*map(" ".join, now["artifacts"].items()), *(f"the engine on {name}" for name in target)]
    lines = [difference.text for difference in found] or same
    report(result, "\n  ".join([f"{build.name} {'differs from' if found else 'matches'} its lock:", *lines]), json)
    if found:
        raise ModelError(f"{build.name} was not reproduced. Undo the change, or run `enginesmith lock {recipe}`.")
