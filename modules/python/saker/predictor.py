"""From photos and video frames to classes, boxes, masks, poses and depth, in one call."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, Unpack, cast

import numpy as np

from saker import _core
from saker._arrays import Array, is_array, library_of
from saker.engine import Engine, Options, StrPath, refuse_unknown
from saker.prediction import Prediction, prediction_of

ChannelOrder = Literal["bgr", "rgb"]
_BYTES = (bytes, bytearray, memoryview)


@dataclass(frozen=True)
class Nv12:
    """A decoder's surface. With no `chroma`, `luma` has both: [height * 3 / 2, width]."""

    luma: Array
    chroma: Array | None = None
    color_space: Literal["by-size", "bt601", "bt709", "bt601-full-range", "bt709-full-range"] = (
        "by-size"
    )


# A file, its bytes, or an array of [height, width] or [height, width, channels] on either device.
Image = StrPath | bytes | Nv12 | Array


class _OwnOptions(TypedDict, total=False):
    task: Literal["classify", "detect", "segment", "pose", "obb", "semantic", "depth"]
    family: str
    default_family: str
    outputs: Sequence[str]
    class_names: Sequence[str] | StrPath  # or their file, "coco", "coco-91" or "voc"
    size: tuple[int, int]  # width and height
    fit: Literal["stretch", "letterbox", "letterbox-top-left", "crop", "cover"]
    interpolation: Literal["linear", "antialiased-linear", "antialiased-cubic"]
    channel_order: ChannelOrder  # that the network takes
    mean: float | Sequence[float]
    scale: float | Sequence[float]
    score: float
    iou: float
    suppress_across_classes: bool
    max_objects: int
    max_batch: int
    config_folder: StrPath


class PredictorOptions(_OwnOptions, Options, total=False):
    """A predictor's keywords, as in `saker/predictor.hpp`, and those of its engine."""


def _export(array: Array) -> Any:
    return library_of(array).export_to_default_stream(array)


def _pixels_of(picture: Any) -> Any:
    """Of Pillow's image, whose own conversion clips the deep modes at 255."""
    if picture.mode.startswith("I;16"):
        return np.asarray(picture).astype(np.uint16)  # in the machine's byte order
    return np.asarray(picture if picture.mode in ("I", "F") else picture.convert("RGB"))


def _native_image(image: Image, order: ChannelOrder) -> tuple[Any, Any, str]:
    if isinstance(image, (str, os.PathLike)):
        return _core.read_image(image), None, "bgr"
    if isinstance(image, _BYTES):
        return _core.decode_image(bytes(image)), None, "bgr"
    if isinstance(image, Nv12):
        chroma = None if image.chroma is None else _export(image.chroma)
        return _export(image.luma), chroma, image.color_space
    if not is_array(image) and hasattr(image, "getexif"):
        return _pixels_of(image), None, "rgb"
    return _export(image), None, order


class Predictor:
    """A model with its preprocessing and decoding, which run on the engine's device.

    What the options leave out comes from the model's metadata, the JSON files beside it or its
    family. It never changes, and any thread may use it.
    """

    def __init__(self, model: StrPath | Engine, **options: Unpack[PredictorOptions]) -> None:
        refuse_unknown(options, PredictorOptions)
        own: dict[str, Any] = dict(options)
        of_engine = cast(
            Options, {key: own.pop(key) for key in options.keys() & Options.__annotations__}
        )
        if not isinstance(model, Engine):
            self.engine = Engine(model, **of_engine)
        else:
            self.engine = model.with_options(**of_engine) if of_engine else model
        if isinstance(own.get("class_names"), (str, os.PathLike)):
            own["class_names"] = _core.read_class_names(own["class_names"])
        self._native = _core.Predictor(self.engine._native, **own)
        self._options = own

    @property
    def task(self) -> str:
        return self._native.task()

    @property
    def class_names(self) -> list[str]:
        return self._native.class_names()

    def __call__(
        self,
        images: Iterable[Image] | Image,
        *,
        order: ChannelOrder = "bgr",
        score: float | None = None,
        iou: float | None = None,
    ) -> list[Prediction]:
        """A prediction for each image, whatever their sizes and wherever they lie.

        `order` is that of the arrays' channels. An array of four axes is a batch.
        """
        if order not in ("bgr", "rgb"):
            raise ValueError(f"order must be bgr or rgb; found {order!r}")
        given: Any = images
        is_one = isinstance(given, (str, *_BYTES)) or not isinstance(given, Iterable)
        if is_one or (is_array(given) and len(given.shape) != 4):
            given = [given]
        native = [_native_image(image, order) for image in given]
        return [prediction_of(fields) for fields in self._native.predict(native, score, iou)]

    def __getstate__(self) -> tuple[Engine, dict[str, Any]]:
        # The copy of the engine has no file, beside which to look.
        return self.engine, self._options | {"config_folder": self._native.config_folder()}

    def __setstate__(self, state: tuple[Engine, dict[str, Any]]) -> None:
        self.engine, self._options = state
        self._native = _core.Predictor(self.engine._native, **self._options)
