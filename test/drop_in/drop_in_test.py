#!/usr/bin/env python3
"""Builds programs/ on OpenCV and on an installed saker::opencv_dnn, and compares what they print.

It also checks that a build which would mix the two says so.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "dnn_reference"))
import seeded_models  # noqa: E402

TRAINED = Path(os.environ.get("SAKER_TEST_MODELS", HERE.parents[2] / "shared/models"))
NUMBER = re.compile(r"-?\d+\.?\d*(?:e[-+]\d+)?")
REFUSED = "__wrap__ZN2cv3dnn"
given = argparse.Namespace()


def attempt(*command, source=""):
    """Gives the status, and all that was printed."""
    done = subprocess.run(
        command,
        input=source,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    return done.returncode, done.stdout


def run(*command, source=""):
    status, printed = attempt(*command, source=source)
    assert status == 0, f"{shlex.join(map(str, command))} failed:\n{printed}"
    return printed


def numbers(text):
    return [float(number) for number in NUMBER.findall(text)]


def model(build):
    path = Path(f"{build.__name__}.onnx")
    path.write_bytes(build())
    return path


def saker_flags():
    return shlex.split(run("pkg-config", "--cflags", "--libs", "saker-opencv-dnn"))


def opencv_flags():
    """As OpenCV's own file for pkg-config has them."""
    modules = [f"-lopencv_{name}" for name in ("dnn", "imgcodecs", "imgproc", "core")]
    return [f"-I{given.headers}", f"-L{given.libraries}", *modules]


def hide_missing_modules():
    """Debian's opencv.hpp includes every module, whether or not it is installed."""

    def keep_if_installed(define):
        return define[0] if (given.headers / f"opencv2/{define[1].lower()}.hpp").exists() else ""

    modules = (given.headers / "opencv2/opencv_modules.hpp").read_text()
    Path("modules/opencv2").mkdir(parents=True)
    Path("modules/opencv2/opencv_modules.hpp").write_text(
        re.sub(r"#define HAVE_OPENCV_(\w+)", keep_if_installed, modules)
    )
    os.environ["CPATH"] = str(Path("modules").resolve())


def setUpModule():
    folder = tempfile.TemporaryDirectory()
    unittest.addModuleCleanup(folder.cleanup)
    os.chdir(folder.name)
    for component in ("runtime", "development"):
        run(given.cmake, "--install", given.build, "--prefix", "first", "--component", component)
    prefix = Path("first").rename("moved prefix").resolve()
    libraries = next(prefix.rglob("libsaker.so")).parent
    os.environ["PKG_CONFIG_PATH"] = str(libraries / "pkgconfig")
    os.environ["LD_LIBRARY_PATH"] = f"{libraries}:{given.libraries}:{folder.name}"
    os.environ["OPENCV_LOG_LEVEL"] = "WARNING"
    hide_missing_modules()
    settings = {
        "CMAKE_CXX_COMPILER": given.compiler,
        "CMAKE_CXX_FLAGS": "-Wall -Wextra -Wpedantic -Werror",
        "CMAKE_PREFIX_PATH": prefix,
        "OpenCV_INCLUDE_DIRS": given.headers,
        "OPENCV_LIBRARIES": given.libraries,
    }
    options = [f"-D{name}={value}" for name, value in settings.items()]
    run(given.cmake, "-S", HERE / "project", "-B", "built", *options)
    run(given.cmake, "--build", "built", "--parallel", "2")
    pixels = seeded_models.picture(96, 128)[..., ::-1].tobytes()
    Path("picture.ppm").write_bytes(b"P6 128 96 255\n" + pixels)


class OneSource(unittest.TestCase):
    def compare(self, program, *arguments, tolerance=1e-4):
        imported = run("nm", "--dynamic", "--undefined-only", "--demangle", program)
        self.assertIn("saker::dnn::", imported)
        self.assertNotIn("cv::dnn::", imported)
        found = run(program, *arguments)
        expected = run(f"built/{Path(program).name}_on_opencv", *arguments)
        self.assertGreater(expected.count("\n"), 1)
        self.assertEqual(NUMBER.sub("#", found), NUMBER.sub("#", expected))
        np.testing.assert_allclose(numbers(found), numbers(expected), 1e-4, tolerance)

    def test_classify(self):
        self.compare("built/classify", model(seeded_models.embedder), "picture.ppm")

    def test_detect(self):
        self.compare("built/detect", model(seeded_models.box_detector), "picture.ppm")

    def test_custom_layer(self):
        self.compare("built/custom_layer")

    def test_read_text(self):
        models = model(seeded_models.text_detector), model(seeded_models.text_recognizer)
        self.compare("built/read_text", *models, "picture.ppm")

    def test_match_faces(self):
        if not Path("built/match_faces_on_opencv").exists():
            self.skipTest("OpenCV's objdetect is not installed")
        version = (given.headers / "opencv2/core/version.hpp").read_text()
        is_old = int(re.search(r"CV_VERSION_MINOR +(\d+)", version)[1]) < 8
        yunet = seeded_models.yunet_with_priors if is_old else seeded_models.yunet_with_cells
        models = model(yunet), model(seeded_models.embedder)
        self.compare(given.build / "bin/match_faces", *models, "picture.ppm", tolerance=1e-3)

    def test_trained_face_detector(self):
        yunet = TRAINED / "yunet/yunet_n_dynamic.onnx"
        if not yunet.exists():
            self.skipTest(f"there is no {yunet}")
        files = yunet, model(seeded_models.embedder), TRAINED / "photos/astronaut.png"
        # From OpenCV 4.13, with the model's input declared as 1x3x512x512.
        box = [178.113, 64.952, 91.361, 111.415]
        landmarks = [
            203.351,
            103.621,
            247.521,
            104.448,
            224.104,
            127.689,
            203.962,
            143.137,
            242.913,
            143.672,
        ]
        found = numbers(run(given.build / "bin/match_faces", *files))
        np.testing.assert_allclose(found, [*box, *landmarks, 0.936, 1], atol=0.002)

    def test_pkg_config_in_either_order(self):
        source = HERE / "programs/detect.cpp"
        headers = run(given.compiler, "-M", source, *saker_flags(), *opencv_flags())
        self.assertIn("opencv_dnn/opencv2/dnn.hpp", headers)
        self.assertNotIn(f"{given.headers}/opencv2/dnn", headers)
        run(given.compiler, source, *opencv_flags(), *saker_flags(), "-o", "detect")
        self.compare("./detect", model(seeded_models.box_detector), "picture.ppm")


class Mixing(unittest.TestCase):
    def compile(self, *headers, options=()):
        source = "".join(f"#include <{header}>\n" for header in headers)
        command = given.compiler, "-E", "-xc++", "-", "-o", "expanded.ii"
        return attempt(*command, *options, *saker_flags(), source=source)

    def assert_refused(self, outcome, words):
        self.assertNotEqual(outcome[0], 0)
        self.assertIn(words, outcome[1])

    def test_opencvs_header_by_a_longer_path(self):
        own = given.headers / "opencv2/dnn/dnn.hpp"
        self.assert_refused(self.compile(own), "OpenCV's own dnn.hpp came before Saker's")
        for headers in (["opencv2/dnn.hpp", own], [given.headers / "opencv2/dnn.hpp"]):
            self.assertEqual(self.compile(*headers), (0, ""))
            expanded = Path("expanded.ii").read_text()
            self.assertEqual(len(re.findall(r"class .*\bNet\b\s*{", expanded)), 1)
            self.assertIn("using namespace ::saker::dnn;", expanded)

    def test_a_module_that_holds_a_net(self):
        self.assert_refused(self.compile("opencv2/dnn_superres.hpp"), "runs OpenCV's own dnn")

    def test_an_old_standard(self):
        self.assert_refused(self.compile("opencv2/dnn.hpp", options=["-std=c++14"]), "needs C++17")

    def test_a_static_library_on_opencv(self):
        self.assert_refused(attempt(given.cmake, "--build", "built", "--target", "mixed"), REFUSED)
        link = given.compiler, "built/libclassify_with_opencv.a"
        self.assert_refused(attempt(*link, *opencv_flags(), *saker_flags()), REFUSED)

    def test_a_shared_library_on_opencv(self):
        """It links, as OpenCV's own modules must, and the program stops when it starts."""
        archive = "-Wl,--whole-archive,built/libclassify_with_opencv.a,--no-whole-archive"
        run(given.compiler, "-shared", archive, *opencv_flags(), "-o", "libforgotten.so")
        options = "-L.", "-lforgotten", "-rdynamic", "-Wl,--gc-sections"
        run(given.compiler, *options, *saker_flags(), "-o", "shared")
        command = "./shared", model(seeded_models.embedder), "picture.ppm"
        self.assert_refused(attempt(*command), "cv::dnn, and the program uses Saker's")
        printed = run("env", "SAKER_ALLOW_OPENCV_DNN=1", *command)
        self.assertRegex(printed, r"WARN.*libforgotten.so uses OpenCV's own cv::dnn")

    def test_a_program_on_opencv_with_a_net_of_a_library_on_saker(self):
        header = "#include <opencv2/dnn.hpp>\nextern cv::dnn::Net shared;\n"
        library = "-xc++", "-", "-shared", "-fPIC", *saker_flags(), "-o", "libmoved.so"
        run(given.compiler, *library, source=header + "cv::dnn::Net shared;")
        link = "-L.", "-lmoved", *opencv_flags(), "-Wl,--allow-shlib-undefined", "-o", "unmoved"
        program = header + "int main() { return shared.empty() ? 0 : 2; }"
        run(given.compiler, "-xc++", "-", *link, source=program)
        self.assert_refused(attempt("./unmoved"), "the program uses OpenCV's own cv::dnn, and")

    def test_a_class_that_runs_opencvs_dnn_inside(self):
        """The video module may not be installed, so a library of one function stands in for it."""
        tracker = "namespace cv { struct TrackerVit { struct Params {}; "
        tracker += "static void create(const Params&); }; }\n"
        module = tracker + "void cv::TrackerVit::create(const Params&) {}"
        run(given.compiler, "-xc++", "-", "-shared", "-o", "libopencv_mock.so", source=module)
        link = "-fuse-ld=bfd", "-L.", "-lopencv_mock", *saker_flags(), "-o", "track"
        program = tracker + "int main() { cv::TrackerVit::create({}); }"
        printed = run(given.compiler, "-xc++", "-", *link, source=program)
        self.assertIn("warning: this class runs its networks on OpenCV's own dnn", printed)
        self.assertRegex(run("./track"), r"^.*the program uses OpenCV's own cv::TrackerVit.*\n$")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for tool in ("--cmake", "--compiler"):
        parser.add_argument(tool, required=True)
    for folder in ("--build", "--headers", "--libraries"):
        parser.add_argument(folder, required=True, type=lambda path: Path(path).resolve())
    _, others = parser.parse_known_args(namespace=given)
    TRAINED = TRAINED.resolve()
    unittest.main(argv=[sys.argv[0], *others], verbosity=2)
