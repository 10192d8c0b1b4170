"""No request is lost while a model changes, or while one of two servers stops."""

import shutil
import subprocess
from contextlib import contextmanager

import numpy as np
from harness import (
    PROTOCOLS,
    ROOT,
    TOOLS,
    Case,
    Endpoint,
    Load,
    Server,
    free_ports,
    http,
    infer,
    saker,
    wait_for,
)
from models import classifier, noise, reference

CLIENTS = 8
INPUTS = [{"x": noise(seed, 1, 3, 64, 64)} for seed in range(CLIENTS)]


def scores_of(model):
    return [reference(model)(x)["scores"] for x in INPUTS]


class Availability(Case):
    def test_new_versions_are_loaded_under_load(self):
        versions = {version: classifier(seed=10 * version, side=64) for version in (1, 2, 3)}
        expected = {version: scores_of(model) for version, model in versions.items()}
        last_seen = [0] * CLIENTS

        def ask(client, number):
            found = infer(client, "net", INPUTS[number], ["scores"])["scores"]
            [last_seen[number]] = (
                v for v in versions if np.allclose(found, expected[v][number], atol=1e-4)
            )

        self.repository.add("net", versions[1])
        flags = ["--", "--model-control-mode=explicit", "--load-model=net"]
        with (
            Server(self.repository.folder, *flags) as server,
            server.client() as control,
            Load(server, PROTOCOLS * (CLIENTS // 2), ask) as load,
        ):
            for version, model in versions.items():
                if version > 1:
                    self.repository.add("net", model, config=None, version=version)
                    control.load_model("net")
                load.wait_for_more(300)
                self.assertEqual(last_seen, [version] * CLIENTS)

    @contextmanager
    def balancer(self, servers):
        """The manual's nginx.conf, on other ports."""
        nginx = shutil.which("nginx", path=TOOLS / "nginx/usr/sbin") or shutil.which("nginx")
        if not nginx:
            self.skipTest("no nginx, which scripts/setup.sh test unpacks")
        port = free_ports(1)
        config = (ROOT / "deploy/nginx.conf").read_text()
        for old, new in ((8080, port), (8000, servers[0].port), (8010, servers[1].port)):
            self.assertEqual(config.count(f":{old}"), 1)
            config = config.replace(f":{old}", f":{new}")
        (self.folder / "nginx.conf").write_text(config)
        command = [nginx, "-p", self.folder, "-c", "nginx.conf", "-e", "error.log"]
        with subprocess.Popen([*command, "-g", "daemon off;"]) as process:
            try:
                wait_for((self.folder / "nginx.pid").exists, "nginx", seconds=10)
                yield Endpoint(port)
            finally:
                process.terminate()

    def test_one_of_two_servers_stops_behind_a_balancer(self):
        source, engine = self.folder / "net.onnx", self.folder / "net.saker"
        source.write_bytes(classifier(side=64).SerializeToString())
        saker("build", source, "-o", engine)
        expected = scores_of(classifier(side=64))

        def ask(client, number):
            found = infer(client, "net", INPUTS[number], ["scores"])
            self.assert_close(found, {"scores": expected[number]})

        with (
            Server(engine) as first,
            Server(engine) as second,
            self.balancer([first, second]) as balancer,
            Load(balancer, [http] * CLIENTS, ask) as load,
        ):
            load.wait_for_more(300)
            for server in (first, second):
                self.assertGreater(server.statistics("net")["inference_count"], 30)
            first.stop()
            before = second.statistics("net")["inference_count"]
            load.wait_for_more(300)
            self.assertGreater(second.statistics("net")["inference_count"], before + 250)
