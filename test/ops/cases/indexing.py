"""Gathers and scatters, and the ops that expand into them."""

import numpy as np
from case import Model


def gathers():
    for axis, indices in ((0, (7, 4, 3)), (1, (2, 70, 33)), (-1, (5, 6, 50))):
        m = Model(f"gather_elements_axis{axis % 3}")
        data = (5, 6, 33)
        picks = m.input(*indices, low=-data[axis], high=data[axis], dtype=np.int64)
        yield m.returns(m.GatherElements(m.input(*data), picks, axis=axis))

    m = Model("gather_elements_expanded")
    picks = m.Expand(m.input(2, 30, 1, low=0, high=100, dtype=np.int32), [2, 30, 4])
    yield m.returns(
        m.GatherElements(m.Transpose(m.input(2, 4, 100), perm=[0, 2, 1]), picks, axis=1)
    )

    for batch, depth in ((0, 1), (0, 4), (1, 2), (2, 1)):
        m = Model(f"gather_nd_batch{batch}_depth{depth}")
        picks = m.input(4, 5, 3, depth, low=-4, high=4, dtype=np.int64)
        yield m.returns(m.GatherND(m.input(4, 5, 6, 7), picks, batch_dims=batch))


def scatters():
    m = Model("scatter_elements")
    places = np.argsort(m.values(3, 40, 5), axis=1)[:, :17] - 40
    yield m.returns(m.ScatterElements(m.input(4, 40, 6), m.feed(places), m.input(3, 17, 5), axis=1))

    m = Model("scatter_nd")
    places = np.stack(np.unravel_index(m.random.permutation(30)[:12], (5, 6)), -1).reshape(3, 4, 2)
    yield m.returns(m.ScatterND(m.input(5, 6, 9), m.feed(places), m.input(3, 4, 9)))

    m = Model("scatter_nothing")
    nowhere = np.zeros((0, 3), np.int64)
    yield m.returns(m.ScatterElements(m.input(4, 3), nowhere, np.zeros((0, 3), np.float32)))

    for mode in ("add", "mul", "max", "min"):
        m = Model(f"scatter_{mode}")
        x = m.input(6, 5)
        places = m.input(9, 5, low=-6, high=6, dtype=np.int64)
        rows = m.input(9, 1, low=0, high=6, dtype=np.int64)
        updates = m.input(9, 5)
        yield m.returns(
            m.ScatterElements(x, places, updates, reduction=mode),
            m.ScatterND(x, rows, updates, reduction=mode),
        )


def assigned(m, data, picks, rest=()):
    """`data[picks] = updates`, with the full grid of indices that PyTorch exports."""
    grids = np.ix_(*picks)
    grid = [len(each) for each in picks]
    indices = m.Concat(*(m.Unsqueeze(m.Expand(each, grid), [-1]) for each in grids), axis=-1)
    return m.ScatterND(data, indices, m.input(*grid, *rest))


def assignments():
    boxes = {
        "whole": (range(3), range(70), range(90)),
        "corner": (range(3), range(1, 70), range(1, 90)),
        "middle": (range(1, 2), range(5, 60), range(7, 80)),
        "from_the_end": ([-1], range(-70, -1), range(-50, 0)),
        "around_the_end": (range(3), range(-2, 60), range(90)),
        "strided": (range(3), range(70), range(0, 90, 2)),
        "reversed": (range(3), range(69, -1, -1), range(90)),
        "uneven": (range(3), range(70), [*range(20), 21]),
    }
    for name, picks in boxes.items():
        m = Model(f"assign_{name}")
        yield m.returns(assigned(m, m.input(3, 70, 90), picks))

    m = Model("assign_in_turn")
    maps = assigned(m, m.input(2, 9, 4, 5), (range(2), range(2)), (4, 5))
    yield m.returns(assigned(m, maps, (range(2), range(1, 4)), (4, 5)))

    rows, columns = np.indices((4, 4))
    for name, places in (("transposed", (columns, rows)), ("diagonal", (rows[:, 0], rows[:, 0]))):
        m = Model(f"assign_{name}")
        updates = m.input(*places[0].shape)
        yield m.returns(m.ScatterND(m.input(4, 6), np.stack(places, -1), updates))


def expansions():
    m = Model("tile")
    yield m.returns(m.Tile(m.input(2, 3, 1, 5), [2, 1, 4, 3]))

    for axis in (0, 1, -1):
        m = Model(f"one_hot_axis{axis % 3}")
        classes = m.input(3, 4, low=-7, high=7, dtype=np.int64)
        yield m.returns(m.OneHot(classes, 5, [-1.0, 2.0], axis=axis))

    m = Model("reverse_sequence")
    yield m.returns(
        m.ReverseSequence(m.input(3, 6, 2), m.feed([6, 1, 4]), batch_axis=0, time_axis=1)
    )

    for mode in ("DCR", "CRD"):
        m = Model(f"depth_to_space_{mode.lower()}")
        wide = m.DepthToSpace(m.input(2, 18, 4, 5), blocksize=3, mode=mode)
        yield m.returns(wide, m.SpaceToDepth(wide, blocksize=3))


def cases():
    yield from gathers()
    yield from scatters()
    yield from assignments()
    yield from expansions()
