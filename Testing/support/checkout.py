from pathlib import Path

ROOT = Path(__file__).parents[2]
MODULE_FOLDERS = [ROOT / "ManifoldMotion", ROOT / "VirtualBreathHold"]
