"""3D motion: fitted to slices or to volumes, kept up to date, and bounded (docs/motion.md)."""
