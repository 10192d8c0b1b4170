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

import networks
import numpy as np
import torch
from torch import Tensor, nn
from torch._inductor import config as inductor_config

BUILT_PROGRAM = Path(__file__).resolve().parent.parent / "build/release/bin/saker"
# Of |output - expected| / |expected|, against PyTorch in true float32.
MAX_ERROR = {"cuda": 1e-2, "cpu": 1e-4}


@dataclass(frozen=True)
class Timing:
    milliseconds: float
    output: Tensor


def time_saker(program: Path, network: nn.Module, x: Tensor) -> Timing:
    """The output is that of the last timed forward."""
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
        return Timing(figures["median_ms"], torch.from_numpy(np.load(folder / "output_0.npy")))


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


def time_compiled(network: nn.Module, x: Tensor, channels_first: bool) -> Timing:
    """Frozen weights, one CUDA graph, and an input that is already channels-last half."""
    layout = torch.channels_last if x.dim() == 4 else torch.channels_last_3d
    x = x.half().contiguous(memory_format=layout) if channels_first else x.half()
    torch.compiler.reset()
    compiled = torch.compile(network.half().to(memory_format=layout), dynamic=False)

    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):  # compiles, and lets cuDNN time its algorithms
            compiled(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        output = compiled(x)

    def call() -> None:
        graph.replay()
        torch.cuda.synchronize()

    return Timing(median_milliseconds(call), output)


@torch.no_grad()
def compare(name: str, program: Path, device: str) -> bool:
    """Prints the case's row, and tells whether Saker's output was right."""
    case = networks.CASES[name]
    network, x = networks.build(case, device)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        expected = network(x).cpu()

    def error(timing: Timing) -> float:
        return float((timing.output.float().cpu() - expected).norm() / expected.norm())

    try:
        ours = time_saker(program, network, x)
    except subprocess.CalledProcessError:
        print(f"| {name} | failed | | | | |", flush=True)
        return False
    if ours.output.shape != expected.shape or not error(ours) <= MAX_ERROR[device]:
        print(f"| {name} | wrong output | | | | |", flush=True)
        return False

    if device == "cuda":
        peer = time_compiled(network, x, case.channels_first)
    else:
        peer = Timing(median_milliseconds(lambda: network(x)), expected)
    times = f"{ours.milliseconds:.3f} | {peer.milliseconds:.3f}"
    ratio = peer.milliseconds / ours.milliseconds
    print(f"| {name} | {times} | {ratio:.2f} | {error(ours):.1e} | {error(peer):.1e} |", flush=True)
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
