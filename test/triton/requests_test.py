"""Results, batches, and requests that must fail alone."""

import time
import urllib.request
from functools import partial
from pathlib import Path

import numpy as np
from harness import HOST, PROTOCOLS, Case, Server, at_once, batches_of
from models import classifier, look_up, noise, parsed, reference


class Requests(Case):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        (cls.folder / "plain.onnx").write_bytes(classifier().SerializeToString())
        add = cls.repository.add
        add("crowded", classifier(), batches_of(16).replace("count: 1", "count: 2"))
        add("four", classifier(), batches_of(4))
        add("look_up", look_up(), batches_of(4))
        add("open", classifier(side="S"), max_input_mib=1)
        add("ranged", classifier(side="S"), range="1x3x8x8:2x3x16x16:4x3x32x32")
        add("timed", classifier(side=128))
        ragged = 'input { name: "x" allow_ragged_batch: true }'
        add("ragged", classifier(side="S"), f"{batches_of(4)} {ragged}")
        types = """(uint8[N,3] a, float16[N] b, bool[N,1] c) => (int32[N,3] d, float[N] e) {
            wide = Cast<to = 6>(a)
            negative = Neg(wide)
            d = Where(c, wide, negative)
            e = Cast<to = 1>(b)
        }"""
        add("types", parsed(types), batches_of(4))
        cls.server = cls.enterClassContext(Server(cls.folder / "plain.onnx", cls.repository.folder))
        cls.expected = staticmethod(reference(classifier(side="S")))

    def ask_at_once(self, model, requests):
        """Over both protocols in turn."""
        infer = self.server.infer
        return at_once([partial(infer, model, x, PROTOCOLS[i % 2]) for i, x in enumerate(requests)])

    def test_results_are_right_over_both_protocols(self):
        for protocol in PROTOCOLS:
            for rows in (1, 3, 16):
                x = {"x": noise(rows, rows, 3, 16, 16)}
                self.assert_close(self.server.infer("plain", x, protocol), self.expected(x))

    def test_only_the_wanted_outputs_are_sent(self):
        requests = [{"x": noise(seed, 1, 3, 16, 16)} for seed in range(4)]
        wanted = [["scores"], ["maps"], ["scores", "maps"], ["scores"]]
        infer = partial(self.server.infer, "four")
        calls = [partial(infer, x, outputs=w) for x, w in zip(requests, wanted, strict=True)]
        for found, x, names in zip(at_once(calls), requests, wanted, strict=True):
            self.assert_close(found, {name: self.expected(x)[name] for name in names})

    def test_64_clients_each_get_their_own_in_batches(self):
        requests = [{"x": noise(seed, 1, 3, 16, 16)} for seed in range(64)]
        for found, x in zip(self.ask_at_once("crowded", requests), requests, strict=True):
            self.assert_close(found, self.expected(x))
        statistics = self.server.statistics("crowded")
        self.assertEqual((statistics["inference_count"], statistics["execution_count"]), (64, 4))
        self.assertEqual([each["batch_size"] for each in statistics["batch_stats"]], [16])

    def test_requests_of_several_rows_and_types_share_a_batch(self):
        requests = [
            {
                "a": np.arange(3 * rows, dtype=np.uint8).reshape(rows, 3) + 200,
                "b": np.full((rows, 1), rows, np.float16),
                "c": np.arange(rows).reshape(rows, 1) % 2 == 1,
            }
            for rows in (1, 3)
        ]
        for found, x in zip(self.ask_at_once("types", requests), requests, strict=True):
            wide = x["a"].astype(np.int32)
            expected = {"d": np.where(x["c"], wide, -wide), "e": x["b"].astype(np.float32)}
            self.assert_close(found, expected)
        self.assertEqual(self.server.statistics("types")["execution_count"], 1)

    def test_a_ragged_batch_runs_once_for_each_shape(self):
        requests = [{"x": noise(seed, 1, 3, side, side)} for seed, side in enumerate((8, 9, 8, 9))]
        for found, x in zip(self.ask_at_once("ragged", requests), requests, strict=True):
            self.assert_close(found, self.expected(x))
        self.assertEqual(self.server.statistics("ragged")["execution_count"], 2)

    def test_a_wrong_shape_or_type_fails_alone(self):
        good = [{"x": noise(seed, 1, 3, 16, 16)} for seed in range(4)]
        bad = [{"x": noise(0, 1, 3, 16, 15)}] * 2 + [{"x": np.ones((1, 3, 16, 16), np.int32)}] * 2
        results = self.ask_at_once("four", bad + good)
        for result, message in zip(results, ["shape"] * 2 + ["INT32"] * 2, strict=False):
            self.assert_refused(result, 400, message)
        for found, x in zip(results[4:], good, strict=True):
            self.assert_close(found, self.expected(x))

    def test_a_request_that_fails_in_the_run_fails_alone(self):
        requests = [{"index": np.array([[i, 3]])} for i in (0, 1, 77, 2)]
        results = self.ask_at_once("look_up", requests)
        self.assert_refused(results.pop(2), 500, "77")
        del requests[2]
        for found, x in zip(results, requests, strict=True):
            self.assert_close(found, reference(look_up())(x))
        counts = self.server.statistics("look_up")["inference_stats"]
        self.assertEqual((counts["success"]["count"], counts["fail"]["count"]), (3, 1))

    def test_open_sizes_have_limits(self):
        for model, side, message in (("open", 300, "limit of 1 MiB"), ("ranged", 33, "its range")):
            requests = [{"x": noise(0, 1, 3, each, each)} for each in (side, side, 9, 32)]
            results = self.ask_at_once(model, requests)
            for result in results[:2]:
                self.assert_refused(result, 400, message)
            for found, x in zip(results[2:], requests[2:], strict=True):
                self.assert_close(found, self.expected(x))

    def test_the_statistics_have_each_phase_within_the_clients_time(self):
        x = {"x": noise(0, 8, 3, 128, 128)}
        start = time.monotonic_ns()
        self.assert_close(self.server.infer("timed", x), self.expected(x))
        elapsed = time.monotonic_ns() - start
        times = self.server.statistics("timed")["inference_stats"]
        phases = [times[f"compute_{phase}"]["ns"] for phase in ("input", "infer", "output")]
        self.assertGreater(min(phases), 1000)  # each moves over a megabyte
        self.assertLessEqual(sum(phases), times["success"]["ns"])
        self.assertLess(times["success"]["ns"], elapsed)
        with urllib.request.urlopen(f"http://{HOST}:{self.server.port + 2}/metrics") as metrics:
            self.assertIn(b'nv_inference_count{model="timed",version="1"} 8', metrics.read())

    def test_the_server_listens_on_loopback_alone(self):
        process = Path(f"/proc/{self.server.process.pid}")
        files = {str(file.resolve()).split("/")[-1] for file in (process / "fd").iterdir()}
        listening = set()
        for table in process.glob("net/tcp*"):
            for row in map(str.split, table.read_text().splitlines()[1:]):
                if row[3] == "0A" and f"socket:[{row[9]}]" in files:
                    listening.add(row[1].removeprefix("0000000000000000FFFF0000"))
        self.assertEqual(listening, {f"0100007F:{self.server.port + i:04X}" for i in range(3)})
        for protocol in PROTOCOLS:
            with self.server.client(protocol) as client:
                self.assertTrue(client.is_server_ready())
