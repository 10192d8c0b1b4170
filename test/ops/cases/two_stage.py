"""RoiAlign over a pyramid and the pasting of masks, as torchvision's R-CNNs are exported, and their
near misses, which must keep their own meaning."""

from collections.abc import Iterator

import numpy as np
from case import Model
from cases.counted import END, positions, size

BOXES = 13


def pyramid(name: str, chosen: int = 9, channels: int = 16, miss: str = "") -> Model:
    steps = (("dynamic", 0), ("PyramidRoiAlign", 1)) if not miss else (("PyramidRoiAlign", 0),)
    m = Model(f"pyramid_{name}", steps=steps)
    corners = m.values(BOXES, 2, low=-4, high=24).round()
    extents = m.values(BOXES, 2, low=0, high=20).round()
    images = np.arange(BOXES, dtype=np.float32)[:, None] % 2
    kept = positions(m, m.feed(m.random.permutation(BOXES) < chosen))
    boxes = m.Gather(m.feed(np.hstack([images, corners, corners + extents])), kept)
    # No map has level 3, and the last one takes some boxes from the first.
    levels = m.Gather(m.feed(np.arange(BOXES) % 4), kept)
    conditions = [m.Less(levels, 2), m.Equal(levels, 2), m.Equal(levels, 1)]

    def shape_of(rows: str) -> str:
        return str(m.Concat(size(m, rows), [channels, 3, 5], axis=0))

    crops = m.Expand(1.0 if miss == "ones" else 0.0, shape_of(levels))
    for level, condition in enumerate(conditions):
        places = positions(m, condition)
        own = m.Gather(boxes, places)
        aligned = m.RoiAlign(
            m.input(2, channels, 20 >> level, 17 >> level),
            m.Gather(own, [2, 1, 4, 3] if miss == "columns" else [1, 2, 3, 4], axis=1),
            m.Cast(m.Squeeze(m.Gather(own, [0], axis=1), [1]), to=7),
            output_height=3,
            output_width=5,
            sampling_ratio=level,
            spatial_scale=0.5 / 2**level,
            coordinate_transformation_mode="output_half_pixel",
        )
        if miss == "order":
            places = m.Slice(places, [-1], [-END], [0], [-1])
        indices = m.Expand(m.Reshape(places, [-1, 1, 1, 1]), shape_of(places))
        crops = m.ScatterElements(
            crops, indices, aligned, reduction="add" if miss == "sum" else "none"
        )
    return m.returns(crops)


def pasted(m: Model, mask: str, box: str, picture: tuple[int, int], miss: str) -> str:
    def corner(index: int) -> str:
        return str(m.Unsqueeze(m.Gather(box, index), [0]))

    def extreme(op: str, first: str, second: int) -> str:
        return str(m.node(op, m.Concat(first, [second], axis=0)))

    lows, highs = (corner(1), corner(0)), (corner(3), corner(2))
    spare = 2 if miss == "size" else 1
    sizes = [
        extreme("ReduceMax", m.Add(m.Sub(high, low), spare), 1)
        for low, high in zip(lows, highs, strict=True)
    ]
    whole = m.Expand(mask, m.Concat([1, 1], m.Shape(mask), axis=0))
    coordinates = "asymmetric" if miss == "coordinates" else "half_pixel"
    whole = m.Resize(
        whole,
        None,
        None,
        m.Concat([1, 1], *sizes, axis=0),
        mode="linear",
        coordinate_transformation_mode=coordinates,
    )
    part = m.Gather(m.Gather(whole, 0), 0)
    for axis, (low, high, length) in enumerate(zip(lows, highs, picture, strict=True)):
        start, end = extreme("ReduceMax", low, 0), extreme("ReduceMin", m.Add(high, 1), length)
        part = m.Slice(part, m.Sub(start, low), m.Sub(end, low), [axis])
        across = size(m, part, 1 - axis)
        before, behind = (
            m.Expand(
                1.0 if miss == "ones" else 0.0,
                m.Concat(*((across, amount) if axis else (amount, across)), axis=0),
            )
            for amount in (start, m.Sub(length, end))
        )
        part = m.Slice(m.Concat(before, part, behind, axis=axis), [0], [length], [axis])
    return str(m.Unsqueeze(part, [0]))


def pasting(
    name: str, picture: tuple[int, int] = (21, 24), chosen: int = 9, miss: str = ""
) -> Model:
    m = Model(f"pasting_{name}", steps=(("Loop", int(bool(miss))), ("PasteMasks", int(not miss))))
    inside = [[2, 3, 15, 9], [5, 5, 5, 5], [0, 0, 3, 2], [1, 2, 7, 6]]
    leaving = [[-6, -3, 8, 30], [10, 12, 70, 60], [-9, 2, -3, 8], [90, 80, 99, 95]]
    boxes = np.array([*inside, *leaving, [12, 9, 4, 15]])
    kept = positions(m, m.feed(np.arange(len(boxes)) < chosen))
    masks = m.Gather(m.input(len(boxes), 1, 5, 7, low=0), kept)
    corners = m.Gather(m.feed(boxes), kept)

    def trip(index: str, goes_on: str, earlier: str) -> list[str]:
        mask = m.Gather(m.Gather(masks, index), 0)
        parts = [earlier, pasted(m, mask, m.Gather(corners, index), picture, miss)]
        return [goes_on, m.Concat(*(parts[::-1] if miss == "order" else parts), axis=0)]

    start = np.zeros((0, *picture), np.float32)
    trips = (
        m.Sub(m.Gather(m.Shape(masks), 0), 1) if miss == "trips" else m.Gather(m.Shape(masks), 0)
    )
    pictures = m.Loop(trips, True, start, body=m.subgraph(trip, 0, True, start))
    return m.returns(m.Unsqueeze(pictures, [1]) if name == "large" else pictures)


def cases() -> Iterator[Model]:
    yield pyramid("some_boxes")
    yield pyramid("all_boxes_odd_channels", chosen=BOXES, channels=3)
    yield pyramid("no_boxes", chosen=0)
    for miss in ("ones", "columns", "order", "sum"):
        yield pyramid(f"with_other_{miss}", miss=miss)
    yield pyramid("scattered_with_empty_levels", chosen=1, miss="ones")
    yield pasting("anywhere")
    yield pasting("odd_width", (67, 45))
    yield pasting("large", (70, 132))
    yield pasting("no_boxes", chosen=0)
    for miss in ("size", "coordinates", "ones", "order", "trips"):
        yield pasting(f"with_other_{miss}", miss=miss)
