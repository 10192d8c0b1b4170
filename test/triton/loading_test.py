"""Formats, completed configurations, and models that must not load."""

import subprocess
import zipfile

import numpy as np
import onnx
from harness import ROOT, Case, Server, saker
from models import classifier, noise, parsed, reference

# Cases whose last recorded output is the model's own.
RECORDED = {
    "darknet": "classifier",
    "caffe": "classifier",
    "tensorflow": "unet3d",
    "tflite": "pools",
}
NOT_BATCHED = {
    "across_rows": "(float[N,4] x) => (float[N,4] y) { y = Softmax<axis = 0>(x) }",
    "first_row": """(float[N,4] x) => (float[N,4] y) {
        zero = Constant<value = int64[1] {0}>()
        first = Gather(x, zero)
        y = Add(x, first)
    }""",
    "shared_scale": """(float[N,4] x) => (float[N,4] y) {
        bytes, scale, zero = DynamicQuantizeLinear(x)
        y = DequantizeLinear(bytes, scale, zero)
    }""",
    "transposed": "(float[N,4] x) => (float[4,N] y) { y = Transpose(x) }",
    "counted": """(float[N,4] x) => (int64[K,2] y) {
        positive = Relu(x)
        places = NonZero(positive)
        y = Transpose(places)
    }""",
}


def without_output_shapes(model):
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    return model


def squeezed():
    return without_output_shapes(parsed("(float[N,4] x) => (float[N,4] y) { y = Squeeze(x) }"))


def any_channels():
    graph = "(float[N,C,H,W] x) => (float[N,2,H,W] y) { y = Conv(x, filters) }"
    return without_output_shapes(parsed(graph, filters=noise(0, 2, 1, 1, 1)))


def tensors(entries):
    return {each["name"]: (each["data_type"], each["dims"]) for each in entries}


class Loading(Case):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.add_good_models()
        cls.add_bad_models()
        cls.server = cls.enterClassContext(
            Server(*cls.write_files(), cls.repository.folder, "--max-batch", "6")
        )

    @classmethod
    def write_files(cls):
        """Gives the script's arguments."""
        named = []
        for kind, case in RECORDED.items():
            with zipfile.ZipFile(ROOT / f"test/formats/recorded/{kind}.zip") as archive:
                members = [name for name in archive.namelist() if name.startswith(f"{case}/")]
                archive.extractall(cls.folder / kind, members)
            for file in sorted((cls.folder / kind / case).glob("model.*")):
                renamed = file.rename(file.with_stem(kind))
            named.append(renamed)  # the script finds a second file
        cfg = cls.folder / "darknet/classifier/darknet.cfg"
        (cls.folder / "other.weights").symlink_to(cfg.with_suffix(".weights"))
        named += [cls.folder / "other.weights", "--config", cfg]

        source, engine = cls.folder / "it's (external).onnx", cls.folder / "engine.saker"
        onnx.save(classifier(side="S"), source, save_as_external_data=True, size_threshold=0)
        saker("build", source, "--range", "1x3x8x8:1x3x16x16:3x3x16x16", "-o", engine)
        (cls.folder / "cut.onnx").write_bytes(classifier().SerializeToString()[:500])
        (cls.folder / "cut_engine.saker").write_bytes(engine.read_bytes()[:500])
        return [*named, source, engine, cls.folder / "cut.onnx", cls.folder / "cut_engine.saker"]

    @classmethod
    def add_good_models(cls):
        add = cls.repository.add
        add("bare.saker", {"net.onnx": classifier().SerializeToString()}, config=None)
        add("single", classifier(batch=1))
        add("whole", classifier(), 'input { name: "x" dims: [2, 3, 16, 16] }')
        halves = 'input { name: "x" data_type: TYPE_FP16 } output { name: "features" }'
        add("chosen", classifier(), halves)
        two = {"a.onnx": b"none", "b.onnx": classifier().SerializeToString()}
        add("named", two, 'default_model_filename: "b.onnx"')
        add("half", classifier(), precision="fp16", cache_dir=cls.folder / "cache")
        scalars = """(float[N,4] x, float s) => (float y) {
            scaled = Mul(x, s)
            y = ReduceSum<keepdims = 0>(scaled)
        }"""
        add("scalars", parsed(scalars))
        add("squeezed", squeezed())
        add("grey", any_channels())
        for name, graph in NOT_BATCHED.items():
            add(name, parsed(graph))

    @classmethod
    def add_bad_models(cls):
        cls.reasons = {"cut": "cut.onnx", "cut_engine": "cut short"}

        def add(reason, *arguments, **parameters):
            name = f"bad{len(cls.reasons)}"
            cls.reasons[name] = reason
            cls.repository.add(name, *arguments, **parameters)

        model = classifier()
        add("parameter 'precision': expected fp32, tf32", model, precision="half")
        add("parameter 'presision': expected one of precision", model, presision="fp16")
        add("expected MIN:OPTIMAL:MAX", model, range="1x3x16x16")
        add("found '1.5'", model, max_input_mib=1.5)
        add("'y', which is no input", model, **{"range.y": "1:1:1"})
        add("batches from 1 to 2", model, "max_batch_size: 3", range="1x3x8x8:1x3x8x8:2x3x8x8")
        add("TYPE_INT32 in config.pbtxt", model, 'input { name: "x" data_type: TYPE_INT32 }')
        add("TYPE_FP16 in config.pbtxt", model, 'output { name: "maps" data_type: TYPE_FP16 }')
        add("but [-1,3,16,16] in the model", model, 'input { name: "x" dims: [16, 16] }')
        add("'image'", model, 'input { name: "image" }')
        add("no batch axis", parsed(NOT_BATCHED["transposed"]), "max_batch_size: 2")
        add("set default_model_filename", {"a.onnx": b"", "b.tflite": b""})
        add("holds no model", {"notes.txt": b"", "labels.txt": b""})

    def test_the_configuration_is_completed(self):
        for model in ("bare.saker", "single", "named"):
            config = self.server.config(model)
            self.assertEqual(config["max_batch_size"], 6)
            self.assertIn("dynamic_batching", config)
            self.assertEqual(tensors(config["input"]), {"x": ("TYPE_FP32", [3, 16, 16])})
            outputs = {"maps": ("TYPE_FP32", [8, 16, 16]), "scores": ("TYPE_FP32", [5])}
            self.assertEqual(tensors(config["output"]), outputs)
            x = {"x": noise(0, 5, 3, 16, 16)}
            self.assert_close(self.server.infer(model, x), reference(classifier())(x))

    def test_what_the_configuration_says_is_kept(self):
        self.assertEqual(self.server.config("whole")["max_batch_size"], 0)
        x = {"x": noise(0, 2, 3, 16, 16).astype(np.float16).astype(np.float32)}
        expected = reference(classifier())(x)
        self.assert_close(self.server.infer("whole", x), expected)
        self.assert_close(self.server.infer("half", x), expected, tolerance=1e-2)
        found = self.server.infer("chosen", {"x": x["x"].astype(np.float16)})
        self.assert_close(found, {"features": expected["maps"].mean((2, 3))})

    def test_an_engine_file_brings_its_range(self):
        config = self.server.config("engine")
        self.assertEqual(config["max_batch_size"], 3)
        self.assertEqual(tensors(config["input"]), {"x": ("TYPE_FP32", [3, -1, -1])})
        x = {"x": noise(0, 3, 3, 10, 10)}
        for model in ("engine", "it_s__external_"):
            self.assert_close(self.server.infer(model, x), reference(classifier(side="S"))(x))

    def test_other_formats_give_what_their_makers_programs_did(self):
        for model, kind in [*((kind, kind) for kind in RECORDED), ("other", "darknet")]:
            with self.subTest(model):
                data = self.folder / kind / RECORDED[kind] / "test_data_set_0"
                config = self.server.config(model)
                names = [each["name"] for each in config["input"]]
                inputs = {name: np.load(data / f"input_{i}.npy") for i, name in enumerate(names)}
                last = config["output"][-1]["name"]
                expected = np.load(data / f"output_{len(list(data.glob('output_*'))) - 1}.npy")
                found = self.server.infer(model, inputs, outputs=[last])
                self.assert_close(found, {last: expected.reshape(found[last].shape)})

    def test_rows_that_depend_on_each_other_are_not_batched(self):
        x = {"x": noise(0, 3, 4)}
        for name, graph in NOT_BATCHED.items():
            with self.subTest(name):
                self.assertEqual(self.server.config(name)["max_batch_size"], 0)
                self.assertIn(f"model '{name}': requests are not batched", self.server.log())
                self.assert_close(self.server.infer(name, x), reference(parsed(graph))(x))

    def test_a_batch_of_one_keeps_its_axis(self):
        self.assertEqual(tensors(self.server.config("squeezed")["output"])["y"][1], [4])
        for rows in (1, 2):
            x = noise(rows, rows, 4)
            self.assert_close(self.server.infer("squeezed", {"x": x}), {"y": x})

    def test_open_channels_do_not_stop_the_trial(self):
        self.assertEqual(self.server.config("grey")["max_batch_size"], 6)
        x = {"x": noise(0, 2, 1, 5, 7)}
        self.assert_close(self.server.infer("grey", x), reference(any_channels())(x))

    def test_an_output_may_be_empty(self):
        found = self.server.infer("counted", {"x": -np.ones((2, 4), np.float32)})
        self.assertEqual(found["y"].shape, (0, 2))

    def test_a_scalar_is_sent_as_one_element(self):
        x, s = noise(0, 3, 4), np.array([2], np.float32)
        self.assert_close(self.server.infer("scalars", {"x": x, "s": s}), {"y": x.sum() * s})

    def test_a_bad_model_says_why_it_did_not_load(self):
        for model, reason in self.reasons.items():
            with self.subTest(reason):
                self.assertIn(reason, self.server.load_error(model))
        with self.server.client() as client:
            self.assertTrue(client.is_server_ready())

    def test_the_script_refuses_bad_arguments(self):
        model = self.folder / "cut.onnx"
        twin = self.folder / "cut.tflite"
        twin.touch()
        for arguments, message in (
            ([self.folder / "absent.onnx"], "There is no file"),
            ([model, twin], "would both be 'cut'"),
            ([model, "--port", "65534"], "Expected a port"),
            ([model, "--address", ""], "--address is empty"),
        ):
            command = [ROOT / "scripts/serve.sh", "--backends", self.folder, *arguments]
            done = subprocess.run(command, capture_output=True, text=True, timeout=10)
            self.assertEqual(done.returncode, 1)
            self.assertIn(message, done.stderr)
