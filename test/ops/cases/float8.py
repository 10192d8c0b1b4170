"""Models with Q/DQ nodes for E4M3 floats, against ONNX's reference."""

from collections.abc import Iterator

import numpy as np
from case import Model, run_onnx_reference
from onnx import TensorProto, helper

E4M3 = helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FN)
ZERO = np.array(0).astype(E4M3)
# A Hopper's sums of FP8 have 14 bits.
OF_SUMS = 2e-3
# Where FP16 moves a value past a tie, FP8 moves it by up to an eighth.
OF_TIES = 0.02


def model(name, distance, **steps):
    return Model(name, 21, run_onnx_reference, distance=distance, steps=tuple(steps.items()))


def rounded(m, x, most):
    scale = np.float32(most / 448)
    return m.DequantizeLinear(m.QuantizeLinear(x, scale, ZERO), scale, ZERO)


def stored(m, *shape, fan_in=0, axis=None):
    """Weights as their bits, with one scale or one for each index of an axis."""
    weights = m.weights(*shape, fan_in=fan_in)
    scale = np.float32(np.abs(weights).max() / 448)
    bits = (weights / scale).astype(E4M3)
    if axis is None:
        return m.DequantizeLinear(bits, scale)
    return m.DequantizeLinear(bits, scale * m.values(shape[axis], low=0.01, high=1), axis=axis)


def dense(m, x, inputs, outputs, most):
    weights = stored(m, inputs, outputs, fan_in=inputs)
    return m.Add(m.MatMul(rounded(m, x, most), weights), m.values(outputs))


def layers() -> Iterator[Model]:
    m = model("dense", OF_SUMS, MatMul=1, Quantize=1)
    yield m.returns(dense(m, m.input(2, 70, 96), 96, 144, 0.9))

    m = model("dense_of_float_weights", OF_SUMS, MatMul=1)
    weights = rounded(m, m.weights(72, 50, fan_in=72), 0.3)
    yield m.returns(m.MatMul(rounded(m, m.input(33, 72), 1.3), weights))

    m = model("convolution", OF_SUMS, Conv=1)
    x = rounded(m, m.input(2, 40, 9, 11), 1.1)
    y = m.Conv(x, stored(m, 48, 40, 3, 3, axis=0), m.values(48), pads=[1] * 4)
    yield m.returns(m.Relu(m.Add(y, m.input(2, 48, 9, 11))))

    m = model("depthwise", 0)
    x = rounded(m, m.input(1, 16, 9, 11), 1.1)
    yield m.returns(m.Conv(x, stored(m, 16, 1, 3, 3), group=16))

    # The bits of negative numbers are above those of positive ones.
    m = model("pooled", OF_TIES, Conv=1)
    x = m.MaxPool(rounded(m, m.input(1, 32, 8, 8), 1.1), kernel_shape=[2, 2], strides=[2, 2])
    yield m.returns(m.Conv(rounded(m, x, 1.1), stored(m, 40, 32, 1, 1)))


def blocks() -> Iterator[Model]:
    m = model("perceptron", OF_TIES, MatMul=3, fp8=3)
    x = m.input(2, 100, 64)
    y = m.LayerNormalization(x, m.values(64), m.values(64))
    y = m.Add(x, dense(m, m.Gelu(dense(m, y, 64, 256, 4)), 256, 64, 4))
    yield m.returns(dense(m, y, 64, 48, 4))

    m = model("rounded_residual", OF_TIES, Conv=2)
    x = rounded(m, m.input(2, 48, 7, 7), 1.1)
    y = rounded(m, m.Relu(m.Conv(x, stored(m, 48, 48, 3, 3), pads=[1] * 4)), 3)
    yield m.returns(m.Relu(m.Add(m.Conv(y, stored(m, 48, 48, 1, 1)), x)))

    m = model("beside_int8", OF_TIES, MatMul=2)
    step, zero = np.float32(0.03), np.int8(0)
    y = m.QuantizeLinear(dense(m, m.input(40, 64), 64, 64, 1.1), step, zero)
    weights = m.DequantizeLinear(m.values(64, 48, low=-127, high=128, dtype=np.int8), step / 30)
    yield m.returns(m.MatMul(m.DequantizeLinear(y, step, zero), weights))


def cases() -> Iterator[Model]:
    yield from layers()
    yield from blocks()
