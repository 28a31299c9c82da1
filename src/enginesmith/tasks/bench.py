"""The tasks that time engines."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import enginesmith
from enginesmith.base.text import table
from enginesmith.tasks.build import describe_engine
from enginesmith.tasks.command import show, task

if TYPE_CHECKING:
    from enginesmith.engines.tuning import TunedEngine
    from enginesmith.results.manifest import Benchmark

SECONDS_HELP = "how long to sample each latency (default: 2)"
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
    call = partial(enginesmith.bench, recipe, batch=batch, precision=precision, seconds=seconds, target=target)
    show(
        partial(call, weights=weights, runner=runner, converter=converter, out=out),
        partial(_each, _describe_bench),
        json,
    )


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
    call = partial(enginesmith.tune, recipe, goal=goal, batch=batch, fallback_builds=fallback_builds, seconds=seconds)
    show(
        partial(call, target=target, weights=weights, runner=runner, converter=converter, out=out),
        partial(_each, _describe_tuning),
        json,
    )


def _each(describe: Callable[[Any], Iterable[str]], result: Mapping[str, Any]) -> list[str]:
    return [line for record in result["targets"] if "error" not in record for line in describe(record)]


def _describe_bench(result: "Benchmark") -> Iterable[str]:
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
    yield from table(rows, 4)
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


def _describe_tuning(record: "TunedEngine") -> Iterable[str]:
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
    yield from map("".join, zip(table(rows, 4), ["", *rejected], strict=True))
    yield (
        f"The best has {tuning['speedup']:.2f}x the speed of the default with a plain enqueue"
        + (f" ({tuning['speedup_with_copies']:.2f}x with copies)" if tuning["goal"] == "latency" else ", per image")
        + f"{', using a CUDA graph' if record['settings']['cuda_graph'] else ''}. It is recorded in {tuning['lock']}."
    )
    yield describe_engine(record, record["path"])
    yield from [MADE_UP] * tuning["made_up"]
