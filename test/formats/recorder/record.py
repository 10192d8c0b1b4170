"""Records small models with the outputs of cv::dnn, TensorFlow or LiteRT.

They go to ../recorded/FAMILY.zip.

    pip install 'opencv-python-headless<5' pillow tensorflow-cpu ai-edge-litert
    python test/formats/recorder/record.py [FAMILY ...]

The archives are committed, so the tests need none of these. Each FAMILY_cases.py here has a
function `cases()` that yields `recording.Recording`s.
"""

import argparse
import importlib
import zipfile
from pathlib import Path

HERE = Path(__file__).parent


def record(family):
    with zipfile.ZipFile(HERE.parent / "recorded" / f"{family}.zip", "w") as archive:
        for case in importlib.import_module(f"{family}_cases").cases():
            for name, contents in case.files().items():
                # A ZipInfo has a fixed date, so the same cases give the same bytes.
                entry = zipfile.ZipInfo(f"{case.name}/{name}")
                archive.writestr(entry, contents, zipfile.ZIP_DEFLATED, 9)


def main():
    known = sorted(file.stem.removesuffix("_cases") for file in HERE.glob("*_cases.py"))
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("families", nargs="*", help=f"default: all of {', '.join(known)}")
    for family in parser.parse_args().families or known:
        record(family)


if __name__ == "__main__":
    main()
