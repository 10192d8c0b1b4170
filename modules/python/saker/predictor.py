"""From photos and video frames to classes, boxes, masks, poses and depth, in one call."""

import os
from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypedDict, Unpack, cast

from saker import _core
from saker._arrays import is_array
from saker._images import BYTES, ChannelOrder, Image, native_image
from saker.engine import Engine, Options, StrPath, refuse_unknown
from saker.prediction import Prediction, prediction_of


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
        is_one = isinstance(given, (str, *BYTES)) or not isinstance(given, Iterable)
        if is_one or (is_array(given) and len(given.shape) != 4):
            given = [given]
        native = [native_image(image, order) for image in given]
        return [prediction_of(fields) for fields in self._native.predict(native, score, iou)]

    def __getstate__(self) -> tuple[Engine, dict[str, Any]]:
        # The copy of the engine has no file, beside which to look.
        return self.engine, self._options | {"config_folder": self._native.config_folder()}

    def __setstate__(self, state: tuple[Engine, dict[str, Any]]) -> None:
        self.engine, self._options = state
        self._native = _core.Predictor(self.engine._native, **self._options)
