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


def cases():
    for family in (sizes, windows, relative_positions, merged_heads):
        yield from family()
