"""The tasks that pin a recipe and check it against its pins."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import enginesmith
from enginesmith.tasks.command import show, task

if TYPE_CHECKING:
    from enginesmith.api.building import Reproduction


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
    call = partial(
        enginesmith.lock, recipe, target=target, weights=weights, runner=runner, converter=converter, out=out
    )
    show(call, lambda lock: [f"{lock['path']}: {lock['nodes']} nodes, with {lock['toolchain']['name']}"], json)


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
    show(
        partial(
            enginesmith.reproduce, recipe, target=target, weights=weights, runner=runner, converter=converter, out=out
        ),
        partial(_describe, target),
        json,
    )


def _describe(targets: Sequence[str], result: "Reproduction") -> Iterator[str]:
    same = [*map(" ".join, result["artifacts"].items()), *(f"the engine on {name}" for name in targets)]
    yield f"{result['name']} {'matches' if result['reproduced'] else 'differs from'} its lock:"
    yield from (f"  {line}" for line in [each["text"] for each in result["differences"]] or same)
