"""One B-spline registration for slices and volumes (docs/registration.md).

Inside, axes of one voxel are dropped, and images come in batches. A batch's spline coefficients, in mm along
the fixed grid's axes, have the shape (component, image, *nodes).
"""
