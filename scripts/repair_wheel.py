"""Puts the libraries that a wheel needs inside it, under names that no other package has."""

import argparse
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

# These come from NVIDIA's wheels, and PyTorch shares them.
CUDA_LIBRARIES = ["libcudart.so.*", "libnvrtc.so.*", "libcublas*.so.*", "libcudnn*.so.*"]
# cv2, PyTorch and ONNX Runtime bring other versions of these.
HIDDEN_LIBRARIES = re.compile(r"lib(opencv_|dnnl|protobuf)")
HIDDEN_SYMBOLS = re.compile(r"^cv|2cv|protobuf|dnnl")


def run(*command: str | Path, env: dict[str, str] | None = None) -> str:
    return subprocess.check_output(command, text=True, env=env)


def unpack(wheel: Path, folder: Path) -> Path:
    run("wheel", "unpack", "--dest", folder, wheel)
    [tree] = folder.iterdir()
    return tree


def system_libraries(tree: Path) -> dict[str, Path]:
    """By soname, all that the library and the program load."""
    listing = run("ldd", *tree.glob("saker/lib/libsaker.so*"), tree / "saker/bin/saker")
    return {name: Path(file) for name, file in re.findall(r"(\S+) => (/\S+)", listing)}


def disguise_x11(libraries: dict[str, Path], folder: Path) -> None:
    """Debian's OpenCV links GLX, and that links X11, which auditwheel takes for granted but servers
    lack. Under another name, it is taken along."""
    folder.mkdir()
    if "libGLX.so.0" not in libraries:
        return
    alias = "libX11-saker.so.6"
    x11 = shutil.copy(libraries["libX11.so.6"], folder / alias)
    glx = shutil.copy(libraries["libGLX.so.0"], folder / "libGLX.so.0")
    run("patchelf", "--set-soname", alias, x11)
    run("patchelf", "--replace-needed", "libX11.so.6", alias, glx)


def hide_symbols(tree: Path, renaming: Path) -> None:
    """New file names are not enough: the loader prefers the symbols of any library that was opened
    with RTLD_GLOBAL, and merges the statics of inline functions across all."""
    hidden = [file for file in tree.glob("*.libs/*") if HIDDEN_LIBRARIES.match(file.name)]
    defined = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", *hidden).split()
    symbols = sorted({symbol for symbol in defined if HIDDEN_SYMBOLS.search(symbol)})
    # Debuggers take what follows the dot for the name of a clone.
    renaming.write_text("".join(f"{symbol} {symbol}.saker\n" for symbol in symbols))
    for file in *hidden, *tree.glob("saker/**/*.so*"), tree / "saker/bin/saker":
        run("patchelf", "--rename-dynamic-symbols", renaming, file)


def add_licences(tree: Path, libraries: dict[str, Path]) -> None:
    """Debian's record of each library that was taken along."""
    [folder] = tree.glob("*.dist-info/licenses")
    taken = {re.split(r"-\w{8}\.so|-saker", file.name)[0] for file in tree.glob("*.libs/*")}
    for name, file in libraries.items():
        if name.partition(".so")[0] in taken:
            package = run("dpkg", "--search", f"*/{file.resolve().name}").partition(":")[0]
            shutil.copyfile(f"/usr/share/doc/{package}/copyright", folder / f"{package}.txt")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("folder", type=Path, help="gets the repaired wheel")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        libraries = system_libraries(unpack(arguments.wheel, work / "plain"))
        disguise_x11(libraries, work / "x11")
        path = ":".join(filter(None, [str(work / "x11"), os.environ.get("LD_LIBRARY_PATH")]))
        command = ["auditwheel", "repair", "-z", "0", *(f"--exclude={x}" for x in CUDA_LIBRARIES)]
        run(*command, "-w", work, arguments.wheel, env=os.environ | {"LD_LIBRARY_PATH": path})
        [repaired] = work.glob("*.whl")
        tree = unpack(repaired, work / "repaired")
        hide_symbols(tree, work / "symbols.txt")
        add_licences(tree, libraries)
        print(run("wheel", "pack", "--dest-dir", arguments.folder, tree), end="")


if __name__ == "__main__":
    main()
