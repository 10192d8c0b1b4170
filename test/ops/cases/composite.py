"""ONNX's composite ops, subgraphs and older opsets, where its own node cases leave gaps."""

import numpy as np
from case import Model, run_onnx_reference
from onnx import TensorProto, helper

# fmt: off
EQUATIONS = {
    "attention":   ("bhqd,bhkd->bhqk", [(2, 3, 5, 8), (2, 3, 7, 8)]),
    "masks":       ("bqc,bchw->bqhw", [(2, 5, 8), (2, 8, 3, 4)]),
    "three":       ("ab,bcd,de->eac", [(2, 3), (3, 4, 5), (5, 6)]),
    "outer":       ("i,j", [(4,), (5,)]),
    "ellipsis":    ("...ij,...jk", [(2, 1, 3, 4), (2, 5, 4, 6)]),
    "diagonal":    ("iji,j->i", [(4, 3, 4), (3,)]),
    "broadcast":   ("aij,ijb->ab", [(2, 1, 4), (4, 1, 3)]),
    "summed_away": ("abc,cd->d", [(2, 3, 4), (4, 5)]),
}
# name: op, gates, attributes
RECURRENT = {
    "rnn":         ("RNN", 1, {"activations": ["Elu", "Softsign"], "activation_alpha": [0.2]}),
    "gru":         ("GRU", 3, {}),
    "gru_linear":  ("GRU", 3, {"linear_before_reset": 1, "clip": 0.7}),
    "lstm":        ("LSTM", 4, {}),
    "lstm_couple": ("LSTM", 4, {"input_forget": 1}),
}
# fmt: on


def einsum():
    for name, (equation, shapes) in EQUATIONS.items():
        m = Model(f"einsum_{name}", oracle=run_onnx_reference)
        yield m.returns(m.Einsum(*(m.input(*shape) for shape in shapes), equation=equation))


def recurrent():
    for name, (op, gates, attributes) in RECURRENT.items():
        m = Model(name)
        rows = gates * 6
        operands = [m.input(5, 3, 4), m.values(2, rows, 4), m.values(2, rows, 6) / 2]
        operands += [m.values(2, 2 * rows), m.feed(np.int32([5, 2, 4])), m.input(2, 3, 6)]
        if op == "LSTM":
            operands += [m.input(2, 3, 6), m.values(2, 18)]
        both = {"direction": "bidirectional", "hidden_size": 6, "outputs": 3 if op == "LSTM" else 2}
        yield m.returns(*m.node(op, *operands, **both, **attributes))


def old_opsets():
    m = Model("opset7", opset=7)
    x = m.input(2, 4, 3, 5)
    y = m.Pad(m.Clip(x, min=-0.5, max=0.25), pads=[0, 0, 1, 0, 0, 0, 0, 2], value=1.5)
    y = m.Upsample(m.Slice(y, starts=[1], ends=[99], axes=[3]), scales=[1.0, 1.0, 2.0, 3.0])
    yield m.returns(
        m.Softmax(y),
        m.LogSoftmax(x, axis=2),
        m.Squeeze(m.Unsqueeze(m.ReduceSum(x, axes=[1]), axes=[0]), axes=[2]),
        *m.Split(x, axis=1, split=[1, 3], outputs=2),
        *m.TopK(x, k=2, outputs=2),
    )

    m = Model("batch_norm_per_element", opset=7)
    statistics = [m.values(4, 3, low=0.5, high=2) for _ in range(4)]
    yield m.returns(m.BatchNormalization(m.input(2, 4, 3), *statistics, spatial=0))

    m = Model("resize_opset10", opset=10, float_ports=True)
    x = m.input(1, 2, 5, 7)
    yield m.returns(
        m.Resize(x, [1.0, 1.0, 1.5, 2.5]),
        m.Resize(x, [1.0, 1.0, 0.6, 0.6]),
        m.Resize(x, m.feed([1.0, 1.0, 1.75, 0.75])),
        m.Resize(x, [1.0, 1.0, 2.0, 0.5], mode="linear"),
    )

    m = Model("group_norm_opset18", opset=18)
    yield m.returns(m.GroupNormalization(m.input(2, 6, 5), m.values(2), m.values(2), num_groups=2))


def pools():
    m = Model("lp_pools")
    x = m.input(2, 3, 8, 7)
    yield m.returns(
        m.LpPool(x, kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1, p=3),
        m.LpPool(x, kernel_shape=[2, 2], pads=[1, 0, 0, 1], p=1),
    )

    m = Model("global_lp_pool", opset=21)
    yield m.returns(m.GlobalLpPool(m.input(2, 3, 8, 7), p=3))

    m = Model("max_roi_pool")
    regions = m.feed([[0.0, 2, 2, 13, 9], [1, 0, 4, 7, 15]])
    yield m.returns(
        m.MaxRoiPool(m.input(2, 3, 8, 7), regions, pooled_shape=[2, 3], spatial_scale=0.5)
    )


def unknown_rank():
    """The importer cannot know the rank that the reshape gives."""
    m = Model("unknown_rank", opset=12)
    x = m.input(2, 4, 3, 6)
    x = m.Reshape(x, m.Slice(m.Shape(x), [0], m.Add([2], [2])))
    statistics = [m.values(4, low=0.5, high=2) for _ in range(4)]
    yield m.returns(
        m.BatchNormalization(x, *statistics),
        m.GlobalAveragePool(x),
        m.Softmax(x, axis=2),
        m.Tile(x, [1, 2, 1, 2]),
    )


def sequences():
    m = Model("sequences")
    x = m.input(2, 7, 3)
    chunks, listed = m.SplitToSequence(x, 3, axis=1), m.SplitToSequence(x, [1, 2], axis=-1)
    rows = m.SplitToSequence(x, axis=1, keepdims=0)
    built = m.SequenceInsert(m.SequenceEmpty(), m.SequenceAt(rows, 2))
    built = m.SequenceInsert(
        m.SequenceInsert(built, m.SequenceAt(rows, m.feed(-1))), m.input(2, 3), 0
    )
    yield m.returns(
        m.SequenceAt(chunks, -1),
        m.SequenceAt(listed, 1),
        m.SequenceLength(chunks),
        m.ConcatFromSequence(built, axis=-1, new_axis=1),
        m.ConcatFromSequence(m.SequenceErase(built, 1), axis=0),
        m.SequenceAt(m.SequenceConstruct(x, m.Neg(x)), 1),
    )


def subgraph(nodes, inputs, outputs):
    def declared(names):
        types = {"step": TensorProto.INT64, "go": TensorProto.BOOL}
        return [
            helper.make_tensor_value_info(
                name,
                types.get(name.split("_")[0], TensorProto.FLOAT),
                [] if name in types else None,
            )
            for name in names
        ]

    return helper.make_graph(nodes, "subgraph", declared(inputs), declared(outputs))


def control_flow():
    node = helper.make_node
    for sign in (-1.0, 1.0):
        m = Model(f"if_{'then' if sign > 0 else 'else'}")
        x, weights = m.input(1, 8, 5, 5), m.constant(m.weights(4, 8, 3, 3))
        branches = {
            "then_branch": subgraph([node("Conv", [x, weights], ["a"])], [], ["a"]),
            "else_branch": subgraph([node("Neg", [x], ["b"])], [], ["b"]),
        }
        yield m.returns(m.Relu(m.If(m.Greater(m.feed([sign]), 0.0), **branches)))

    m = Model("loop_grows")
    rows, limit = m.input(9, 1, 3), m.constant(4)
    nodes = [
        node("Gather", [rows, "step"], ["row"]),
        node("Concat", ["so_far", "row"], ["longer"], axis=0),
        node("Less", ["step", limit], ["go_on"]),
        node("Abs", ["row"], ["scanned"]),
    ]
    body = subgraph(nodes, ["step", "go", "so_far"], ["go_on", "longer", "scanned"])
    yield m.returns(*m.Loop(m.feed(9), True, np.zeros((0, 3), np.float32), body=body, outputs=2))

    m = Model("scan_backwards")
    nodes = [node("Add", ["total", "slice"], ["next"]), node("Tanh", ["next"], ["scanned"])]
    yield m.returns(
        *m.Scan(
            m.input(2, 3),
            m.input(2, 5, 3),
            body=subgraph(nodes, ["total", "slice"], ["next", "scanned"]),
            num_scan_inputs=1,
            scan_input_axes=[1],
            scan_input_directions=[1],
            scan_output_axes=[2],
            scan_output_directions=[1],
            outputs=2,
        )
    )


def branch_hands_on():
    """The If's result is one of the body's own tensors, and outlives that tensor's last reader."""
    m = Model("branch_in_loop_hands_on")
    x = m.input(4, 8)

    def trip(step, goes_on, total):
        shifted = m.Add(x, m.Cast(step, to=TensorProto.FLOAT))
        chosen = m.If(
            m.Less(step, 2),
            then_branch=m.subgraph(lambda: [shifted]),
            else_branch=m.subgraph(lambda: [m.Neg(shifted)]),
        )
        later = m.Softmax(m.Mul(x, m.ReduceMean(chosen, keepdims=0)))
        return [goes_on, m.Sum(total, chosen, later)]

    start = np.zeros((4, 8), np.float32)
    return m.returns(m.Loop(m.feed(3), True, start, body=m.subgraph(trip, 0, True, start)))


def scan_of_carried():
    """The scanned rows are views of a carried tensor, which each trip replaces."""
    m = Model("loop_scans_what_it_carries")
    x = m.input(5, 8)

    def trip(step, goes_on, _):
        shifted = m.Add(x, m.Cast(step, to=TensorProto.FLOAT))
        first = m.Unsqueeze(step, [0])
        return [goes_on, shifted, m.Slice(shifted, first, m.Add(first, 1), [0])]

    start = np.zeros((5, 8), np.float32)
    body = m.subgraph(trip, 0, True, start)
    return m.returns(*m.Loop(m.feed(5), True, start, body=body, outputs=2))


def cases():
    for family in (einsum, recurrent, old_opsets, pools, unknown_rank, sequences, control_flow):
        yield from family()
    yield branch_hands_on()
    yield scan_of_carried()
