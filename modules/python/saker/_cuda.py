"""Finds CUDA's libraries in NVIDIA's wheels."""

import ctypes
import logging
import os
import sys
from pathlib import Path

from saker._core import CUDA_MAJOR

# Each comes after those that it needs.
_NAMES = [
    f"libcudart.so.{CUDA_MAJOR}",
    f"libnvrtc.so.{CUDA_MAJOR}",
    f"libcublasLt.so.{CUDA_MAJOR}",
    "libcudnn.so.9",
]


def find_libraries() -> list[Path]:
    """The files that PyTorch would load too. Those that no wheel has come from the system."""

    def find(name: str) -> Path | None:
        files = (file for folder in sys.path for file in Path(folder).glob(f"nvidia/*/lib/{name}"))
        return next((file.absolute() for file in files), None)

    # Without this version's runtime, a wheel of cuDNN is for another version of CUDA.
    return [file for file in map(find, _NAMES) if file] if find(_NAMES[0]) else []


def _is_loaded(name: str) -> bool:
    try:
        ctypes.CDLL(name, os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


def load_libraries() -> None:
    """Has the backend find them by their names later. This does not start CUDA."""
    for file in find_libraries():
        try:
            if not _is_loaded(file.name):
                ctypes.CDLL(str(file))
        except OSError as error:  # the CPU does without it
            logging.getLogger("saker").warning("a library of CUDA's does not load: %s", error)
