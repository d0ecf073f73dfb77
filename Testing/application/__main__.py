"""python -m application MODULE_FOLDER... --python-script FILE -- ARGS, as Slicer with no main window runs it."""

import runpy
import sys
import tempfile
from pathlib import Path

from application.app import qSlicerApplication
from application.pythonqt import faults

split = sys.argv.index("--python-script")
folders, sys.argv = sys.argv[1:split], [sys.argv[split + 1], *sys.argv[split + 3 :]]
with tempfile.TemporaryDirectory() as home:
    try:
        application = qSlicerApplication(Path(home), folders, main_window=False)
    finally:
        sys.excepthook = sys.__excepthook__  # so that a module which fails to load says why
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as stop:
        sys.exit("\n".join(faults) or stop.code)
sys.exit("The script ended without an exit, so Slicer would keep running.")
