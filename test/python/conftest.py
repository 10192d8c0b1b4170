"""What the tests of the Python package share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import small_models

import saker

ROOT = Path(__file__).parents[2]


@pytest.fixture
def gpu():
    if saker.get_device() != "GPU":
        assert not os.environ.get("SAKER_TEST_REQUIRE_GPU"), "there is no GPU"
        pytest.skip("there is no GPU")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture(scope="session")
def trained():
    folder = Path(os.environ.get("SAKER_TEST_MODELS", ROOT.parent / "shared" / "models"))
    if not folder.is_dir():
        pytest.skip(f"there are no trained models in {folder}")
    return folder


@pytest.fixture(scope="session")
def convolutional(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "convolutional é.onnx"
    path.write_bytes(small_models.convolutional())
    return path


@pytest.fixture
def python():
    """Runs a program in a process of its own, which must end well."""

    def run(program, *arguments):
        command = [sys.executable, "-B", "-c", textwrap.dedent(program), *map(str, arguments)]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
        assert ended.returncode == 0, ended.stderr
        return ended

    return run
