"""Models whose requests are image files, and whose replies are Predictor's."""

import json
import struct
import urllib.request
import zlib
from functools import partial

import numpy as np
import onnx
from harness import HOST, PROTOCOLS, Case, Server, at_once, batches_of, saker
from models import noise, parsed, reference

SIDE = 32
NAMES = ["ant", 'b"ee', "café", "dog", "eel", "fox"]


def png(pixels):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 8, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels), 1)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + rows) + chunk(b"IEND")


def picture(seed, rows=SIDE, columns=SIDE):
    random = np.random.default_rng(seed)
    return (random.random((rows, columns, 3)) * random.integers(0, 256, 3)).astype(np.uint8)


def colour_classifier():
    return parsed(
        f"""(float[N,3,{SIDE},{SIDE}] x) => (float[N,6] scores) {{
            means = GlobalAveragePool(x)
            features = Flatten(means)
            logits = Gemm(features, matrix)
            scores = Softmax(logits)
        }}""",
        matrix=4 * noise(0, 3, 6),
    )


def detector():
    """With Ultralytics's metadata: a box and two scores for each cell."""
    model = parsed(
        """(float[N,3,64,64] images) => (float[N,6,64] output0) {
            cells = AveragePool<kernel_shape = [8, 8], strides = [8, 8]>(images)
            mixed = Conv(cells, filters)
            shares = Sigmoid(mixed)
            rows = Reshape(shares, shape)
            output0 = Mul(rows, scales)
        }""",
        filters=12 * noise(1, 6, 3, 1, 1),
        shape=np.array([0, 6, 64]),
        scales=np.float32([64, 64, 30, 30, 1, 1]).reshape(6, 1),
    )
    metadata = {"task": "detect", "imgsz": "[64, 64]", "names": "{0: 'a', 1: 'b'}"}
    onnx.helper.set_model_props(model, metadata)
    return model


class Images(Case):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.repository.add("detector", detector(), family="yolov8", threshold=0.6)
        files = {
            "model.onnx": colour_classifier().SerializeToString(),
            "classes.txt": "\n".join(NAMES).encode(),
        }
        settings = {"task": "classify", "fit": "stretch", "mean": "0", "scale": "1/255"}
        settings |= {"classes": "classes.txt", "max_input_mib": 1, "max_image_pixels": 10000}
        cls.repository.add("eight", files, batches_of(8), **settings)
        cls.repository.add("colours", files, **settings)
        cls.repository.add("unknown", colour_classifier())
        cls.repository.add("tensors", colour_classifier(), predict="false")
        arguments = [cls.repository.folder, "--max-batch", "4"]
        cls.server = cls.enterClassContext(Server(*arguments, "--predict"))

    def predict(self, model, files, protocol=PROTOCOLS[0]):
        sent = np.array(files, object).reshape(-1, 1)
        found = self.server.infer(model, {"image": sent}, protocol)["prediction"]
        return [json.loads(text) for text in found.ravel()]

    def assert_classifies(self, found, pixels):
        x = pixels.transpose(2, 0, 1)[None] / np.float32(255)
        [scores] = reference(colour_classifier())({"x": x})["scores"]
        best = np.argsort(-scores)[:5]
        self.assertEqual([each["name"] for each in found["objects"]], [NAMES[i] for i in best])
        np.testing.assert_allclose([o["score"] for o in found["objects"]], scores[best], atol=1e-3)

    def test_each_image_of_a_request_gets_its_prediction(self):
        pictures = [picture(seed) for seed in range(3)]
        for protocol in PROTOCOLS:
            found = self.predict("colours", [png(each) for each in pictures], protocol)
            for prediction, pixels in zip(found, pictures, strict=True):
                self.assert_classifies(prediction, pixels)

    def test_a_detector_replies_as_the_program_does(self):
        file = self.folder / "wide.png"
        file.write_bytes(png(picture(3, 6, 9).repeat(15, 0).repeat(15, 1)))
        model = self.repository.folder / "detector/1/model.onnx"
        flags = ["--family", "yolov8", "--threshold", "0.6", "--json"]
        [expected] = json.loads(saker("predict", model, file, *flags))
        [found] = self.predict("detector", [file.read_bytes()])
        self.assertGreater(len(expected["objects"]), 1)
        for mine, theirs in zip(found["objects"], expected["objects"], strict=True):
            self.assertEqual(mine["name"], theirs["name"])
            np.testing.assert_allclose(mine["box"], theirs["box"], atol=0.05)

    def test_a_file_may_be_the_whole_body(self):
        url = f"http://{HOST}:{self.server.port}/v2/models/colours/infer"
        request = urllib.request.Request(
            url, png(picture(0)), {"Inference-Header-Content-Length": 0}
        )
        with urllib.request.urlopen(request) as reply:
            start = int(reply.headers["Inference-Header-Content-Length"]) + 4
            self.assert_classifies(json.loads(reply.read()[start:]), picture(0))

    def test_damaged_and_oversized_images_fail_alone(self):
        bad = {
            "image 0: ": png(picture(0))[:300],
            "JPEG": b"no image",
            "10000": png(picture(0, 101, 100)),
            "limit of 1 MiB": png(picture(0)) + bytes(1 << 20),
        }
        good = [picture(seed) for seed in range(4)]
        files = [*bad.values(), *map(png, good)]
        results = at_once(
            [partial(self.predict, "eight", [f], PROTOCOLS[i % 2]) for i, f in enumerate(files)]
        )
        for result, message in zip(results, bad, strict=False):
            self.assert_refused(result, 400, message)
        for [found], pixels in zip(results[4:], good, strict=True):
            self.assert_classifies(found, pixels)
        statistics = self.server.statistics("eight")
        self.assertEqual((statistics["inference_count"], statistics["execution_count"]), (4, 1))

    def test_a_model_that_does_not_tell_its_preprocessing_does_not_load(self):
        self.assertRegex(self.server.load_error("unknown"), "family|task")

    def test_a_models_own_parameter_overrules_the_servers(self):
        self.assertEqual(self.server.config("tensors")["input"][0]["name"], "x")
