"""MatMul and Gemm."""

import numpy as np
from case import Model
from layers import ACTIVATION_OPSET, ACTIVATIONS

# fmt: off
SHAPES = {
    "one":             ((1, 1), (1, 1)),
    "odd":             ((5, 7), (7, 3)),
    "classifier":      ((1, 1280), (1280, 250)),
    "classifier_b32":  ((32, 512), (512, 136)),
    "tokens":          ((2, 197, 72), (72, 216)),
    "to_a_column":     ((33, 24), (24, 1)),
    "outer":           ((9, 1), (1, 17)),
    "batched":         ((2, 3, 17, 8), (2, 3, 8, 19)),
    "left_shared":     ((6, 5), (3, 5, 8)),
    "both_broadcast":  ((2, 1, 4, 5), (1, 3, 5, 6)),
    "inner_broadcast": ((2, 3, 16, 8), (2, 1, 8, 24)),
    "row":             ((7,), (2, 7, 5)),
    "column":          ((2, 5, 7), (7,)),
    "dot":             ((40,), (40,)),
}
# fmt: on


def linear(m, x, depth, columns):
    return m.Add(m.MatMul(x, m.weights(depth, columns, fan_in=depth)), m.values(columns))


def shapes():
    for name, (left, right) in SHAPES.items():
        m = Model(name)
        x = m.input(*left)
        constant = m.MatMul(x, m.weights(*right, fan_in=left[-1]))
        yield m.returns(constant, m.MatMul(x, m.input(*right)))
    for dtype in (np.int32, np.int64, np.float64):
        m = Model(dtype.__name__, fallback=True)
        bounds = dict(low=-9000, high=9000, dtype=dtype)
        yield m.returns(m.MatMul(m.input(2, 3, 5, **bounds), m.input(5, 4, **bounds)))


def gemms():
    for first in (0, 1):
        for second in (0, 1):
            m = Model(f"gemm_transposed_{first}{second}")
            x = m.input(*((24, 5) if first else (5, 24)))
            shape = (16, 24) if second else (24, 16)
            flags = dict(transA=first, transB=second)
            yield m.returns(
                m.Gemm(x, m.weights(*shape, fan_in=24), m.values(16), **flags),
                m.Gemm(x, m.input(*shape), m.input(5, 1), alpha=0.5, beta=-2.0, **flags),
            )


def epilogues():
    for name in ("relu", "silu", "gelu", "gelutanh", "softplus"):
        m = Model(f"with_{name}", ACTIVATION_OPSET)
        yield m.returns(ACTIVATIONS[name](m, linear(m, m.input(2, 19, 40, low=-3, high=3), 40, 72)))

    m = Model("with_residual")
    x = m.input(2, 19, 72)
    yield m.returns(m.Add(x, linear(m, m.Relu(linear(m, x, 72, 136)), 136, 72)))

    m = Model("into_concat")
    x = m.input(3, 7, 24)
    yield m.returns(m.Tanh(m.Concat(linear(m, x, 24, 8), linear(m, x, 24, 5), axis=2)))


def attention():
    for tokens, heads, width in ((17, 3, 8), (50, 2, 64), (6, 2, 5)):
        m = Model(f"attention_{tokens}x{width}")
        size = heads * width
        packed = linear(m, m.input(2, tokens, size), size, 3 * size)
        parts = m.Transpose(m.Reshape(packed, [2, tokens, 3, heads, width]), perm=[2, 0, 3, 1, 4])
        query, key, value = (m.Gather(parts, index, axis=0) for index in range(3))
        scores = m.Mul(m.MatMul(query, m.Transpose(key, perm=[0, 1, 3, 2])), width**-0.5)
        mixed = m.Transpose(m.MatMul(m.Softmax(scores), value), perm=[0, 2, 1, 3])
        yield m.returns(linear(m, m.Reshape(mixed, [2, tokens, size]), size, size))

    m = Model("attention_masked")
    query, key, value = m.input(2, 3, 150, 16), m.input(2, 3, 37, 16), m.input(2, 3, 37, 8)
    scores = m.Mul(m.MatMul(query, m.Transpose(key, perm=[0, 1, 3, 2])), 0.25)
    yield m.returns(m.MatMul(m.Softmax(m.Add(scores, m.input(2, 1, 1, 37, low=-5))), value))


def cases():
    for group in (shapes, gemms, epilogues, attention):
        yield from group()

    for size in (1, 3, 4):
        m = Model(f"determinant_of_{size}")
        yield m.returns(m.Det(m.input(2, 5, size, size)))
