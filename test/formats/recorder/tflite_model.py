"""A small TFLite model with seeded inputs, whose expected outputs come from LiteRT.

    m = Model("pooled")
    x = m.input(1, 8, 8, 3)
    yield m.returns(m.RELU(m.CONV_2D(x, m.filters(4, 3, 3, 3), m.values(4), options=conv())))

Any builtin op is a method. Its operands are tensors, None for one that is left out, or anything
that NumPy takes, which becomes a constant of float32 or int32.
"""

import math

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from recording import Recording

SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6 = 1, 2, 3


class Tensor(int):
    """An index into a subgraph's tensors."""


def filled(table, **fields):
    for name, value in fields.items():
        assert hasattr(table, name), name
        setattr(table, name, value)
    return table


def options(kind, **fields):
    return filled(getattr(schema, f"{kind}OptionsT")(), **fields)


def window(kind, strides=(1, 1), padding=SAME, activation=0, **fields):
    fields.update(strideH=strides[0], strideW=strides[1], fusedActivationFunction=activation)
    return options(kind, padding=padding, **fields)


def conv(*arguments, **fields):
    return window("Conv2D", *arguments, **fields)


def pool(size, *arguments, **fields):
    return window("Pool2D", *arguments, filterHeight=size[0], filterWidth=size[1], **fields)


def channels_first(array):
    return np.moveaxis(array, -1, 1) if array.ndim == 4 else array


class Model(Recording):
    def __init__(self, name, *lines, as_caller=channels_first, delegate=False):
        """With `delegate`, LiteRT runs as by default, and else on its reference kernels."""
        super().__init__(name, *lines)
        self.as_caller = as_caller
        self.delegate = delegate
        self.file = filled(schema.ModelT(), version=3, operatorCodes=[], subgraphs=[])
        self.file.buffers = [schema.BufferT()]
        self.graph = self.new_graph()
        self.fed = []

    def new_graph(self):
        graph = filled(schema.SubGraphT(), tensors=[], inputs=[], outputs=[], operators=[])
        self.file.subgraphs.append(graph)
        return graph

    def filters(self, *shape):
        return self.weights(*shape, fan_in=math.prod(shape[1:]))

    def integers(self, low, high, *shape, dtype=np.int32):
        return self.random.integers(low, high, shape).astype(dtype)

    def tensor(self, dtype=np.float32, shape=(), scale=None, zero=0, axis=0, **fields):
        kind = dtype if isinstance(dtype, str) else np.dtype(dtype).name.upper()
        tensor = filled(schema.TensorT(), type=getattr(schema.TensorType, kind), shape=list(shape))
        filled(tensor, **{"name": f"t{len(self.graph.tensors)}", **fields})
        if scale is not None:
            scales = np.float32(scale).ravel()
            tensor.quantization = filled(schema.QuantizationParametersT(), quantizedDimension=axis)
            filled(tensor.quantization, scale=scales, zeroPoint=[zero] * len(scales))
        self.graph.tensors.append(tensor)
        return Tensor(len(self.graph.tensors) - 1)

    def constant(self, values, **fields):
        if not isinstance(values, np.ndarray | np.generic):
            values = np.array(values)
            values = values.astype({"f": np.float32, "i": np.int32}.get(values.dtype.kind, bool))
        data = np.frombuffer(values.tobytes(), np.uint8)
        self.file.buffers.append(filled(schema.BufferT(), data=data))
        fields = {"dtype": values.dtype, "shape": values.shape, **fields}
        return self.tensor(buffer=len(self.file.buffers) - 1, **fields)

    def feed(self, values, **fields):
        self.fed.append(values)
        self.graph.inputs.append(self.tensor(values.dtype, values.shape, **fields))
        return self.graph.inputs[-1]

    def input(self, *shape, **bounds):
        return self.feed(self.values(*shape, **bounds))

    def op(self, kind, *operands, options=None, custom=None, version=1, to=None):
        """`to` has the arguments of `tensor` for the result, or a list of those for several."""
        number = getattr(schema.BuiltinOperator, kind, schema.BuiltinOperator.CUSTOM)
        code = filled(schema.OperatorCodeT(), builtinCode=number, version=version)
        code.deprecatedBuiltinCode = min(number, 127)
        code.customCode = None if hasattr(schema.BuiltinOperator, kind) else kind
        self.file.operatorCodes.append(code)
        op = filled(schema.OperatorT(), opcodeIndex=len(self.file.operatorCodes) - 1)
        op.inputs = [
            -1 if each is None else each if isinstance(each, Tensor) else self.constant(each)
            for each in operands
        ]
        op.outputs = [self.tensor(**each) for each in (to if isinstance(to, list) else [to or {}])]
        if options is not None:
            name = type(options).__name__.removesuffix("T")
            second = "" if hasattr(schema.BuiltinOptions, name) else "2"
            union = getattr(schema, f"BuiltinOptions{second}")
            setattr(op, f"builtinOptions{second}Type", getattr(union, name))
            setattr(op, f"builtinOptions{second}", options)
        if custom is not None:
            op.customOptions = np.frombuffer(bytes(custom), np.uint8)
        self.graph.operators.append(op)
        return op.outputs if isinstance(to, list) else op.outputs[0]

    def __getattr__(self, kind):
        if not kind.isupper():
            raise AttributeError(kind)
        return lambda *operands, **named: self.op(kind, *operands, **named)

    def packed(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.file.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def run(self, inputs):
        """Gives the outputs, and the interpreter."""
        resolver = OpResolverType.AUTO if self.delegate else OpResolverType.BUILTIN_REF
        litert = Interpreter(model_content=self.packed(), experimental_op_resolver_type=resolver)
        for index, values in zip(self.graph.inputs, inputs, strict=True):
            litert.resize_tensor_input(index, values.shape)
        litert.allocate_tensors()
        for index, values in zip(self.graph.inputs, inputs, strict=True):
            litert.set_tensor(index, values)
        litert.invoke()
        return [litert.get_tensor(index) for index in self.graph.outputs], litert

    def record(self, inputs, outputs):
        self.model["tflite"] = self.packed()
        self.data_sets.append([[self.as_caller(a) for a in each] for each in (inputs, outputs)])
        return self

    def returns(self, *tensors, expected=None, then=list):
        """LiteRT works out the tensors' shapes, which converters write into the file."""
        self.graph.outputs = list(tensors)
        if expected is None:
            expected, litert = self.run(self.fed)
            for found in litert.get_tensor_details():
                if found["index"] < len(self.graph.tensors):
                    self.graph.tensors[found["index"]].shape = found["shape"].tolist()
        return self.record(self.fed, then(expected))

    def also_on(self, *inputs, then=list):
        return self.record(inputs, then(self.run(inputs)[0]))
