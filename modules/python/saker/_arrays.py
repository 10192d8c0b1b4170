"""How each library's arrays reach Saker through DLPack, and how results return to that library."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

# An array of NumPy, PyTorch, CuPy or JAX, or anything else that has `__dlpack__`.
Array = Any

_ON_GPU = (2, 13)  # DLPack's kDLCUDA and kDLCUDAManaged
_LEGACY_STREAM = 1  # in DLPack's numbering
_FLOAT32 = np.dtype(np.float32)


class Library:
    """Any producer of DLPack. It orders its work before the default stream's, which runs follow."""

    has_streams = False  # later work on a result comes in the order of `stream`
    exchange: Any = None  # DLPack's table of C functions, which takes what `readable` gives

    def readable(self, array: Array) -> Array:
        return array

    def export(self, array: Array) -> Any:
        return self.export_to_default_stream(array)

    def export_to_default_stream(self, array: Array) -> Any:
        on_gpu = array.__dlpack_device__()[0] in _ON_GPU
        return array.__dlpack__(stream=_LEGACY_STREAM) if on_gpu else array.__dlpack__()

    def stream(self, array: Array) -> int | None:
        """Where work on the array is queued now: None on the host, and 0 for the default stream."""
        return 0 if array.__dlpack_device__()[0] in _ON_GPU else None

    def adopt(self, result: Any) -> Array:
        return result

    def is_writable(self, array: Array) -> bool:
        """Whether `export` gives the array's own memory, and that may be written."""
        return True


class _Numpy(Library):
    def export(self, array: Array) -> Any:
        if type(array) is np.ndarray and array.dtype is _FLOAT32 and array.flags.aligned:
            return array  # the usual case, for which the rest would add a microsecond
        if type(array) is not np.ndarray and np.ma.is_masked(array):
            raise TypeError("a masked array has holes: give its filled() instead")
        array = np.asarray(array)
        dtype = array.dtype
        if dtype.kind in "fiub" and dtype.itemsize <= 8:
            is_plain = dtype.isnative and array.flags.aligned
            return array if is_plain else array.astype(dtype.newbyteorder("="))
        if dtype.name == "bfloat16":
            return array.astype(np.float32)
        raise TypeError(f"expected an array of bools, integers or floats, found one of {dtype}")

    export_to_default_stream = export

    def stream(self, array: Array) -> None:
        return None

    def adopt(self, result: Any) -> Array:
        return np.asarray(result)

    def is_writable(self, array: Array) -> bool:
        return array.flags.writeable and self.export(array).ctypes.data == array.ctypes.data


class _Torch(Library):
    """Tensor.__dlpack__, from_dlpack and current_stream are written in Python, and cost several
    times what the functions under them do."""

    has_streams = True

    def __init__(self) -> None:
        self._torch = sys.modules["torch"]
        self._to_dlpack = self._torch.utils.dlpack.to_dlpack
        self._from_dlpack = self._torch._C._from_dlpack
        self._current_stream = getattr(self._torch._C, "_cuda_getCurrentRawStream", None)
        self.exchange = getattr(self._torch.Tensor, "__dlpack_c_exchange_api__", None)

    def readable(self, array: Array) -> Array:
        if not array.untyped_storage().nbytes() and array.numel():  # as FSDP leaves parameters
            raise ValueError("the tensor's storage has been freed")
        return array.resolve_neg() if array.is_neg() else array

    def export(self, array: Array) -> Any:
        return self._to_dlpack(self.readable(array))

    def export_to_default_stream(self, array: Array) -> Any:
        exported, cuda = self.export(array), self._torch.cuda
        if self.stream(array):
            cuda.default_stream(array.device).wait_stream(cuda.current_stream(array.device))
        return exported

    def stream(self, array: Array) -> int | None:
        if not array.is_cuda or self._current_stream is None:
            return None
        return self._current_stream(array.get_device())

    def adopt(self, result: Any) -> Array:
        return self._from_dlpack(result.__dlpack__())

    def is_writable(self, array: Array) -> bool:
        return not array.is_neg()


class _Cupy(Library):
    has_streams = True

    def __init__(self) -> None:
        self._cupy = sys.modules["cupy"]

    def _forwards(self, array: Array) -> Array:
        return array.copy() if min(array.strides, default=0) < 0 else array

    def export(self, array: Array) -> Any:
        return self._forwards(array).__dlpack__(stream=self.stream(array) or _LEGACY_STREAM)

    def export_to_default_stream(self, array: Array) -> Any:
        return super().export_to_default_stream(self._forwards(array))

    def stream(self, array: Array) -> int:
        return self._cupy.cuda.get_current_stream(array.device.id).ptr

    def adopt(self, result: Any) -> Array:
        return self._cupy.from_dlpack(result)

    def is_writable(self, array: Array) -> bool:
        return min(array.strides, default=0) >= 0


class _Jax(Library):
    def adopt(self, result: Any) -> Array:
        return sys.modules["jax"].dlpack.from_dlpack(result)

    def is_writable(self, array: Array) -> bool:
        return False


NUMPY = _Numpy()
_BY_MODULE: dict[str, Callable[[], Library]] = {
    "numpy": lambda: NUMPY,
    "torch": _Torch,
    "cupy": _Cupy,
    "jax": _Jax,
    "jaxlib": _Jax,
}


@functools.lru_cache(maxsize=64)
def library_of_type(kind: type) -> Library | None:
    if not hasattr(kind, "__dlpack__") and not issubclass(kind, np.generic):
        return None
    modules = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((_BY_MODULE[name] for name in modules if name in _BY_MODULE), Library)()


def is_array(value: Any) -> bool:
    return library_of_type(value.__class__) is not None


def library_of(array: Array) -> Library:
    library = library_of_type(array.__class__)
    if library is None:
        raise TypeError(f"expected a NumPy array or a DLPack tensor, found {type(array).__name__}")
    return library


def export_all(arrays: list[Array | None]) -> tuple[list[Any], Library, int]:
    """The arrays' DLPack forms, the library that gets the results, and the stream to follow.

    The first array on the GPU decides, or else the first of all.
    """
    exported: list[Any] = []
    chosen, stream = None, None
    for array in arrays:
        if array is None:
            exported.append(None)
            continue
        library = library_of(array)
        own = library.stream(array)
        if stream is None and (chosen is None or own is not None):
            chosen, stream = library, own
        follows = own is None or own == stream
        exported.append(
            library.export(array) if follows else library.export_to_default_stream(array)
        )
    return exported, chosen or NUMPY, stream or 0
