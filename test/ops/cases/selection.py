"""Ranking, running sums, and ops whose output size depends on the data."""

import numpy as np
from case import Model

# name: shape, k, axis, largest
TOP_K = {
    "rows": ((3, 5, 70), 9, -1, 1),
    "smallest": ((4, 33, 3), 33, 1, 0),
    "one": ((130, 6), 1, 0, 1),
    "proposals": ((2, 40000), 1000, 1, 1),
}


def rankings():
    for name, (shape, k, axis, largest) in TOP_K.items():
        m = Model(f"top_k_{name}")
        yield m.returns(*m.TopK(m.input(*shape), [k], axis=axis, largest=largest, outputs=2))

    m = Model("top_k_ties")
    yield m.returns(*m.TopK(m.feed(np.round(m.values(3, 200) * 3)), [50], outputs=2))

    m = Model("top_k_int64", fallback=True)
    yield m.returns(
        *m.TopK(m.input(3, 20, low=2**60, high=2**60 + 9, dtype=np.int64), [5], outputs=2)
    )

    for axis in range(3):
        m = Model(f"arg_axis{axis}")
        x = m.feed(np.round(m.values(7, 21, 300) * 4))
        yield m.returns(
            m.ArgMax(x, axis=axis),
            m.ArgMin(x, axis=axis, keepdims=0),
            m.ArgMax(x, axis=axis, select_last_index=1),
        )

    for order in (0, 1):
        m = Model(f"pool_indices_order{order}")
        window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 1]}
        yield m.returns(*m.MaxPool(m.input(2, 3, 7, 9), storage_order=order, outputs=2, **window))


def running_sums():
    for axis, exclusive, reverse in ((0, 0, 0), (1, 1, 0), (-1, 0, 1), (-1, 1, 1)):
        m = Model(f"cumsum_axis{axis % 3}_{exclusive}{reverse}")
        yield m.returns(m.CumSum(m.input(3, 17, 300), axis, exclusive=exclusive, reverse=reverse))
    m = Model("cumsum_int64")
    yield m.returns(m.CumSum(m.input(2, 50, low=-(2**55), high=2**55, dtype=np.int64), 1))


def boxes(m, *shape):
    corners = m.values(*shape, 2, low=0, high=64).round()
    return np.concatenate([corners, corners + m.values(*shape, 2, low=-24, high=24).round()], -1)


def data_dependent():
    for name, share in (("some", 0.3), ("none", 0), ("all", 1)):
        m = Model(f"non_zero_{name}")
        yield m.returns(m.NonZero(m.feed(m.random.random((3, 40, 50)) < share)))

    m = Model("compress")
    yield m.returns(m.Relu(m.Compress(m.input(4, 30, 3), m.input(25, dtype=np.bool_), axis=1)))

    for name, limit, score in (("all", 2**62, None), ("few", 5, [0.5]), ("none", 9, [2.0])):
        m = Model(f"nms_{name}")
        inputs = m.feed(boxes(m, 2, 300)), m.input(2, 3, 300)
        yield m.returns(m.NonMaxSuppression(*inputs, [limit], [0.31], score))

    m = Model("nms_centered")
    inputs = m.feed(np.abs(boxes(m, 1, 100))), m.input(1, 1, 100)
    yield m.returns(m.NonMaxSuppression(*inputs, [40], [0.41], center_point_box=1))

    for order in (0, 1):
        m = Model(f"unique_sorted{order}", fallback=True)
        x = m.input(2, 30, low=0, high=3, dtype=np.int64)
        yield m.returns(*m.Unique(x, axis=1, sorted=order, outputs=4))


def cases():
    yield from rankings()
    yield from running_sums()
    yield from data_dependent()
