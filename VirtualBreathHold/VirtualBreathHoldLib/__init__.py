"""The parts of the VirtualBreathHold module."""
