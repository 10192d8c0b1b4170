"""The cases of other formats than ONNX that test/formats/recorder/record.py has recorded."""

from dataclasses import dataclass
from pathlib import Path
from zipfile import Path as ZipPath

ARCHIVES = Path(__file__).parents[2] / "formats" / "recorded"


@dataclass(frozen=True)
class Recorded:
    name: str
    source: ZipPath

    def write(self, folder):
        folder.mkdir(exist_ok=True)
        for entry in self.source.iterdir():
            if entry.is_dir():
                Recorded(entry.name, entry).write(folder / entry.name)
            else:
                (folder / entry.name).write_bytes(entry.read_bytes())


def cases():
    for archive in sorted(ARCHIVES.glob("*.zip")):
        if archive.stem.endswith("_refused"):
            continue
        for source in ZipPath(archive).iterdir():
            yield Recorded(f"{archive.stem}_{source.name}", source)
