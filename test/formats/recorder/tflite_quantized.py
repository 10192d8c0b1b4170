"""Quantised TFLite models. The scales are no round numbers, so that no result hangs on a tie."""

import numpy as np
from tflite_model import RELU, RELU6, SAME, Model, conv, options, pool, window


def form(scale, zero, dtype=np.int8):
    return {"dtype": dtype, "scale": scale, "zero": zero}


def parameters(m, data, shape, axis=0):
    """Weights with a scale for each channel, and their bias."""
    scales = m.random.uniform(0.001, 0.003, shape[axis])
    weights = m.constant(m.integers(-127, 128, *shape, dtype=np.int8), scale=scales, axis=axis)
    return weights, m.constant(m.integers(-999, 999, shape[axis]), scale=scales * data["scale"])


def cases():
    first, second, third = form(0.00791, -3), form(0.00613, -128), form(0.01173, 10)

    # The default delegate rounds once, in float32, where the reference kernels round twice.
    m = Model("int8", "steps Quantize 1", "steps Dequantize 1", "steps Conv 2", delegate=True)
    x = m.QUANTIZE(m.input(1, 6, 6, 3), to=first)
    x = m.CONV_2D(x, *parameters(m, first, (16, 3, 3, 3)), options=conv(activation=RELU), to=second)
    x = m.MAX_POOL_2D(x, options=pool((2, 2), (2, 2)), to=second)
    x = m.PAD(x, [[0, 0], [1, 0], [1, 0], [0, 0]], to=second)
    x = m.CONV_2D(x, *parameters(m, second, (4, 2, 2, 16)), options=conv((2, 2)), to=third)
    x = m.RESHAPE(x, [1, 16], to=third)
    chosen = options("FullyConnected")
    x = m.FULLY_CONNECTED(x, *parameters(m, third, (5, 16)), options=chosen, to=first)
    yield m.returns(m.DEQUANTIZE(x))

    m = Model("int8_between_convolutions", delegate=True)
    x = m.feed(m.integers(-128, 128, 1, 3, 3, 4, dtype=np.int8), scale=0.00791, zero=-3)
    chosen = window("DepthwiseConv2D", depthMultiplier=1)
    y = m.DEPTHWISE_CONV_2D(x, *parameters(m, first, (1, 3, 3, 4), 3), options=chosen, to=third)
    factors = m.constant(m.integers(-128, 128, 4, dtype=np.int8), scale=0.0093, zero=20)
    yield m.returns(
        m.ADD(x, y, options=options("Add", fusedActivationFunction=RELU), to=second),
        m.MUL(y, factors, options=options("Mul"), to=first),
        m.LOGISTIC(x, to=form(1 / 256, -128)),
        m.CONCATENATION(y, y, options=options("Concatenation", axis=3), to=third),
        m.QUANTIZE(x, to=form(0.00791, 125, np.uint8)),
        m.CAST(x),
    )

    m = Model("uint8", delegate=True)
    x = m.feed(
        m.integers(0, 256, 1, 4, 4, 3, dtype=np.uint8), scale=0.00787, zero=128, name="image"
    )
    weights = m.constant(m.integers(0, 256, 4, 3, 3, 3, dtype=np.uint8), scale=0.0041, zero=97)
    bias = m.constant(m.integers(-999, 999, 4), scale=0.0041 * 0.00787)
    result = {"name": "features", **form(0.02353, 0, np.uint8)}
    yield m.returns(m.CONV_2D(x, weights, bias, options=conv((2, 2), SAME, RELU6), to=result))

    m = Model("int16", "float_ports")
    x = m.QUANTIZE(m.input(2, 9), to=form(0.0000213, 0, np.int16))
    yield m.returns(m.DEQUANTIZE(m.RESHAPE(x, [9, 2], to=form(0.0000213, 0, np.int16))))

    # LiteRT rounds the data to 8 bits as it goes. These lie on that grid, so nothing is lost.
    m = Model("dynamic_range")
    values = np.float32(m.integers(-127, 128, 1, 3, 3, 4)) / 128
    values[0, 0, 0, :2] = 127 / 128, -127 / 128
    x = m.feed(values)
    kernels = m.constant(m.integers(-127, 128, 2, 2, 2, 4, dtype=np.int8), scale=0.004)
    nibbles = m.constant(
        m.integers(0, 256, 54, dtype=np.uint8), dtype="INT4", shape=[3, 36], scale=[0.1, 0.2, 0.05]
    )
    yield m.returns(
        m.CONV_2D(x, kernels, m.values(2), options=conv()),
        m.FULLY_CONNECTED(x, nibbles, m.values(3), options=options("FullyConnected")),
    )
