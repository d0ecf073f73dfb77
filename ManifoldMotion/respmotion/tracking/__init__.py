"""3D motion from one slice at a time (docs/tracking.md). Fields lead from the body as it is now to exhale."""
