"""Ops that move elements: views, Concat, Pad, Gather, Shape and Range."""

import numpy as np
from case import Model, run_onnx_reference
from layers import in_both_layouts

END = 2**62
# fmt: off
TRANSPOSES = {
    "matrix":      ((65, 130), [1, 0]),
    "to_nhwc":     ((2, 3, 33, 35), [0, 2, 3, 1]),
    "to_nchw":     ((2, 17, 19, 72), [0, 3, 1, 2]),
    "heads":       ((2, 19, 3, 8), [0, 2, 1, 3]),
    "rank6":       ((2, 3, 2, 4, 3, 5), [0, 3, 4, 1, 5, 2]),
}
# name: starts, ends, axes, steps
SLICES = {
    "channels":    ([3], [8], [1], [1]),
    "every_other": ([1, 0], [END, END], [2, 3], [2, 2]),
    "reversed":    ([-1, 5], [-END, 0], [3, 1], [-1, -2]),
    "empty":       ([4], [2], [2], [1]),
}
# name: shapes, axis
CONCATS = {
    "channels":    ([(2, 3, 4, 5), (2, 8, 4, 5), (2, 1, 4, 5)], 1),
    "batch":       ([(1, 7), (3, 7)], 0),
    "last":        ([(2, 9, 4), (2, 9, 1), (2, 9, 80)], -1),
    "with_empty":  ([(2, 3), (2, 0), (2, 2)], 1),
    "many":        ([(3, 1 + part % 3) for part in range(40)], 1),
}
# fmt: on


def views():
    for name, (data, permutation) in TRANSPOSES.items():
        m = Model(f"transpose_{name}")
        yield m.returns(m.Transpose(m.input(*data), perm=permutation))
    for name, parameters in SLICES.items():
        m = Model(f"slice_{name}")
        yield m.returns(m.Slice(m.input(2, 9, 6, 7), *parameters))
    for dtype in (np.uint8, np.int16, np.int64, np.bool_):
        m = Model(dtype.__name__, oracle=run_onnx_reference)
        x = m.Transpose(m.input(3, 4, 5, low=0, high=99, dtype=dtype), perm=[2, 0, 1])
        yield m.returns(
            m.Concat(x, m.Gather(x, [2, 0, 0], axis=1), axis=1), m.Pad(x, [1, 0, 2] * 2)
        )

    m = Model("channel_shuffle")
    groups = m.Transpose(m.Reshape(m.input(2, 12, 5, 3), [0, 3, 4, 5, 3]), perm=[0, 2, 1, 3, 4])
    yield m.returns(m.Flatten(m.Reshape(groups, [2, -1, 5, 3]), axis=2))

    m = Model("squeeze_expand")
    x = m.Unsqueeze(m.Squeeze(m.input(3, 1, 5), [1]), [0, 2])
    yield m.returns(m.Expand(x, [2, 1, 4, 1]))

    m = Model("split")
    x = m.input(2, 7, 5)
    yield m.returns(
        *m.Split(x, [1, 4], axis=2, outputs=2), *m.Split(x, axis=1, num_outputs=3, outputs=3)
    )


def concats():
    for name, (shapes, axis) in CONCATS.items():
        m = Model(f"concat_{name}")
        yield m.returns(m.Concat(*(m.input(*shape) for shape in shapes), axis=axis))

    m = Model("concat_repeats")
    x = m.Relu(m.input(2, 3, 4))
    inner = m.Concat(x, m.values(2, 2, 4), x, axis=1)
    yield m.returns(m.Concat(inner, m.Neg(inner), axis=2), x)


def padded(name, data, *operands, **attributes):
    m = Model(f"pad_{name}")
    return in_both_layouts(m, data, lambda x: m.Pad(x, *operands, **attributes))


def pads():
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield padded(mode, (2, 8, 5, 6), [0, 0, 1, 3, 0, 0, 2, 0], mode=mode)
        yield padded(f"{mode}_every_axis", (2, 3, 4), [1, 2, 0, 1, 1, 3], mode=mode)
    yield padded("value", (1, 5, 4, 4), [0, 3, 1, 1, 0, 0, 1, 1], 2.5)
    yield padded("crop", (1, 8, 6, 7), [0, 0, -1, 2, 0, -3, 1, -2])
    yield padded("axes", (2, 3, 4, 5), [1, 2, 3, 0], None, [-1, 1])
    yield padded("nothing", (2, 3, 4), [0] * 6)

    m = Model("pad_reflect_twice", oracle=run_onnx_reference)
    yield m.returns(m.Pad(m.input(2, 3), [0, 5, 0, 7], mode="reflect"))


def gathers():
    for axis in range(3):
        m = Model(f"gather_axis{axis}")
        x = m.input(5, 6, 24)
        indices = m.input(2, 7, low=-5, high=5, dtype=np.int32 if axis == 1 else np.int64)
        yield m.returns(*(m.Gather(x, picks, axis=axis) for picks in (indices, -1, [1, 2, 4])))

    # A change of strides, written as a table of positions in the flattened tensor.
    m = Model("gather_of_all_in_order", steps=(("Gather", 0),))
    means = m.ReduceMean(m.input(2, 24, 3, 5), [2, 3])
    same = m.Gather(m.Reshape(means, [-1]), np.arange(48).reshape(2, 24, 1, 1))
    yield m.returns(m.Conv(same, m.weights(8, 24, 1, 1)))

    for name, table, gathers_left in (
        ("evenly_spaced", [[1, 3, 5], [7, -4, -2]], 0),
        ("spaced_within_rows", [[0, 1, 2], [4, 5, 6]], 1),
        ("spaced_within_columns", [[0, 2, 4], [1, 3, 5]], 1),
    ):
        m = Model(f"gather_table_{name}", steps=(("Gather", gathers_left),))
        yield m.returns(m.Relu(m.Gather(m.input(3, 13, 8), table, axis=-2)))


def shapes():
    m = Model("shape_arithmetic")
    x = m.input(2, 6, 4)
    half = m.Div(m.Shape(x, start=1, end=2), [2])
    yield m.returns(m.Reshape(x, m.Concat([-1], half, axis=0)), m.Shape(x))

    m = Model("range")
    yield m.returns(m.Add(m.input(5), m.Range(1.0, -1.25, -0.5)), m.Range(3, 20, 4))

    m = Model("range_of_inputs")
    yield m.returns(m.Range(m.feed(10), m.feed(-3), m.feed(-4)))


def cases():
    for group in (views, concats, pads, gathers, shapes):
        yield from group()
