"""Checks and times Saker beside torch.compile, both in FP16, and prints a Markdown table.

Needs a GPU, and Python with torch, torchvision and onnx. With --cpu it needs no GPU, and sets Saker
beside plain PyTorch in float32.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import networks
import numpy as np
import torch
from torch import Tensor, nn
from torch._inductor import config as inductor_config
from torchvision.ops import box_iou

BUILT_PROGRAM = Path(__file__).resolve().parent.parent / "build/release/bin/saker"
# Against PyTorch in true float32: see relative_error and missed_share.
MAX_ERROR = {"cuda": 1e-2, "cpu": 1e-4}
MAX_MISSED = {"cuda": 0.25, "cpu": 0.03}

Outputs = list[Tensor]


@dataclass(frozen=True)
class Timing:
    milliseconds: float
    outputs: Outputs


def on_host(result: Tensor | tuple[Tensor, ...]) -> Outputs:
    return [each.float().cpu() for each in (result if isinstance(result, tuple) else [result])]


def relative_error(found: Tensor, expected: Tensor) -> float:
    if found.shape != expected.shape:
        return float("inf")
    return float((found - expected).norm() / expected.norm().clamp(min=1e-6))


def missed_share(found: Outputs, expected: Outputs) -> float:
    """The share of detections with no twin: rounding moves some across the thresholds."""
    if len(found[0]) == 0 or len(expected[0]) == 0:
        return 1.0
    twins = (
        (box_iou(found[0], expected[0]) > 0.9)
        & (found[1][:, None] == expected[1])
        & ((found[2][:, None] - expected[2]).abs() < 0.03)
    )
    if len(expected) > 3:
        for i, j in twins.nonzero():
            # A box that moves by a pixel moves its pasted mask, so the mean is compared.
            twins[i, j] = relative_error(found[3][i].mean(), expected[3][j].mean()) < 0.15
    return 1 - float(min(twins.any(dim=0).float().mean(), twins.any(dim=1).float().mean()))


def time_saker(program: Path, network: nn.Module, x: Tensor) -> Timing:
    """The outputs are those of the last timed forward."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, given = str(folder / "model.onnx"), str(folder / "input.npy")
        torch.backends.mha.set_fastpath_enabled(False)  # fused attention cannot be exported
        torch.onnx.export(network, (x,), model, opset_version=17, dynamo=False)
        torch.backends.mha.set_fastpath_enabled(True)
        np.save(given, x.cpu().numpy())

        command = [str(program), "bench", model, "--input", given, "--out-dir", name, "--json"]
        command += ["--backend", x.device.type]
        if x.is_cuda:
            command += ["--precision", "fp16", "--io", "device", "--no-fallback"]
        figures = json.loads(subprocess.check_output(command))
        outputs = [torch.from_numpy(np.load(file)) for file in sorted(folder.glob("output_*"))]
        return Timing(figures["median_ms"], on_host(tuple(outputs)))


def median_milliseconds(call: Callable[[], object]) -> float:
    """As `saker bench` takes it: a fifth of a second to warm up, then a second of single calls."""
    for seconds in (0.2, 1.0):
        times: list[float] = []
        end = time.perf_counter() + seconds
        while len(times) < 5 or time.perf_counter() < end:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def time_call(call: Callable[[], Any], device: str) -> Timing:
    def call_and_wait() -> None:
        call()
        if device == "cuda":
            torch.cuda.synchronize()

    return Timing(median_milliseconds(call_and_wait), on_host(call()))


class CompiledGraph(nn.Module):
    """Frozen weights and one CUDA graph, on an input that is already channels-last half."""

    def __init__(self, network: nn.Module, x: Tensor, channels_first: bool = True) -> None:
        super().__init__()
        layout = torch.channels_last if x.dim() == 4 else torch.channels_last_3d
        self.input = x.half().contiguous(memory_format=layout) if channels_first else x.half()
        torch.compiler.reset()
        self.compiled = torch.compile(network.half().to(memory_format=layout), dynamic=False)

        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):  # compiles, and lets cuDNN time its algorithms
                self.compiled(self.input)
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph, stream=stream):
            self.output = self.compiled(self.input)

    def replay(self) -> Any:
        self.graph.replay()
        return self.output

    def forward(self, x: Tensor) -> Any:
        self.input.copy_(x)
        return self.replay()


def time_peer(network: nn.Module, x: Tensor, case: networks.Case) -> Timing:
    if not x.is_cuda:
        return time_call(lambda: network(x), "cpu")
    if not isinstance(network, networks.Rcnn):
        return time_call(CompiledGraph(network, x, case.channels_first).replay, "cuda")
    # Past the backbone, shapes depend on data, so the rest runs eagerly under autocast.
    network.to(memory_format=torch.channels_last)
    network.detector.backbone = CompiledGraph(network.detector.backbone, x)
    with torch.autocast("cuda", torch.float16):
        return time_call(lambda: network(x), "cuda")


@torch.no_grad()
def compare(name: str, program: Path, device: str) -> bool:
    """Prints the case's row, and tells whether Saker's outputs were right."""
    case = networks.CASES[name]
    network, x = networks.build(case, device)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        expected = on_host(network(x))
    detects = isinstance(network, networks.Rcnn)

    def error(timing: Timing) -> float:
        if detects:
            return missed_share(timing.outputs, expected)
        return relative_error(timing.outputs[0], expected[0])

    def describe(timing: Timing) -> str:
        return f"{error(timing):.0%} missed" if detects else f"{error(timing):.1e}"

    try:
        ours = time_saker(program, network, x)
    except subprocess.CalledProcessError:
        print(f"| {name} | failed | | | | |", flush=True)
        return False
    if not error(ours) <= (MAX_MISSED if detects else MAX_ERROR)[device]:
        print(f"| {name} | wrong | | | {describe(ours)} | |", flush=True)
        return False

    peer = time_peer(network, x, case)
    times = f"{ours.milliseconds:.3f} | {peer.milliseconds:.3f}"
    ratio = peer.milliseconds / ours.milliseconds
    print(f"| {name} | {times} | {ratio:.2f} | {describe(ours)} | {describe(peer)} |", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"by default all of {', '.join(networks.CASES)}")
    parser.add_argument("--saker", type=Path, default=BUILT_PROGRAM, help="the program to time")
    parser.add_argument("--cpu", action="store_true")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(networks.CASES):
        parser.error(f"unknown cases: {', '.join(sorted(unknown))}")
    if not arguments.saker.is_file():
        parser.error(f"{arguments.saker} is not there: build it, or name it with --saker")
    if not arguments.cpu and not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU; --cpu compares on the CPU")

    warnings.simplefilter("ignore")
    inductor_config.freezing = True
    torch.backends.cudnn.benchmark = True
    device = "cpu" if arguments.cpu else "cuda"
    peer = "PyTorch" if arguments.cpu else "torch.compile"
    print(
        f"{'CPU' if arguments.cpu else torch.cuda.get_device_name()}, PyTorch {torch.__version__}"
    )
    print(f"\n| case | Saker ms | {peer} ms | ratio | Saker's error | {peer}'s error |")
    print("|---|---:|---:|---:|---:|---:|")
    verdicts = [
        compare(name, arguments.saker, device) for name in arguments.cases or networks.CASES
    ]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
