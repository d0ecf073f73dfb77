"""Ultrasound views, gated by breathing and compounded (docs/compound.md)."""
