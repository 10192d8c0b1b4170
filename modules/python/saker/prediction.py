"""What a Predictor finds in an image, as plain data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from saker import _core
from saker._images import Image, bgr_on_host


@dataclass(eq=False)
class Mask:
    """Some pixels of an image, at a bit each."""

    image_size: tuple[int, int]  # width and height
    area: tuple[int, int, int, int]  # x, y, width and height of the part that holds them all
    bits: NDArray[np.uint8]  # a row for each of the area's, with the lowest bit first

    def to_array(self) -> NDArray[np.bool_]:
        """[height, width] of the image."""
        x, y, width, height = self.area
        whole = np.zeros(self.image_size[::-1], bool)
        whole[y : y + height, x : x + width] = np.unpackbits(self.bits, 1, width, "little")
        return whole

    def outline(self) -> NDArray[np.int32]:
        """Rows of x and y: one polygon through the pixels at its edge."""
        return np.array(_core.outline(self.area, self.bits), np.int32).reshape(-1, 2)


@dataclass
class Object:
    """Coordinates are in the image's pixels."""

    class_id: int
    name: str  # empty where the class has none
    score: float
    box: tuple[float, float, float, float]  # x1, y1, x2 and y2
    points: list[tuple[float, float, float]]  # of a pose: x, y and score
    corners: list[tuple[float, float]]  # of an oriented box
    mask: Mask | None


@dataclass(eq=False)
class Prediction:
    image_size: tuple[int, int]  # width and height
    objects: list[Object]  # the best first; a classifier has its five best classes
    probabilities: NDArray[np.float32] | None  # of a classifier, for each class
    class_map: NDArray[np.int32] | None  # of semantic segmentation, for each pixel
    depth: NDArray[np.float32] | None  # for each pixel, in the model's own unit

    @property
    def boxes(self) -> NDArray[np.float32]:
        """A row of x1, y1, x2 and y2 for each object."""
        return np.array([each.box for each in self.objects], np.float32).reshape(-1, 4)

    @property
    def scores(self) -> NDArray[np.float32]:
        return np.array([each.score for each in self.objects], np.float32)

    @property
    def class_ids(self) -> NDArray[np.int32]:
        return np.array([each.class_id for each in self.objects], np.int32)

    def draw(self, image: Image) -> NDArray[np.uint8]:
        """A copy of its image in BGR, with the objects drawn in. An array must be BGR too."""
        return _core.draw(self._fields(), bgr_on_host(image))

    def to_json(self, image: str = "", *, run_lengths: bool = False) -> str:
        """As an entry of `saker predict --json`, for an image of that name."""
        return _core.to_json(self._fields(), image, run_lengths)

    def _fields(self) -> Any:
        objects = [
            (o.class_id, o.name, o.score, o.box, o.points, o.corners)
            + (o.mask and (o.mask.area, o.mask.bits),)
            for o in self.objects
        ]
        return self.image_size, objects, self.probabilities, self.class_map, self.depth


def prediction_of(fields: Any) -> Prediction:
    size, found, probabilities, class_map, depth = fields
    objects = [
        Object(class_id, name, score, box, points, corners, mask and Mask(size, *mask))
        for class_id, name, score, box, points, corners, mask in found
    ]
    if probabilities is not None:
        probabilities = probabilities.ravel()
    return Prediction(size, objects, probabilities, class_map, depth)
