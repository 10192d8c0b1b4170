"""Writes the files that test_import reads, with the onnx package and NumPy as the writers.

accepted/NAME/   a case folder, whose expected outputs come from ONNX Runtime
refused/NAME/    model.onnx or tensor.npy, and message.txt: a line for each part of the error
limits/NAME/     the same for a model that asks too much, in reading, planning or running
tensors/NAME     the numbers 0 to 23 as [2,3,4], in some type and encoding
"""

import argparse
import io
import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper, parser

X = np.linspace(-1, 1, 6, dtype=np.float32).reshape(2, 3)
WEIGHTS = np.arange(12, dtype=np.float32).reshape(3, 4)
VOLUME = "(float[{}] x) => (float[?] y)"
MAPS = "(float[?,?,?,?] x) => (float[?,?,?,?] y)"
TYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"]


def model(body: str, signature: str = "(float[N,3] x) => (float[?,?] y)", **more: Any) -> Any:
    header = f'<ir_version: 9, opset_import: ["": {more.get("opset", 18)}, "local": 1]>'
    return parser.parse_model(
        f"{header} graph {signature} {{ {body} }} {more.get('functions', '')}"
    )


def with_weights() -> Any:
    result = model("y = MatMul(x, w)")
    result.graph.initializer.append(numpy_helper.from_array(WEIGHTS, "w"))
    return result


def with_external_weights(**entries: Any) -> Any:
    result = with_weights()
    weights = result.graph.initializer[0]
    weights.ClearField("raw_data")
    weights.data_location = onnx.TensorProto.EXTERNAL
    for key, value in entries.items():
        weights.external_data.add(key=key, value=str(value))
    return result


def write(folder: Path, name: str, contents: Any) -> None:
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    raw = contents if isinstance(contents, bytes) else contents.SerializeToString()
    (folder / name).write_bytes(raw)


def npy(array: Any, version: tuple[int, int] = (1, 0)) -> bytes:
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def function(name: str, signature: str, body: str) -> str:
    return f'<domain: "local", opset_import: ["": 18, "local": 1]> {name} {signature} {{ {body} }}'


def accepted_models() -> dict[str, Any]:
    listed = with_weights()
    listed.graph.input.insert(0, helper.make_tensor_value_info("w", 1, WEIGHTS.shape))

    shuffled = model("y = Add(a, b) b = Exp(a) a = Relu(x)")

    names = model("[same] a = Relu(x) [same] b = Neg(a) c = Abs(b) [y] d = Exp(c) [e] y = Sin(d)")

    functions = function(
        "Leak", "<slope: float = 0.5> (a) => (b)", "b = LeakyRelu<alpha: float = @slope>(a)"
    )
    functions += function(
        "Twice",
        "<slope> (a, low) => (b)",
        "c = local.Leak<slope: float = @slope>(a) b = Clip(c, low)",
    )
    calls = "a = local.Leak(x) b = local.Twice<slope = 3.0>(a) y = local.Leak<slope = 0.25>(b)"

    halves = "h = Cast<to = 10>(x) w = Constant<value = float16[3] {15360, 16384, 47104}>()"
    halves += " y = Mul(h, w)"
    return {
        "initializer_as_input": listed,
        "nodes_out_of_order": shuffled,
        "names": names,
        "input_of_no_axes": model("y = Exp(x)", "(float x) => (float y)"),
        "input_of_no_rank": model("y = Softmax<axis = 0>(x)", "(float[] x) => (float[] y)"),
        "functions": model(calls, functions=functions),
        "half_output": model(halves, "(float[2,3] x) => (float16[2,3] y)"),
        "input_as_output": model("y = Neg(x)", "(float[2,3] x) => (float[2,3] y, float[2,3] x)"),
        "external_data": with_external_weights(location="data/weights.bin", offset=16, length=48),
        "hub_cache": with_external_weights(location="data/weights.bin", offset=16, length=48),
    }


def write_accepted(root: Path) -> None:
    for name, proto in accepted_models().items():
        folder = root / name
        write(folder, "model.onnx", proto)
        if name in ("external_data", "hub_cache"):
            write(folder, "data/weights.bin", bytes(16) + WEIGHTS.tobytes() + bytes(8))
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        plain = onnx.load(folder / "model.onnx")
        for node in plain.graph.node:
            node.name = ""  # ONNX Runtime refuses repeated names
        session = onnxruntime.InferenceSession(plain.SerializeToString(), options)
        write(folder, "test_data_set_0/input_0.npy", npy(X))
        for index, output in enumerate(session.run(None, {"x": X})):
            write(folder, f"test_data_set_0/output_{index}.npy", npy(output))


def link_into_blobs(folder: Path, blobs: Path) -> None:
    """As Hugging Face's cache keeps a model."""
    blobs.mkdir()
    for index, name in enumerate(("model.onnx", "data/weights.bin")):
        blob = (folder / name).rename(blobs / str(index))
        (folder / name).symlink_to(os.path.relpath(blob, (folder / name).parent))


def refused_models(outside: Path) -> dict[str, tuple[Any, ...]]:
    whole = with_weights().SerializeToString()
    short = with_weights()
    short.graph.initializer[0].raw_data = bytes(5)
    huge = with_external_weights(location="weights.bin")
    huge.graph.initializer[0].dims[:] = [2**17, 2**17]
    unknown = "[first] a = Foo(x) b = Foo(a) c = com.example.Bar(b)"
    unknown += " y = If(c) <then_branch = t () => (float z) { z = Baz(x) }>"
    endless = function("Again", "(a) => (b)", "b = local.Again(a)")
    shrinking = """all = SequenceConstruct(x, x) n = Size(x) rest = Loop(n, , all) <body = body
        (int64 i, bool go, seq(float[2,3]) had) => (bool go, seq(float[2,3]) has)
        { has = SequenceErase(had) }> y = ConcatFromSequence<axis = 0>(rest)"""
    inside = "inside the model's folder"
    negative = with_weights()
    negative.graph.initializer[0].dims[:] = [-3, -4]
    surplus = with_weights()
    surplus.graph.initializer[0].raw_data += bytes(4)
    place = whole.index(b"\x22\x06MatMul")
    damaged = whole[:place] + b"\x27" + whole[place + 1 :]
    return {
        "empty": (b"", "the file is empty"),
        "lfs": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "https://git-lfs"),
        "html": (b"\n<!DOCTYPE html><html></html>", "<!DOCTYPE html>"),
        "cut": (whole[:60], "cut short", "but the file has 60"),
        "damaged": (damaged, f"the record at byte {place} cannot be read"),
        "negative_size": (negative, "initializer 'w'", "negative"),
        "surplus_weights": (surplus, "initializer 'w'", "48 bytes, found 52"),
        "zero_stride": (
            model("y = MaxPool<kernel_shape = [1], strides = [0]>(x)", VOLUME.format("1,1,4")),
            "(MaxPool)",
            "strides must be between 1",
        ),
        "external_lfs": (with_external_weights(location="pointer.bin"), "https://git-lfs"),
        "unknown_ops": (
            model(unknown),
            "Foo (2 nodes, such as 'first')",
            "com.example.Bar (1 node, 'c')",
            "Baz (1 node, 'z')",
        ),
        "early_op_of_another_meaning": (model("y = Swish<beta = 2.0>(x)"), "attribute 'beta'"),
        "plugin_setting": (model("y = local.grid_sampler<skew = 1>(x, x)", MAPS), "'skew'"),
        "for_one_processor": (
            model("y = com.microsoft.nchwc.ReorderInput(x)"),
            "ORT_ENABLE_EXTENDED",
        ),
        "sequence_shrunk_in_a_loop": (model(shrinking), "(SequenceErase)", "unknown length"),
        "dangling": (model("[sum] y = Add(x, ghost)"), "node 'sum' (Add)", "'ghost'"),
        "cycle": (model("a = Relu(y) y = Relu(a)"), "node 'a' (Relu)", "a cycle"),
        "written_twice": (model("y = Relu(x) y = Neg(x)"), "'y' is written twice"),
        "no_output": (model("a = Relu(x)"), "output 'y'", "nothing writes"),
        "bad_axis": (model("[soft] y = Softmax<axis = 5>(x)"), "node 'soft' (Softmax)", "5"),
        "bad_kind": (model("y = Softmax<axis = 1.5>(x)"), "one integer", "'axis'"),
        "bad_mode": (model('y = Gelu<approximate = "fast">(x)', opset=20), "'fast'", "none, tanh"),
        "missing_input": (model("y = Add(x)"), "input 1 is missing"),
        "missing_scale": (model("y = QuantizeLinear(x)"), "(QuantizeLinear)", "is missing"),
        "wrong_output_type": (model("y = Shape(x)"), "output 'y'", "int64"),
        "strings": (
            model("y = Identity(x)", "(string[1] x) => (string[1] y)"),
            "input 'x'",
            "string",
        ),
        "sequence_as_tensor": (model("s = SequenceConstruct(x) y = Relu(s)"), "'s' is a sequence"),
        "endless_function": (model("y = local.Again(x)", functions=endless), "nest more than"),
        "short_weights": (short, "initializer 'w'", "48 bytes, found 5"),
        "external_missing": (
            with_external_weights(location="gone.bin"),
            "'gone.bin'",
            "no such file",
        ),
        "external_parent": (with_external_weights(location="a/../../../outside.bin"), inside),
        "external_absolute": (with_external_weights(location=outside), inside),
        "external_link": (with_external_weights(location="link.bin"), inside),
        "external_cut": (with_external_weights(location="weights.bin", offset=4), "cut short"),
        "external_huge": (huge, "cut short"),
        "external_length": (
            with_external_weights(location="weights.bin", length=8),
            "length of 48",
        ),
        "external_offset": (with_external_weights(location="weights.bin", offset=-1), "'-1'"),
    }


REFUSED_TENSORS = {
    "npy_cut": (npy(X)[:-3], "cut short"),
    "npy_cut_header": (npy(X)[:30], "cut short"),
    "npy_complex": (npy(X.astype(np.complex64)), "'<c8'"),
    "npy_huge": (npy(X).replace(b"(2, 3), }" + b" " * 12, b"(2, 30000000000), }  "), "cut short"),
    "npy_archive": (b"PK\x03\x04", ".npz"),
    "npy_text": (b"1,2,3\n", "expected a .npy file"),
}


def write_refused(root: Path, outside: Path) -> None:
    groups = {"model.onnx": refused_models(outside), "tensor.npy": REFUSED_TENSORS}
    for file, group in groups.items():
        for name, (contents, *message) in group.items():
            write(root / name, file, contents)
            write(root / name, "message.txt", "\n".join(message).encode())
            if name.startswith("external"):
                write(root / name, "weights.bin", WEIGHTS.tobytes())
    (root / "external_link" / "link.bin").symlink_to(outside)
    write(root, "external_lfs/pointer.bin", b"version https://git-lfs.github.com/spec/v1\n")


def negating_loop(trips: str) -> str:
    signature = "(int64 trip, bool go, float[2,3] value) => (bool again, float[2,3] next)"
    body = "again = Identity(go) next = Neg(value)"
    return f"Loop({trips}, , x) <body = body {signature} {{ {body} }}>"


def models_past_limits() -> dict[str, tuple[Any, ...]]:
    def numbers(*values: int) -> str:
        return f"Constant<value_ints = {list(values)}>()"

    twice = function("F0", "(a) => (b)", "b = Neg(a)")
    for level in range(1, 41):
        inner = f"local.F{level - 1}"
        twice += function(f"F{level}", "(a) => (b)", f"c = {inner}(a) b = {inner}(c)")
    counts = f"many = {numbers(10**9)}"
    wide_window = f"kernel_shape = {[2**30] * 3}, pads = {[2**29] * 6}"
    plain = VOLUME.format("2,3")
    unrolled = """all = SequenceConstruct(x) same = Loop(many, , all) <body = body
        (int64 i, bool go, seq(float[2,3]) had) => (bool go, seq(float[2,3]) had) {}>
        y = ConcatFromSequence<axis = 0>(same)"""
    return {
        "elements": (model("y = Neg(x)", VOLUME.format(f"{2**20},{2**20}")), "too many elements"),
        "axes": (model(f"s = {numbers(*[1] * 40)} y = Expand(x, s)", plain), "40 axes"),
        "nodes": (model("y = local.F40(x)", plain, functions=twice), "more than 250000 nodes"),
        "window": (
            model(f"y = MaxPool<{wide_window}>(x)", VOLUME.format("1,1,1,1,1")),
            "(MaxPool)",
            "too many elements",
        ),
        "padding": (
            model("y = MaxPool<kernel_shape = [3], pads = [0, 65536]>(x)", VOLUME.format("1,2,3")),
            "a pad of 65536",
        ),
        "sampled_axes": (
            model("y = GridSample(x, x)", VOLUME.format("1," * 21 + "20"), opset=20),
            "at most 6 spatial axes",
        ),
        "equation": (model(f'y = Einsum<equation = "{"i" * 2000}">(x)', plain), "at most 1024"),
        "unrolled_trips": (model(f"{counts} {unrolled}", plain), "more than 250000 nodes"),
        "trips": (
            model(f"{counts} y = {negating_loop('many')}", plain),
            "(Loop)",
            "limit is 250000",
        ),
    }


def write_past_limits(root: Path) -> None:
    for name, (contents, *message) in models_past_limits().items():
        write(root / name, "model.onnx", contents)
        write(root / name, "message.txt", "\n".join(message).encode())


def write_tensors(root: Path) -> None:
    for code in TYPES:
        array = np.arange(24).reshape(2, 3, 4).astype(code)
        name = array.dtype.name
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        write(root, f"{name}.plain.npy", npy(array))
        write(root, f"{name}.fortran.npy", npy(np.asfortranarray(array), (2, 0)))
        write(root, f"{name}.big_endian.npy", npy(array.astype(f">{code}"), (3, 0)))
        write(root, f"{name}.raw.pb", numpy_helper.from_array(array))
        write(root, f"{name}.listed.pb", helper.make_tensor("t", element, array.shape, array))


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("folder", type=Path)
    root = arguments.parse_args().folder.resolve()
    for part in ("accepted", "refused", "tensors", "blobs", "limits"):
        shutil.rmtree(root / part, ignore_errors=True)
    write(root, "outside.bin", WEIGHTS.tobytes())
    write_accepted(root / "accepted")
    link_into_blobs(root / "accepted/hub_cache", root / "blobs")
    write_past_limits(root / "limits")
    write_refused(root / "refused", root / "outside.bin")
    write_tensors(root / "tensors")


if __name__ == "__main__":
    main()
