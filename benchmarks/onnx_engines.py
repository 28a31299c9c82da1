"""For each recipe, on one GPU: the engine from ONNX beside the one from UFF. Prints Markdown.

    python benchmarks/onnx_engines.py digits ssd_mobilenet_v1_coco=ssd.pb mask-rcnn=weights.h5

RECIPE=FILE takes other weights. Each engine is checked against the original model before it is timed, and starts from
the timing cache of the one before. The target needs TensorRT 8.5 or 8.6, which read both formats and suppress boxes
natively.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import measuring

from enginesmith.base.errors import EnginesmithError
from enginesmith.contract.settings import TIMING_CACHE
from enginesmith.engines import stage
from enginesmith.engines.target_build import TargetBuild
from enginesmith.pipeline.build import Build

# The format, and whether ONNX keeps to the plugins' limits, so that it does the same work as the UFF.
ROUTES = {"UFF": ("uff", True), "ONNX": ("onnx", True), "ONNX, the model's own settings": ("onnx", False)}


def measure(word: str, route: tuple[str, bool], timings: Path | None, options: argparse.Namespace) -> dict[str, Any]:
    name, _, weights = word.partition("=")
    build = Build(name, Path(weights) if weights else None, options.runner)
    build.recipe.settings["engine"] |= {"format": route[0], "precision": options.precision}
    build.recipe.settings["onnx"] = {"plugin_limits": route[1]}

    def work(target: TargetBuild) -> dict[str, Any]:
        entry = target.plan(target.choices, timings)
        return {
            "timings": entry.folder / TIMING_CACHE,
            "verification": target.verify(entry, target.choices),
            "gpu_ms": target.measure(entry, target.choices, options.seconds)["plain"]["gpu_ms"],
        }

    rows = stage.on_each(build.engine_model(), options.target, work, lambda target: [target.choices])
    stage.raise_failures(rows)
    return rows[0]


def agreement(verification: dict[str, Any]) -> str:
    counts = (
        "{matched} of {expected}".format(**found) for found in verification["outputs"].values() if "matched" in found
    )
    return verification["problem"] or next(counts, "yes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipes", nargs="+", metavar="RECIPE")
    parser.add_argument("--target", nargs=1, default=[])
    parser.add_argument("--runner", default="local")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--seconds", type=float, default=2)
    options = parser.parse_args()
    measuring.header("Recipe", "Route", "Agrees with the model", "GPU, ms", "Beside UFF")
    for word in options.recipes:
        timings, baseline = None, 0.0
        for name, route in ROUTES.items():
            try:
                row = measure(word, route, timings, options)
            except EnginesmithError as error:
                sys.exit(f"{word}: {error}")
            time, timings = row["gpu_ms"], row["timings"]
            baseline = baseline or time
            measuring.row(word, name, agreement(row["verification"]), f"{time:.3f}", f"{time / baseline - 1:+.0%}")


if __name__ == "__main__":
    main()
