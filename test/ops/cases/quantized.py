"""Models that were quantised elsewhere: QuantizeLinear and DequantizeLinear pairs, and QLinear ops.

The scales are powers of two, so every sum is exact in float32 too and the integers must be equal.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from case import Model

MICROSOFT = "com.microsoft"
WEIGHT_STEP = 2.0**-8


@dataclass(frozen=True)
class Form:
    dtype: type
    zero: int
    scale: float = 2.0**-6

    @property
    def parameters(self) -> tuple[Any, Any]:
        return np.float32(self.scale), self.dtype(self.zero)

    def pair(self, m: Model, x: str) -> Any:
        return m.DequantizeLinear(m.QuantizeLinear(x, *self.parameters), *self.parameters)


# The GPU's convolutions and ONNX Runtime's fused ops round after adding the zero point. That sends
# a tie the other way if it is odd, so those are left to test_int8, which allows for one step.
FORMS = {
    "signed": Form(np.int8, 0),
    "unsigned": Form(np.uint8, 0),
    "signed_from_lowest": Form(np.int8, -128),
    "unsigned_centred": Form(np.uint8, 128),
    "signed_shifted": Form(np.int8, -22),
    "unsigned_shifted": Form(np.uint8, 98),
}
SIGNED, UNSIGNED = FORMS["signed"], FORMS["unsigned"]
EVEN = Form(np.uint8, 100)
WIDE = Form(np.uint8, 120, 2.0**-4)


def integers(m: Model, *shape: int) -> Any:
    """Small enough for ONNX Runtime's sums of pairs, which saturate at 16 bits."""
    return m.values(*shape, low=-60, high=61, dtype=np.int8)


def steps_of(filters: int) -> Any:
    return (WEIGHT_STEP / 2 ** (np.arange(filters) % 2)).astype(np.float32)


def conv(m: Model, x: str, channels: int, filters: int, kernel: int = 3, **attributes: Any) -> Any:
    steps = steps_of(filters)
    weights = m.DequantizeLinear(integers(m, filters, channels, kernel, kernel), steps, axis=0)
    bias = m.DequantizeLinear(m.values(filters, low=-999, high=999, dtype=np.int32), steps, axis=0)
    attributes.setdefault("pads", [kernel // 2] * 4)
    return m.Conv(x, weights, bias, **attributes)


def pairs() -> Iterator[Model]:
    for name, form in FORMS.items():
        m = Model(f"pairs_{name}", steps=(("Conv", 2), ("Quantize", 1), ("Dequantize", 1)))
        x = form.pair(m, m.input(2, 3, 9, 7))
        x = form.pair(m, conv(m, x, 3, 24, strides=[2, 1]))
        yield m.returns(form.pair(m, conv(m, x, 24, 5, pads=[0, 1, 2, 0])))

    m = Model("residuals", steps=(("Conv", 3), ("Quantize", 1), ("Dequantize", 1), ("Add", 0)))
    x = SIGNED.pair(m, m.input(1, 16, 6, 6))
    y = FORMS["unsigned_shifted"].pair(m, conv(m, x, 16, 16, 1))
    z = UNSIGNED.pair(m, m.Relu(m.Add(conv(m, x, 16, 16), y)))
    yield m.returns(SIGNED.pair(m, m.Add(m.Relu(conv(m, z, 16, 16, 1)), z)))

    m = Model("moves", steps=(("Quantize", 1), ("Dequantize", 1), ("Concat", 0)))
    x = SIGNED.pair(m, conv(m, SIGNED.pair(m, m.input(1, 16, 6, 6)), 16, 32))
    left, right = m.Split(x, [16, 16], axis=1, outputs=2)
    pooled = m.MaxPool(left, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    grown = m.Resize(pooled, None, [1.0, 1.0, 2.0, 2.0], mode="nearest")
    joined = SIGNED.pair(m, m.Concat(grown, conv(m, right, 16, 16, 1), axis=1))
    yield m.returns(SIGNED.pair(m, conv(m, joined, 32, 8, 1)))

    m = Model("product", steps=(("MatMul", 1), ("Quantize", 1), ("Dequantize", 1)))
    weights = m.DequantizeLinear(integers(m, 48, 10), steps_of(10), axis=1)
    yield m.returns(EVEN.pair(m, m.Relu(m.MatMul(EVEN.pair(m, m.input(2, 5, 48)), weights))))

    m = Model("unsigned_weights")
    weights = m.values(8, 16, 1, 1, low=0, high=256, dtype=np.uint8)
    x = SIGNED.pair(m, m.input(1, 16, 4, 4))
    centred, lopsided = (m.DequantizeLinear(weights, WEIGHT_STEP, np.uint8(z)) for z in (128, 30))
    yield m.returns(m.Conv(x, centred), m.Conv(x, lopsided))

    m = Model("float_weights")
    yield m.returns(m.Conv(SIGNED.pair(m, m.input(1, 16, 4, 4)), m.weights(8, 16, 3, 3)))

    m = Model("saturation_and_ties")
    x = m.feed(np.arange(-600, 600, dtype=np.float32) / 128)
    forms = (*FORMS.values(), Form(np.int8, -21), Form(np.uint8, 99))
    yield m.returns(*(m.QuantizeLinear(x, *form.parameters) for form in forms))


def linear_ops() -> Iterator[Model]:
    def given(m: Model, *shape: int) -> tuple[Any, ...]:
        return (m.input(*shape, low=40, high=160, dtype=np.uint8), *EVEN.parameters)

    m = Model("linear_conv", steps=(("Conv", 1), ("Quantize", 0), ("Dequantize", 0), ("Cast", 0)))
    weights = (integers(m, 6, 5, 3, 3), steps_of(6), np.zeros(6, np.int8))
    bias = m.values(6, low=-999, high=999, dtype=np.int32)
    y = m.QLinearConv(*given(m, 2, 5, 7, 7), *weights, *WIDE.parameters, bias, pads=[1] * 4)
    yield m.returns(y, m.MaxPool(y, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4))

    m = Model("linear_products", steps=(("MatMul", 3), ("Quantize", 0)))
    x = given(m, 3, 32)
    weights = (integers(m, 32, 7), WEIGHT_STEP, np.int8(0))
    rows = (integers(m, 7, 32), steps_of(7), np.zeros(7, np.int8))
    bias = m.values(7, low=-999, high=999, dtype=np.int32)
    yield m.returns(
        m.QLinearMatMul(*x, *weights, *WIDE.parameters),
        m.QGemm(*x, *rows, bias, *WIDE.parameters, transB=1, domain=MICROSOFT),
        m.QGemm(*x, *weights, bias, alpha=0.5, domain=MICROSOFT),
    )

    m = Model("linear_elementwise", steps=(("Quantize", 0), ("Dequantize", 0)))
    a, b = given(m, 1, 4, 4, 4), given(m, 1, 4, 4, 4)
    condition = m.input(1, 4, 4, 4, dtype=np.bool_)
    yield m.returns(
        m.QLinearAdd(*a, *b, *WIDE.parameters, domain=MICROSOFT),
        m.QLinearMul(*a, *b, *EVEN.parameters, domain=MICROSOFT),
        m.QLinearLeakyRelu(*a, *EVEN.parameters, alpha=0.3, domain=MICROSOFT),
        m.QLinearSigmoid(*a, *UNSIGNED.parameters, domain=MICROSOFT),
        m.QLinearConcat(*WIDE.parameters, *a, *b, axis=1, domain=MICROSOFT),
        m.QLinearWhere(condition, *a, *b, *WIDE.parameters, domain=MICROSOFT),
    )

    # A mean of nine is never halfway between two integers.
    m = Model("linear_reductions")
    x = given(m, 2, 3, 3, 3)
    average = {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": 1}
    yield m.returns(
        m.QLinearGlobalAveragePool(*x, *EVEN.parameters, channels_last=0, domain=MICROSOFT),
        m.QLinearGlobalAveragePool(*x, *EVEN.parameters, channels_last=1, domain=MICROSOFT),
        m.QLinearAveragePool(*x, *EVEN.parameters, **average, domain=MICROSOFT),
        m.QLinearSoftmax(*given(m, 2, 5), *UNSIGNED.parameters, opset=13, domain=MICROSOFT),
    )


def cases() -> Iterator[Model]:
    yield from pairs()
    yield from linear_ops()
