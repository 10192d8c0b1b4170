"""Compares loading and planning 20,000 nodes with 2,000, for several shapes of graph.

Each figure is that of `saker inspect`, less what a graph of 20 nodes takes: the least CPU time
of some runs, and their median peak memory. The sizes take turns, so that a busy spell of the
machine falls on all of them. The exit status is 1 if a ratio is over 15.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

TINY, SMALL, LARGE = 20, 2_000, 20_000
LARGEST_RATIO = 15
CHANNELS = 8


class Sketch:
    """An ONNX graph on the input "x", in which no two nodes compute the same."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(1)

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def values(self, *shape: int) -> str:
        name = f"w{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(self.random.random(shape, np.float32), name))
        return name

    def conv(self, x: str) -> str:
        return self.add("Conv", x, self.values(CHANNELS, CHANNELS, 1, 1))

    def save(self, folder: Path, *outputs: str) -> list[Path]:
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, (1, CHANNELS, 4, 4))
        declared = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "graph", [x], declared, self.weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
        onnx.save(model, folder / "model.onnx")
        return [folder / "model.onnx"]


Writer = Callable[[Path, int], list[Path]]


def repeating(block: Callable[[Sketch, str], str], backwards: bool = False) -> Writer:
    def write(folder: Path, count: int) -> list[Path]:
        sketch, x = Sketch(), "x"
        while len(sketch.nodes) < count:
            x = block(sketch, x)
        if backwards:
            sketch.nodes.reverse()
        return sketch.save(folder, x)

    return write


def wide_concat(folder: Path, count: int) -> list[Path]:
    sketch = Sketch()
    parts = [sketch.conv("x") for _ in range(count)]
    return sketch.save(folder, sketch.add("Concat", *parts, axis=1))


def wide_sum(folder: Path, count: int) -> list[Path]:
    sketch = Sketch()
    return sketch.save(folder, sketch.add("Sum", *(sketch.conv("x") for _ in range(count))))


def many_outputs(folder: Path, count: int) -> list[Path]:
    sketch, outputs = Sketch(), ["x"]
    for _ in range(count):
        outputs.append(sketch.conv(outputs[-1]))
    return sketch.save(folder, *outputs[1:])


def write_text(file: Path, head: str, lines: list[str]) -> Path:
    file.write_text("\n".join([head, *lines]))
    return file


def darknet(folder: Path, count: int) -> list[Path]:
    (folder / "model.weights").write_bytes(bytes(16))
    block = "[maxpool]\nstride=1\n[shortcut]\nfrom=-2"
    config = write_text(folder / "model.cfg", "[net]", [block] * (count // 2))
    return [folder / "model.weights", config]


def caffe(folder: Path, count: int) -> list[Path]:
    layer = "layer { name: 'same' type: 'Softmax' bottom: 'x' top: 'x' }"
    head = "input: 'x' input_dim: [1, 8, 4, 4]"
    return [write_text(folder / "model.prototxt", head, [layer] * count)]


def tensorflow(folder: Path, count: int) -> list[Path]:
    sizes = "dim { size: 1 } dim { size: 8 }"
    shape = f"attr {{ key: 'shape' value {{ shape {{ {sizes} }} }} }}"
    nodes = [f"node {{ name: 'n{i + 1}' op: 'Softmax' input: 'n{i}' }}" for i in range(count)]
    head = f"node {{ name: 'n0' op: 'Placeholder' {shape} }}"
    return [write_text(folder / "model.pbtxt", head, nodes)]


GRAPHS: dict[str, Writer] = {
    "chain": repeating(lambda s, x: s.add("Relu", s.conv(x))),
    "backwards": repeating(lambda s, x: s.add("Relu", s.conv(x)), backwards=True),
    "residuals": repeating(lambda s, x: s.add("Add", x, s.conv(s.add("Relu", s.conv(x))))),
    "elementwise": repeating(lambda s, x: s.add("Mul", s.add("Sigmoid", x), x)),
    "scales": repeating(lambda s, x: s.add("Mul", s.conv(x) if x == "x" else x, s.values(1))),
    "transposes": repeating(lambda s, x: s.add("Tanh", s.add("Transpose", x, perm=(0, 2, 3, 1)))),
    "views": repeating(lambda s, x: s.add("Transpose", x, perm=(0, 2, 3, 1))),
    "growing_concat": repeating(lambda s, x: s.add("Concat", x, s.conv("x"), axis=1)),
    "wide_concat": wide_concat,
    "wide_sum": wide_sum,
    "many_outputs": many_outputs,
    "darknet": darknet,
    "caffe": caffe,
    "tensorflow": tensorflow,
}


@dataclass(frozen=True)
class Usage:
    seconds: float
    mebibytes: float


def measure(command: list[str]) -> Usage:
    """GNU time starts the program: a child of this process would count its memory too."""
    with tempfile.NamedTemporaryFile("r") as peak:
        timed = ["time", "--format=%M", f"--output={peak.name}", *command]
        child = subprocess.Popen(timed, stdout=subprocess.DEVNULL)
        _, child.returncode, used = os.wait4(child.pid, 0)
        if child.returncode != 0:
            sys.exit(f"failed: {' '.join(command)}")
        return Usage(used.ru_utime + used.ru_stime, int(peak.read()) / 1024)


def usage_of_each_size(write: Writer, inspect: list[str], runs: int) -> list[Usage]:
    with tempfile.TemporaryDirectory() as root:
        commands = []
        for count in (TINY, SMALL, LARGE):
            folder = Path(root, str(count))
            folder.mkdir()
            model, *config = write(folder, count)
            commands.append([*inspect, str(model), *(f"--config={c}" for c in config)])
        rounds = [[measure(command) for command in commands] for _ in range(runs)]
    return [
        Usage(min(run.seconds for run in size), median(run.mebibytes for run in size))
        for size in zip(*rounds, strict=True)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", help=f"default: all of {', '.join(GRAPHS)}")
    parser.add_argument("--saker", default="build/release/bin/saker")
    parser.add_argument("--backend", choices=("cpu", "cuda"), default="cuda")
    parser.add_argument("--runs", type=int, default=11)
    arguments = parser.parse_args()
    inspect = [arguments.saker, "inspect", "--backend", arguments.backend]
    if arguments.backend == "cuda":
        inspect += ["--precision", "fp16"]

    print(f"| Graph | {SMALL} nodes | {LARGE} nodes | Time ratio | Memory ratio |")
    print("|---|---|---|---|---|")
    worst = 0.0
    for name in arguments.graphs or GRAPHS:
        start, *usages = usage_of_each_size(GRAPHS[name], inspect, arguments.runs)
        small, large = (
            Usage(each.seconds - start.seconds, each.mebibytes - start.mebibytes) for each in usages
        )
        ratios = (large.seconds / small.seconds, large.mebibytes / small.mebibytes)
        cells = [f"{each.seconds:.3f} s, {each.mebibytes:.0f} MiB" for each in (small, large)]
        print("|", " | ".join([name, *cells, *(f"{r:.1f}" for r in ratios)]), "|", flush=True)
        worst = max(worst, *ratios)
    return 0 if worst <= LARGEST_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
