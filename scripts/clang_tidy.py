"""Runs clang-tidy on the project's C++ files, skipping those that have passed as they now are."""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Delayed parsing skips the standard library's unused templates, which is a third of the time.
TIDY = [
    "clang-tidy",
    "--quiet",
    "--extra-arg=-Wno-unknown-warning-option",
    "--extra-arg=-fdelayed-template-parsing",
]
KEEP_SECONDS = 30 * 24 * 3600


@dataclass(frozen=True)
class Source:
    file: Path
    folder: Path
    command: list[str]


def find_sources(build: Path) -> list[Source]:
    """The project's own files, and the batches that CMake makes of them."""
    sources = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = Path(entry["file"]).resolve()
        is_own = file.suffix == ".cpp" and not file.is_relative_to(build)
        if is_own or file.parent.name == "Unity":
            sources[file] = Source(file, Path(entry["directory"]), shlex.split(entry["command"]))
    return list(sources.values())


def fingerprint(source: Source, settings: bytes) -> str | None:
    """Covers all that a verdict depends on, comments too, but not the checkout's path."""
    command = list(source.command)
    output = command.index("-o")
    command[output : output + 2] = ["-E", "-C", "-dD"]
    expanded = subprocess.run(command, cwd=source.folder, capture_output=True, check=False)
    if expanded.returncode != 0:
        return None
    content = settings + shlex.join(command).encode() + expanded.stdout
    return hashlib.sha256(content.replace(bytes(ROOT), b"")).hexdigest()


def passes(source: Source, build: Path, cache: Path, settings: bytes) -> bool:
    key = fingerprint(source, settings)
    if key is None or not (cache / key).exists():
        command = [*TIDY, "-p", str(build), str(source.file)]
        verdict = subprocess.run(command, capture_output=True, text=True, check=False)
        if verdict.returncode != 0:
            print(verdict.stdout or verdict.stderr, flush=True)
            return False
    if key is not None:
        (cache / key).touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder of compile_commands.json")
    parser.add_argument("cache", type=Path, help="the folder that remembers what has passed")
    arguments = parser.parse_args()
    build: Path = arguments.build.resolve()
    cache: Path = arguments.cache
    cache.mkdir(parents=True, exist_ok=True)
    for entry in cache.iterdir():
        if entry.stat().st_mtime < time.time() - KEEP_SECONDS:
            entry.unlink(missing_ok=True)

    # Later lines of the version name the machine's CPU.
    version = subprocess.check_output([TIDY[0], "--version"]).split(b"Default target")[0]
    settings = version + shlex.join(TIDY).encode() + (ROOT / ".clang-tidy").read_bytes()
    sources = find_sources(build)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(lambda source: passes(source, build, cache, settings), sources))
    print(f"{sum(verdicts)} of {len(verdicts)} files and batches pass clang-tidy")
    return 0 if sources and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
