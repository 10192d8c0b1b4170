"""Tensors in the clients' shared memory, on the host and on the GPU."""

import itertools
import os
from contextlib import ExitStack
from functools import partial

import numpy as np
from harness import Case, Server, at_once, batches_of, http
from models import classifier, noise, reference
from tritonclient.utils import shared_memory

NUMBERS = itertools.count()


class SharedMemory(Case):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.repository.add("any", classifier())
        cls.repository.add("six", classifier(), batches_of(6))
        cls.repository.add("half", classifier(), batches_of(6), precision="fp16")
        on_cpu = batches_of(6).replace("count: 1", "kind: KIND_CPU")
        cls.repository.add("on_cpu", classifier(), on_cpu)
        cls.server = cls.enterClassContext(Server(cls.repository.folder, "--max-batch", "4"))
        cls.expected = staticmethod(reference(classifier()))

    def require_gpu(self):
        if self.server.config("any")["instance_group"][0]["kind"] != "KIND_GPU":
            self.assertNotIn("SAKER_TEST_REQUIRE_GPU", os.environ)
            self.skipTest("no GPU")

    def region(self, stack, client, place, size):
        """Gives its name, its handle and the module that reads and writes it."""
        name = f"saker_test_{os.getpid()}_{next(NUMBERS)}"
        if place == "gpu":
            from tritonclient.utils import cuda_shared_memory as memory  # which needs a driver

            handle = memory.create_shared_memory_region(name, size, 0)
            client.register_cuda_shared_memory(name, memory.get_raw_handle(handle), 0, size)
            unregister = client.unregister_cuda_shared_memory
        else:
            memory = shared_memory
            handle = memory.create_shared_memory_region(name, f"/{name}", size)
            client.register_system_shared_memory(name, f"/{name}", size)
            unregister = client.unregister_system_shared_memory
        stack.callback(memory.destroy_shared_memory_region, handle)
        stack.callback(unregister, name)
        return name, handle, memory

    def infer(self, model, x, source, destination, offset=0, spare=0):
        """A place is "gpu", "host", or "message" for no shared memory. Gives `maps`."""
        shape = (len(x), 8, 16, 16)
        with self.server.client() as client, ExitStack() as stack:
            sent, wanted = http.InferInput("x", x.shape, "FP32"), http.InferRequestedOutput("maps")
            if source == "message":
                sent.set_data_from_numpy(x)
            else:
                name, handle, memory = self.region(stack, client, source, offset + x.nbytes)
                memory.set_shared_memory_region(
                    handle, [np.zeros(offset, np.uint8), x][not offset :]
                )
                sent.set_shared_memory(name, x.nbytes, offset)
            if destination == "message":
                return {"maps": client.infer(model, [sent], outputs=[wanted]).as_numpy("maps")}
            size = 4 * int(np.prod(shape)) + spare
            name, handle, memory = self.region(stack, client, destination, size)
            wanted.set_shared_memory(name, size)
            client.infer(model, [sent], outputs=[wanted])
            return {"maps": memory.get_contents_as_numpy(handle, np.float32, shape).copy()}

    def check_alone(self, place):
        for rows, offset in ((1, 0), (4, 0), (3, 4), (2, 1), (1, 0)):
            x = noise(rows, rows, 3, 16, 16)
            found = self.infer("any", x, place, place, offset)
            self.assert_close(found, {"maps": self.expected({"x": x})["maps"]})
        [error] = at_once([partial(self.infer, "any", x, place, place, spare=-4)])
        self.assertRegex(error.message(), "shared memory size")

    def check_reply_over_request(self, place):
        """The reply starts within the input. Later, its memory is the client's own again."""
        x, shape, offset = noise(0, 1, 3, 16, 16), (1, 8, 16, 16), 256
        size = 4 * int(np.prod(shape))
        with self.server.client() as client, ExitStack() as stack:
            name, handle, memory = self.region(stack, client, place, offset + size)
            sent, wanted = http.InferInput("x", x.shape, "FP32"), http.InferRequestedOutput("maps")
            wanted.set_shared_memory(name, size, offset)
            memory.set_shared_memory_region(handle, [x])
            for is_shared in (True, False):
                if is_shared:
                    sent.set_shared_memory(name, x.nbytes)
                else:
                    sent.set_data_from_numpy(x)
                client.infer("any", [sent], outputs=[wanted])
                for _ in range(4):
                    self.server.infer("any", {"x": -x}, outputs=["scores"])
                whole = memory.get_contents_as_numpy(handle, np.float32, [(offset + size) // 4])
                found = {"maps": whole[offset // 4 :].reshape(shape).copy()}
                del whole  # a region with a view cannot be closed
                self.assert_close(found, {"maps": self.expected({"x": x})["maps"]})

    def check_mixed_batch(self, model, place, tolerance=1e-4):
        """The last request has too little room for its output."""
        routes = [(place, place), (place, "message"), ("message", place), ("message", "message")]
        routes += [("host", "host"), (place, place, 0, -4)]
        inputs = [noise(seed, 1, 3, 16, 16) for seed in range(6)]
        calls = [partial(self.infer, model, x, *r) for x, r in zip(inputs, routes, strict=True)]
        *results, last = at_once(calls)
        self.assertRegex(last.message(), "shared memory size")
        for found, x in zip(results, inputs, strict=False):
            self.assert_close(found, {"maps": self.expected({"x": x})["maps"]}, tolerance)
        sizes = [each["batch_size"] for each in self.server.statistics(model)["batch_stats"]]
        self.assertEqual(sizes, [6])

    def test_on_the_host(self):
        self.check_alone("host")
        self.check_reply_over_request("host")
        self.check_mixed_batch("six", "host")

    def test_on_the_gpu(self):
        self.require_gpu()
        self.check_alone("gpu")
        self.check_reply_over_request("gpu")
        self.check_mixed_batch("six", "gpu")
        self.check_mixed_batch("half", "gpu", tolerance=1e-2)
        self.check_mixed_batch("on_cpu", "gpu")

    def test_a_gpu_gets_two_instances(self):
        self.require_gpu()
        self.assertEqual(self.server.config("any")["instance_group"][0]["count"], 2)
