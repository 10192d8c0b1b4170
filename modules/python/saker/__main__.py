"""Starts the program `saker`, with the CUDA libraries of this environment."""

import os
import signal
import sys
from pathlib import Path

from saker import _cuda


def main() -> None:
    folders = [str(library.parent) for library in _cuda.find_libraries()]
    folders.append(os.environ.get("LD_LIBRARY_PATH", ""))
    # An empty entry would stand for the current folder.
    if path := ":".join(filter(None, dict.fromkeys(folders))):
        os.environ["LD_LIBRARY_PATH"] = path
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # which Python ignores, and exec would pass on
    os.execv(Path(__file__).parent / "bin" / "saker", ["saker", *sys.argv[1:]])


if __name__ == "__main__":
    main()
