"""Reductions, softmax and layer normalisation."""

import numpy as np
from case import Model, run_onnx_reference
from layers import channels_last_input, in_both_layouts

KINDS = ("Sum", "Mean", "Max", "Min", "Prod")
# fmt: off
# name: data, axes
REDUCED = {
    "last":     ((3, 5, 77), [-1]),
    "first":    ((9, 4, 300), [0]),
    "channels": ((2, 24, 5, 7), [1]),
    "spatial":  ((2, 72, 7, 7), [2, 3]),
    "apart":    ((3, 4, 5, 6), [0, 2]),
    "size_one": ((3, 1, 5), [1]),
    "all":      ((4, 33, 65), None),
}
SOFTMAX = {
    "pairs":    ((1, 4420, 2), -1),
    "classes":  ((3, 1000), 1),
    "tokens":   ((2, 3, 19, 197), -1),
    "long":     ((2, 20011), 1),
    "single":   ((4, 1), 1),
    "first":    ((5, 3, 7), 0),
    "bins":     ((2, 16, 4, 131), 1),
}
NORMALISED = {
    "tokens":   ((2, 19, 768), -1),
    "odd":      ((7, 37), -1),
    "short":    ((130, 3), -1),
    "long":     ((2, 9001), -1),
    "two_axes": ((3, 2, 5, 8), 2),
}
# fmt: on


def reductions():
    for name, (data, axes) in REDUCED.items():
        for index, kind in enumerate(KINDS):
            m = Model(f"{kind.lower()}_{name}")
            bounds = dict(low=0.98, high=1.02) if kind == "Prod" else dict(low=-0.5, high=1)
            sources = (m.input(*data, **bounds), channels_last_input(m, *data, **bounds))
            yield m.returns(
                *(m.node(f"Reduce{kind}", x, axes, keepdims=index % 2) for x in sources)
            )
    for dtype in (np.int32, np.int64, np.float64):
        m = Model(dtype.__name__, fallback=dtype == np.float64)
        x = m.input(3, 4, 5, low=-40, high=40, dtype=dtype)
        yield m.returns(*(m.node(f"Reduce{kind}", x, [1]) for kind in KINDS))

    m = Model("of_nothing", oracle=run_onnx_reference, widens=True)
    x = m.input(2, 0, 3)
    yield m.returns(*(m.node(f"Reduce{kind}", x, [1]) for kind in KINDS if kind != "Mean"))


def stacks():
    for name, (parts, axis, weights) in {
        "pair": (2, 1, (2, 2, 24, 1, 1)),
        "last": (3, -1, (3,)),
        "shared_weights": (4, 0, (24, 5, 1)),
    }.items():
        m = Model(f"stack_{name}")
        maps = [channels_last_input(m, 2, 24, 5, 7) for _ in range(parts)]
        stack = m.Concat(*(m.Unsqueeze(each, [axis]) for each in maps), axis=axis)
        yield m.returns(
            m.ReduceSum(m.Mul(m.input(*weights), stack), [axis], keepdims=0),
            m.ReduceMean(stack, [axis], keepdims=1),
        )


def softmaxes():
    for name, (data, axis) in SOFTMAX.items():
        m = Model(f"softmax_{name}")
        x = m.input(*data, low=-6, high=6)
        yield m.returns(m.Softmax(x, axis=axis), m.LogSoftmax(x, axis=axis))

    m = Model("softmax_channels")
    yield in_both_layouts(m, (2, 21, 9, 7), lambda x: m.Softmax(x, axis=1))

    m = Model("softmax_masked")
    yield m.returns(m.Softmax(m.feed([[-np.inf, 1.0, 2.0], [0.0, -np.inf, -np.inf]])))

    m = Model("softmax_flattening", opset=11)
    yield m.returns(m.Softmax(m.input(2, 3, 4, 5), axis=2))


def layer_norms():
    for name, (data, axis) in NORMALISED.items():
        m = Model(f"layer_norm_{name}")
        x, scale, bias = m.input(*data, high=3), m.values(*data[axis:]), m.values(*data[axis:])
        yield m.returns(
            m.LayerNormalization(x, scale, bias, axis=axis),
            m.LayerNormalization(x, scale, axis=axis, epsilon=0.1),
        )

    m = Model("layer_norm_with_one_coefficient")
    x = m.input(3, 11, 32)
    centred = m.Sub(x, m.ReduceMean(x, [-1]))
    deviation = m.Sqrt(m.Add(m.ReduceMean(m.Mul(centred, centred), [-1]), np.float32(1e-5)))
    yield m.returns(m.Add(m.Mul(m.Div(centred, deviation), np.float32(0.25)), np.float32(2)))

    m = Model("layer_norm_of_a_sum")
    total = m.Add(m.input(2, 9, 136), m.input(2, 9, 136))
    yield m.returns(m.LayerNormalization(total, m.values(136), m.values(136)), total)

    m = Model("layer_norm_of_channels")
    x = m.Transpose(m.input(2, 24, 5, 7), perm=[0, 2, 3, 1])
    y = m.LayerNormalization(x, m.values(24), m.values(24))
    yield m.returns(m.Transpose(y, perm=[0, 3, 1, 2]))


def cases():
    for group in (reductions, stacks, softmaxes, layer_norms):
        yield from group()
