"""The forms that an image may be given in."""

import os
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from saker import _core
from saker._arrays import Array, is_array, library_of
from saker.engine import StrPath

ChannelOrder = Literal["bgr", "rgb"]
BYTES = (bytes, bytearray, memoryview)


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


def _export(array: Array) -> Any:
    return library_of(array).export_to_default_stream(array)


def _pixels_of(picture: Any) -> Any:
    """Of Pillow's image, whose own conversion clips the deep modes at 255."""
    if picture.mode.startswith("I;16"):
        return np.asarray(picture).astype(np.uint16)  # in the machine's byte order
    return np.asarray(picture if picture.mode in ("I", "F") else picture.convert("RGB"))


def native_image(image: Image, order: ChannelOrder) -> tuple[Any, Any, str]:
    if isinstance(image, (str, os.PathLike)):
        return _core.read_image(image), None, "bgr"
    if isinstance(image, BYTES):
        return _core.decode_image(bytes(image)), None, "bgr"
    if isinstance(image, Nv12):
        chroma = None if image.chroma is None else _export(image.chroma)
        return _export(image.luma), chroma, image.color_space
    if not is_array(image) and hasattr(image, "getexif"):
        return _pixels_of(image), None, "rgb"
    return _export(image), None, order


def bgr_on_host(image: Image) -> NDArray[Any]:
    if isinstance(image, Nv12):
        raise TypeError("expected a file or an image in BGR, found an NV12 surface")
    exported, _, order = native_image(image, "bgr")
    pixels = np.asarray(_core.to_host(exported))
    return pixels[..., ::-1] if order == "rgb" and pixels.ndim == 3 else pixels
