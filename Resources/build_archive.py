"""Writes the archive for the Extensions Manager's "Install from file", from what the CMake files list."""

import argparse
import json
import re
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
NAME = "RespiratoryMotion"
RELEASES = ("5.10", "5.12")


def listed_files(module: Path) -> list[str]:
    return re.findall(r"^    (\S+)$", (module / "CMakeLists.txt").read_text(), re.MULTILINE)


def description(cmake: str) -> str:
    about = {key.lower(): value for key, value in re.findall(r'set\(EXTENSION_(\w+) "(.*)"\)', cmake)}
    entry = json.loads((ROOT / f"Resources/{NAME}.json").read_text())
    about |= {
        "scm": "git",
        "scmurl": entry["scm_url"],
        "scmrevision": entry["scm_revision"],
        "category": entry["category"],
    }
    return "".join(f"{key} {value}\n" for key, value in about.items())


def build(file: Path, mac_revision: str | None = None) -> None:
    cmake = (ROOT / "CMakeLists.txt").read_text()
    top = f"{NAME}/Slicer.app/Contents/Extensions-{mac_revision}/{NAME}" if mac_revision else NAME
    file.parent.mkdir(parents=True, exist_ok=True)
    # Files only: Slicer takes the top folder's name from the first entry.
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for release in RELEASES:
            share = f"{top}/share/Slicer-{release}"
            archive.writestr(f"{share}/{NAME}.s4ext", description(cmake))
            archive.write(ROOT / "LICENSE", f"{share}/{NAME}/LICENSE")
            for script in sorted(ROOT.glob("Resources/Batch/*.py")):
                archive.write(script, f"{share}/{NAME}/Batch/{script.name}")
            for module in re.findall(r"add_subdirectory\((\w+)\)", cmake):
                for name in listed_files(ROOT / module):
                    archive.write(
                        ROOT / module / name, f"{top}/lib/Slicer-{release}/qt-scripted-modules/{name}"
                    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--mac-revision", help="for macOS: slicer.app.revision of the Slicer to install into")
    arguments = parser.parse_args()
    build(arguments.file, arguments.mac_revision)
