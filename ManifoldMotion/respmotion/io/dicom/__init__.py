"""DICOM: tolerant reading, strict writing."""
