"""Every scalar function, with broadcasting, in each type that it takes."""

import numpy as np
from case import Model, run_onnx_reference
from layers import ACTIVATION_OPSET, ACTIVATIONS, channels_last_input
from onnx import helper

# fmt: off
# op: the range of its operand
UNARY = {
    "Exp": (-8, 8), "Log": (0.01, 50), "Sqrt": (0, 50), "Reciprocal": (0.1, 9), "Erf": (-3, 3),
    "Floor": (-9, 9), "Ceil": (-9, 9), "Round": (-9, 9), "Sin": (-7, 7), "Cos": (-7, 7),
    "Tan": (-1.4, 1.4), "Asin": (-1, 1), "Acos": (-1, 1), "Atan": (-9, 9), "Sinh": (-4, 4),
    "Cosh": (-4, 4), "Asinh": (-9, 9), "Acosh": (1, 9), "Atanh": (-0.95, 0.95), "Neg": (-9, 9),
    "Abs": (-9, 9), "Sign": (-9, 9),
}
BROADCASTS = {
    "same":        ((2, 8, 5, 4), (2, 8, 5, 4)),
    "odd_tail":    ((1031,), (1031,)),
    "scalars":     ((), ()),
    "by_scalar":   ((3, 5, 7), ()),
    "per_channel": ((2, 24, 9, 7), (24, 1, 1)),
    "per_column":  ((3, 50, 72), (72,)),
    "per_image":   ((3, 8, 6, 6), (3, 8, 1, 1)),
    "crossed":     ((4, 1, 6, 1), (3, 1, 5)),
    "rank7":       ((2, 1, 3, 1, 2, 3, 1), (1, 2, 1, 3, 1, 3, 2)),
    "large":       ((3, 65, 257), (65, 1)),
    "empty":       ((2, 0, 3), (1, 3)),
}
# fmt: on
SIGNED = (np.int8, np.int16, np.int32, np.int64)
UNSIGNED = (np.uint8, np.uint16, np.uint32, np.uint64)
COMPARISONS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")


def floats():
    for op, (low, high) in UNARY.items():
        m = Model(op.lower())
        yield m.returns(m.node(op, m.input(3, 5, 23, low=low, high=high)))
    for name, activate in ACTIVATIONS.items():
        m = Model(name, ACTIVATION_OPSET)
        extremes = m.feed([-1000.0, -100.0, -25.0, 0.0, 25.0, 100.0, 1000.0])
        yield m.returns(activate(m, m.input(3, 5, 23, low=-6, high=6)), activate(m, extremes))
    for op in ("Add", "Sub", "Mul", "Div", "Min", "Max", "PRelu", "Pow", "Mod", *COMPARISONS):
        m = Model(op.lower())
        x = m.input(2, 5, 9, low=0.25 if op == "Pow" else -4, high=4)
        y = m.feed(np.resize(np.float32([0.5, -1.5, 2, 3, -0.25]), (5, 1)))
        if op in COMPARISONS:
            x = m.Round(x)
        yield m.returns(m.node(op, x, y, **({"fmod": 1} if op == "Mod" else {})))

    m = Model("float64", oracle=run_onnx_reference)
    x, y = (m.input(4, 9, low=0.5, high=3, dtype=np.float64) for _ in range(2))
    yield m.returns(m.Div(m.Exp(x), m.Sqrt(m.Add(x, y))), m.Less(x, y))

    m = Model("round_ties")
    yield m.returns(m.Round(m.feed([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5])))

    m = Model("negative_base")
    x = m.input(40, low=-3, high=3)
    yield m.returns(m.Pow(x, 2.0), m.Pow(x, 3.0))

    m = Model("not_finite", oracle=run_onnx_reference, widens=True)
    x = m.feed([np.nan, np.inf, -np.inf, 0.0, 1.0, -1.0])
    y = m.feed([1.0, np.nan, 2.0, 0.0, np.inf, 0.0])
    yield m.returns(m.Min(x, y), m.Max(x, y), m.Div(x, y), m.Exp(x), m.Equal(x, x), m.Less(x, y))


def broadcasts():
    for name, (first, second) in BROADCASTS.items():
        m = Model(f"broadcast_{name}")
        x = m.input(*first)
        yield m.returns(m.Sub(x, m.input(*second)), m.Sub(m.values(*second), x))


def integers():
    for dtype in SIGNED + UNSIGNED:
        m = Model(dtype.__name__, oracle=run_onnx_reference)
        limits = np.iinfo(dtype)
        x, y = (m.feed(m.random.integers(limits.min, limits.max, s, dtype)) for s in ((5, 7), 7))
        wrapping = ("Add", "Sub", "Mul", "Min", "Max", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
        outputs = [m.node(op, x, y) for op in (*wrapping, "Less")] + [m.Abs(x), m.Sign(x)]
        small = m.input(5, 7, low=max(limits.min, -100), high=100, dtype=dtype)
        divisors = m.feed(np.array([1, 2, 7, -1, -3, -7, 9] if limits.min else range(1, 8), dtype))
        outputs += [m.Div(small, divisors), m.Mod(small, divisors), m.Mod(small, divisors, fmod=1)]
        if limits.min:
            outputs.append(m.Neg(x))
        else:
            outputs += [m.BitShift(x, divisors, direction=way) for way in ("LEFT", "RIGHT")]
        yield m.returns(*outputs)

    m = Model("bool")
    x, y = m.input(4, 1, 9, dtype=np.bool_), m.input(5, 9, dtype=np.bool_)
    yield m.returns(m.And(x, y), m.Or(x, y), m.Xor(x, y), m.Not(x), m.Equal(x, y))

    for dtype in (np.float32, np.int64, np.uint8):
        m = Model(f"where_{dtype.__name__}")
        x, y = (m.input(*shape, low=0, high=99, dtype=dtype) for shape in ((3, 1, 7), (5, 1)))
        yield m.returns(m.Where(m.input(3, 5, 7, dtype=np.bool_), x, y))


def casts():
    targets = (np.float32, np.float64, np.int8, np.int32, np.int64, np.uint8, np.bool_)
    for dtype in (np.float32, np.int32, np.int64, np.uint8, np.bool_):
        m = Model(f"cast_{dtype.__name__}")
        x = m.input(3, 37, low=0, high=120, dtype=dtype)
        codes = [helper.np_dtype_to_tensor_dtype(np.dtype(to)) for to in targets if to != dtype]
        yield m.returns(*(m.Cast(x, to=code) for code in codes))


def chains():
    m = Model("chain")
    x, y = m.input(2, 24, 7, 5), m.input(24, 1, 1)
    shared = m.Tanh(m.Add(m.Mul(x, y), 0.5))
    yield m.returns(
        m.Where(m.Less(x, y), shared, m.Div(m.Neg(shared), m.Add(m.Abs(x), 1.0))), shared
    )

    m = Model("mixed_layouts")
    flipped = m.Slice(m.input(2, 8, 13, 6), [12, 5], [0, -7], [2, 3], [-2, -1])
    yield m.returns(m.Mul(m.Add(channels_last_input(m, 2, 8, 6, 6), m.input(2, 8, 6, 6)), flipped))

    m = Model("normalise_pixels")
    pixels = m.Cast(channels_last_input(m, 1, 3, 21, 19, low=0, high=256, dtype=np.uint8), to=1)
    yield m.returns(m.Div(m.Sub(pixels, m.values(3, 1, 1, low=100, high=130)), 58.0))


def cases():
    for group in (floats, broadcasts, integers, casts, chains):
        yield from group()
