"""One 3D motion model, fitted to all the slices of a scan at once (docs/motion.md)."""
