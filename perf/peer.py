"""PyTorch as the peer: its fastest ways to run a network, their times and their memory."""

import copy
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import networks
import torch
from torch import Tensor, nn

Call = Callable[[], Any]
Outputs = list[Tensor]


def on_host(result: Tensor | tuple[Tensor, ...]) -> Outputs:
    return [each.float().cpu() for each in (result if isinstance(result, tuple) else [result])]


def channels_last(x: Tensor) -> torch.memory_format:
    return torch.channels_last if x.dim() == 4 else torch.channels_last_3d


class Graphed(nn.Module):
    """One CUDA graph, on an input that already has its type and layout."""

    def __init__(self, network: Callable[[Tensor], Any], x: Tensor) -> None:
        super().__init__()
        self.input = x
        self.network = network
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):  # lets cuDNN time its algorithms
                self.network(self.input)
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph, stream=stream):
            self.output = self.network(self.input)

    def replay(self) -> Any:
        self.graph.replay()
        return self.output

    def forward(self, x: Tensor) -> Any:
        self.input.copy_(x)
        return self.replay()


def under_autocast(network: nn.Module, x: Tensor, precision: str) -> Call:
    if precision != "fp32":
        network.to(memory_format=torch.channels_last)
    return torch.autocast("cuda", torch.float16, enabled=precision == "fp16")(lambda: network(x))


def convert(network: nn.Module, x: Tensor, precision: str, channels_first: bool) -> Tensor:
    """Gives the network its fastest type and layout, in place, and returns the input to match."""
    if precision == "fp32":  # cuDNN's float32 kernels are faster on planes
        return x.clone()
    dtype = torch.float16 if precision == "fp16" else torch.float32
    network.to(dtype)
    for tensor in (*network.parameters(), *network.buffers()):
        if tensor.dim() == x.dim():  # a network for images may have filters for volumes too
            tensor.data = tensor.data.to(memory_format=channels_last(x))
    layout = channels_last(x) if channels_first else torch.contiguous_format
    return x.to(dtype, memory_format=layout, copy=True)


def prepare(
    network: nn.Module, x: Tensor, precision: str, compiles: bool, channels_first: bool
) -> Callable[[], Call]:
    """Compiles now. What it returns records the graph, which should have the card to itself."""
    network = copy.deepcopy(network)
    # Past an R-CNN's backbone, shapes depend on data, so the rest runs eagerly.
    part = network.detector.backbone if isinstance(network, networks.Rcnn) else network
    given = convert(part, x, precision, channels_first)
    if compiles:
        options = {"freezing": True, "layout_optimization": precision != "fp32"}
        part = torch.compile(part, dynamic=False, options=options)
        part(given)

    def record() -> Call:
        graphed = Graphed(part, given)
        if not isinstance(network, networks.Rcnn):
            return graphed.replay
        network.detector.backbone = graphed
        return under_autocast(network, x, precision)

    return record


def ways(
    network: nn.Module, x: Tensor, precision: str, channels_first: bool
) -> list[Callable[[], Call]]:
    """On a GPU, a CUDA graph with torch.compile and one without."""
    if not x.is_cuda:
        return [lambda: lambda: network(x)]
    return [prepare(network, x, precision, compiles, channels_first) for compiles in (True, False)]


def peak_bytes(network: nn.Module, x: Tensor, precision: str, channels_first: bool) -> int:
    """Of the tensors in an eager forward, weights and input included: PyTorch's smallest figure."""
    others = torch.cuda.memory_allocated()
    network = copy.deepcopy(network)
    if isinstance(network, networks.Rcnn):
        call = under_autocast(network, x.clone(), precision)
    else:
        given = convert(network, x, precision, channels_first)

        def call() -> Any:
            return network(given)

    call()  # cuDNN's search for algorithms does not count
    torch.cuda.reset_peak_memory_stats()
    call()
    return int(torch.cuda.max_memory_allocated() - others)


def median_milliseconds(call: Call, on_gpu: bool, seconds: float) -> float:
    """As `saker bench` takes it: single calls and their waits, after a fifth as long to warm up."""
    for span in (seconds / 5, seconds):
        times: list[float] = []
        end = time.perf_counter() + span
        while len(times) < 5 or time.perf_counter() < end:
            start = time.perf_counter()
            call()
            if on_gpu:
                torch.cuda.synchronize()
            times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def fastest(ways: list[Callable[[], Call]], on_gpu: bool, seconds: float) -> tuple[float, Outputs]:
    """The best time, and the outputs that go with it."""

    @torch.no_grad()
    def measure(way: Callable[[], Call]) -> tuple[float, Outputs]:
        call = way()
        milliseconds = median_milliseconds(call, on_gpu, seconds)
        return milliseconds, on_host(call())

    # PyTorch remembers cuDNN's algorithms for each thread, so a new one chooses them afresh, now
    # that the card is quiet.
    with ThreadPoolExecutor(1) as thread:
        return min(thread.map(measure, ways), key=lambda result: result[0])
