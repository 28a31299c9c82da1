"""For each recipe, on one GPU: a cold build, a rebuild from the locked timing cache, a bundle, and tuning.

    python benchmarks/engines.py digits resnet50.yaml ssd_mobilenet_v1_coco=ssd.pb mask-rcnn=weights.h5

RECIPE=FILE takes other weights. It starts from an empty store and writes no lock of yours. Nothing else should use the
GPU meanwhile: other work slows builds and misleads TensorRT's timings.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from enginesmith.base.errors import EnginesmithError
from enginesmith.engines import bundle, stage
from enginesmith.pipeline import locking, timing
from enginesmith.pipeline.build import Build
from enginesmith.sources import recipes
from enginesmith.store.cache import Store
from enginesmith.targets.local import Local

HEADINGS = [
    "Recipe",
    "Build, s",
    "Rebuild, s",
    "Same bytes",
    "Bundle",
    "Default, ms",
    "Tuned, ms",
    "Speed-up",
    "Choice",
]


def measure(word: str, scratch: Path, options: argparse.Namespace) -> list[Any]:
    name, _, weights = word.partition("=")
    recipe = recipes.load(Store(), name)._replace(path=scratch / "recipe.yaml")

    def start(store: str = "store") -> Build:
        build = Build(recipe, Path(weights) if weights else None, options.runner, out=scratch)
        build.store = Store(scratch / store)
        return build

    def only(records: list[dict[str, Any]]) -> dict[str, Any]:
        stage.raise_failures(records)
        return records[0]

    def built(store: str) -> dict[str, Any]:
        build = start(store)
        build.publish("onnx")
        build.build_engines(["local"])
        return only(build.engines)

    locking.pin(start(), ["local"])
    cold, again = built("store"), built("empty")
    words = [
        Local("local", (), None).python,
        bundle.write(start().engine_model().on(cold["platform"]["tensorrt"])),
        scratch / "bundled",
        "--json",
    ]
    bundled = json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=False).stdout)
    tuned = only(timing.tune(start(), ["local"], (), options.fallback_builds, options.seconds))
    report, settings = tuned["tuning"], tuned["settings"]
    choice = [settings["precision"], *settings["rewrites"], *["CUDA graph"] * settings["cuda_graph"]]
    return [
        recipe.name,
        cold["build_seconds"],
        again["build_seconds"],
        "yes" if cold["engine"] == again["engine"] else "no",
        bundled.get("error", "verified"),
        *(f"{report[which]['latency_ms']['median']:.3f}" for which in ("baseline", "best")),
        f"{report['speedup']:.2f}x",
        ", ".join(choice + [f"{layers} in FP32" for layers in settings["fp32_layers"]]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipes", nargs="+", metavar="RECIPE")
    parser.add_argument("--runner", default="local")
    parser.add_argument("--fallback-builds", type=int, default=6)
    parser.add_argument("--seconds", type=float, default=2)
    options = parser.parse_args()
    print(f"| {' | '.join(HEADINGS)} |\n{'|---' * len(HEADINGS)}|")
    for word in options.recipes:
        with tempfile.TemporaryDirectory(prefix="enginesmith-") as scratch:
            try:
                row = measure(word, Path(scratch), options)
            except EnginesmithError as error:
                sys.exit(f"{word}: {error}")
        print(f"| {' | '.join(map(str, row))} |", flush=True)


if __name__ == "__main__":
    main()
