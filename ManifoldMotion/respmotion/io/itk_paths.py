"""File names that SimpleITK can open on Windows too.

SimpleITK hands ITK its names as UTF-8. Windows reads them in a legacy code page unless the program's manifest says
otherwise, and PythonSlicer's does not, so a folder such as Müller is not found.
"""

import ctypes
import locale
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_ON_WINDOWS = sys.platform == "win32"


def itk_path(path: Path) -> str:
    """For NRRD, NIfTI and MetaImage. The C library opens those, and follows the locale (SimpleITK's FAQ)."""
    if _ON_WINDOWS and not str(path).isascii():
        locale.setlocale(locale.LC_CTYPE, ".UTF8")
    return str(path)


@contextmanager
def itk_dicom_path(path: Path) -> Iterator[str]:
    """ITK converts a DICOM file's name itself, whatever the locale, so it gets a copy with an ASCII name."""
    if not _ON_WINDOWS or str(path).isascii():
        yield str(path)
        return
    with tempfile.TemporaryDirectory() as folder:
        yield shutil.copyfile(path, itk_path(_short_name(folder) / "image.dcm"))


def _short_name(folder: str) -> Path:
    """The ASCII alias that Windows keeps on its system disk: the temporary folder lies under the user's name."""
    short = ctypes.create_unicode_buffer(32768)
    ctypes.windll.kernel32.GetShortPathNameW(folder, short, len(short))  # type: ignore[attr-defined]
    return Path(short.value or folder)
