"""The names, keywords and return types of `cv2.dnn`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from saker._core.dnn import *  # noqa: F403
from saker._core.dnn import _suppress

SOFT_NMSMETHOD_SOFTNMS_LINEAR = SoftNMSMethod_SOFTNMS_LINEAR = 1
SOFT_NMSMETHOD_SOFTNMS_GAUSSIAN = SoftNMSMethod_SOFTNMS_GAUSSIAN = 2


def _boxes(boxes: ArrayLike) -> NDArray[np.float64]:
    array = np.ascontiguousarray(boxes, np.float64)
    if array.size > 0 and (array.ndim != 2 or array.shape[1] != 4):
        raise ValueError(f"expected rows of x, y, width and height, found the shape {array.shape}")
    return array.reshape(-1, 4)


def NMSBoxes(
    bboxes: ArrayLike,
    scores: ArrayLike,
    score_threshold: float,
    nms_threshold: float,
    eta: float = 1.0,
    top_k: int = 0,
) -> Sequence[int]:
    """The indices of the boxes that are kept, the best first."""
    numbers = np.asarray(scores, np.float32).ravel()
    return _suppress(_boxes(bboxes), numbers, None, score_threshold, nms_threshold, eta, top_k)


def NMSBoxesBatched(
    bboxes: ArrayLike,
    scores: ArrayLike,
    class_ids: ArrayLike,
    score_threshold: float,
    nms_threshold: float,
    eta: float = 1.0,
    top_k: int = 0,
) -> Sequence[int]:
    """As NMSBoxes, but a box drops only boxes of its own class."""
    numbers = np.asarray(scores, np.float32).ravel()
    classes = np.asarray(class_ids, np.int32).ravel()
    return _suppress(_boxes(bboxes), numbers, classes, score_threshold, nms_threshold, eta, top_k)
