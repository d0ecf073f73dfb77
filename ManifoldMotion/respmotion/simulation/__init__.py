"""Breathing subjects with a known truth, and scans of them."""
