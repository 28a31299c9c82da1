"""Timing a recipe's engine at several batch sizes and precisions."""

from collections.abc import Sequence

from enginesmith.base import portable
from enginesmith.base.errors import EnginesmithError
from enginesmith.contract.records import EngineSettings, Measurement
from enginesmith.contract.settings import TIMING_CACHE
from enginesmith.engines import stage
from enginesmith.engines.model import EngineModel
from enginesmith.engines.target_build import TargetBuild
from enginesmith.results import ownership, plot
from enginesmith.results.manifest import Benchmark

FORMAT = 1
PLOT_START = f'<svg xmlns="http://www.w3.org/2000/svg" width="{plot.WIDTH}" height="'.encode()


def bench(
    model: EngineModel,
    basis: str,
    targets: Sequence[str],
    batches: Sequence[int],
    precisions: Sequence[str],
    seconds: float,
) -> list[Benchmark]:
    """A report for each target, which is also written to the build's folder with its plot. `basis` names the build."""

    def wanted(build: TargetBuild) -> list[EngineSettings]:
        own = build.choices
        sizes = sorted(set(batches or (1, 2, own["batch"])))
        return [_with(own, precision, batch) for precision in precisions or [own["precision"]] for batch in sizes]

    def work(build: TargetBuild) -> Benchmark:
        numbers, picture = (model.project.folder / "bench" / f"{build.target.slug}.{kind}" for kind in ("json", "svg"))
        ownership.require_free(numbers, lambda path: {"basis", "rows"} <= ownership.read_json(path).keys())
        ownership.require_free(picture, lambda path: ownership.is_our_markup(path, PLOT_START))
        report: Benchmark = {
            "format": FORMAT,
            "name": model.project.name,
            "basis": basis,
            "platform": build.identity,
            "rows": _rows(build, wanted(build), seconds),
        }
        recorded = portable.document(report)
        ownership.write_json(numbers, recorded)
        ownership.write_markup(picture, plot.of_benchmark(recorded))
        return report | {"paths": [str(numbers), str(picture)]}

    return stage.on_each(model, targets, work, wanted, in_turn=True)


def _with(choices: EngineSettings, precision: str, batch: int) -> EngineSettings:
    if precision == choices["precision"]:
        return choices | {"batch": batch}
    dla = choices.get("dla") if precision in ("fp16", "int8") else None
    return choices | {"precision": precision, "batch": batch, "fp32_layers": [], "dla": dla}


def _rows(build: TargetBuild, wanted: list[EngineSettings], seconds: float) -> list[Measurement]:
    """Everything is built before anything is timed. An engine that fails, as a large batch may, is a row too."""
    rows, built, failures = [], [], []
    locked = timings = build.model.timing_cache(build.platform)
    for choices in wanted:
        row: Measurement = {"precision": choices["precision"], "batch": choices["batch"]}
        rows.append(row)
        try:
            entry = build.plan(choices, locked if choices == build.choices else timings)
            verification = build.verify(entry, choices)
        except EnginesmithError as error:
            row["error"] = str(error)
            failures.append(error)
            continue
        timings = entry.folder / TIMING_CACHE if TIMING_CACHE in entry.digests else None
        row |= {"agrees": bool(verification["passed"]), "problem": verification["problem"]}
        built.append((row, entry, choices))
    if not built:
        raise failures[0]
    for row, entry, choices in built:
        row |= build.measure(entry, choices, seconds, examine=True)
    return rows
