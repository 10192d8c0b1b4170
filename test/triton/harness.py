"""Starts the real server through scripts/serve.sh, on loopback, and talks to it by tritonclient."""

import os
import random
import socket
import subprocess
import tempfile
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from tritonclient import grpc, http
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SAKER_BUILD", ROOT / "build/release"))
TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "saker-tools"
HOST = "127.0.0.1"
PROTOCOLS = (http, grpc)
os.environ["no_proxy"] = HOST


def free_ports(count):
    """The first of so many in a row, below those that the system hands to clients."""
    while True:
        first = random.randrange(20000, 32000)
        with ExitStack() as sockets:
            try:
                for port in range(first, first + count):
                    sockets.enter_context(socket.socket()).bind((HOST, port))
            except OSError:
                continue
        return first


def wait_for(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"no {what} after {seconds} s"
        time.sleep(0.02)


def at_once(calls):
    """Gives each call's result, or the server's error."""
    barrier = threading.Barrier(len(calls))

    def attempt(call):
        barrier.wait()
        try:
            return call()
        except InferenceServerException as error:
            return error

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(attempt, calls))


def saker(*arguments):
    command = [BUILD / "bin/saker", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


class Endpoint:
    def __init__(self, port):
        self.port = port

    @contextmanager
    def client(self, protocol=http):
        with protocol.InferenceServerClient(f"{HOST}:{self.port + (protocol is grpc)}") as client:
            yield client

    def infer(self, model, inputs, protocol=http, outputs=None):
        with self.client(protocol) as client:
            return infer(client, model, inputs, outputs)


def infer(client, model, inputs, outputs=None):
    """From and to arrays by name."""
    protocol = http if isinstance(client, http.InferenceServerClient) else grpc
    sent = []
    for name, values in inputs.items():
        sent.append(protocol.InferInput(name, values.shape, np_to_triton_dtype(values.dtype)))
        sent[-1].set_data_from_numpy(values)
    wanted = outputs and [protocol.InferRequestedOutput(name) for name in outputs]
    result = client.infer(model, sent, outputs=wanted)
    reply = result.get_response() if protocol is http else result.get_response(as_json=True)
    return {each["name"]: result.as_numpy(each["name"]) for each in reply["outputs"]}


class Server(Endpoint):
    def __init__(self, *arguments):
        super().__init__(free_ports(3))
        self.folder = tempfile.TemporaryDirectory()
        self.log_file = Path(self.folder.name) / "log"
        script = [ROOT / "scripts/serve.sh", "--backends", BUILD / "lib/triton"]
        program = TOOLS / "venv/triton/pytriton/tritonserver/bin/tritonserver"
        # The script's links go with this folder. Spinning threads would starve the clients.
        environment = {"SAKER_TRITON": str(program), "OMP_WAIT_POLICY": "passive", **os.environ}
        environment["XDG_CACHE_HOME"] = self.folder.name
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(
                [*script, "--port", str(self.port), *arguments],
                stdout=log,
                stderr=log,
                env=environment,
            )

    def __enter__(self):
        def has_started():
            assert self.process.poll() is None, f"the server has ended:\n{self.log()}"
            return "Started Metrics Service" in self.log()

        try:
            wait_for(has_started, "server")
        except BaseException:
            self.process.kill()
            raise
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        finally:
            self.process.kill()
            self.folder.cleanup()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, f"the server has ended badly:\n{self.log()[-4000:]}"

    def log(self):
        return self.log_file.read_text(errors="replace")

    def config(self, model):
        with self.client() as client:
            return client.get_model_config(model)

    def statistics(self, model):
        with self.client() as client:
            return client.get_inference_statistics(model)["model_stats"][0]

    def load_error(self, model):
        with self.client() as client:
            [entry] = (e for e in client.get_model_repository_index() if e["name"] == model)
        assert entry["state"] == "UNAVAILABLE", entry
        return entry["reason"]


class Repository:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

    def add(self, name, model, config="", version=1, **parameters):
        """`model` is an ONNX model, or the bytes of each file."""
        folder = self.folder / name / str(version)
        folder.mkdir(parents=True)
        files = model if isinstance(model, dict) else {"model.onnx": model.SerializeToString()}
        for file, content in files.items():
            (folder / file).write_bytes(content)
        if config is None:
            return
        for key, value in parameters.items():
            config += f'\nparameters {{ key: "{key}" value {{ string_value: "{value}" }} }}'
        (folder.parent / "config.pbtxt").write_text(f'backend: "saker"\n{config}\n')


def batches_of(size):
    """A configuration whose scheduler waits until it has a full batch."""
    return f"""max_batch_size: {size} instance_group {{ count: 1 }}
        dynamic_batching {{ max_queue_delay_microseconds: 20000000 }}"""


class Load:
    """Clients that each call `ask(client, number)` until the block ends, at a bounded rate."""

    def __init__(self, endpoint, protocols, ask):
        self.answered = 0
        self.ends = threading.Event()
        self.pool = ThreadPoolExecutor(len(protocols))
        self.clients = [
            self.pool.submit(self.keep_asking, endpoint, protocol, ask, number)
            for number, protocol in enumerate(protocols)
        ]

    def keep_asking(self, endpoint, protocol, ask, number):
        with endpoint.client(protocol) as client:
            while not self.ends.wait(0.002):
                ask(client, number)
                self.answered += 1

    def wait_for_more(self, count):
        goal = self.answered + count
        wait_for(lambda: self.answered >= goal or any(c.done() for c in self.clients), "replies")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.ends.set()
        self.pool.shutdown()
        for client in self.clients:
            client.result()


class Case(unittest.TestCase):
    """Has a folder, and a repository in it, for all tests of a class."""

    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.repository = Repository(cls.folder / "repository")

    def assert_close(self, found, expected, tolerance=1e-4):
        self.assertIsInstance(found, dict)
        self.assertCountEqual(found, expected)
        for name, values in expected.items():
            np.testing.assert_allclose(found[name], values, tolerance, tolerance, strict=True)

    def assert_refused(self, result, status, message):
        self.assertIsInstance(result, InferenceServerException)
        self.assertIn(message, result.message())
        grpc_name = {400: "INVALID_ARGUMENT", 500: "INTERNAL"}[status]
        self.assertIn(result.status(), (str(status), f"StatusCode.{grpc_name}"))
