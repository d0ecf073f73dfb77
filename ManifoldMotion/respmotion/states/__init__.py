"""The breathing state at the instant of every slice, for reconstruction and tracking alike (docs/joint.md)."""

LOW_CONFIDENCE = 0.5
