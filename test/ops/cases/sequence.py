"""Sequences that pass through loops and branches."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from case import Model, run_onnx_reference
from onnx import TensorProto, helper

ROWS = helper.make_sequence_type_proto(helper.make_tensor_type_proto(TensorProto.FLOAT, None))


def loop_over(m: Model, trips: Any, items: str, step: Callable[[str, str], str]) -> Any:
    """`step` takes the trip's number and the sequence, and gives the next sequence."""
    body = m.subgraph(lambda i, on, had: [on, step(i, had)], np.int64(0), np.True_, np.float32(0))
    body.input[2].type.CopyFrom(ROWS)
    return m.Loop(trips, np.True_, items, body=body)


def appended() -> Iterator[Model]:
    for count in ("constant", "computed"):
        for name, join in (("stacked", {"axis": -2, "new_axis": 1}), ("joined", {"axis": -1})):
            m = Model(f"{name}_after_{count}_trips")
            x = m.input(2, 4, 6)
            trips = np.int64(3) if count == "constant" else m.Gather(m.Shape(x), np.int64(1))

            def append(i: str, had: str, m: Model = m, x: str = x) -> Any:
                return m.SequenceInsert(had, m.Tanh(m.Gather(x, i, axis=1)))

            items = loop_over(m, trips, m.SequenceConstruct(m.input(2, 6)), append)
            last = m.SequenceAt(items, np.int64(-1))
            yield m.returns(m.ConcatFromSequence(items, **join), last, m.SequenceLength(items))


def read_inside() -> Iterator[Model]:
    m = Model("split_outside_the_loop")
    x = m.input(5, 3)
    rows = m.SplitToSequence(x, axis=0, keepdims=0)
    doubled = loop_over(
        m,
        m.SequenceLength(rows),
        m.SequenceEmpty(),
        lambda i, had: m.SequenceInsert(had, m.Mul(m.SequenceAt(rows, i), 2.0)),
    )
    yield m.returns(m.ConcatFromSequence(doubled, axis=0))

    # Each trip reads what the earlier ones have added, which the first cannot.
    m = Model("growing_items")
    x = m.input(2)

    def grow(i: str, had: str) -> Any:
        first = m.subgraph(lambda: [x])
        later = m.subgraph(lambda: [m.Neg(m.ConcatFromSequence(had, axis=0))])
        item = m.If(m.Equal(i, np.int64(0)), then_branch=first, else_branch=later)
        return m.SequenceInsert(had, item)

    grown = loop_over(m, np.int64(4), m.SequenceEmpty(), grow)
    yield m.returns(m.ConcatFromSequence(grown, axis=0))


def of_unknown_length() -> Iterator[Model]:
    for axis in (0, 1):
        m = Model(f"unequal_items_along_{axis}")
        parts = m.SplitToSequence(m.input(5, 7, 2), np.int64(3), axis=axis)

        def append(i: str, had: str, m: Model = m, parts: str = parts) -> Any:
            return m.SequenceInsert(had, m.Neg(m.SequenceAt(parts, i)))

        items = loop_over(m, m.SequenceLength(parts), m.SequenceEmpty(), append)
        items = m.SequenceInsert(items, m.input(5, 7, 2))
        items = m.SequenceInsert(items, m.input(5, 7, 2), np.int64(0))
        yield m.returns(m.ConcatFromSequence(items, axis=axis))

    m = Model("no_trips")
    x = m.input(2, 3)
    items = loop_over(
        m, m.feed(np.int64(0)), m.SequenceConstruct(x), lambda _, had: m.SequenceInsert(had, x)
    )
    yield m.returns(m.ConcatFromSequence(items, axis=1, new_axis=1))

    m = Model("last_item_read_and_some_appended")

    def every_other(i: str, had: str) -> Any:
        added = m.subgraph(lambda: [m.SequenceInsert(had, m.Sin(m.SequenceAt(had, np.int64(-1))))])
        is_even = m.Equal(m.Mod(i, np.int64(2)), np.int64(0))
        return m.If(is_even, then_branch=added, else_branch=m.subgraph(lambda: [had]))

    items = loop_over(m, m.feed(np.int64(5)), m.SequenceConstruct(m.input(2, 3)), every_other)
    yield m.returns(m.ConcatFromSequence(items, axis=0, new_axis=1))


def others() -> Iterator[Model]:
    m = Model("from_branches")
    x, y = m.input(2, 3), m.input(4, 3)
    ordered = m.subgraph(lambda: [m.SequenceConstruct(x, y)])
    swapped = m.subgraph(lambda: [m.SequenceConstruct(m.Neg(y), x)])
    items = m.If(m.feed(np.False_), then_branch=ordered, else_branch=swapped)
    yield m.returns(m.ConcatFromSequence(items, axis=0))

    m = Model("unbound_as_pytorch_writes_it")
    rows = m.SplitToSequence(m.input(4, 3), np.int64(1), axis=0, keepdims=0)
    yield m.returns(m.Softmax(m.SequenceAt(rows, np.int64(2)), axis=0))

    m = Model("mapped", oracle=run_onnx_reference)
    items = m.SequenceConstruct(m.input(2, 3), m.input(1, 3))
    body = m.subgraph(lambda item, shift: [m.Add(item, shift)], [[0.0]], [0.0])
    mapped = m.SequenceMap(items, m.input(3), body=body)
    yield m.returns(m.ConcatFromSequence(mapped, axis=0))

    m = Model("at_a_computed_position")
    items = m.SequenceConstruct(m.input(2, 3), m.input(2, 3), m.input(2, 3))
    items = m.OptionalGetElement(m.Optional(items))
    yield m.returns(m.SequenceAt(items, m.feed(np.int64(-2))))


def cases() -> Iterator[Model]:
    for family in (appended, read_inside, of_unknown_length, others):
        yield from family()
