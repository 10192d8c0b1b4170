"""Attention at awkward sizes, with each kind of term, as several libraries spell it."""

import numpy as np
from case import Model

FUSED = (("Attention", 1), ("Softmax", 0))
# name: images, heads, queries, keys, the widths of keys and of values
SIZES = {
    "one_query": (3, 2, 1, 70, 16, 16),
    "window": (7, 3, 49, 49, 32, 32),
    "wide_window": (2, 2, 64, 37, 56, 64),
    "narrow": (2, 2, 130, 259, 24, 8),
    "long": (1, 2, 261, 333, 64, 64),
    "wide": (1, 2, 150, 129, 128, 104),
    "wider_values": (2, 1, 70, 192, 16, 80),
}


def scores_of(m, query, key, width):
    return m.Mul(m.MatMul(query, m.Transpose(key, perm=[0, 1, 3, 2])), 3 * width**-0.5)


def operands(m, images, heads, queries, keys, width, value_width):
    sizes = ((queries, width), (keys, width), (keys, value_width))
    return [m.input(images, heads, *size) for size in sizes]


def sizes():
    for name, size in SIZES.items():
        images, heads, queries, keys, width, _ = size
        m = Model(name, steps=FUSED)
        query, key, value = operands(m, *size)
        yield m.returns(m.MatMul(m.Softmax(scores_of(m, query, key, width)), value))

        # The first tile of keys is hidden from some queries, and the last image sees no key.
        m = Model(f"{name}_masked", steps=FUSED)
        query, key, value = operands(m, *size)
        mask = m.values(images, heads, queries, keys, low=-3, high=3)
        mask[0, :, ::2, : min(keys - 1, 66)] = -np.inf
        mask[-1, -1] = np.finfo(np.float32).min
        yield m.returns(m.MatMul(m.Softmax(m.Add(scores_of(m, query, key, width), mask)), value))


def windows():
    """A bias for each head, and a mask for each window of an image."""
    for images, count, tokens in ((5, 4, 49), (2, 3, 81)):
        m = Model(f"bias_and_mask_of_{tokens}", steps=(*FUSED, ("Add", 0)))
        query, key, value = operands(m, images * count, 3, tokens, tokens, 32, 32)
        biased = m.Add(scores_of(m, query, key, 32), m.values(1, 3, tokens, tokens))
        mask = np.float32(m.values(1, count, 1, tokens, tokens) > 0.3) * -100
        masked = m.Add(m.Reshape(biased, [images, count, 3, tokens, tokens]), mask)
        weights = m.Softmax(m.Reshape(masked, [-1, 3, tokens, tokens]))
        yield m.returns(m.MatMul(weights, value))

    m = Model("bias_and_computed_mask", steps=FUSED)
    query, key, value = operands(m, 2, 3, 20, 35, 8, 8)
    biased = m.Add(m.values(3, 20, 35), scores_of(m, query, key, 8))
    yield m.returns(m.MatMul(m.Softmax(m.Add(biased, m.input(2, 1, 1, 35, low=-9))), value))


def relative_positions():
    """Each query adds a term for the key's row and one for its column."""
    for rows, columns, width in ((14, 14, 64), (9, 15, 80), (3, 4, 16)):
        for spelling in ("in_turn", "summed"):
            m = Model(f"grid_{rows}x{columns}_{spelling}", steps=(*FUSED, ("Add", 0)))
            tokens = rows * columns
            query, key, value = operands(m, 2, 2, tokens, tokens, width, width)
            grid = m.Reshape(query, [4, rows, columns, width])
            by_row = m.Einsum(
                grid, m.weights(rows, rows, width, fan_in=width), equation="bhwc,hkc->bhwk"
            )
            by_column = m.Einsum(
                grid, m.weights(columns, columns, width, fan_in=width), equation="bhwc,wkc->bhwk"
            )
            by_row, by_column = m.Unsqueeze(by_row, [4]), m.Unsqueeze(by_column, [3])
            scores = scores_of(m, query, key, width)
            flat = [2, 2, tokens, tokens]
            if spelling == "summed":
                scores = m.Add(scores, m.Reshape(m.Add(by_row, by_column), flat))
            else:
                scores = m.Reshape(scores, [4, rows, columns, rows, columns])
                scores = m.Reshape(m.Add(m.Add(scores, by_row), by_column), flat)
            yield m.returns(m.MatMul(m.Softmax(scores), value))


def merged_heads():
    """Images and heads are merged, and parted again before or after the keys are turned."""
    images, heads, tokens, width = 3, 2, 21, 16
    for order in ("parted_first", "turned_first"):
        m = Model(f"merged_heads_{order}", steps=(*FUSED, ("Transpose", 0)))
        packed = m.MatMul(m.input(images, tokens, 24), m.weights(24, 3 * heads * width, fan_in=24))
        packed = m.Reshape(packed, [images, tokens, 3, heads, width])
        packed = m.Reshape(m.Transpose(packed, perm=[2, 0, 3, 1, 4]), [3, -1, tokens, width])
        query, key, value = (m.Gather(packed, index, axis=0) for index in range(3))
        parted = [images, heads, tokens, width]
        if order == "parted_first":
            key = m.Transpose(m.Reshape(key, parted), perm=[0, 1, 3, 2])
        else:
            key = m.Reshape(m.Transpose(key, perm=[0, 2, 1]), [images, heads, width, tokens])
        scores = m.MatMul(m.Mul(m.Reshape(query, parted), 0.5), m.Mul(key, 0.5))
        mixed = m.MatMul(m.Softmax(scores), m.Reshape(value, parted))
        # With a second reader of the queries, keys that stay merged would have all three copied.
        mixed = m.Add(mixed, m.Reshape(query, parted))
        rows = m.Reshape(m.Transpose(mixed, perm=[0, 2, 1, 3]), [images, tokens, -1])
        yield m.returns(m.MatMul(rows, m.weights(heads * width, 24, fan_in=heads * width)))

    # These reshapes do more than regroup the batch axes, or follow another transpose.
    for name, shape, order in (
        ("other_matrices", (6, 16, 21), [0, 2, 1]),
        ("other_axes", (16, 6, 21), [1, 0, 2]),
    ):
        m = Model(f"keys_reshaped_from_{name}", steps=FUSED)
        key = m.Reshape(m.Transpose(m.input(*shape), perm=order), [3, 2, 16, 21])
        scores = m.MatMul(m.input(3, 2, 21, 16), key)
        yield m.returns(m.MatMul(m.Softmax(scores), m.input(3, 2, 21, 16)))


def heads_of(m, images, tokens, heads, width, order):
    """Queries, keys and values of one dense layer, with the axes of each in `order`."""
    outputs = 3 * heads * width
    packed = m.MatMul(m.input(images, tokens, 24), m.weights(24, outputs, fan_in=24))
    packed = m.Reshape(m.Add(packed, m.values(outputs)), [images, tokens, 3, heads, width])
    packed = m.Transpose(packed, perm=[2, *order])
    return [m.Gather(packed, index, axis=0) for index in range(3)]


def projected(m, mixed, order, images, tokens, channels):
    rows = m.Reshape(m.Transpose(mixed, perm=order), [images, tokens, channels])
    return m.MatMul(rows, m.weights(channels, 24, fan_in=channels))


def odd_widths():
    for width in (3, 36):
        m = Model(f"heads_of_{width}", steps=(*FUSED, ("Transpose", 0), ("MatMul", 2)))
        query, key, value = heads_of(m, 2, 70, 4, width, [0, 3, 1, 4])
        mixed = m.MatMul(m.Softmax(scores_of(m, query, key, width)), value)
        yield m.returns(projected(m, mixed, [0, 2, 1, 3], 2, 70, 4 * width))

    m = Model("heads_of_20_read_elsewhere", steps=(*FUSED, ("MatMul", 1)))
    query, key, value = heads_of(m, 2, 33, 3, 20, [0, 3, 1, 4])
    yield m.returns(m.MatMul(m.Softmax(scores_of(m, query, key, 20)), value), m.Relu(key))


def unit_rows(m, x):
    length = m.Clip(m.ReduceL2(x, [-1]), 1e-12)
    return m.Div(x, m.Expand(length, m.Shape(x)))


def channels():
    """The channels of a head attend to each other, and the tokens are summed over."""
    for tokens, heads, width in (
        (197, 4, 48),
        (49, 2, 12),
        (1030, 1, 32),
        (70, 4, 38),
        (700, 1, 64),
    ):
        m = Model(f"channels_{width}", steps=(*FUSED, ("Mul", 0), ("Transpose", 0)))
        query, key, value = heads_of(m, 3, tokens, heads, width, [0, 3, 1, 4])
        rows = m.Transpose(m.Mul(key, 2 / tokens), perm=[0, 1, 3, 2])
        mixed = m.MatMul(m.Softmax(m.MatMul(rows, value)), m.Transpose(query, perm=[0, 1, 3, 2]))
        yield m.returns(projected(m, mixed, [0, 3, 1, 2], 3, tokens, heads * width))

        m = Model(f"channels_{width}_by_cosine", steps=(("Softmax", 0), ("Transpose", 0)))
        query, key, value = heads_of(m, 3, tokens, heads, width, [0, 3, 4, 1])
        cosines = m.MatMul(unit_rows(m, query), m.Transpose(unit_rows(m, key), perm=[0, 1, 3, 2]))
        weights = m.Softmax(m.Mul(cosines, m.values(heads, 1, 1, low=-2, high=6)))
        yield m.returns(
            projected(m, m.MatMul(weights, value), [0, 3, 1, 2], 3, tokens, heads * width)
        )

    m = Model("tokens_by_cosine", steps=FUSED)
    values = m.values(2, 3, 40, 16)
    values[0, 1, 5] = 0
    query, key, value = m.feed(values), m.input(2, 3, 40, 16), m.input(2, 3, 40, 16)
    cosines = m.MatMul(unit_rows(m, query), m.Transpose(unit_rows(m, key), perm=[0, 1, 3, 2]))
    scores = m.Add(m.Mul(cosines, m.values(3, 1, 1, low=2, high=9)), m.values(3, 40, 40))
    yield m.returns(m.MatMul(m.Softmax(scores), value))


def talking_heads():
    for heads, queries, keys, spelling in (
        (4, 37, 196, "dense"),
        (6, 9, 301, "dense"),
        (8, 16, 49, "conv"),
        (16, 5, 7, "conv"),
    ):
        m = Model(f"talking_heads_{heads}")

        def mixed(x, m=m, heads=heads, spelling=spelling):
            if spelling == "conv":
                return m.Conv(x, m.weights(heads, heads, 1, 1), m.values(heads) / 64)
            x = m.MatMul(m.Transpose(x, perm=[0, 2, 3, 1]), m.weights(heads, heads))
            return m.Transpose(m.Add(x, m.values(heads) / 64), perm=[0, 3, 1, 2])

        query, key, value = operands(m, 2, heads, queries, keys, 16, 24)
        yield m.returns(m.MatMul(mixed(m.Softmax(mixed(scores_of(m, query, key, 16)))), value))


def without_softmax():
    """A channel of ones after the values gives each query's total weight."""
    for name, size in {
        "small": (3, 5, 49, 49, 16, 16),
        "odd": (2, 3, 70, 301, 5, 11),
        "long": (1, 2, 1031, 900, 32, 24),
        "wide": (1, 3, 67, 200, 56, 64),
    }.items():
        images, heads, _, keys, _, width = size
        for spelling in ("rectified", "transposed", "positive"):
            m = Model(f"linear_{name}_{spelling}", steps=(("LinearAttention", 1), ("MatMul", 0)))

            def turned(x, m=m):
                return m.Transpose(x, perm=[0, 1, 3, 2])

            query, key, value = operands(m, *size)
            if spelling == "positive":
                query, key = (m.Add(m.Elu(x), 1.0) for x in (query, key))
                value = m.Concat(value, np.ones((images, heads, keys, 1), np.float32), axis=-1)
            elif spelling == "rectified":
                query, key = m.Relu(query), m.Relu(key)
                value = m.Pad(value, [0] * 7 + [1], 1.0)
            if spelling == "transposed":
                axis, value = 2, m.Pad(turned(value), [0] * 6 + [1, 0], 1.0)
                sums = m.MatMul(m.MatMul(value, m.Relu(key)), m.Relu(turned(query)))
            else:
                axis, sums = 3, m.MatMul(query, m.MatMul(turned(key), value))
            total = m.Slice(sums, [width], [width + 1], [axis])
            total = total if spelling == "positive" else m.Add(total, 0.25)
            yield m.returns(m.Div(m.Slice(sums, [0], [width], [axis]), total))

    # In half, the sums over these tokens would overflow.
    m = Model("linear_large_sums", steps=(("LinearAttention", 1),))
    query, key, value = (m.input(2, 5000, 8, low=1, high=30) for _ in range(3))
    summary = m.MatMul(m.Transpose(key, perm=[0, 2, 1]), m.Pad(value, [0] * 5 + [1], 1.0))
    sums = m.MatMul(query, summary)
    yield m.returns(m.Div(m.Slice(sums, [0], [-1], [2]), m.Slice(sums, [-1], [9], [2])))

    # Divided by another channel than that of the ones.
    m = Model("linear_but_for_its_divisor", steps=(("LinearAttention", 0),))
    query, key, value = (m.input(1, 2, 20, 8, low=0.5) for _ in range(3))
    summary = m.MatMul(m.Transpose(key, perm=[0, 1, 3, 2]), m.Pad(value, [0] * 7 + [1], 1.0))
    sums = m.MatMul(query, summary)
    yield m.returns(m.Div(m.Slice(sums, [0], [8], [3]), m.Slice(sums, [7], [8], [3])))


def masks_of_bools():
    """Given at run time. Some queries see no key."""
    for spelling in ("guarded", "filled", "filled_and_guarded"):
        m = Model(f"bools_{spelling}", steps=FUSED if spelling == "guarded" else ())
        query, key, value = operands(m, 2, 3, 20, 75, 16, 16)
        visible = m.values(2, 1, 20, 75, dtype=np.bool_)
        visible[1, 0, ::3] = False
        scores = scores_of(m, query, key, 16)
        if spelling == "guarded":
            scores = m.Add(scores, m.Where(m.feed(visible), 0.0, -np.inf))
        else:
            scores = m.Where(m.feed(~visible), -1e9 if spelling == "filled" else -np.inf, scores)
        weights = m.Softmax(scores)
        if spelling != "filled":
            weights = m.Where(m.IsNaN(weights), 0.0, weights)
        yield m.returns(m.MatMul(weights, value))


def cases():
    for family in (
        sizes,
        windows,
        relative_positions,
        merged_heads,
        odd_widths,
        channels,
        talking_heads,
        without_softmax,
        masks_of_bools,
    ):
        yield from family()
