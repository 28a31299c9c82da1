"""Holds a pipeline.config against the graph. The graph decides, since it is what TensorFlow runs."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from enginesmith.base import files
from enginesmith.base.errors import UsageError
from enginesmith.detectors.ssd.model import Image, Scores, Suppression
from enginesmith.formats import wire

MAX_BYTES = 1 << 20
REMEDY = "Name the pipeline.config that was exported with the graph, or none."

# Only what is compared. Numbers are lists so that one that is left out can be told from a zero.
SCHEMA = {
    "Pipeline": "model 1 Model",
    "Model": "ssd 1 Ssd",
    "Ssd": "num_classes 1 int32*, image_resizer 2 Resizer, post_processing 3 PostProcessing",
    "Resizer": "fixed_shape_resizer 1 Size",
    "Size": "height 1 int32*, width 2 int32*",
    "PostProcessing": "batch_non_max_suppression 1 Suppression",
    "Suppression": "score_threshold 1 float*, iou_threshold 2 float*, max_detections_per_class 3 int32*, "
    "max_total_detections 4 int32*",
}


def compare(path: Path, image: Image, scores: Scores, suppression: Suppression) -> list[str]:
    """Refuse the config of another model. Return a note for each setting that the graph has otherwise."""
    ssd = _read(path)
    structure = [
        *_differences(ssd, num_classes=scores.classes - scores.background),
        *_differences(ssd.image_resizer.fixed_shape_resizer, height=image.size[0], width=image.size[1]),
    ]
    if structure:
        raise UsageError(f"{path} belongs to another model: {'; '.join(structure)}. {REMEDY}")
    others = _differences(
        ssd.post_processing.batch_non_max_suppression,
        score_threshold=suppression.score_threshold,
        iou_threshold=suppression.iou_threshold,
        max_detections_per_class=suppression.per_class,
        max_total_detections=suppression.total,
    )
    return [f"{difference}, whose value is used. A `set` step in a recipe changes it." for difference in others]


def _read(path: Path) -> Any:
    if len(files.map_file(path)) > MAX_BYTES:
        raise UsageError(f"{path} is too large to be a pipeline.config. {REMEDY}")
    pipeline = wire.messages("object_detection", SCHEMA)["Pipeline"]()
    try:
        text_format.Merge(files.read_text(path), pipeline, allow_unknown_field=True, allow_unknown_extension=True)
    except text_format.ParseError as error:
        place = f"{path}:{error.GetLine()}" if error.GetLine() else path
        raise UsageError(f"{place}: this is not protobuf's text format, or it is cut short. {REMEDY}") from None
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply to be a pipeline.config. {REMEDY}") from None
    if not pipeline.model.HasField("ssd"):
        raise UsageError(f"{path} does not describe an SSD, which the graph is. {REMEDY}")
    return pipeline.model.ssd


def _differences(message: Any, **actual: float) -> Iterator[str]:
    for key, value in actual.items():
        for given in getattr(message, key)[-1:]:
            if not math.isclose(given, value, rel_tol=1e-5):
                yield f"{key} is {given:g} in the config but {value:g} in the graph"
