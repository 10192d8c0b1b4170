"""Work on as many rows as NonZero or NonMaxSuppression finds.

A CUDA plan does it on padded tensors where that gives the same, and otherwise as the sizes come.
"""

from collections.abc import Callable, Iterator

import numpy as np
from case import Model

ROWS = 11
END = np.iinfo(np.int64).max

# Gets the model, the chosen rows [n,4,6] and their numbers [n].
Work = Callable[[Model, str, str], str]


def positions(m: Model, mask: str) -> str:
    return str(m.Squeeze(m.Transpose(m.NonZero(mask)), [1]))


def size(m: Model, value: str, axis: int = 0) -> str:
    return str(m.Unsqueeze(m.Gather(m.Shape(value), axis), [0]))


def count_up(m: Model, value: str) -> str:
    return str(m.Range(0, m.Gather(m.Shape(value), 0), 1))


def chosen_again(m: Model, rows: str, _: str) -> str:
    flat = m.Reshape(rows, [-1])
    return str(m.Gather(flat, positions(m, m.Greater(flat, 0.25))))


def head(m: Model, rows: str, _: str) -> str:
    maps = m.Pad(m.Unsqueeze(rows, [1]), [0, 0, 1, 1, 0, 0, 1, 1])
    maps = m.MaxPool(m.Relu(m.Conv(maps, m.weights(8, 1, 3, 3))), kernel_shape=[2, 2])
    maps = m.ConvTranspose(maps, m.weights(8, 8, 2, 2), strides=[2, 2])
    return str(m.Softmax(m.MatMul(m.Flatten(maps), m.weights(8 * 6 * 10, 5, fan_in=480))))


def expanded(m: Model, rows: str, _: str) -> str:
    shape = m.Concat(size(m, rows), [1, 6], axis=0)
    shape = m.Where(m.Equal(shape, [-1, -1, -1]), [1, 1, 1], shape)
    return str(m.Concat(m.Expand(m.values(6), shape), rows, axis=1))


def filled_up_to(length: int) -> Work:
    """As torch.nn.functional.pad is exported, after `data[mask]`."""

    def work(m: Model, _: str, chosen: str) -> str:
        rows = m.GatherND(m.input(ROWS, 6), m.Unsqueeze(chosen, [1]))
        rest = m.Concat([0], m.Mul(m.Sub([length], size(m, rows)), [6]), axis=0)
        pads = m.Reshape(m.Transpose(m.Reshape(rest, [-1, 2])), [-1])
        return str(m.Relu(m.Pad(m.Reshape(rows, [-1]), pads, 0.5)))

    return work


def guarded(otherwise: Callable[[Model, str], str]) -> Work:
    def work(m: Model, rows: str, _: str) -> str:
        nothing = m.subgraph(lambda: [m.constant(np.zeros(0, np.float32))])
        is_empty = m.Equal(m.ReduceProd(m.Shape(rows), keepdims=0), 0)
        other = m.subgraph(lambda: [otherwise(m, m.Reshape(rows, [-1]))])
        return str(m.If(is_empty, then_branch=nothing, else_branch=other))

    return work


PADDED: dict[str, Work] = {
    "elementwise": lambda m, x, i: m.Mul(x, m.Cast(m.Reshape(i, [-1, 1, 1]), to=1)),
    "transposed": lambda m, x, _: m.Relu(m.Flatten(m.Transpose(x, perm=[1, 0, 2]))),
    "reshaped": lambda m, x, _: m.Relu(m.Reshape(x, m.Concat(size(m, x), [8, 3], axis=0))),
    "first_rows": lambda m, x, _: m.Relu(m.Slice(x, [0], [3], [0])),
    "all_rows": lambda m, x, _: m.Relu(m.Slice(x, [0], m.Add([0], size(m, x)), [0])),
    "columns": lambda m, x, _: m.Relu(m.Slice(x, [1], [END], [2], [2])),
    "picked_columns": lambda m, x, _: m.Gather(x, [[5, 0], [2, 2]], axis=2),
    "from_the_end": lambda m, x, i: m.Gather(x, m.Sub(-1, count_up(m, i))),
    "sum_of_all": lambda m, x, _: m.ReduceSum(x, [0, 2]),
    "minus_the_largest": lambda m, x, _: m.Sub(x, m.ReduceMax(m.Sub(x, 2.0), keepdims=0)),
    "mean_of_each": lambda m, x, _: m.ReduceMean(m.Transpose(x, perm=[1, 0, 2]), [0], keepdims=0),
    "chosen_again": chosen_again,
    "head": head,
    "expanded": expanded,
    "filled_up": filled_up_to(ROWS + 2),
    "cut_or_filled_up": filled_up_to(8),
    "needless_guard": guarded(lambda m, x: m.Sub(x, m.ReduceMin(x))),
}

# With how many dynamic steps. The padding would show in each of these.
AS_THEY_COME: dict[str, tuple[Work, int]] = {
    "softmax_over_rows": (lambda m, x, _: m.Softmax(x, axis=0), 1),
    "joined_rows": (lambda m, x, _: m.Concat(x, m.values(2, 4, 6), axis=0), 1),
    "padded_rows": (lambda m, x, _: m.Pad(x, [0, 0, 0, 1, 0, 0]), 1),
    "last_rows": (lambda m, x, _: m.Relu(m.Slice(x, [-2], [END], [0])), 1),
    "rows_inside": (lambda m, x, _: m.Relu(m.Reshape(m.Transpose(x, perm=[1, 0, 2]), [-1])), 1),
    "needed_guard": (guarded(lambda m, x: m.Concat(x, [1.0], axis=0)), 2),
}


def on_chosen_rows(name: str, work: Work, dynamic: int) -> Iterator[Model]:
    masks = {
        "none": np.zeros(ROWS, bool),
        "some": np.arange(ROWS) % 3 > 0,
        "all": np.ones(ROWS, bool),
    }
    for amount, mask in masks.items():
        m = Model(f"{name}_of_{amount}", steps=(("dynamic", dynamic),))
        chosen = positions(m, m.feed(mask))
        yield m.returns(work(m, m.Gather(m.input(ROWS, 4, 6), chosen), chosen))


def suppression(count: int, least_score: float, kept: int) -> Model:
    """As torchvision's batched_nms is exported."""
    steps = (("dynamic", 0), ("NonMaxSuppression", 1))
    m = Model(
        f"suppression_of_{count}_over_{least_score}_keeping_{kept}", steps=steps, float_ports=True
    )
    corners = m.values(count, 2, low=0, high=100)
    boxes = m.feed(np.hstack([corners, corners + m.values(count, 2, low=5, high=30)]))
    scores = m.feed(m.random.permutation(count).astype(np.float32) / count)
    chosen = positions(m, m.Greater(scores, least_score))
    boxes, scores = m.Gather(boxes, chosen), m.Gather(scores, chosen)
    classes = m.Cast(m.Gather(m.input(count, 1, low=0, high=3, dtype=np.int64), chosen), to=1)

    def suppress() -> list[str]:
        apart = m.Add(boxes, m.Mul(classes, m.Add(m.ReduceMax(boxes, keepdims=0), 1.0)))
        rows = m.NonMaxSuppression(
            m.Unsqueeze(apart, [0]), m.Unsqueeze(scores, [0, 1]), [END], [0.4]
        )
        return [m.Squeeze(m.Gather(rows, [2], axis=1), [1])]

    survivors = m.If(
        m.Equal(m.ReduceProd(m.Shape(boxes), keepdims=0), 0),
        then_branch=m.subgraph(lambda: [m.constant(np.zeros(0, np.int64))]),
        else_branch=m.subgraph(suppress),
    )
    best = m.Slice(survivors, [0], [kept], [0])
    return m.returns(m.Gather(boxes, best), m.Gather(chosen, best))


def cases() -> Iterator[Model]:
    for name, work in PADDED.items():
        yield from on_chosen_rows(name, work, 0)
    for name, (work, dynamic) in AS_THEY_COME.items():
        yield from on_chosen_rows(name, work, dynamic)
    for count, kept in ((40, 100), (3000, 20), (3000, 300)):
        for least_score in (0.3, 0.99, 2.0):
            yield suppression(count, least_score, kept)
