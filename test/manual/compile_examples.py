#!/usr/bin/env python3
"""Compiles the C++ examples of the manual against the public headers, as one translation unit.

A fence that opens with ```cpp is the body of a function, and one that opens with ```cpp file is a
source file. Both may use `net` and `frame`, and what a comment `<!-- given: DECLARATIONS -->` right
above the fence declares.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PUBLIC_HEADERS = [
    ROOT / "modules" / folder
    for folder in ("core/public", "inference/include", "tasks/include", "dnn/include")
]
EXAMPLE = re.compile(
    r"(?:<!-- given:(?P<given>(?:(?!-->).)*)-->\s*)?"
    r"^ *```(?:cpp|c\+\+)(?P<kind>[^\n]*)\n(?P<code>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)
INCLUDE = re.compile(r"^ *#include.*$", re.MULTILINE)
HEADERS = "algorithm chrono cmath cstdio deque future iostream memory string thread vector"
PRELUDE = """
#include <opencv2/imgproc.hpp>
#include <saker/dnn.hpp>
namespace manual {
using namespace saker::dnn;
extern Net net;
extern cv::Mat frame;
}
"""


def place(page, text, offset):
    """Makes the compiler's messages name the page and its line."""
    line = text.count("\n", 0, offset) + 1
    return f'#line {line} "{page}"\n'


def translate(page, text, example, number):
    """Gives the example's includes, and the rest in a namespace of its own."""
    kind = example["kind"].strip()
    if kind not in ("", "file"):
        sys.exit(f"{page}: expected ```cpp or ```cpp file, found ```cpp {kind}")
    includes = "".join(
        place(page, text, example.start("code") + found.start()) + found[0] + "\n"
        for found in INCLUDE.finditer(example["code"])
    )
    code = place(page, text, example.start("code")) + INCLUDE.sub("", example["code"])
    if kind != "file":
        code = f"auto example() {{\n{code}}}\n"
    given = place(page, text, example.start()) + (example["given"] or "")
    return includes, f"namespace manual::example{number} {{\n{given}\n{code}}}\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", type=Path, help="by default, README.md and docs/*.md")
    parser.add_argument("--compiler", default="c++")
    parser.add_argument("--opencv", default="/usr/include/opencv4", help="the folder of opencv2/")
    arguments = parser.parse_args()

    examples = []
    for page in arguments.pages or [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        text = page.read_text()
        for example in EXAMPLE.finditer(text):
            examples.append(translate(page, text, example, len(examples)))
    if not examples:
        sys.exit("Found no C++ example.")

    includes, bodies = zip(*examples, strict=True)
    standard = [f"#include <{header}>\n" for header in HEADERS.split()]
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as source:
        source.writelines([*standard, *includes, PRELUDE, *bodies])
        source.flush()
        command = [arguments.compiler, "-std=c++17", "-pedantic-errors", "-fsyntax-only"]
        command += [f"-I{folder}" for folder in PUBLIC_HEADERS]
        command += ["-isystem", arguments.opencv, source.name]
        if subprocess.run(command, check=False).returncode != 0:
            sys.exit("The manual's examples do not compile: see this script's --help.")
    print(f"{len(examples)} examples compile")


if __name__ == "__main__":
    main()
