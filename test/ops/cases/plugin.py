"""Plugins of TensorRT and MMDeploy. Neither runs here, so each is worked out in plain loops, or by
ONNX's reference from the standard op that means the same."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from case import Array, Model, run_onnx_reference
from onnx import helper

MM = {"domain": "mmdeploy"}
f32 = np.float32


def standard(op: str, *operands: Array, **attributes: Any) -> Array:
    """One op, by ONNX's reference."""
    names = [f"x{i}" if each is not None else "" for i, each in enumerate(operands)]
    given = {name: each for name, each in zip(names, operands, strict=True) if name}
    inputs = [helper.make_empty_tensor_value_info(name) for name in given]
    node = helper.make_node(op, names, ["y"], **attributes)
    graph = helper.make_graph([node], op, inputs, [helper.make_empty_tensor_value_info("y")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])
    return run_onnx_reference(model, given)[0].astype(f32)


def overlap(a: Array, b: Array, extra: int) -> float:
    shared = (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]) + extra).clip(0).prod()
    return float(
        shared / ((a[2:] - a[:2] + extra).prod() + (b[2:] - b[:2] + extra).prod() - shared)
    )


def suppressed(boxes: Array, scores: Array, most: int, **rules: Any) -> Array:
    """Of boxes [B,N,C,4] and scores [B,N,C]: rows of box, score, class, place, and 1 if valid."""
    rows = np.zeros((len(scores), most, 8), f32)
    for image, own in enumerate(scores):
        ranks = (-own).argsort(0, stable=True).argsort(0)
        kept: list[Any] = []
        for place, label in sorted(np.ndindex(own.shape), key=lambda at: -own[at]):
            box = boxes[image, place, label % boxes.shape[2]]
            rivals = [row[:4] for row in kept if rules.get("agnostic") or row[5] == label]
            if (
                own[place, label] > 0.6
                and label != rules.get("background")
                and ranks[place, label] < rules.get("per_class", math.inf)
                and all(overlap(box, rival, rules.get("extra", 0)) <= 0.3 for rival in rivals)
            ):
                kept.append(np.array([*box, own[place, label], label, place, 1]))
        rows[image, : len(kept[:most])] = np.reshape(kept[:most], (-1, 8))
    return rows


def scene(m: Model, box_classes: int) -> tuple[Array, Array]:
    """Whole pixels, and distinct scores that half holds. The last image has nothing."""
    corners = m.values(3, 40, box_classes, 2, low=0, high=40).round()
    sides = m.values(3, 40, box_classes, 2, low=4, high=12).round() * 2
    scores = (m.random.permuted(np.tile(np.arange(120), (3, 1)), axis=1) / 128).astype(f32)
    scores[2] /= 2
    return np.concatenate([corners, corners + sides], 3), scores.reshape(3, 40, 3)


def counts(rows: Array) -> Array:
    return rows[..., 7].sum(1, keepdims=True).astype(np.int32)


def efficient_suppression() -> Iterator[Model]:
    limits = {"score_threshold": 0.6, "iou_threshold": 0.3, "plugin_version": "1", "outputs": 4}
    for name, box_classes, most, given, rules in (
        ("plain", 1, 130, {}, {}),
        ("few", 1, 5, {"domain": "TRT", "background_class": 1}, {"background": 1}),
        ("agnostic", 1, 30, {"class_agnostic": 1}, {"agnostic": True}),
        ("boxes_by_class", 3, 30, {}, {}),
        ("decoded", 1, 30, {"box_coding": 1, "score_activation": 1}, {}),
    ):
        m = Model(f"efficient_{name}")
        boxes, scores = scene(m, box_classes)
        operands = [boxes if box_classes > 1 else boxes[:, :, 0], scores]
        if name == "decoded":
            first = boxes[:1, :, 0]
            anchors = np.concatenate([first[..., :2], first[..., 2:] - first[..., :2]], 2)
            deltas, logits = m.values(3, 40, 4, low=-0.5, high=0.5), scores * 4 - 2
            centres = deltas[..., :2] * anchors[..., 2:] + anchors[..., :2]
            reach = np.exp(deltas[..., 2:]) * anchors[..., 2:] / 2
            boxes = np.concatenate([centres - reach, centres + reach], 2)[:, :, None]
            operands, scores = [deltas, logits, anchors], 1 / (1 + np.exp(-logits))
        rows = suppressed(boxes, scores, most, **rules)
        fed = map(m.feed, operands)
        outputs = m.node("EfficientNMS_TRT", *fed, max_output_boxes=most, **limits, **given)
        expected = counts(rows), rows[..., :4], rows[..., 4], rows[..., 5].astype(np.int32)
        yield m.returns(*outputs).expecting(*expected)


def batched_suppression() -> Iterator[Model]:
    m = Model("batched_in_pixels")
    boxes, scores = scene(m, 3)
    rows = suppressed(boxes, scores, 20, per_class=9, background=0, extra=1)
    settings = {"shareLocation": 0, "numClasses": 3, "topK": 9, "keepTopK": 20, "outputs": 4}
    settings |= {"scoreThreshold": 0.6, "iouThreshold": 0.3, "isNormalized": 0, "clipBoxes": 0}
    outputs = m.node("BatchedNMSDynamic_TRT", m.feed(boxes), m.feed(scores), **settings)
    labels = np.where(rows[..., 7] > 0, rows[..., 5], -1)
    yield m.returns(*outputs).expecting(counts(rows), rows[..., :4], rows[..., 4], labels)

    m = Model("batched_with_places")
    boxes, scores = scene(m, 1)
    rows = suppressed(boxes, scores, 25, per_class=1000)
    settings = {"num_classes": 3, "background_label_id": -1, "topk": 1000, "keep_topk": 25}
    settings |= {"score_threshold": 0.6, "iou_threshold": 0.3, "is_normalized": 0, "clip_boxes": 0}
    operands = m.feed(boxes), m.feed(scores)
    outputs = m.TRTBatchedNMS(*operands, return_index=1, outputs=3, **settings, **MM)
    labels, places = (np.where(rows[..., 7] > 0, rows[..., i], -1).astype(np.int32) for i in (5, 6))
    yield m.returns(*outputs).expecting(rows[..., :5], labels, places)


def deformable() -> Iterator[Model]:
    window = {"strides": [2, 1], "pads": [1, 2, 1, 2], "dilations": [1, 2], "offset_group": 2}
    for op, settings in {
        "MMCVModulatedDeformConv2d": {"padding": [1, 2], "groups": 2, "deform_groups": 2, **MM},
        "MMCVDeformConv2d": {"padding": [1, 1, 2, 2], "groups": 2, "deform_groups": 2, **MM},
        "ModulatedDeformConv2d": {"padding": [1, 2], "group": 2, "deformable_group": 2},
    }.items():
        m = Model(op.lower())
        x, w = m.values(1, 4, 5, 4), m.weights(6, 2, 3, 3)
        offsets, mask, bias = m.values(1, 36, 3, 4), m.values(1, 18, 3, 4), m.values(6)
        operands = [m.feed(x), m.feed(offsets), m.feed(mask), w, bias]
        if "Modulated" not in op:
            operands, mask, bias = [*operands[:2], w], np.ones_like(mask), bias * 0
        y = m.node(op, *operands, stride=[2, 1], dilation=[1, 2], **settings)
        expected = standard("DeformConv", x, w, offsets, bias, mask, group=2, **window)
        yield m.returns(y).expecting(expected)

    for op, shape, given in (
        ("MultiscaleDeformableAttnPlugin_TRT", (2, 3, 2, 4), {}),
        ("MMCVMultiScaleDeformableAttention", (2, 3, 8), {"im2col_step": 64, **MM}),
    ):
        m = Model(op.lower())
        sizes, starts = np.int32([[4, 6], [2, 3]]), np.int32([0, 24])
        cells, shares = m.values(2, 30, 2, 4), m.values(2, 3, 2, 2, 2)
        places = m.values(2, 3, 2, 2, 2, 2, low=-0.1, high=1.1)
        y = np.zeros((2, 3, 2, 4), f32)
        for at in np.ndindex(shares.shape):
            image, query, head, level, _ = at
            height, width = sizes[level]
            column, row = places[at] * (width, height) - 0.5
            for i, j in np.ndindex(height, width):
                nearness = max(1 - abs(row - i), 0) * max(1 - abs(column - j), 0)
                cell = cells[image, starts[level] + i * width + j, head]
                y[image, query, head] += shares[at] * nearness * cell
        operands = m.feed(cells), sizes, starts, m.feed(places), m.feed(shares)
        yield m.returns(m.node(op, *operands, **given)).expecting(y.reshape(shape))


def regions() -> Iterator[Model]:
    pooled = {"output_height": 2, "output_width": 3, "sampling_ratio": 2}
    boxes = f32([[0, 3, 5, 12, 11], [1, 2, 4, 30, 20], [0, 1, 0, 62, 47], [1, 8, 8, 24, 25]])

    def aligned(data: Array, rows: Array, scale: float) -> Array:
        images = rows[:, 0].astype(np.int64)
        return standard("RoiAlign", data, rows[:, 1:], images, spatial_scale=scale, **pooled)

    m = Model("regions")
    x = m.values(2, 8, 12, 16)
    settings = {"spatial_scale": 0.25, "mode": "avg", "aligned": 1, "domain": "mmcv"}
    y = m.MMCVRoiAlign(m.feed(x), m.feed(boxes), **pooled, **settings)
    yield m.returns(y).expecting(aligned(x, boxes, 0.25))

    m = Model("regions_over_levels")
    maps = [m.values(2, 8, 48 // stride, 64 // stride) for stride in (4, 8, 16)]
    levels = np.log2(np.sqrt((boxes[:, 3:] - boxes[:, 1:3]).prod(1)) / 8).astype(int)
    settings = {"featmap_strides": [4.0, 8.0, 16.0], "finest_scale": 8, "roi_scale_factor": -1.0}
    y = m.MMCVMultiLevelRoiAlign(m.feed(boxes), *map(m.feed, maps), **pooled, **settings, **MM)
    parts = [aligned(maps[n], box[None], 0.25 / 2**n) for n, box in zip(levels, boxes, strict=True)]
    yield m.returns(y).expecting(np.concatenate(parts))


def others() -> Iterator[Model]:
    m = Model("grid_sampler")
    x, grid = m.values(1, 2, 4, 5), m.values(1, 3, 3, 2, low=-1.3, high=1.3)
    settings = {"interpolation_mode": 0, "padding_mode": 1, "align_corners": 1}
    y = m.node("grid_sampler", m.feed(x), m.feed(grid), **settings, **MM)
    expected = standard("GridSample", x, grid, padding_mode="border", align_corners=1)
    yield m.returns(y).expecting(expected)

    m = Model("normalised_and_grown")
    x, gain, shift = m.values(1, 2, 4, 5), m.values(2), m.values(2)
    y = m.TRTInstanceNormalization(m.Mark(m.feed(x), func="f", **MM), gain, shift, **MM)
    y = m.TRTBicubicInterpolate(y, scale_factor=[2.0, 3.0], align_corners=0, **MM)
    normal = standard("InstanceNormalization", x, gain, shift)
    yield m.returns(y).expecting(standard("Resize", normal, None, f32([1, 1, 2, 3]), mode="cubic"))

    m = Model("gather_top")
    x, picks = m.values(2, 6, 4), m.values(2, 3, low=0, high=6, dtype=np.int32)
    y = m.GatherTopk(m.feed(x), m.feed(picks), **MM)
    yield m.returns(y).expecting(np.take_along_axis(x, picks[..., None], 1))

    m = Model("priors")
    base = m.values(2, 4)
    y = m.GridPriorsTRT(m.feed(base), np.zeros(3), np.zeros(2), stride_h=8, stride_w=4, **MM)
    cells = itertools.product(range(0, 24, 8), range(0, 8, 4), base)
    yield m.returns(y).expecting(f32([box + f32([j, i, j, i]) for i, j, box in cells]))

    m = Model("attention")
    q, k, v, mask = m.values(2, 3, 16), m.values(2, 5, 16), m.values(2, 5, 8), m.values(2, 3, 5)
    outputs = m.ScaledDotProductAttentionTRT(*map(m.feed, (q, k, v, mask)), outputs=2, **MM)
    weights = standard("Softmax", q @ k.transpose(0, 2, 1) / 4 + mask)
    yield m.returns(*outputs).expecting(weights @ v, weights)


def cases() -> Iterator[Model]:
    for family in (efficient_suppression, batched_suppression, deformable, regions, others):
        yield from family()
