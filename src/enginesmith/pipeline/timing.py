"""Benchmarking and tuning a build, and keeping the results in its folder and its lock."""

from collections.abc import Sequence
from typing import cast

from enginesmith.contract.records import EngineRecord
from enginesmith.contract.settings import PLAN, platform_name
from enginesmith.engines import benchmark, tuning
from enginesmith.engines.tuning import TunedEngine
from enginesmith.pipeline import locking
from enginesmith.pipeline.build import Build
from enginesmith.recipe import locks
from enginesmith.results.manifest import Benchmark, basis


def bench(
    build: Build, targets: Sequence[str], batches: Sequence[int], precisions: Sequence[str], seconds: float
) -> list[Benchmark]:
    manifest = build.run("onnx")
    reports = benchmark.bench(build.engine_model(), basis(manifest), targets, batches, precisions, seconds)
    build.publish("onnx")  # so that the build's page shows them
    return reports


def tune(
    build: Build, targets: Sequence[str], batches: Sequence[int], fallback_builds: int, seconds: float
) -> list[TunedEngine]:
    """Tune on each target, deliver the winners and pin them."""
    assert build.recipe.path
    build.run("onnx")
    model = build.engine_model(repinning=True)
    records = tuning.tune(model, targets, batches, fallback_builds, seconds)
    build.engines = [
        cast(EngineRecord, {key: value for key, value in each.items() if key != "tuning"}) for each in records
    ]
    build.publish("engine")
    if tuned := [record for record in records if "error" not in record]:
        lock = build.lock or locking.pin(build, ())[1]
        engines = locking.pin_engines(tuned, build.folder, build.recipe.path, lock)
        for record in tuned:
            engines[platform_name(record["platform"])]["tuned"] = {
                "recipe": model.tuning_basis,
                "settings": tuning.searched(record["settings"]),
                "speedup": round(record["tuning"]["speedup"], 2),
            }
            record["path"] = str(build.folder / record["folder"] / PLAN)
            record["tuning"]["lock"] = str(locks.path_to_write(build.recipe.path))
        locks.write(build.recipe.path, lock | {"engines": engines})
    return records
