"""Small graphs that other runtimes have got wrong."""

from case import Model
from layers import batch_norm, conv


def cases():
    m = Model("broadcast_into_concat")
    boxes = m.Mul(m.input(1, 4, 8400), m.values(1, 8400, low=8, high=32))
    yield m.returns(m.Concat(boxes, m.Sigmoid(m.input(1, 80, 8400)), axis=1))

    m = Model("half_added_to_its_convolution")
    first, second = m.Split(m.input(1, 256, 20, 20), axis=1, num_outputs=2, outputs=2)
    yield m.returns(m.Concat(first, m.Add(second, conv(m, second, 128, 128, 3)), axis=1))

    m = Model("batch_norm_after_relu")
    yield m.returns(batch_norm(m, m.Relu(conv(m, m.input(2, 8, 6, 7), 8, 16, 3)), 16))

    m = Model("batch_norm_before_padding")
    yield m.returns(conv(m, batch_norm(m, m.input(2, 8, 6, 7), 8), 8, 16, 3))

    m = Model("inner_value_is_an_output")
    raw = conv(m, m.input(1, 8, 6, 7), 8, 16, 3)
    normalised = batch_norm(m, raw, 16)
    yield m.returns(m.Relu(normalised), raw, normalised)

    for batch in (1, 16, 32):
        m = Model(f"residual_at_batch_{batch}")
        x = m.input(batch, 16, 6, 6)
        yield m.returns(m.Add(batch_norm(m, conv(m, x, 16, 16, 3), 16), x))

    m = Model("padding_too_wide_for_a_window")
    padded = m.Pad(m.input(1, 8, 2, 5), [0, 0, 0, 300, 0, 0, 0, 0])
    yield m.returns(conv(m, padded, 8, 8, 3))

    m = Model("small_3d_convolution")
    yield m.returns(m.Conv(m.input(1, 3, 4, 5, 6), m.weights(4, 3, 3, 3, 3), m.values(4)))

    # Squares and sums of these values overflow float16.
    large = dict(low=-320, high=320)
    m = Model("large_variance")
    yield m.returns(m.LayerNormalization(m.input(4, 256, **large), m.values(256)))

    m = Model("large_variance_spelled_out")
    x = m.input(4, 256, **large)
    centred = m.Sub(x, m.ReduceMean(x, [-1]))
    variance = m.ReduceMean(m.Pow(centred, 2.0), [-1])
    yield m.returns(m.Div(centred, m.Sqrt(m.Add(variance, 1e-5))))

    m = Model("large_average")
    x = m.input(1, 8, 64, 64, low=290, high=310)
    yield m.returns(m.GlobalAveragePool(x), m.AveragePool(x, kernel_shape=[64, 64]))

    m = Model("large_softmax")
    yield m.returns(m.Softmax(m.input(4, 100, low=295, high=305)))
