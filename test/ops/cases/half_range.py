"""Models that are right in float32, with weights or inner values that float16 cannot hold."""

import numpy as np
from case import Model


def model(name, widens=True):
    return Model(name, float_ports=True, widens=widens)


def cancelling(name):
    """Its differences magnify float32's rounding too."""
    return Model(name, float_ports=True, widens=True, sensitive=True, tolerance=2)


def uniform(m, low, high, *shape):
    return m.feed(m.random.uniform(low, high, shape).astype(np.float32))


def convolve(m, x, channels, filters, scale=1.0, bias=None):
    weights = m.weights(filters, channels, 3, 3) * np.float32(scale)
    return m.Conv(x, weights, *([] if bias is None else [bias]), pads=[1, 1, 1, 1])


def project(m, x, rows, columns, scale=1.0):
    return m.MatMul(x, m.weights(rows, columns, fan_in=rows) * np.float32(scale))


def weights_out_of_range():
    m = model("tiny_weights", widens=False)
    hidden = m.Relu(convolve(m, uniform(m, 0, 4096, 1, 8, 12, 12), 8, 16, 2e-6, m.values(16) / 500))
    yield m.returns(convolve(m, hidden, 16, 8, 200))

    m = model("huge_weights", widens=False)
    yield m.returns(project(m, uniform(m, -0.01, 0.01, 24, 32), 32, 16, 3e6))

    # As in DETRs, which mark the anchors that they do not want.
    m = model("huge_anchors", widens=False)
    anchors = m.values(1, 40, 4)
    anchors[0, ::7] = np.finfo(np.float32).max
    yield m.returns(m.Sigmoid(m.Add(project(m, uniform(m, -1, 1, 1, 40, 32), 32, 4), anchors)))

    m = model("one_huge_weight")
    weights = m.weights(64, 48, fan_in=64)
    weights[40, 7] = 1e5
    yield m.returns(m.MatMul(uniform(m, -0.1, 0.1, 10, 64), weights))

    m = model("features_in_other_units")
    units = np.float32([1] * 16 + [3e-7] * 16)
    x = m.feed((m.random.uniform(0, 1, (40, 32)) * [[1e-3] * 16 + [1e4] * 16]).astype(np.float32))
    hidden = m.MatMul(x, m.weights(32, 24, fan_in=32) * units[:, None])
    yield m.returns(project(m, hidden, 24, 8, 1000))


def overflows():
    m = model("raw_sensor_counts")
    hidden = m.Relu(convolve(m, uniform(m, 0, 1e6, 1, 1, 24, 24), 1, 8, 1e-3))
    yield m.returns(convolve(m, hidden, 8, 8))

    m = model("growing_residual_stream")
    x = uniform(m, -1, 1, 1, 12, 32)
    for _ in range(6):
        x = m.Add(x, project(m, x, 32, 32, 12))
    yield m.returns(project(m, m.LayerNormalization(x, np.ones(32, np.float32)), 32, 8))

    m = model("gram_matrix")
    features = m.Reshape(m.Relu(convolve(m, uniform(m, 0, 255, 1, 3, 32, 32), 3, 16)), [16, -1])
    yield m.returns(m.Div(m.MatMul(features, m.Transpose(features)), 1e6))

    m = Model("hidden_by_a_quotient", float_ports=True, widens=True, sensitive=True)
    sizes = m.Add(m.Abs(project(m, uniform(m, 0, 100, 20, 16), 16, 16, 3000)), 1e4)
    shares = m.Div(1e4, sizes)
    yield m.returns(project(m, shares, 16, 8), project(m, sizes, 16, 8, 1e-3))

    m = model("hidden_by_a_clip")
    x = m.Relu(convolve(m, uniform(m, 0, 255, 1, 3, 16, 16), 3, 8, 400))
    positive = np.abs(m.weights(8, 8, 1, 1)) / 3e4
    yield m.returns(convolve(m, m.Clip(m.Conv(x, positive), 0.0, 6.0), 8, 8))

    m = model("before_a_choice")
    x = m.Mul(uniform(m, 0, 1, 6, 16), 2e5)
    ranks = (
        np.float32(np.arange(6) == np.arange(16)[:, None] % 6) * np.float32(np.arange(6) + 1) ** 3
    )
    yield m.returns(m.ArgMax(m.MatMul(x, ranks / 100), axis=1))

    m = model("inside_a_branch")
    x = uniform(m, 0, 255, 8, 16)
    large = m.subgraph(lambda: [project(m, project(m, x, 16, 16, 2000), 16, 16, 1e-3)])
    yield m.returns(m.If(m.feed(True), then_branch=large, else_branch=m.subgraph(lambda: [x])))


def lost_digits():
    m = model("tiny_between_layers")
    hidden = m.Relu(convolve(m, uniform(m, 0, 1e-4, 1, 3, 16, 16), 3, 8, 2e-3))
    yield m.returns(m.Mul(convolve(m, hidden, 8, 8), 1e7))

    m = Model("edges_on_a_large_offset", float_ports=True, widens=True, sensitive=True)
    edges = m.weights(8, 1, 3, 3)
    edges -= edges.mean(axis=(2, 3), keepdims=True)
    x = uniform(m, 50, 51, 1, 1, 40, 40)
    yield m.returns(convolve(m, m.Relu(m.Conv(x, edges)), 8, 8))

    # The next two round inside one kernel, where no half is stored.
    m = cancelling("edges_after_an_expansion")
    x = uniform(m, 0, 1, 1, 8, 20, 20)
    raised = m.Relu(m.Conv(x, m.weights(32, 8, 1, 1), np.full(32, 100, np.float32)))
    edges = m.weights(32, 1, 3, 3)
    edges -= edges.mean(axis=(2, 3), keepdims=True)
    yield m.returns(convolve(m, m.Relu(m.Conv(raised, edges, group=32)), 32, 8))

    m = cancelling("differences_of_a_hidden_layer")
    hidden = m.MatMul(uniform(m, 0, 1, 4096, 64), m.weights(64, 256, fan_in=64))
    differences = m.weights(256, 64, fan_in=256)
    differences -= differences.mean(axis=0)
    yield m.returns(m.MatMul(m.Relu(m.Add(hidden, np.full(256, 100, np.float32))), differences))

    m = cancelling("difference_of_near_results")
    x, weights = uniform(m, 0, 1, 16, 32), m.weights(32, 16, fan_in=32)
    nearby = weights + m.weights(32, 16, fan_in=32) / 100
    yield m.returns(m.Mul(m.Sub(m.MatMul(x, weights), m.MatMul(x, nearby)), 100.0))

    m = model("fourier_features")
    angles = m.Mul(project(m, uniform(m, 0, 1, 50, 3), 3, 16, 20), 6.28)
    yield m.returns(project(m, m.Concat(m.Sin(angles), m.Cos(angles), axis=1), 32, 8))

    m = model("exponential_kernel")
    x = uniform(m, -1, 1, 24, 16)
    shares = m.Exp(m.Add(m.MatMul(x, m.Transpose(x)), -25.0))
    yield m.returns(m.Div(m.MatMul(shares, x), m.ReduceSum(shares, [1])))


def cases():
    for family in (weights_out_of_range, overflows, lost_digits):
        yield from family()
