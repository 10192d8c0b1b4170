"""Runs vision networks on NVIDIA GPUs and on the CPU."""

from saker import _core, _cuda, _reporting, dnn
from saker._core import decode_image, read_class_names, read_image, set_num_threads, write_image
from saker._core.dnn import FaceDetectorYN, FaceRecognizerSF
from saker._images import Nv12
from saker._reporting import Error, set_progress
from saker.engine import Engine, ExecutionContext, Options
from saker.prediction import Mask, Object, Prediction
from saker.predictor import Predictor, PredictorOptions
from saker.records import CalibrationReport, Plan, Port, ProfileRow
from saker.session import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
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
    "Mask",
    "Nv12",
    "Object",
    "Options",
    "Plan",
    "Port",
    "Prediction",
    "Predictor",
    "PredictorOptions",
    "ProfileRow",
    "RunOptions",
    "SessionOptions",
    "decode_image",
    "dnn",
    "get_available_providers",
    "get_device",
    "read_class_names",
    "read_image",
    "set_default_logger_severity",
    "set_num_threads",
    "set_progress",
    "write_image",
]
__version__ = _core.VERSION

_core.set_hooks(Error, _reporting.log, _reporting.show_progress)
_cuda.load_libraries()
