"""The engine: a model that any thread can run, and the contexts that it runs in."""

import os
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self, TypedDict, Unpack

import numpy as np
from numpy.typing import DTypeLike, NDArray

from saker import _core
from saker._arrays import NUMPY, Array, export_all, is_array, library_of, library_of_type
from saker.records import (
    CacheStats,
    CalibrationReport,
    DeviceInfo,
    LayerError,
    Plan,
    PlanStep,
    Port,
    ProfileRow,
)

StrPath = str | os.PathLike[str]
Shape = Sequence[int]
# One array; one for each input in declared order; or some by name.
Inputs = Array | Sequence[Array | None] | Mapping[str, Array]


class Options(TypedDict, total=False):
    """An engine's keywords, as in `saker/options.hpp`."""

    device: str | None  # "cpu", "cuda" or "cuda:1"; by default a GPU if there is one
    # An engine file's, else fp32.
    precision: Literal["fp32", "tf32", "fp16", "bf16", "int8", "fp8"] | None
    shape_ranges: Mapping[str, tuple[Shape, Shape, Shape]]  # by input: min, optimal and max
    layer_precisions: Mapping[str, Literal["automatic", "int8", "float"]]
    fusion: bool
    winograd: bool
    allow_fallback: bool
    layers_on_cpu: Sequence[str]
    min_segment_size: int
    cache_dir: StrPath | None
    plan_cache_bytes: int
    plan_cache_size: int
    workspace_limit: int


def refuse_unknown(options: Mapping[str, object], kind: type) -> None:
    if unknown := options.keys() - kind.__annotations__.keys():
        known = ", ".join(kind.__annotations__)
        raise TypeError(f"there is no option {min(unknown)!r}; the options are {known}")


def _native_options(options: Options) -> _core.Options:
    refuse_unknown(options, Options)
    given: dict[str, Any] = dict(options)
    if given.get("device") is not None:
        device = given["device"] = str(given["device"])  # a torch.device too
        kind, _, index = device.partition(":")
        if index.isdecimal():
            given.update(device=kind, device_index=int(index))
    return _core.Options(**given)


def _names_of(outputs: str | Sequence[str] | None) -> Sequence[str]:
    if outputs is None:
        return ()
    is_one = isinstance(outputs, str) or is_array(outputs) or not isinstance(outputs, Iterable)
    names: list[Any] = [outputs] if is_one else list(outputs)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(
            f"`outputs` must be a name or a list of names, found {reprlib.repr(outputs)}; "
            "several inputs go in one list, as in run([x, y])"
        )
    return names


def _plan_of(fields: tuple[Any, ...]) -> Plan:
    device, precision, host_bytes, gpu_bytes, graphviz, steps = fields
    return Plan(device, precision, host_bytes, gpu_bytes, graphviz, [PlanStep(*s) for s in steps])


class Engine:
    """A model with its weights and plans. It never changes, and any thread may use it.

    `config` is the second file of a TensorFlow, Darknet or Caffe model. The first run on a GPU
    tunes, which takes seconds; other sizes borrow its choices.
    """

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    calibration: CalibrationReport | None = None  # of an engine from `calibrated`

    def __init__(
        self, model: StrPath, config: StrPath | None = None, **options: Unpack[Options]
    ) -> None:
        if isinstance(model, bytes):
            raise TypeError("expected a path; Engine.from_bytes takes a model's bytes")
        native = _core.Engine.from_files(model, config or "", _native_options(options))
        self._hold(native, options)

    @classmethod
    def from_bytes(
        cls, format: str, model: bytes, config: bytes = b"", **options: Unpack[Options]
    ) -> Self:
        """`format` is "onnx", "tensorflow", "tflite", "darknet", "caffe" or "saker"."""
        native = _core.Engine.from_bytes(
            format, bytes(model), bytes(config), _native_options(options)
        )
        return cls.__new__(cls)._hold(native, options)

    def with_options(self, **options: Unpack[Options]) -> Self:
        """Another engine for the same model, with these options changed."""
        merged = self._options | options
        return self._with(self._native.with_options(_native_options(merged)), merged)

    def _hold(self, native: _core.Engine, options: Options) -> Self:
        self._native = native
        self._options = options
        self.inputs, self.outputs = (
            tuple(Port(name, dtype, tuple(shape)) for name, dtype, shape in ports)
            for ports in (native.inputs(), native.outputs())
        )
        return self

    def _with(self, native: _core.Engine, options: Options) -> Self:
        return self.__new__(type(self))._hold(native, options)

    @property
    def device(self) -> str:
        """Either "cpu" or "cuda"."""
        return self._native.device()

    @property
    def device_index(self) -> int:
        return self._native.device_index()

    @property
    def precision(self) -> str:
        """What it computes in. The CPU has "fp32" in place of "tf32", "fp16" and "bf16"."""
        return self._native.precision()

    @property
    def metadata(self) -> dict[str, str]:
        """The file's own key-value pairs."""
        return self._native.metadata()

    def _in_order(self, inputs: Inputs) -> list[Array | None]:
        if isinstance(inputs, (list, tuple)):
            return list(inputs)
        if hasattr(inputs, "__dlpack__") or not isinstance(inputs, Mapping):
            return [inputs]
        arrays: list[Array | None] = [None] * len(self.inputs)
        for name, array in inputs.items():
            arrays[self._native.input_index(name)] = array
        return arrays

    def run(self, inputs: Inputs, outputs: str | Sequence[str] | None = None) -> list[Array]:
        """Computes the declared outputs, or any of the model's tensors, and waits.

        The run comes after the work on the inputs' current stream. Results are arrays of the
        inputs' library on their device, and no later call writes to them.
        """
        library = library_of_type(inputs.__class__)
        names = () if outputs is None else _names_of(outputs)
        if library is None:
            exported, library, stream = export_all(self._in_order(inputs))
        elif library.exchange is not None:
            return self._native.run_exchanged(library.exchange, library.readable(inputs), names)
        else:  # one array, for which the general way would add a microsecond
            exported, stream = [library.export(inputs)], library.stream(inputs) or 0
        return list(map(library.adopt, self._native.run(exported, names, stream, library is NUMPY)))

    def empty(self, shape: Shape, dtype: DTypeLike = np.float32) -> NDArray[Any]:
        """A NumPy array that is not initialised, and that the engine's GPU copies at full speed."""
        return np.asarray(
            _core.ExecutionContext(self._native).allocate(np.dtype(dtype).name, shape)
        )

    def _ports(self, shapes: Shape | Mapping[str, Shape] | None) -> list[tuple[str, str, Shape]]:
        if shapes is None:
            return []
        if not isinstance(shapes, Mapping):
            shapes = {self.inputs[0].name: shapes}
        index = self._native.input_index
        return [(name, self.inputs[index(name)].dtype, shape) for name, shape in shapes.items()]

    def prepare(
        self,
        shapes: Shape | Mapping[str, Shape] | None = None,
        outputs: str | Sequence[str] | None = None,
    ) -> None:
        """Builds and tunes now the plan for the first input's shape, or for shapes by name.

        An input that is left out counts with its optimal shape, or else its declared one.
        """
        self._native.prepare(self._ports(shapes), _names_of(outputs))

    def plan(
        self,
        shapes: Shape | Mapping[str, Shape] | None = None,
        outputs: str | Sequence[str] | None = None,
        device: str | None = None,
    ) -> Plan:
        """Describes that plan without building it, also for a GPU that is not there."""
        return _plan_of(self._native.plan(self._ports(shapes), _names_of(outputs), device))

    def profile(
        self, inputs: Inputs, outputs: str | Sequence[str] | None = None
    ) -> list[ProfileRow]:
        """Runs with a timer around each step, on the device."""
        exported, _, stream = export_all(self._in_order(inputs))
        rows = self._native.profile(exported, _names_of(outputs), stream)
        return [ProfileRow(*row) for row in rows]

    def device_info(self) -> DeviceInfo:
        return DeviceInfo(*self._native.device_info())

    def cache_stats(self) -> CacheStats:
        return CacheStats(*self._native.cache_stats())

    def calibrated(
        self,
        samples: Iterable[Inputs],
        *,
        method: Literal["mse", "minmax", "percentile", "entropy"] = "mse",
        percentile: float = 99.99,
        per_channel: bool = True,
        measure_layers: bool = False,
        error_budget: float | None = None,
        precision: Literal["int8", "fp8"] = "int8",
    ) -> Self:
        """An engine like this one in INT8 or FP8, whose `calibration` has the report.

        Each sample is what `run` takes, and is read once. The most harmful layers stay in float
        until the relative error is at most `error_budget`.
        """
        exported = (
            [library_of(array).export_to_default_stream(array) for array in self._in_order(sample)]
            for sample in samples
        )
        native, count, set_aside, unlimited, error, layers = self._native.calibrated(
            lambda: next(exported, None),
            method,
            percentile,
            per_channel,
            measure_layers,
            error_budget,
            precision,
        )
        engine = self._with(native, self._options | {"precision": precision})
        errors = [LayerError(*layer) for layer in layers]
        engine.calibration = CalibrationReport(count, set_aside, unlimited, error, errors)
        return engine

    def save(self, path: StrPath) -> None:
        """Writes an engine file: the model, its precision and ranges, and the tuning so far."""
        self._native.save(path)

    def __getstate__(self) -> tuple[bytes, Options]:
        return self._native.serialize(), self._options

    def __setstate__(self, state: tuple[bytes, Options]) -> None:
        data, options = state
        self._hold(_core.Engine.from_bytes("saker", data, b"", _native_options(options)), options)

    def __repr__(self) -> str:
        inputs, outputs = ([port.name for port in ports] for ports in (self.inputs, self.outputs))
        return f"<saker.Engine from {inputs} to {outputs}, {self.precision} on {self.device}>"


class ExecutionContext:
    """A stream and an arena, for one caller at a time."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._native = _core.ExecutionContext(engine._native)

    def run(
        self,
        inputs: Inputs,
        outputs: str | Sequence[str] | None = None,
        *,
        out: Sequence[Array | None] = (),
    ) -> list[Array]:
        """As Engine.run. `out` may have an array to write, or None, for each output."""
        return self._run(inputs, outputs, out, waits=True)

    def enqueue(
        self,
        inputs: Inputs,
        outputs: str | Sequence[str] | None = None,
        *,
        out: Sequence[Array | None] = (),
    ) -> list[Array]:
        """The same as one more operation on PyTorch's or CuPy's current stream, without waiting.

        What fails later, such as an overflow of FP16, is raised by the next call. With inputs on
        the host or of another library, it waits.
        """
        return self._run(inputs, outputs, out, waits=False)

    def _run(
        self,
        inputs: Inputs,
        outputs: str | Sequence[str] | None,
        out: Sequence[Array | None],
        waits: bool,
    ) -> list[Array]:
        if not isinstance(out, (list, tuple)):
            raise TypeError("out must be a list, with an array or None for each output")
        arrays = self.engine._in_order(inputs)
        count = len(arrays)
        arrays += out
        exported, library, stream = export_all(arrays)
        for index, array in enumerate(out):
            if array is not None and not library_of(array).is_writable(array):
                raise ValueError(f"out[{index}] cannot be written in place")
        # Only work on that one stream is sure to come after the run.
        waits = waits or not all(
            library_of(array).has_streams and library_of(array).stream(array) == stream
            for array in arrays
            if array is not None
        )
        results = self._native.run(
            exported[:count], _names_of(outputs), stream, library is NUMPY, exported[count:], waits
        )
        return [
            library.adopt(result) if given is None else given
            for result, given in zip(results, out or [None] * len(results), strict=True)
        ]

    def plan(self) -> Plan:
        """The plan of the last run, with the layers that FP16 has widened."""
        return _plan_of(self._native.plan())
