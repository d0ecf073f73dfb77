"""The command's pictures. Only this package needs matplotlib."""
