"""Slicer --no-splash --no-main-window --python-script reconstruct.py -- INPUT -o OUT [--cases] [settings]"""

import sys

try:
    from ManifoldMotion import ManifoldMotionLogic
    from respmotion_slicer.batch import run_batch

    code = run_batch(ManifoldMotionLogic(), "reconstruct", sys.argv[1:])
except Exception as error:  # Slicer would keep running
    print(f"RespiratoryMotion could not start: {error}", file=sys.stderr)
    code = 2
sys.exit(code)
