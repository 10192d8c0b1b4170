"""The calls of ONNX Runtime's that applications use."""

import enum
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np
from numpy.typing import DTypeLike, NDArray

from saker import _core, dnn
from saker._arrays import Array, is_array, library_of
from saker._reporting import Error, logger
from saker.engine import Engine, ExecutionContext, Options, StrPath
from saker.records import Port

Provider = str | tuple[str, Mapping[str, Any]]

_CPU = "CPUExecutionProvider"
_CUDA = "CUDAExecutionProvider"
_TENSORRT = "TensorrtExecutionProvider"
_SEVERITIES = (logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL)
_ONNX_TYPES = {"float32": "float", "float64": "double"}


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class SessionOptions:
    """Takes any attribute. None has an effect, as they steer ONNX Runtime's own workings."""

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Has no effect."""


class RunOptions:
    """Takes any attribute, and none has an effect."""


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str]  # "?" for an open size, whatever the file calls it


@dataclass(frozen=True)
class ModelMetadata:
    """Saker keeps only `custom_metadata_map`."""

    custom_metadata_map: dict[str, str] = field(default_factory=dict)
    description: str = ""
    domain: str = ""
    graph_description: str = ""
    graph_name: str = ""
    producer_name: str = ""
    version: int = 0


def get_available_providers() -> list[str]:
    has_gpu = len(dnn.getAvailableTargets(dnn.DNN_BACKEND_CUDA)) > 0
    return [_CUDA, _CPU] if has_gpu else [_CPU]


def get_device() -> str:
    return "GPU" if _CUDA in get_available_providers() else "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Sets the level of the logger `saker`: 0 verbose, 1 info, 2 warning, 3 error and 4 fatal."""
    if severity not in range(len(_SEVERITIES)):
        raise ValueError(f"severity must be from 0 to 4; found {severity!r}")
    logger.setLevel(_SEVERITIES[severity])


def _options_for(providers: Sequence[Provider], settings: Sequence[Mapping[str, Any]]) -> Options:
    """Those of the first provider that Saker can stand in for."""
    for index, provider in enumerate(providers):
        if isinstance(provider, str):
            provider = provider, settings[index] if index < len(settings) else {}
        name, given = provider
        if name == _CPU:
            return {"device": "cpu"}
        if name in (_CUDA, _TENSORRT) and _CUDA in get_available_providers():
            options: Options = {"device": f"cuda:{int(given.get('device_id') or 0)}"}
            if str(given.get("trt_fp16_enable")).lower() in ("1", "true"):
                options["precision"] = "fp16"
            return options
        logger.warning("%s is not available; `saker doctor` says what is", name)
    return {}


def _node_arg(port: Port) -> NodeArg:
    shape: list[int | str] = ["?" if size < 0 else size for size in port.shape]
    return NodeArg(port.name, f"tensor({_ONNX_TYPES.get(port.dtype, port.dtype)})", shape)


class IOBinding:
    """Inputs and outputs that lie where the caller has them."""

    def __init__(self, session: "InferenceSession") -> None:
        self._context = ExecutionContext(session.engine)
        self._inputs: dict[str, Array] = {}
        self._outputs: dict[str, Array | None] = {}
        self._results: list[Array] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        dtype = np.dtype(element_type).name
        self._inputs[name] = _core.array_at(buffer_ptr, dtype, shape, device_type, device_id or 0)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        self._outputs[name] = None
        if buffer_ptr is None:
            return
        if element_type is None or shape is None:
            raise ValueError("an output with a buffer_ptr needs its element_type and shape")
        dtype = np.dtype(element_type).name
        self._outputs[name] = _core.array_at(buffer_ptr, dtype, shape, device_type, device_id or 0)

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [np.asarray(_core.to_host(library_of(r).export(r))) for r in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """Has no effect: a run follows the default streams."""

    def synchronize_outputs(self) -> None:
        """Has no effect: a run waits."""

    def _run(self) -> None:
        if not self._outputs:
            raise Error("no output is bound")
        names, arrays = list(self._outputs), list(self._outputs.values())
        self._results = self._context.run(self._inputs, names, out=arrays)


class InferenceSession:
    """As onnxruntime.InferenceSession, for any model that Saker reads.

    With no `providers` it takes a GPU if there is one. The engine's `options` overrule them.
    """

    def __init__(
        self,
        path_or_bytes: StrPath | bytes,
        sess_options: object = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        enable_fallback: object = None,
        disabled_optimizers: object = None,
        **options: Unpack[Options],
    ) -> None:
        options = _options_for(providers or (), provider_options or ()) | options
        if isinstance(path_or_bytes, bytes):
            self.engine = Engine.from_bytes("onnx", path_or_bytes, **options)
        else:
            self.engine = Engine(path_or_bytes, **options)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
    ) -> list[Any]:
        if not isinstance(input_feed, Mapping):
            raise TypeError(
                f"expected a dict of inputs by name, found a {type(input_feed).__name__}"
            )
        feed = dict(input_feed)
        for port in self.engine.inputs:
            if port.name in feed and not is_array(feed[port.name]):  # such as nested lists
                feed[port.name] = np.asarray(feed[port.name], port.dtype)
        return self.engine.run(feed, output_names)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: object = None) -> None:
        iobinding._run()

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self.engine.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self.engine.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(self.engine.metadata)

    def get_providers(self) -> list[str]:
        return [_CUDA, _CPU] if self.engine.device == "cuda" else [_CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        on_gpu = {"device_id": str(self.engine.device_index)}
        return {name: on_gpu if name == _CUDA else {} for name in self.get_providers()}

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        options: Options = {"device": None}
        options |= _options_for(providers or (), provider_options or ())
        self.engine = self.engine.with_options(**options)
