"""The parts that manifold alignment is assembled from. Equation numbers are the thesis's (docs/methods.md)."""
