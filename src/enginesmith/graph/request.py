"""What a user asks of a conversion."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    pass


class Request(NamedTuple):
    outputs: Sequence[str] = ()  # none: every result that nothing else uses
    inputs: Mapping[str, Sequence[int]] = {}  # sizes without the batch, in the graph's own layout
    surgery: Sequence[dict[str, Any]] = ()  # a recipe's steps; none: a known family gets its preset
    plugins: Sequence[dict[str, Any]] = ()  # a recipe's own plugins
    companion: Path | None = None  # an SSD's pipeline.config, or a caffemodel
    tensorrt: str | None = None  # the target's release, where it is known
    caffe: Mapping[str, Any] | None = None  # a recipe's `source.caffe`: it marks a prototxt, whatever its name
    shapes_only: bool = False  # a Caffe model may lack its weights
    flags: Mapping[str, bool | float] = {}  # values for a TensorFlow graph's own switches
