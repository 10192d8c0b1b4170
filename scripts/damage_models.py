"""Runs `saker` on cut and altered copies of every model under a folder.

Each run must end within 20 s and 8 GiB of address space, in a result or in exit status 1 with a
message, and a cut file of weights must be refused. Copies that fail are kept, with their commands.
"""

import argparse
import random
import re
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

SECONDS = 20
ADDRESS_SPACE = 8 << 30
TEXT_OF = {
    ".onnx": None,
    ".tflite": None,
    ".pb": ".pbtxt",
    ".weights": ".cfg",
    ".caffemodel": ".prototxt",
}
ODD_NUMBERS = [0, -1, 1, 2, 7, 1000, 65536, 2**31 - 1, -(2**31), 2**32, 2**63 - 1, "1e38", "nan"]
# Tried in turn, since a model may declare no sizes, or those of a large volume.
SHAPES = ["1x1x16x16x16", None, "1x3x128x128", "1x1x64x64"]


@dataclass(frozen=True)
class Damage:
    file: Path
    description: str
    contents: bytes
    must_be_refused: bool = False


def find_models(root: Path) -> Iterator[list[Path]]:
    """The weights, then the text file of their folder if the format has one."""
    for file in sorted(root.rglob("*")):
        if file.suffix in TEXT_OF:
            text = TEXT_OF[file.suffix]
            yield [file, *(sorted(file.parent.glob(f"*{text}"))[:1] if text else [])]


def needed_bytes(file: Path) -> int:
    """A TFLite model may end with padding, and then a zip archive of labels."""
    size = file.stat().st_size
    if file.suffix != ".tflite":
        return size if file.suffix in TEXT_OF else 0
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            size = min((each.header_offset for each in archive.infolist()), default=size - 22)
    return size - 16


def cuts(file: Path, count: int, chance: random.Random) -> Iterator[Damage]:
    whole = file.read_bytes()
    sizes = [len(whole) - 1, len(whole) // 2, 0]
    sizes += [chance.randrange(len(whole)) for _ in range(count)]
    for size in sizes[:count]:
        yield Damage(file, f"cut to {size} bytes", whole[:size], size < needed_bytes(file))


def altered_bytes(file: Path, count: int, chance: random.Random) -> Iterator[Damage]:
    """Most bytes are weights, so most changes go near names, where sizes and attributes lie."""
    whole = file.read_bytes()
    names = [match.end() for match in re.finditer(rb"[A-Za-z_/]{5,}", whole)] or [0]
    for index in range(count):
        contents = bytearray(whole)
        places = [min(chance.choice(names) + chance.randrange(10), len(whole) - 1)]
        if index % 2 == 1 and file.suffix == ".tflite":
            # A FlatBuffer has a table's fields and lists before its name.
            places = [max(chance.choice(names) - chance.randrange(160), 0)]
        if index % 4 == 0:
            places = [chance.randrange(len(whole)) for _ in range(chance.choice([1, 16]))]
        for place in places:
            contents[place] ^= chance.choice([1, 2, 4, 64, chance.randrange(1, 256)])
        yield Damage(file, f"altered at bytes {places}", bytes(contents))


def altered_numbers(file: Path, count: int, chance: random.Random) -> Iterator[Damage]:
    whole = file.read_bytes()
    numbers = list(re.finditer(rb"(?<=[ =,])-?[0-9][0-9.]*", whole))
    for number in chance.sample(numbers, min(count, len(numbers))):
        other = str(chance.choice(ODD_NUMBERS))
        line = whole.count(b"\n", 0, number.start()) + 1
        contents = whole[: number.start()] + other.encode() + whole[number.end() :]
        yield Damage(file, f"with {other} in line {line}", contents)


def damages(files: list[Path], count: int, chance: random.Random) -> Iterator[Damage]:
    for file in files:
        yield from cuts(file, count // 2, chance)
        alter = altered_bytes if file.suffix in TEXT_OF else altered_numbers
        yield from alter(file, count, chance)


@dataclass(frozen=True)
class Runner:
    saker: str
    files: list[Path]
    options: list[str]

    def command(self, files: list[Path], out: Path) -> list[str]:
        words = [self.saker, "run", str(files[0]), *(f"--config={file}" for file in files[1:])]
        return [*words, "--backend=cpu", f"--out-dir={out}", *self.options]

    def judge(self, damage: Damage) -> tuple[str, float]:
        """Gives "result", "refused" or "FAILED", and the seconds that it took."""
        folder = Path(tempfile.mkdtemp(prefix="saker_damaged_"))
        copy = folder / damage.file.name
        copy.write_bytes(damage.contents)
        command = self.command([copy if f == damage.file else f for f in self.files], folder)
        start = time.monotonic()
        try:
            ended = subprocess.run(command, capture_output=True, timeout=SECONDS, check=False)
            refused = ended.returncode == 1 and b"saker: " in ended.stderr
            passed = refused or (ended.returncode == 0 and not damage.must_be_refused)
            fault = "" if passed else f"status {ended.returncode}, {ended.stderr[-300:]!r}"
        except subprocess.TimeoutExpired:
            refused, fault = False, f"no end within {SECONDS} s"
        seconds = time.monotonic() - start
        if fault:
            print(f"{damage.file.name} {damage.description}: {fault}\n  {shlex.join(command)}")
            return "FAILED", seconds
        shutil.rmtree(folder)
        return "refused" if refused else "result", seconds


def find_runner(saker: str, files: list[Path]) -> Runner:
    """With the first input shape at which the whole model runs."""
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            options = [f"--shape={shape or declared_shape(saker, files)}"]
            runner = Runner(saker, files, options)
            ended = subprocess.run(runner.command(files, Path(folder)), capture_output=True)
            if ended.returncode == 0:
                return runner
    sys.exit(f"{files[0]} does not run even when whole: {ended.stderr.decode()}")


def declared_shape(saker: str, files: list[Path]) -> str:
    """That of the first input, as the drawing of the plan gives it."""
    command = [saker, "inspect", str(files[0]), *(f"--config={file}" for file in files[1:])]
    drawing = subprocess.run([*command, "--backend=cpu", "--dot"], capture_output=True).stdout
    found = re.search(rb"input0 .* \[([0-9,]+)\]", drawing)
    return found[1].decode().replace(",", "x") if found else "0"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--saker", default="build/release/bin/saker")
    parser.add_argument("--copies", type=int, default=40, help="to alter of each file; half to cut")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))

    total: Counter[str] = Counter()
    for files in find_models(arguments.folder):
        runner = find_runner(arguments.saker, files)
        chance = random.Random(arguments.seed)
        with ThreadPoolExecutor(arguments.jobs) as pool:
            outcomes = list(pool.map(runner.judge, damages(files, arguments.copies, chance)))
        counts = Counter(outcome for outcome, _ in outcomes)
        longest = max(seconds for _, seconds in outcomes)
        print(f"{files[0].name}: {dict(counts)}, longest {longest:.1f} s", flush=True)
        total += counts
    print(f"In all: {dict(total)}")
    return 0 if total and not total["FAILED"] else 1


if __name__ == "__main__":
    sys.exit(main())
