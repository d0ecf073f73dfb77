"""A sharp, isotropic volume from the thick slices of a slice-by-slice scan. `method.hold_slices` is the way in."""
