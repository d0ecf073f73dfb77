"""The parts of the ManifoldMotion module."""
