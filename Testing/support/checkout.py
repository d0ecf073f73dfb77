from pathlib import Path

ROOT = Path(__file__).parents[2]
MODULE_FOLDERS = [ROOT / "ManifoldMotion", ROOT / "VirtualBreathHold"]


def python_of(environment):
    """The interpreter in one of the Makefile's environments."""
    python = ROOT / environment / "bin/python"
    assert python.exists(), f"`make test` builds {environment}"
    return python
