"""Norms before dense layers, pointwise layers beside resizes and each other, and branches."""

from case import Model
from layers import ACTIVATION_OPSET, ACTIVATIONS, conv

# name: the rows' shape, outputs, activation, and the rows' mean in units of their deviation
NORMS = {
    "one_row": ((1, 40), 24, "relu", 0),
    "tokens": ((2, 197, 384), 200, "gelu", 0),
    "uneven": ((3, 5, 7, 136), 77, "mish", 0),
    "long_rows": ((70, 2056), 96, "silu", 0),
    "large_mean": ((300, 96), 288, "relu", 8),
    "not_in_vectors": ((50, 36), 16, "relu", 0),
}


def dense(m, x, inputs, outputs):
    return m.Add(m.MatMul(x, m.weights(inputs, outputs, fan_in=inputs)), m.values(outputs))


def norms():
    for name, (shape, outputs, activation, mean) in NORMS.items():
        m = Model(f"norm_{name}", ACTIVATION_OPSET)
        width = shape[-1]
        x = m.Add(dense(m, m.input(*shape[:-1], 8), 8, width), float(mean))
        y = m.LayerNormalization(x, m.values(width), m.values(width))
        y = ACTIVATIONS[activation](m, dense(m, y, width, outputs))
        yield m.returns(dense(m, y, outputs, 8), x)

    m = Model("norm_of_level_rows")
    x = m.Add(m.MatMul(m.input(90, 8), m.weights(8, 64) * 0), 3.0)
    y = m.LayerNormalization(x, m.values(64), m.values(64), epsilon=1e-12)
    yield m.returns(dense(m, y, 64, 40))

    m = Model("norm_by_root_mean_square", 23)
    y = m.RMSNormalization(m.Relu(dense(m, m.input(130, 8), 8, 72)), m.values(72))
    yield m.returns(m.MatMul(y, m.weights(72, 48, fan_in=72)))


def resizes():
    for mode in ("nearest", "linear", "cubic"):
        for tail in ("bare", "relu"):
            m = Model(f"resize_{mode}_then_{tail}")
            x = conv(m, m.input(2, 8, 5, 7), 8, 24, 3)
            y = conv(m, m.Resize(x, None, None, [2, 24, 11, 16], mode=mode), 24, 16)
            yield m.returns(conv(m, m.Relu(y) if tail == "relu" else y, 16, 8, 3))

    m = Model("large_maps_doubled_then_convolved")
    x = m.Resize(conv(m, m.input(1, 8, 363, 366), 8, 16), None, None, [1, 16, 726, 732])
    y = m.LeakyRelu(conv(m, x, 16, 8, 3))
    yield m.returns(conv(m, y, 8, 8, 3, strides=[7, 5]))

    m = Model("levels_projected_and_mixed")
    levels = []
    for width, side in ((8, 12), (16, 6), (24, 3)):
        tokens = m.Transpose(
            m.Reshape(m.input(2, width, side, side), [2, width, -1]), perm=[0, 2, 1]
        )
        maps = m.Reshape(
            m.Transpose(dense(m, tokens, width, 32), perm=[0, 2, 1]), [2, 32, side, side]
        )
        levels.append(m.Resize(maps, None, None, [2, 32, 12, 12], mode="linear"))
    widened = conv(m, m.input(2, 8, 4, 4), 8, 16)
    levels.append(m.Resize(widened, None, [1.0, 1.0, 3.0, 3.0], mode="cubic"))
    levels.append(m.input(2, 8, 12, 12))
    yield m.returns(m.Relu(conv(m, m.Concat(*levels, axis=1), 120, 24)))


def bottlenecks():
    for name, (shape, narrow) in {
        "usual": ((2, 256, 33, 35), 64),
        "uneven": ((1, 104, 47, 45), 40),
    }.items():
        m = Model(f"bottlenecks_{name}")
        wide = shape[1]
        x = m.Relu(conv(m, m.input(shape[0], 8, *shape[2:]), 8, wide, 3))
        stages = []
        for _ in range(3):
            y = m.Relu(conv(m, m.Relu(conv(m, x, wide, narrow)), narrow, narrow, 3))
            x = m.Relu(m.Add(conv(m, y, narrow, wide), x))
            stages.append(x)
        yield m.returns(conv(m, m.Concat(stages[1], x, axis=1), 2 * wide, 8), stages[0])


def branches():
    m = Model("heads_on_three_levels")
    x, heads = m.input(1, 8, 32, 24), []
    for _ in range(3):
        x = m.Relu(conv(m, m.Relu(conv(m, x, 8, 8, 3)), 8, 8, 3, strides=[2, 2]))
        y = x
        for _ in range(5):
            y = m.Tanh(conv(m, m.MaxPool(y, kernel_shape=[3, 3], pads=[1] * 4), 8, 8, 3))
        heads.append(m.Flatten(y))
    yield m.returns(m.Concat(*heads, axis=1), heads[0])


def cases():
    for family in (norms, resizes, bottlenecks, branches):
        yield from family()
