"""The tasks that time engines."""

import re
from collections.abc import Callable, Iterable, Sequence

from enginesmith.base.errors import UsageError, suggest
from enginesmith.contract.records import (
    EngineRecord,
    JsonObject,
)
from enginesmith.tasks.command import report, task

SECONDS_HELP = "how long to sample each latency (default: 2)"
MOST_SECONDS, LARGEST_BATCH = 600, 4096
THROUGHPUT_BATCHES = (1, 2, 4, 8)
LAYERS_SHOWN = 5
MADE_UP = "Accuracy was judged on made-up inputs. Set engine.samples to real ones and tune again before you rely on it."


@task(
    batch="batch sizes, such as 1,2,4 (default: 1, 2 and the recipe's)",
    precision="any of fp32,tf32,fp16,int8 (default: the recipe's)",
    seconds=SECONDS_HELP,
)
def bench(
    recipe: str,
    *,
    batch: Sequence[str] = (),
    precision: Sequence[str] = (),
    seconds: float = 2.0,
    weights: str | None = None,
    runner: str | None = None,
    converter: str | None = None,
    target: Sequence[str] = (),
    out: str | None = None,
    json: bool = False,
) -> None:
    """Time a recipe's engine for each batch size and precision, with and without a CUDA graph.

    The table is printed. JSON and a plot go to OUT/NAME/bench.
    """
    from enginesmith.engines import benchmark
    from enginesmith.pipeline.build import Build

    batches, precisions = _batches(batch), _precisions(precision)
    _check(seconds, target)
    build = Build(recipe, weights, runner, converter, out)
    build.run("onnx")
    _finish(benchmark.bench(build, target, batches, precisions, seconds), _describe_bench, json)


@task(
    goal="latency (default), or throughput, which also searches batch sizes",
    batch="the batch sizes to search for throughput (default: 1,2,4,8)",
    fallback_builds="the most builds to spend, for each precision, on finding layers that need FP32 (default: 6)",
    seconds=SECONDS_HELP,
)
def tune(
    recipe: str,
    *,
    goal: str = "latency",
    batch: Sequence[str] = (),
    fallback_builds: int = 6,
    seconds: float = 2.0,
    weights: str | None = None,
    runner: str | None = None,
    converter: str | None = None,
    target: Sequence[str] = (),
    out: str | None = None,
    json: bool = False,
) -> None:
    """Find the fastest engine that stays within the recipe's tolerance, and record it in the lock.

    From then on, `build` and `bundle` use those settings for that GPU and TensorRT.
    """
    from enginesmith.engines import stage, tuning
    from enginesmith.pipeline.build import Build

    if goal.lower() not in ("latency", "throughput"):
        raise UsageError(f"There is no goal {goal!r}. Choose latency or throughput.")
    if fallback_builds < 0:
        raise UsageError("--fallback-builds cannot be negative. Give 0 to keep no layer in FP32.")
    batches = _batches(batch) or (THROUGHPUT_BATCHES if goal.lower() == "throughput" else ())
    _check(seconds, target)
    build = Build(recipe, weights, runner, converter, out)
    build.run("onnx")
    records = tuning.tune(build, target, batches, fallback_builds, seconds)
    caution = [] if "samples" in build.recipe["engine"] else [MADE_UP]
    _finish(records, lambda record: [*_describe_tuning(record), stage.describe(record, build.folder), *caution], json)


def _words(values: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(re.findall(r"[^,\s]+", ",".join(map(str, values)).lower())))


def _batches(values: Sequence[str]) -> list[int]:
    for word in _words(values):
        if not re.fullmatch("[0-9]{1,4}", word) or not 0 < int(word) <= LARGEST_BATCH:
            raise UsageError(f"{word!r} is not a batch size. Give numbers from 1 to {LARGEST_BATCH}, such as 1,2,4.")
    return sorted(set(map(int, _words(values))))


def _precisions(values: Sequence[str]) -> list[str]:
    from enginesmith.contract.settings import PRECISIONS

    for word in _words(values):
        if word not in PRECISIONS:
            hint = suggest(word, PRECISIONS) or f" Choose from {', '.join(PRECISIONS)}."
            raise UsageError(f"There is no precision {word!r}.{hint}")
    return _words(values)


def _check(seconds: float, targets: Sequence[str]) -> None:
    from enginesmith.base.errors import HostError
    from enginesmith.engines import stage
    from enginesmith.tasks.build import HOW_TO_GET_AN_ENGINE

    if not 0 <= seconds <= MOST_SECONDS:
        raise UsageError(f"--seconds is {seconds}. Give a number from 0 to {MOST_SECONDS}.")
    if not targets and (obstacle := stage.local_available()):
        raise HostError(f"No engine can be timed: {obstacle}. {HOW_TO_GET_AN_ENGINE}")


def _finish(records: list[EngineRecord], describe: Callable[[JsonObject], Iterable[str]], as_json: bool) -> None:
    from enginesmith.engines import stage

    lines = [line for record in records if "error" not in record for line in describe(record)]
    if lines:
        report({"targets": records}, "\n".join(lines), as_json)
    stage.raise_failures(records)


def _table(rows: list[list[str]], text_columns: int) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]


def _describe_bench(result: JsonObject) -> Iterable[str]:
    from enginesmith.results import plot
    from enginesmith.targets.doctor import describe_power

    yield "{}: {gpu}, TensorRT {tensorrt}. Times are in ms.".format(result["target"], **result["platform"])
    rows = [
        [
            *("precision", "batch", "launch", "agrees", "median", "p99", "GPU", "copies", "with copies"),
            *("per image", "images/s", "memory MB"),
        ]
    ]
    for row, mode, times in plot.timings(result):
        figures = [*times["latency_ms"].values(), times["gpu_ms"], times["copies_ms"]]
        figures += [times["with_copies_ms"]["median"], times["per_image_ms"]]
        memory = sum(row["memory"][part] for part in ("plan", "scratch", "buffers"))
        cells = [row["precision"], str(row["batch"]), mode, "yes" if row["agrees"] else "NO"]
        cells += [f"{figure:.3f}" for figure in figures]
        rows.append([*cells, f"{times['images_per_second']:.1f}", f"{memory / 2**20:.1f}"])
    yield from _table(rows, 4)
    for row in result["rows"]:
        yield f"\n{row['precision']}, batch {row['batch']}"
        if "error" in row:
            yield f"  not built: {row['error']}"
            continue
        if row["problem"]:
            yield f"  disagrees with the original model: {row['problem']}"
        if not row["cuda_graph"]:
            yield "  no CUDA graph: this CUDA, or one of the engine's layers, does not allow one"
        yield f"  power mode: {describe_power(row['power_mode'], row['clocks'])}"
        for layer in row["slowest_layers"][:LAYERS_SHOWN]:
            yield f"  {layer['ms']:8.3f} ms {layer['share']:4.0%}  {layer['name'][:90]}"
    yield from ("", *result["paths"])


def _describe_tuning(record: EngineRecord) -> Iterable[str]:
    tuning = record["tuning"]
    rows = [["precision", "batch", "in FP32", "rewrites", "enqueue", "CUDA graph", "per image"]]
    rejected = []
    for trial in tuning["trials"]:
        timed = [trial["plain"], trial["cuda_graph"]]
        precision = trial["precision"] + ("" if trial["dla"] is None else " on DLA")
        cells = [
            precision,
            str(trial["batch"]),
            ", ".join(trial["fp32_layers"]) or "-",
            ", ".join(trial["rewrites"]) or "-",
        ]
        figures = [times and times["latency_ms"]["median"] for times in timed]
        figures.append(min((times["per_image_ms"] for times in timed if times), default=None))
        rows.append([*cells, *(f"{figure:.3f}" if figure else "-" for figure in figures)])
        rejected.append(f"  rejected: {trial['problem']}" if trial["problem"] else "")
    yield f"{record['target']}: median latency in ms. The first row is TensorRT's default."
    yield from map("".join, zip(_table(rows, 4), ["", *rejected], strict=True))
    yield (
        f"The best has {tuning['speedup']:.2f}x the speed of the default with a plain enqueue"
        + (f" ({tuning['speedup_with_copies']:.2f}x with copies)" if tuning["goal"] == "latency" else ", per image")
        + f"{', using a CUDA graph' if record['settings']['cuda_graph'] else ''}. It is recorded in {tuning['lock']}."
    )
