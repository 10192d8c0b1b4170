"""A small ONNX model with seeded inputs, whose expected outputs come from another runtime.

    m = Model("strided")
    x = m.input(1, 3, 8, 8)
    yield m.returns(m.Relu(m.Conv(x, m.weights(4, 3, 3, 3), strides=[2, 2])))

Any ONNX op is a method. Its operands are values, None for one that is left out, or anything that
NumPy takes, which becomes a constant; Python's floats become float32 and its integers int64.
"""

import itertools
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]

IR_VERSION = 9


@dataclass(frozen=True)
class Options:
    """The lines of a case's options.txt."""

    fallback: bool = False  # CUDA does not take every layer
    float_ports: bool = False  # the inputs or outputs do not fit in float16
    widens: bool = False  # an FP16 plan may use float32 for some layers
    sensitive: bool = False  # it magnifies rounding, which TF32 does nothing about
    tolerance: float = 1  # times that of the configuration
    distance: float = 0  # the relative error that any configuration may have
    outputs: tuple[str, ...] = ()  # where they are not the model's declared ones
    steps: tuple[tuple[str, int], ...] = ()  # how many with each label a CUDA plan has

    def write(self, folder: Path) -> None:
        flags = ("fallback", "float_ports", "widens", "sensitive")
        lines = [flag for flag in flags if getattr(self, flag)]
        lines += [f"tolerance {self.tolerance}"] + [f"output {name}" for name in self.outputs]
        lines += [f"distance {self.distance}"]
        lines += [f"steps {label} {count}" for label, count in self.steps]
        (folder / "options.txt").write_text("\n".join(lines) + "\n")


def as_array(values: Any) -> Array:
    if isinstance(values, np.ndarray | np.generic):
        return np.asarray(values)
    array = np.array(values)
    return array.astype(np.float32) if array.dtype == np.float64 else array


def run_onnxruntime(model: onnx.ModelProto, inputs: dict[str, Array]) -> list[Array]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    return list(session.run(None, inputs))


def run_onnx_reference(model: onnx.ModelProto, inputs: dict[str, Array]) -> list[Array]:
    """For what ONNX Runtime lacks, or does otherwise than the specification says."""
    from onnx.reference import ReferenceEvaluator

    with np.errstate(all="ignore"):
        return [np.asarray(output) for output in ReferenceEvaluator(model).run(None, inputs)]


def describe(name: str, array: Array) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element, array.shape)


def save_tensors(folder: Path, role: str, arrays: list[Array]) -> None:
    data = folder / "test_data_set_0"
    data.mkdir(exist_ok=True)
    for index, array in enumerate(arrays):
        onnx.save_tensor(numpy_helper.from_array(array), data / f"{role}_{index}.pb")


class Model:
    def __init__(
        self,
        name: str,
        opset: int = 19,
        oracle: Callable[[onnx.ModelProto, dict[str, Array]], list[Array]] = run_onnxruntime,
        **options: Any,
    ) -> None:
        self.name = name
        self.random = np.random.default_rng(zlib.crc32(name.encode()))
        self._opset = opset
        self._oracle = oracle
        self._options = Options(**options)
        self._inputs: dict[str, Array] = {}
        self._constants: list[onnx.TensorProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._numbers = itertools.count()
        self._outputs: tuple[str, ...] = ()

    def values(
        self, *shape: int, low: float = -1, high: float = 1, dtype: DTypeLike = np.float32
    ) -> Array:
        """Uniform. Float32 values are exact in float16, so FP16 runs start from the same ones."""
        if dtype == np.bool_:
            return np.asarray(self.random.random(shape) < 0.5)
        if np.issubdtype(dtype, np.integer):
            return np.asarray(self.random.integers(int(low), int(high), shape)).astype(dtype)
        values = np.asarray(self.random.uniform(low, high, shape))
        return (values.astype(np.float16) if dtype == np.float32 else values).astype(dtype)

    def weights(self, *shape: int, fan_in: int = 0) -> Array:
        """Scaled so that a sum of `fan_in` products, by default a filter's, stays near 1."""
        scale = math.sqrt(3 / (fan_in or math.prod(shape[1:])))
        return self.random.uniform(-scale, scale, shape).astype(np.float32)

    def input(self, *shape: int, **bounds: Any) -> str:
        return self.feed(self.values(*shape, **bounds))

    def feed(self, values: Any) -> str:
        """An input with the given values."""
        name = f"input_{len(self._inputs)}"
        self._inputs[name] = as_array(values)
        return name

    def constant(self, values: Any) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(as_array(values), name))
        return name

    def node(self, op: str, *operands: Any, outputs: int = 1, **attributes: Any) -> Any:
        """Gives the output's name, or a list of them if there are several."""
        inputs = [
            "" if each is None else each if isinstance(each, str) else self.constant(each)
            for each in operands
        ]
        name = f"{op}_{next(self._numbers)}"
        names = [f"{name}_out{index}" for index in range(outputs)]
        self._nodes.append(helper.make_node(op, inputs, names, name, **attributes))
        return names[0] if outputs == 1 else names

    def __getattr__(self, op: str) -> Callable[..., Any]:
        if not op[0].isupper():
            raise AttributeError(op)
        return lambda *operands, **attributes: self.node(op, *operands, **attributes)

    def subgraph(self, write: Callable[..., list[str]], *inputs: Any) -> onnx.GraphProto:
        """Holds the nodes that `write` adds. It gets inputs with the types and ranks of these."""
        names = [f"inner_{next(self._numbers)}" for _ in inputs]
        declared = [
            describe(name, as_array(like)) for name, like in zip(names, inputs, strict=True)
        ]
        for each in declared:
            for size in each.type.tensor_type.shape.dim:
                size.Clear()
        outer, self._nodes = self._nodes, []
        results = [self.node("Identity", result) for result in write(*names)]
        inner, self._nodes = self._nodes, outer
        outputs = [helper.make_empty_tensor_value_info(name) for name in results]
        return helper.make_graph(inner, f"{self.name}_{next(self._numbers)}", declared, outputs)

    def without(self, *outputs: int) -> "Model":
        """Leaves out optional outputs of the last node."""
        for index in outputs:
            self._nodes[-1].output[index] = ""
        return self

    def returns(self, *outputs: str) -> "Model":
        self._outputs = outputs
        return self

    def expecting(self, *expected: Any) -> "Model":
        """For ops that no runtime here has: the outputs, as the case has worked them out."""
        self._oracle = lambda _model, _inputs: [as_array(each) for each in expected]
        return self

    def _proto(self, outputs: list[onnx.ValueInfoProto]) -> onnx.ModelProto:
        inputs = [describe(name, array) for name, array in self._inputs.items()]
        graph = helper.make_graph(self._nodes, self.name, inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", self._opset)]
        opsets += [helper.make_opsetid(name, 1) for name in {n.domain for n in self._nodes} if name]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)

    def write(self, folder: Path) -> None:
        untyped = [helper.make_empty_tensor_value_info(name) for name in self._outputs]
        expected = self._oracle(self._proto(untyped), self._inputs)
        typed = [describe(*output) for output in zip(self._outputs, expected, strict=True)]
        onnx.save(self._proto(typed), folder / "model.onnx")
        self._options.write(folder)
        save_tensors(folder, "input", list(self._inputs.values()))
        save_tensors(folder, "output", expected)
