"""Slicer --no-splash --no-main-window --python-script breathhold.py -- INPUT -o OUT [--cases] [settings]"""

import sys

try:
    from respmotion_slicer.batch import run_batch
    from VirtualBreathHold import VirtualBreathHoldLogic

    code = run_batch(VirtualBreathHoldLogic(), "breathhold", sys.argv[1:])
except Exception as error:  # Slicer would keep running
    print(f"RespiratoryMotion could not start: {error}", file=sys.stderr)
    code = 2
sys.exit(code)
