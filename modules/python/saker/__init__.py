"""Runs vision networks on NVIDIA GPUs and on the CPU."""

from saker import _core, _cuda, _reporting, dnn
from saker._core import set_num_threads
from saker._core.dnn import FaceDetectorYN, FaceRecognizerSF
from saker._reporting import Error, set_progress
from saker.engine import Engine, ExecutionContext, Options
from saker.records import CalibrationReport, Plan, Port, ProfileRow
from saker.session import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
)

__all__ = [
    "CalibrationReport",
    "Engine",
    "Error",
    "ExecutionContext",
    "ExecutionMode",
    "FaceDetectorYN",
    "FaceRecognizerSF",
    "GraphOptimizationLevel",
    "InferenceSession",
    "Options",
    "Plan",
    "Port",
    "ProfileRow",
    "RunOptions",
    "SessionOptions",
    "dnn",
    "get_available_providers",
    "get_device",
    "set_num_threads",
    "set_progress",
]
__version__ = _core.VERSION

_core.set_hooks(Error, _reporting.log, _reporting.show_progress)
_cuda.load_libraries()
