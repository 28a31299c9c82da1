"""Mask R-CNN's anchors."""

from typing import Any

import numpy as np

from enginesmith.catalogue import rcnn


def anchors(height: int, width: int) -> Any:
    """Mask R-CNN's usual anchors, which are also those of ProposalLayer_TRT."""
    levels, roots = [], np.sqrt(rcnn.ANCHOR_RATIOS)
    for size, stride in zip(rcnn.ANCHOR_SIZES, rcnn.ANCHOR_STRIDES, strict=True):
        centres = np.mgrid[0:height:stride, 0:width:stride].reshape(2, -1).T[:, None]
        halves = np.stack([size / roots, size * roots], -1) / 2
        levels.append(np.concatenate([centres - halves, centres + halves - 1], -1).reshape(-1, 4))
    return np.concatenate(levels) / np.array([height - 1, width - 1] * 2)
