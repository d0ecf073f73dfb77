"""Virtual Breath-Hold: a free-breathing series fused into one sharp, quiet volume (docs/breathhold.md)."""
