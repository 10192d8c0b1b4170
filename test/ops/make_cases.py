"""Writes the op cases of cases/*.py as the folders that test_ops runs.

Each file there has a function `cases()` that yields objects with a `name` and a `write(folder)`,
such as `case.Model`. A folder is named FILE_NAME.
"""

import argparse
import importlib
import shutil
from pathlib import Path


def write_family(family: str, root: Path) -> int:
    for stale in root.glob(f"{family}_*/options.txt"):
        shutil.rmtree(stale.parent)
    count = 0
    for case in importlib.import_module(f"cases.{family}").cases():
        folder = root / f"{family}_{case.name}"
        folder.mkdir(parents=True)
        (folder / "options.txt").touch()
        try:
            case.write(folder)
        except Exception as error:
            raise RuntimeError(f"cannot write the case {folder.name}") from error
        count += 1
    return count


def main() -> None:
    known = sorted(file.stem for file in (Path(__file__).parent / "cases").glob("*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("families", nargs="*", help=f"default: all of {', '.join(known)}")
    arguments = parser.parse_args()
    count = sum(write_family(family, arguments.folder) for family in arguments.families or known)
    print(f"{count} cases in {arguments.folder}")


if __name__ == "__main__":
    main()
