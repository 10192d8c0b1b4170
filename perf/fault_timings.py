"""Times two faults that other runtimes have had. It needs a GPU.

A profile that reports launch times would add up to a fraction of the forward. A depthwise
convolution does so little arithmetic that it should take about as long as copying its bytes.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

Shape = tuple[int, ...]
Layer = tuple[Shape, dict[str, Any]]  # a convolution's weights and attributes


class Timer:
    def __init__(self, saker: str, folder: Path) -> None:
        self.saker = saker
        self.file = folder / "model.onnx"

    def write(self, shape: Shape, layers: list[Layer]) -> None:
        """Convolutions in a row, named by their places; with none, a copy."""
        random = np.random.default_rng(1)
        nodes, weights, last = [], [], "x"
        for index, (sizes, attributes) in enumerate(layers):
            values = random.normal(0, np.prod(sizes[1:]) ** -0.5, sizes).astype(np.float32)
            weights.append(numpy_helper.from_array(values, f"w{index}"))
            nodes.append(helper.make_node("Conv", [last, f"w{index}"], [str(index)], **attributes))
            last = str(index)
        nodes.append(helper.make_node("Identity", [last], ["y"]))
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
        y = helper.make_empty_tensor_value_info("y")
        graph = helper.make_graph(nodes, "graph", [x], [y], weights)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), self.file)

    def report(self, command: str, *options: str, on_gpu: bool = True) -> Any:
        target = ["--backend=cuda", "--precision=fp16"] if on_gpu else ["--backend=cpu"]
        words = [self.saker, command, str(self.file), "--json", *target, *options]
        return json.loads(subprocess.check_output(words))

    def layer_ms(self, layer: str | None, on_gpu: bool = True) -> float:
        """None stands for all steps but the transfers."""
        steps = self.report("profile", *(["--io=device"] if on_gpu else []), on_gpu=on_gpu)["steps"]
        return sum(s["ms"] for s in steps if not s["transfer"] and layer in (None, *s["layers"]))


def profile_against_forward(timer: Timer) -> None:
    timer.write((1, 64, 304, 304), [((64, 64, 3, 3), {"pads": [1] * 4})] * 20)
    bench = timer.report("bench", "--io=device", "--seconds=0.3")
    print(f"{bench['gpu']}, FP16")
    print(f"20 convolutions: profile {timer.layer_ms(None):.3f} ms,", end=" ")
    print(f"forward {bench['median_ms']:.3f} ms")


def depthwise_against_copy(timer: Timer) -> None:
    channels, side = 96, 112
    pointwise: Layer = ((channels, channels, 1, 1), {})  # so that it lies as in a network
    for stride in (1, 2):
        halves = channels * (side**2 + (side // stride) ** 2)
        timer.write((halves // 4,), [])  # floats, each read and written
        copy = timer.layer_ms(None)
        for size in (3, 5):
            window = {"group": channels, "pads": [size // 2] * 4, "strides": [stride] * 2}
            depthwise: Layer = ((channels, 1, size, size), window)
            timer.write((1, channels, side, side), [pointwise, depthwise, pointwise])
            gpu, cpu = timer.layer_ms("1"), timer.layer_ms("1", on_gpu=False)
            print(f"depthwise {size}x{size}, stride {stride}: GPU {1000 * gpu:.1f} us,", end=" ")
            print(f"copy {1000 * copy:.1f} us, CPU {1000 * cpu:.0f} us")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--saker", default="build/release/bin/saker")
    with tempfile.TemporaryDirectory() as folder:
        timer = Timer(parser.parse_args().saker, Path(folder))
        profile_against_forward(timer)
        depthwise_against_copy(timer)


if __name__ == "__main__":
    main()
