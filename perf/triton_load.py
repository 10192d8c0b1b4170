"""Measures throughput and latency through Triton with shared memory, beside `saker bench`.

The model has one float32 input and a batch axis. With none it is ResNet-50, which needs torch,
torchvision and onnx to export. Needs tritonclient, on a GPU with its extra `cuda`; for --chart,
matplotlib too. Each client sends its next request as soon as it has a reply. At the end the server
is held to one core, where its threads have no idle core to wake.
"""

import argparse
import json
import multiprocessing
import os
import selectors
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from multiprocessing.pool import Pool
from pathlib import Path
from typing import Any

import numpy as np
import tritonclient.http as triton
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[1]
HOST = "127.0.0.1"
MAX_BATCH = 32
ROWS_IN_FLIGHT = 128  # at most
ROWS_PER_REQUEST = (1, 8, MAX_BATCH)
LOADS_ON_ONE_CORE = ((1, 1), (1, 16), (MAX_BATCH, 1), (MAX_BATCH, 4))  # rows and clients
CLIENT_PROCESSES = 4
WARM_UP_SHARE = 0.2
Floats = NDArray[np.float32]


@dataclass
class Point:
    rows: int  # in a request
    clients: int
    rows_per_second: float
    median_ms: float
    p99_ms: float
    mean_batch: float
    input_ms: float  # these three are of a batch, by Triton's statistics
    compute_ms: float
    output_ms: float


def receive_reply(connection: socket.socket) -> None:
    head, _, body = connection.recv(65536).partition(b"\r\n\r\n")
    if not head.startswith(b"HTTP/1.1 200"):
        raise RuntimeError(f"the server replied: {head!r} {body!r}")
    length = int(head.lower().partition(b"content-length:")[2].split()[0])
    if len(body) < length:
        connection.recv(length - len(body), socket.MSG_WAITALL)


def keep_asking(port: int, messages: list[bytes], start: float, end: float) -> list[float]:
    """A client for each message. Gives the latencies of the replies from `start` to `end`.

    They are bare sockets, as tritonclient would add more time of its own than the server does.
    """
    latencies = []
    with ExitStack() as stack, selectors.DefaultSelector() as waiting:
        sent = [0.0] * len(messages)
        connections = []
        for number in range(len(messages)):
            connections.append(stack.enter_context(socket.create_connection((HOST, port))))
            connections[-1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            waiting.register(connections[-1], selectors.EVENT_READ, number)

        def send(number: int) -> None:
            sent[number] = time.monotonic()
            connections[number].sendall(messages[number])

        for number in range(len(messages)):
            send(number)
        while waiting.get_map():
            for key, _ in waiting.select():
                receive_reply(connections[key.data])
                now = time.monotonic()
                if now >= end:
                    waiting.unregister(key.fileobj)
                    continue
                if now >= start:
                    latencies.append(now - sent[key.data])
                send(key.data)
    return latencies


class Region:
    """Shared memory with ROWS_IN_FLIGHT rows like `row`, which the server knows."""

    def __init__(self, stack: ExitStack, client: Any, name: str, row: Floats, on_gpu: bool) -> None:
        self.name, self.row = f"{name}_{os.getpid()}", row
        size = ROWS_IN_FLIGHT * row.nbytes
        if on_gpu:
            import tritonclient.utils.cuda_shared_memory as memory

            self.handle = memory.create_shared_memory_region(self.name, size, 0)
            client.register_cuda_shared_memory(
                self.name, memory.get_raw_handle(self.handle), 0, size
            )
            unregister = client.unregister_cuda_shared_memory
        else:
            import tritonclient.utils.shared_memory as memory

            self.handle = memory.create_shared_memory_region(self.name, f"/{self.name}", size)
            client.register_system_shared_memory(self.name, f"/{self.name}", size)
            unregister = client.unregister_system_shared_memory
        self.memory = memory
        stack.callback(memory.destroy_shared_memory_region, self.handle)
        stack.callback(unregister, self.name)

    def fill(self, row: Floats) -> None:
        self.memory.set_shared_memory_region(self.handle, [row] * ROWS_IN_FLIGHT)

    def read(self, rows: int) -> Floats:
        return self.memory.get_contents_as_numpy(self.handle, np.float32, (rows, self.row.size))

    def point_at(self, tensor: Any, rows: int, number: int) -> None:
        size = rows * self.row.nbytes
        tensor.set_shared_memory(self.name, size, number * size)


@dataclass
class Experiment:
    client: Any
    port: int
    model: str
    inputs: Region
    outputs: Region  # its row is the expected one
    workers: Pool

    def message(self, rows: int, number: int) -> bytes:
        config = self.client.get_model_config(self.model)
        sent = triton.InferInput(config["input"][0]["name"], [rows, *self.inputs.row.shape], "FP32")
        wanted = triton.InferRequestedOutput(config["output"][0]["name"])
        self.inputs.point_at(sent, rows, number)
        self.outputs.point_at(wanted, rows, number)
        body, _ = self.client.generate_request_body([sent], [wanted])
        head = f"POST /v2/models/{self.model}/infer HTTP/1.1\r\nHost: {HOST}\r\n"
        return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body

    def totals(self) -> NDArray[np.float64]:
        """Batches, rows, and the milliseconds of each phase."""
        statistics = self.client.get_inference_statistics(self.model)["model_stats"][0]
        times = [
            sum(each[f"compute_{phase}"]["ns"] for each in statistics["batch_stats"]) / 1e6
            for phase in ("input", "infer", "output")
        ]
        return np.array([statistics["execution_count"], statistics["inference_count"], *times])

    def measure(self, rows: int, clients: int, seconds: float) -> Point:
        messages = [self.message(rows, number) for number in range(clients)]
        self.outputs.fill(np.zeros_like(self.outputs.row))
        before = self.totals()
        start = time.monotonic() + WARM_UP_SHARE * seconds
        shares = [
            (self.port, messages[first::CLIENT_PROCESSES], start, start + seconds)
            for first in range(min(clients, CLIENT_PROCESSES))
        ]
        latencies = np.concatenate(self.workers.starmap(keep_asking, shares, chunksize=1))
        if not latencies.size:
            raise SystemExit(f"No reply came within {seconds} s: give more --seconds.")
        batches, *sums = self.totals() - before
        expected = self.outputs.row.ravel()
        errors = np.linalg.norm(self.outputs.read(rows * clients) - expected, axis=1)
        if not errors.max() <= 0.01 * np.linalg.norm(expected):
            raise SystemExit(f"Wrong results for {clients} clients with {rows} rows each.")
        median, p99 = (float(ms) for ms in 1000 * np.percentile(latencies, (50, 99)))
        means = (float(total / batches) for total in sums)
        return Point(rows, clients, rows * len(latencies) / seconds, median, p99, *means)


@contextmanager
def serving(
    model: Path, arguments: argparse.Namespace, log_file: Path
) -> Iterator[tuple[Any, int]]:
    """Gives a client of the server, and the server's process id."""
    command: list[str | Path] = [
        ROOT / "scripts/serve.sh",
        model,
        "--backends",
        arguments.build / "lib/triton",
    ]
    command += ["--port", str(arguments.port), "--precision", arguments.precision]
    command += ["--max-batch", str(MAX_BATCH)]
    with (
        log_file.open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as server,
    ):
        try:
            while "Started Metrics Service" not in log_file.read_text():
                if server.poll() is not None:
                    raise SystemExit(log_file.read_text())
                time.sleep(0.05)
            with triton.InferenceServerClient(f"{HOST}:{arguments.port}") as client:
                if not client.is_model_ready(model.stem):
                    raise SystemExit(log_file.read_text())
                yield client, server.pid
        finally:
            server.terminate()


def bench(model: Path, row: Floats, rows: int, folder: Path, arguments: argparse.Namespace) -> Any:
    """Leaves the outputs in `folder`."""
    np.save(folder / "input.npy", np.stack([row] * rows))
    command = [arguments.build / "bin/saker", "bench", model, "--input", folder / "input.npy"]
    command += ["--precision", arguments.precision, "--seconds", str(arguments.seconds)]
    command += ["--io", "device", "--json", "--out-dir", folder]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def export_resnet(folder: Path) -> Path:
    import compare
    import networks

    network, x = networks.build(networks.CASES["resnet50_b1"], "cpu")
    compare.export(network, x, folder)
    return folder / "model.onnx"


def measure_all(arguments: argparse.Namespace, folder: Path, workers: Pool) -> None:
    model = arguments.model or export_resnet(folder)
    with serving(model, arguments, folder / "log") as (client, server), ExitStack() as stack:
        config = client.get_model_config(model.stem)
        row = np.random.default_rng(1).random(config["input"][0]["dims"], np.float32)
        alone = {rows: bench(model, row, rows, folder, arguments) for rows in (MAX_BATCH, 1)}
        on_gpu = alone[1]["gpu"] is not None
        inputs = Region(stack, client, "inputs", row, on_gpu)
        outputs = Region(stack, client, "outputs", np.load(folder / "output_0.npy")[0], on_gpu)
        inputs.fill(row)
        experiment = Experiment(client, arguments.port, model.stem, inputs, outputs, workers)
        experiment.measure(1, 1, arguments.seconds)  # FP16 audits its first frame
        points = [
            experiment.measure(rows, 2**power, arguments.seconds)
            for rows in ROWS_PER_REQUEST
            for power in range((ROWS_IN_FLIGHT // rows).bit_length())
        ]
        core = str(max(os.sched_getaffinity(server)))
        pin = ["taskset", "--all-tasks", "--cpu-list", "--pid", core, str(server)]
        subprocess.run(pin, check=True, stdout=subprocess.DEVNULL)
        pinned = [experiment.measure(*load, arguments.seconds) for load in LOADS_ON_ONE_CORE]
        figures = {
            "device": alone[1]["gpu"] or "the CPU",
            "precision": alone[1]["precision"],
            "bench_ms": {str(rows): result["median_ms"] for rows, result in alone.items()},
            "points": [asdict(point) for point in points],
            "points_on_one_core": [asdict(point) for point in pinned],
        }
        report(figures, arguments)  # now, as the server takes a while to stop


def print_table(figures: dict[str, Any], key: str, cores: str) -> None:
    print(f"{figures['precision']} on {figures['device']}, with the server on {cores}\n")
    print("| Images a request | Clients | Images/s | Median ms | p99 ms | Mean batch ", end="")
    print("| Input, compute, output ms |\n" + "|---:" * 7 + "|")
    points = [Point(**point) for point in figures[key]]
    for p in points:
        print(
            f"| {p.rows} | {p.clients} | {p.rows_per_second:,.0f} | {p.median_ms:.2f} "
            f"| {p.p99_ms:.2f} | {p.mean_batch:.1f} "
            f"| {p.input_ms:.3f}, {p.compute_ms:.3f}, {p.output_ms:.3f} |"
        )
    single, full = figures["bench_ms"]["1"], figures["bench_ms"][str(MAX_BATCH)]
    shares = [p.rows_per_second * full / MAX_BATCH / 1000 for p in points if p.rows == MAX_BATCH]
    print(f"\nBatch 1: {single:.3f} ms in saker bench, plus {points[0].median_ms - single:.3f} ms")
    print(f"Batch {MAX_BATCH}: {full:.3f} ms in saker bench; of its throughput, ", end="")
    print(f"{shares[0]:.0%} with one client and {max(shares):.0%} at best\n")


def draw_chart(figures: dict[str, Any], path: Path) -> None:
    from matplotlib import pyplot  # only charts need it

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "saker"})
    figure, axes = pyplot.subplots(figsize=(7.5, 4.2), layout="constrained")
    for rows in ROWS_PER_REQUEST:
        points = [Point(**point) for point in figures["points"] if point["rows"] == rows]
        places = [(point.rows_per_second, point.p99_ms) for point in points]
        [line] = axes.plot(*zip(*places, strict=True), "o-", label=f"{rows} in a request")
        for point, place in zip(points, places, strict=True):
            where = {"xytext": (-5, 5), "textcoords": "offset points", "ha": "right"}
            axes.annotate(str(point.clients), place, color=line.get_color(), fontsize=8, **where)
    limit = 1000 * MAX_BATCH / figures["bench_ms"][str(MAX_BATCH)]
    axes.axvline(limit, color="grey", linestyle="--", label=f"saker bench at batch {MAX_BATCH}")
    axes.set(xlabel="Images a second", ylabel="p99 latency, ms", xlim=0, ylim=0)
    title = f"{figures['precision'].upper()} on {figures['device']}, with the number of clients"
    axes.set_title(title, fontsize=10)
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def report(figures: dict[str, Any], arguments: argparse.Namespace) -> None:
    print_table(figures, "points", "all cores")
    print_table(figures, "points_on_one_core", "one core")
    if arguments.json:
        arguments.json.write_text(json.dumps(figures))
    if arguments.chart:
        draw_chart(figures, arguments.chart)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, nargs="?")
    parser.add_argument("--build", type=Path, default=ROOT / "build/release")
    parser.add_argument("--precision", default="fp16")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--seconds", type=float, default=2, help="for each point")
    parser.add_argument("--json", type=Path, help="a file for the figures")
    parser.add_argument("--chart", type=Path, help="a file for the chart")
    arguments = parser.parse_args()
    # The workers are made before this process uses CUDA.
    with multiprocessing.Pool(CLIENT_PROCESSES) as workers, tempfile.TemporaryDirectory() as folder:
        measure_all(arguments, Path(folder), workers)


if __name__ == "__main__":
    main()
