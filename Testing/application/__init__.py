"""A small, strict stand-in for the Slicer application, on real MRML and real Qt widgets."""
